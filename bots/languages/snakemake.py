"""Snakemake workflows. All their rules run in the one locked environment."""

import posixpath
import re
from collections.abc import Iterable
from datetime import date

from bots.languages.base import Files, Language, Needed

ELSEWHERE = re.compile(
    r"(?<!\S)(--use-\S+|--(conda-frontend|profile|cluster|executor|sdm|software-deployment-method)[ =]\S+"
    r"|(--cores|--jobs|-[cj])(=|\s*)(\d+|all)?)(?!\S)"
)
"""Options about the authors' machine."""
IDLE = re.compile(r"-\w*n\w*|--(dry-?run|dag|rulegraph|report|lint|unlock|list|summary|delete-\S+|touch)|clean")


class Snakemake(Language):
    name = "Snakemake"
    suffixes = ("Snakefile", ".smk")

    def is_program(self, repository: Files, path: str) -> bool:
        return path.endswith("Snakefile")

    def loads(self, repository: Files, path: str) -> Iterable[str]:
        names = re.findall(r"[\w./-]+\.(?:py|ipynb|R|Rmd|jl|m|sh|smk)\b", re.sub(r"#.*", "", repository.text(path)))
        return filter(None, (repository.locate(name, posixpath.dirname(path)) for name in names))

    def needs(self, repository: Files, paths: list[str], day: date) -> Needed:
        return Needed(wanted=("snakemake",))

    def error(self, output: str) -> str | None:
        missing = re.search(r"(?s)Missing input files for rule (\w+):.*?^\s+(\S+)$", output, re.MULTILINE)
        return f"Rule {missing[1]}: '{missing[2]}' does not exist" if missing else None


def arguments(given: list[str]) -> list[str] | None:
    """The arguments that run the whole workflow here, whatever results were shipped. None if `given` runs nothing."""
    if any(map(IDLE.fullmatch, given)):
        return None
    kept = ELSEWHERE.sub("", " ".join(word for word in given if " " not in word)).split()
    return [*(word for word in kept if word not in ("-F", "--forceall")), "--cores=1", "--forceall"]

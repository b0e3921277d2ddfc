"""MATLAB code, which GNU Octave runs."""

import posixpath
import re
from collections.abc import Iterator
from datetime import date
from itertools import pairwise

from bots.languages.base import Files, Language, Needed

COMMENT = re.compile(r"(?ms)^\s*%\{\s*$.*?^\s*%\}|%[^\n]*")
FUNCTION = re.compile(r"\s*function\b[^\n(]*(?:\(([^)]*)\))?")


class Octave(Language):
    name = "MATLAB"
    suffixes = (".m",)
    interpreters = ("octave",)

    def is_program(self, repository: Files, path: str) -> bool:
        """A script, or a function that takes nothing. Mathematica and Objective-C use the same suffix."""
        text = COMMENT.sub("", repository.text(path)).strip()
        if not text or text.startswith(("(*", "#import", "//", "/*", "classdef")):
            return False
        defined = FUNCTION.match(text)
        return not defined or not (defined[1] or "").strip()

    def loads(self, repository: Files, path: str) -> Iterator[str]:
        for name in sorted(set(re.findall(r"[A-Za-z]\w*", COMMENT.sub("", repository.text(path))))):
            if f"{name}.m" in repository.named:
                yield repository.locate(f"{name}.m", posixpath.dirname(path)) or repository.named[f"{name}.m"][0]

    def needs(self, repository: Files, paths: list[str], day: date) -> Needed:
        """The newest Octave, whatever the date: it is the nearest to MATLAB."""
        return Needed(conda=("octave",))

    def command(self, argv: list[str]) -> list[str] | None:
        if argv[0] not in ("matlab", "octave", "octave-cli", "run"):
            return None
        told = [code for flag, code in pairwise(argv) if flag in ("-r", "-batch", "--eval")]
        at = next((at for at, word in enumerate(argv) if word.endswith(".m") and word not in told), None)
        if at:
            return ["octave", *argv[at:]]
        code = re.sub(r"[;,]?\s*\b(exit|quit)\b\W*$", "", "".join(told[:1]))
        if plain := re.fullmatch(r"""(?:run[ ('"]+)?([\w/]+)(?:\.m)?['"]?(?:\(?\))?;?""", code):
            return ["octave", f"{plain[1]}.m"]
        # Any other code is run whole. The last thing that it calls is taken for its program.
        called = re.findall(r"""(?:^|[;,] *)(?:run[ ('"]+)?([\w/]+)(?![\w/]| *=)""", code)
        return ["octave", f"{called[-1]}.m", "--eval", code] if called else None

    def error(self, output: str) -> str | None:
        found = re.search(r"(?ms)^(?:error: (?!called from|ignoring)|parse error).*?(?=^error: called from|\Z)", output)
        return " ".join(found[0].partition("Please read")[0].split()) if found else None

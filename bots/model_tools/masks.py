"""Hides results from a model that shapes a measurement. What is hidden depends on form, never on a published value."""

import re

from bots.vocabulary import METRICS, words
from relay.artifact.shipped import numerals

NUMBER = re.compile(rf"(?:(?<![\w.)\]-])[-+−]|(?<![\w.]))(?![-+−$]|(?i:nan|inf)){numerals.NUMBER}(?![a-zA-Z_]{{3}})")
"""With its sign, and also where a unit or a letter follows."""
LABEL = re.compile(r"(?i)([^\W\d][-@]|\b(top|at) )$")
"""What stands before a whole number that is part of a name, as in top-5 and recall@10."""
COMMAND = re.compile(r"\b(python[\d.]*|Rscript|bash|pip3?) |^\s*--\w")
CODE = (".py", ".R", ".r", ".sh", ".pyx", ".c", ".cpp", ".m", ".jl", ".ipynb", "Makefile", ".lock")
HIDDEN = "#"


def follows_metric(line: str, at: int) -> bool:
    last = re.search(r"([^\W\d][\w@ ]{0,30}?)\W{1,6}(?:is |of |was )?$", line[max(at - 40, 0) : at])
    return bool(last and words(last[1].split()[-1]) & METRICS - {"error", "time"})


def is_label(line: str, number: re.Match[str]) -> bool:
    is_small = number[0].isdigit() and len(number[0]) < 5 and not line.startswith("%", number.end())
    found = LABEL.search(line[max(number.start() - 6, 0) : number.start()]) if is_small else None
    # "Accuracy at 81" may be a result; "accuracy at 5: 0.9" is not.
    return bool(found and (found[2] or "").lower() != "at" or found and re.match(r"\s*[:=]", line[number.end() :]))


def mask_output(text: str, settings: str = "") -> str:
    """Hides every decimal and percentage that is not one of the `settings`. Counts and labels stay."""
    kept = set(NUMBER.findall(settings))

    def mask(line: str) -> str:
        def hide(number: re.Match[str]) -> str:
            is_count = number[0].lstrip("-+−").isdigit() and not line[number.end() :].lstrip().startswith("%")
            shown = (is_count or number[0] in kept) and not follows_metric(line, number.start())
            return number[0] if shown or is_label(line, number) else HIDDEN

        return NUMBER.sub(hide, line)

    return "\n".join(mask(line[:2000]) for line in text.split("\n"))


def mask_document(text: str) -> str:
    """Hides what looks like a result: it has more digits than a setting, follows a metric's name, or has a spread."""

    def mask(line: str) -> str:
        def hide(number: re.Match[str]) -> str:
            if is_label(line, number):
                return number[0]
            digits = re.sub(r"[eE].*|\.", "", number[0]).lstrip("-+−0")
            precise = "." in number[0] and len(digits) > 2 and digits.strip("9") != ""
            spread = re.match(r"\s*(\\?%)?\s*\$?(±|\+/-|\\pm)", line[number.end() :])
            in_row = "." in number[0] and len(digits) > 1 and (line.count("|") > 1 or line.count("&") > 1)
            return HIDDEN if precise or spread or in_row or follows_metric(line, number.start()) else number[0]

        return line if COMMAND.search(line) else NUMBER.sub(hide, line)

    return "\n".join(mask(line[:2000]) for line in text.split("\n"))


def mask_file(path: str, text: str) -> str:
    """Code is shown as it is, since it may have to be edited."""
    return text if path.endswith(CODE) else mask_document(text)

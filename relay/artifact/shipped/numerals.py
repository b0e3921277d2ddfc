"""The one grammar of numbers, for output, papers and tasks."""

from __future__ import annotations

import re

SIGN = r"(?:[-+−]|\$[-−]\$)?"
GROUPED = (
    r"[1-9]\d{0,2}(?:(?:,\d{3})+(?:\.\d+)?|(?:\.\d{3})+,\d+|(?:\.\d{3}){2,}|(?:['’\xa0\u2009\u202f]\d{3})+(?:[.,]\d+)?)"
)
# A comma between digits is part of the number only if it is not one of a list's.
WITH_COMMA = rf"(?<!\d,)(?:{GROUPED}|\d+,\d+)(?![,.]?\d)"
POWER = r"(?:[eE][-+−]?\d+|\s?(?:[x×·]|\\times|\\cdot)\s?10(?:\^\{?[-+−]?\d+\}?|[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+))?"
NUMBER = rf"{SIGN}(?<![\d.])(?:(?:{WITH_COMMA}|\d+(?:\.\d+|\.(?=[eE][-+\d]))?|\.\d+){POWER}(?!\.?\d)|(?i:nan|inf)\b)"
"""One number as printed, in any of its forms."""
ALONE = re.compile(rf"(?<![\w.@])(?<![^\W\d]-){NUMBER}(?!-[^\W\d])(?:(?![^\W\d])|(?=(?:[mµun]?s|sec|x|h|min|dB)\b))")
"""A number that stands by itself: not the 1 of "top-1", "F1" or "1NN"."""
RAISED = str.maketrans("⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹−", "+-0123456789-", "$")


class Ambiguous(ValueError):
    """A comma may mark thousands or decimals."""


def plain(text: str, comma: str | None = None) -> str:
    """The number as Python writes one, with its digits kept. `comma` is "thousands" or "decimal", if that is known."""
    text = re.sub(r"\s?(?:[x×*·]|\\times|\\cdot)\s?10\s?\^?\s?\{?([-+]?\d+)\}?$", r"e\1", text.translate(RAISED))
    parts = re.fullmatch(r"([-+]?)([\d.,'’\s]*\d[.]?)([eE][-+]?\d+)?", text)
    if not parts:
        if re.fullmatch(r"(?i)[-+]?(nan|inf)", text):
            return text
        raise ValueError(f"{text!r} is not one number")
    return parts[1] + with_point(parts[2], comma) + (parts[3] or "")


def with_point(digits: str, comma: str | None) -> str:
    if not re.fullmatch(r"[\d.,]*(?:['’\s]\d{3}(?:[.,]\d+)?)*", digits):
        raise ValueError(f"{digits!r} is not one number")
    bare = re.sub(r"[\s'’]", "", digits)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        if not comma:
            either = f"{bare.replace(',', '')} or {bare.replace(',', '.')}"
            raise Ambiguous(f"the comma in {digits!r} may mark thousands or decimals. Write {either}")
        return bare.replace(",", "." if comma == "decimal" else "")
    if re.fullmatch(r"\d*[.,]?\d*", bare):
        return bare.replace(",", ".")
    for group, point in (",.", ".,"):
        if re.fullmatch(rf"\d{{1,3}}(\{group}\d{{3}})+(\{point}\d+)?", bare):
            return bare.replace(group, "").replace(point, ".")
    raise ValueError(f"{digits!r} is not one number")


def expanded(pattern: str) -> str:
    r"""A regular expression in which \N stands for any number, as one that Python knows."""
    return re.sub(r"\\N(?!\{)|\\.", lambda found: f"(?:{NUMBER})" if found[0] == r"\N" else found[0], pattern)

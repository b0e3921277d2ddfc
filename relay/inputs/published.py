"""Reads a published value as a paper prints it, and a tolerance."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Literal

from relay.artifact.shipped import numerals
from relay.records import Published

VALUE = re.compile(
    rf"""(?P<number>{numerals.NUMBER})\.?\s*(?P<first_unit>%?)[*†‡]*
        (?:\s*(?:±|\+/?-)\s*{numerals.NUMBER} | \s*\(\s*±?\s*{numerals.NUMBER}\s*%?\))?
        \s*(?P<unit>%|[^\W\d][\w/]*)?""",
    re.VERBOSE,
)
BOUNDS: dict[str, Literal["<", "≤", ">", "≥"]] = {"<": "<", "<=": "≤", "≤": "≤", ">": ">", ">=": "≥", "≥": "≥"}
UNITS = {"percent": "%", "percentage": "%", "pct": "%", "fraction": "fraction", "proportion": "fraction"}


def unit_name(text: str) -> str:
    return UNITS.get(text.lower(), text)


def parse_published(text: str) -> tuple[Published, str | None]:
    """The value, and the unit that it shows. Raises `ValueError` with the cause."""
    raised = re.sub("[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text)
    plain = unicodedata.normalize("NFKC", raised).replace(r"\pm", "±").replace(r"\times", "×")
    plain = re.sub(r"[−–]", "-", re.sub(r"[$\\]", "", plain)).strip(" *†‡'")
    # A paper's value is one number, so its spaces and commas separate nothing.
    plain = re.sub(r"(?<=^[-+])\s+|\s+(?=[eE][-+]?\d)|(?<=10)\s*(?=\^)|(?<=\^)\s+", "", plain)
    plain = re.sub(r"\s*[xX×*·]\s*10\^?(?=\{?[-+]?\d)", "×10^", re.sub(r"(?<=\d) (?=\d{3}\b)", "'", plain))
    sign = re.match(r"(?:p\s*)?(<=?|>=?|[≤≥])\s*", plain)
    bound, plain = (BOUNDS[sign[1]], plain[sign.end() :]) if sign else (None, plain)
    match = VALUE.fullmatch(re.sub(r"^([-+]?),", r"\g<1>0,", plain))
    if not match:
        raise ValueError(
            f'{text!r} is not a number as papers print them. Write it like "81.5%", "0.815" or "81.5 ± 0.5"'
        )
    if match["unit"] in ("k", "K", "M", "B", "G"):
        raise ValueError(f"{text!r} is abbreviated. Write it in full, or like 1.2e3")
    number = Decimal(numerals.plain(match["number"]))
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is too large")
    step = float(Decimal(1).scaleb(int(number.as_tuple().exponent)))
    unit = match["first_unit"] or match["unit"]
    whole = step == 1 and not unit and not re.search(r"[±(]|\+/?-", plain)
    published = Published(text=text, value=float(number), step=step, whole=whole, bound=bound)
    return published, unit_name(unit) if unit else None


def parse_tolerance(text: str) -> str:
    """The tolerance in its standard form, `exact` or such as `0.5%`. Raises `ValueError` with the cause."""
    plain = re.sub(r"\s|^±", "", text).lower().replace(",", ".")
    if not re.fullmatch(r"exact|\d{0,2}\.\d+%|\d{1,2}%", plain):
        raise ValueError(f"the tolerance {text!r} is neither `exact` nor a percentage under 100, such as `0.5%`")
    return re.sub(r"^\.", "0.", plain)

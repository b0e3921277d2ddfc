"""A published value, as a paper prints it."""

import math
import re
import unicodedata
from decimal import Decimal

from relay.records import Published

VALUE = re.compile(
    r"""(?P<sign>[-+]?)\s*(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}\b))*)
        (?:\s*(?:e|[x×*·]\s*10\s*\^?\s*\{?)(?P<power>[-+]?\d{1,3})\}?)?
        \s*(?P<first_unit>%?)
        (?:\s*(?:±|\+/?-)\s*[\d.,]+(?:e[-+]?\d+)? | \s*\(\s*±?\s*[\d.,]+\s*%?\))?
        \s*(?P<unit>%|[^\W\d][\w/]*)?""",
    re.VERBOSE | re.IGNORECASE,
)
UNITS = {"percent": "%", "percentage": "%", "pct": "%", "fraction": "fraction", "proportion": "fraction"}


def unit_name(text: str) -> str:
    return UNITS.get(text.lower(), text)


def parse_published(text: str) -> tuple[Published, str | None]:
    """The value, and the unit that it shows. Raises `ValueError` with the cause."""
    raised = re.sub("[⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+", r"^\g<0>", text)
    plain = unicodedata.normalize("NFKC", raised).replace(r"\pm", "±").replace(r"\times", "×")
    plain = re.sub(r"[−–]", "-", re.sub(r"[$\\]", "", plain)).strip(" *†‡'")
    match = VALUE.fullmatch(plain)
    if not match:
        raise ValueError(
            f'{text!r} is not a number as papers print them. Write it like "81.5%", "0.815" or "81.5 ± 0.5"'
        )
    if match["unit"] in ("k", "K", "M", "B", "G"):
        raise ValueError(f"{text!r} is abbreviated. Write it in full, or like 1.2e3")
    number = Decimal(f"{match['sign']}{with_point(match['digits'])}e{match['power'] or 0}")
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is too large")
    step = float(Decimal(1).scaleb(int(number.as_tuple().exponent)))
    unit = match["first_unit"] or match["unit"]
    return Published(text=text, value=float(number), step=step), unit_name(unit) if unit else None


def with_point(digits: str) -> str:
    plain = re.sub("[ '’]", "", digits)
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        choices = f"{plain.replace(',', '')} or {plain.replace(',', '.')}"
        raise ValueError(f"the comma in {digits!r} may mark thousands or decimals. Write {choices}")
    if re.fullmatch(r"\d*[.,]?\d*", plain):
        return plain.replace(",", ".")
    for group, point in (",.", ".,"):
        if re.fullmatch(rf"\d{{1,3}}(\{group}\d{{3}})+(\{point}\d+)?", plain):
            return plain.replace(group, "").replace(point, ".")
    raise ValueError(f"{digits!r} is not one number")

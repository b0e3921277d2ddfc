"""Text that came from outside."""

import re

import charset_normalizer

CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def decode(content: bytes) -> str:
    """A file as an editor or a spreadsheet saved it; empty if it is not text."""
    return str(
        charset_normalizer.from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or ""
    )


def one_line(text: str, limit: int = 300) -> str:
    """Safe to put in a message or on a terminal."""
    line = " ".join(CONTROL.sub("", text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"

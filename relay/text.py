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

"""Text helpers: decoding files, making outside text safe to show, and wording counts, lists and durations."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote_to_bytes

CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def decode(content: bytes) -> str:
    """The text of a file. Encodings are tried in a fixed order, since guessing by statistics garbles tables."""
    from bs4 import UnicodeDammit

    return content and UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def one_line(text: str, limit: int = 300) -> str:
    """The text on one line, cut to `limit` and without control characters, so safe in a message or on a terminal."""
    line = " ".join(CONTROL.sub("", text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def is_unicode(path: str) -> bool:
    """Whether a file's name is UTF-8. On disk it may be any bytes."""
    return path.encode(errors="replace").decode() == path


def path_in_log(path: str) -> str:
    """A path that is not UTF-8 stands in the log as a URL after `./`, with which no other path begins."""
    return path if is_unicode(path) else f"./{quote(os.fsencode(path))}"


def path_on_disk(logged: str) -> str:
    return os.fsdecode(unquote_to_bytes(logged[2:])) if logged.startswith("./") else logged


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    """Such as `a, b, c and 4 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    """The rows as CSV. Text that a spreadsheet would take for a formula gets a quote before it."""

    def cell(value: object) -> object:
        return re.sub(r"^(?=[-+=@])", "'", one_line(value, 2000)) if isinstance(value, str) else value

    csv.writer(text := io.StringIO()).writerows([rows[0], *(map(cell, row.values()) for row in rows)] if rows else [])
    return text.getvalue()


def with_zeros(text: str) -> str:
    """A 0 for each digit, so that lines which differ only in their digits are equal."""
    return text.encode().translate(bytes.maketrans(b"123456789", b"0" * 9)).decode()

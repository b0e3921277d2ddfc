"""Disturbs a data file's content and keeps its form, so that a program can still read it. Nothing is unpickled."""

import gzip
import io
import pickletools
import random
import re
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

from bots.auditor.tables import SPLIT, table_in

NUMBER = re.compile(rb"(?<![\w.])\d*\.\d+(?![\w.]*\d)")
LARGE_WHOLE = re.compile(rb"(?<![\w.:/-])[1-9]\d{1,5}(?![\w.:/-])")
SETTINGS = re.compile(
    r"(?i).*(\.(ya?ml|toml|ini|cfg|conf|gin|md|rst|lock|mplstyle)|(config|settings|param|args)\w*\.json)"
)
LARGEST = 50 << 20


def disturbed(path: str, content: bytes, harder: bool) -> bytes | None:
    """None for a format that is not known. The harder way also changes sizes and drops rows."""
    with suppress(ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError):
        new = (
            by_format(path, content, random.Random(f"{path} {harder}"), harder)
            if not SETTINGS.fullmatch(path)
            else None
        )
        return new if new != content else None
    return None


def by_format(path: str, content: bytes, chance: random.Random, harder: bool) -> bytes | None:
    if content[:2] == b"\x1f\x8b":
        inner = gzip.GzipFile(fileobj=io.BytesIO(content)).read(LARGEST + 1)
        new = by_format(path.removesuffix(".gz"), inner, chance, harder) if len(inner) <= LARGEST else None
        return new and gzip.compress(new, 1, mtime=0)
    if path.endswith(".npz"):
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as bundle:
            if sum(each.file_size for each in old.infolist()) > 10 * LARGEST:
                return None
            for name in old.namelist():
                kept = name.startswith(("ind", "shape", "format"))  # a sparse matrix's structure
                bundle.writestr(
                    zipfile.ZipInfo(name),
                    not kept and by_format(name, old.read(name), chance, harder) or old.read(name),
                )
        return packed.getvalue()
    if content.startswith(b"\x93NUMPY"):
        start, kind = content.index(b"\n") + 1, re.search(rb"'[<|][fiub](\d+)'", content[:200])
        return content[:start] + shuffled(content[start:], int(kind[1]), chance) if kind else None
    if content[:1] == b"\x80":
        return with_floats(content, lambda value: value * chance.uniform(*((-3, 6) if harder else (0.3, 1.2))))
    if b"\0" in content[:8000]:
        return None
    return in_text(content, chance, harder, path.endswith((".json", ".jsonl")))


def shuffled(content: bytes, width: int, chance: random.Random) -> bytes:
    """In blocks, so that a large array costs little."""
    width *= 1 + len(content) // width // 50_000
    items = [content[at : at + width] for at in range(0, len(content), width)]
    chance.shuffle(items)
    return b"".join(items)


def pickled_floats(content: bytes) -> list[tuple[int, float]]:
    with suppress(ValueError):
        opcodes = pickletools.genops(content) if content[:1] == b"\x80" else ()
        return [
            (at + 1, value)
            for code, value, at in opcodes
            if code.name == "BINFLOAT" and at is not None and value is not None
        ]
    return []


def with_floats(content: bytes, change: Callable[[float], float]) -> bytes:
    new = bytearray(content)
    for at, value in pickled_floats(content):
        new[at : at + 8] = struct.pack(">d", change(value))
    return bytes(new)


def scaled(number: bytes, factor: float) -> bytes:
    """With as many decimals as it had."""
    value = Decimal(number.decode())
    return format(value * Decimal(factor), f".{len(number.partition(b'.')[2])}f").encode()


def times(number: bytes, factor: float) -> bytes:
    """With two more decimals than it had, so that rounding hides little of the change."""
    return scaled(number + b"00", factor)


def in_text(content: bytes, chance: random.Random, harder: bool, is_json: bool) -> bytes:
    """Each column is shuffled by itself, which parts the labels from their rows, and the decimals get noise."""
    lines = content.splitlines(keepends=True)
    if (is_json or b'"' in content[:5000]) and (table := table_in(content)):
        kept = table.named(SPLIT)
        columns = [cells if at == kept else chance.sample(cells, len(cells)) for at, cells in enumerate(table.columns)]
        lines = table.written(zip(*columns, strict=True)).splitlines(keepends=True)
    elif not is_json and len(lines) > 3 and b'"' not in b"".join(lines[1:50]):
        separator = b"\t" if b"\t" in lines[-2] else max((b",", b";", b" "), key=lines[-2].count)
        rows = [line.rstrip(b"\r\n").split(separator) for line in lines[1:]]
        usual = [row for row in rows if len(row) == len(rows[-2])]
        for column in range(len(rows[-2])) if len(rows[-2]) < 50 else (0, -1):
            for row, cell in zip(usual, chance.sample([row[column] for row in usual], len(usual)), strict=True):
                row[column] = cell
        lines[1:] = [separator.join(row) + b"\n" for row in rows]
    elif not is_json or len(lines) > 3 and all(line.startswith(b"{") for line in lines):
        lines[1:] = chance.sample([line.rstrip(b"\r\n") + b"\n" for line in lines[1:]], len(lines[1:]))
    if harder and not is_json:
        del lines[max(len(lines) * 7 // 10, 4) :]
    spread = (0.1, 4) if harder else (0.6, 1.3)
    text = b"".join(lines)
    if harder and not NUMBER.search(text):  # counts or pixels, whose sum no shuffling moves; small ones may be labels
        return LARGE_WHOLE.sub(lambda number: b"%d" % (int(number[0]) * chance.uniform(0.5, 1)), text)
    return NUMBER.sub(lambda number: scaled(number[0], chance.uniform(*spread)), text)

"""Reads a list of tasks or papers that a person typed or saved: TOML entries, or CSV with the keys as columns."""

import csv
import difflib
import io
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

REMARKS = ("note", "notes", "comment", "comments", "description")

M = TypeVar("M", bound=BaseModel)
Row = tuple[str, dict[str, Any]]
"""Where an entry stands in the file, and its fields."""


def key_of(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


@dataclass(frozen=True)
class Form:
    """The keys of one kind of list, and how to read it. Its methods raise `ValueError` or `csv.Error`."""

    entry: str
    keys: Sequence[str]
    required: str
    expected: str | None = None
    """Without this column, an unknown one is an error: it may be this one under another name."""
    is_split: Callable[[list[str], list[str]], bool] = lambda header, cells: False
    """Whether a comma in a value has been taken for a separator."""
    shared: Sequence[str] = ()
    """Keys that may stand at the top of a TOML file, for every entry that lacks its own."""

    def rows(self, text: str, name: str) -> list[Row]:
        is_toml = name.lower().endswith(".toml") or f"[[{self.entry}" in text.lower()
        return list(self.toml_rows(text) if is_toml else self.csv_rows(text))

    def toml_rows(self, text: str) -> Iterator[Row]:
        start = f"tart each {self.entry} with a line `[[{self.entry}]]`"
        try:
            # A float would forget how many digits were printed.
            document = tomllib.loads(text, parse_float=str)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            hint = "Put text in straight quotes, and a pattern with backslashes in single quotes"
            raise ValueError(f"it is not valid TOML: {error}. {hint}") from None
        shared = {key_of(name): document.pop(name) for name in list(document) if key_of(name) in self.shared}
        for name, entries in document.items():
            if key_of(name) not in (self.entry, f"{self.entry}s") or not isinstance(entries, list | dict):
                raise ValueError(f"`{name}` is outside any {self.entry}. S{start}")
            for number, entry in enumerate([entries] if isinstance(entries, dict) else entries, 1):
                if not isinstance(entry, dict):
                    raise ValueError(f"s{start}")
                yield f"{self.entry} {number}", shared | {key_of(key): value for key, value in entry.items()}

    def csv_rows(self, text: str) -> Iterator[Row]:
        lines = io.StringIO(text, newline=None).readlines()
        headers = (
            (start, separator)
            for start, line in enumerate(lines)
            for separator in ",;\t|"
            if self.required in map(key_of, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        )
        start, separator = next(headers, (0, ""))
        if not separator:
            raise ValueError(
                f"no row names a `{self.required}` column. "
                f"Save it as CSV with a header row, or as TOML with `[[{self.entry}]]` entries"
            )
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        header = [key_of(cell) for cell in next(reader)]
        if twice := [name for name in self.keys if header.count(name) > 1]:
            raise ValueError(f"the column `{twice[0]}` appears twice")
        # A column of the user's own is left alone, unless it may be one of ours under a wrong name.
        strict = self.expected and self.expected not in header
        used = {name for name in header if name and (strict or self.nearest(name))}
        for cells in reader:
            place = f"line {start + reader.line_num}"
            if not "".join(cells).strip() or cells[0].startswith("#") or [key_of(cell) for cell in cells] == header:
                continue
            if "".join(cells[len(header) :]).strip() or (separator == "," and self.is_split(header, cells)):
                raise ValueError(
                    f"{place} does not fit the header. Put quotes around a value that holds a {separator!r}"
                )
            yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name in used}

    def nearest(self, name: str) -> list[str]:
        return difflib.get_close_matches(name, self.keys, 1, 0.7)

    def fields(self, given: dict[str, Any]) -> dict[str, str]:
        """The known keys that have a value, as text."""
        fields = {}
        for key, value in given.items():
            if key in REMARKS:
                continue
            if key not in self.keys:
                near = self.nearest(key)
                advice = f"Did you mean `{near[0]}`" if near else f"The keys are {', '.join(self.keys)} and notes"
                raise ValueError(f"`{key}` is not a key of a {self.entry}. {advice}")
            if isinstance(value, list | dict | bool):
                raise ValueError(f"`{key}` must be one piece of text or one number")
            if text := str(value).strip():
                fields[key] = text
        return fields


def validated(model: type[M], fields: dict[str, str]) -> M:
    """An entry's fields as a record. Raises `ValueError`, which names the first field that is wrong."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"`{first['loc'][0]}` is {first['input']!r}. {first['msg']}") from None


def whole(text: str) -> str:
    """A whole number as a spreadsheet may save it: 10.0, 10,00 or 1.0E+01. Anything else stays as it is."""
    if re.fullmatch(r"-?\d{1,9}([.,]\d{1,2})?|\d([.,]\d{1,9})?[eE]\+?0?\d", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text

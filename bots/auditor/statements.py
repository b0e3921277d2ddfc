"""Splits the lines of a patch into tokens, in any language, and drops what cannot change a value."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from bots.repository.code import PYTHON, R
from bots.resources import facts

HARMLESS = facts("bots.repository", "harmless")["code"]
STRING = r"""[rbfu]{0,2}(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
TOKEN = re.compile(rf"{STRING}|#.*|\d*\.?\d+(?:e-?\d+)?|\w+|[<>=!]=|\S")
WORD = re.compile(rf"""{STRING}|(?<!\S)#.*|[^\s;=,"']+|\S""")
"""In shell and in settings, a path needs no quotes."""
IMPORT = re.compile(r"(?:from ([\w.]+) )?import ([\w., *]+)")


def lines_of(path: str, lines: list[str]) -> str:
    """For a notebook, the code that its JSON holds. Python ends a line at a carriage return too."""

    def code(line: str) -> str:
        with suppress(ValueError):
            if isinstance(text := json.loads(line.strip().rstrip(",")), str):
                return text.rstrip("\n")
        return "" if re.fullmatch(r'\s*"execution_count": \w+,?', line) else line

    text = re.sub(r"\r\n?", "\n", "\n".join(map(code, lines) if path.endswith(".ipynb") else lines))
    for old, new in HARMLESS["spellings"]:
        text = re.sub(old, new, text)
    return text


def statements(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Each with its line's indentation, and without comments."""
    for line in text.expandtabs().split("\n"):
        start, depth = 0, len(line) - len(line.lstrip())
        for token in splitter(path).finditer(f"{line};"):
            if token[0] == ";" or token[0][0] == "#":
                if statement := line[start : token.start()].strip():
                    yield depth, statement
                start = token.end()
        if rest := line[start:].strip():
            yield depth, rest


def splitter(path: str) -> re.Pattern[str]:
    return TOKEN if path.endswith((*PYTHON, *R)) else WORD


def tokens(path: str, statement: str) -> Iterator[str]:
    """A string has double quotes and no prefix. What an f-string computes is code."""
    for token in splitter(path).findall(statement):
        if not re.fullmatch(STRING, token):
            yield token
            continue
        prefix, text = re.split("[\"']", token[:-1], maxsplit=1)
        for at, part in enumerate(re.split(r"\{([^{}]*)\}", text) if "f" in prefix else [text]):
            yield from tokens(path, part) if at % 2 else [f'"{part}"']


def is_a(kind: str, statement: str) -> bool:
    """Whether it is one of the `chores` or `moves`, and does nothing on the side."""
    bare = re.sub(STRING, lambda text: text[0] if text[0][0] == "f" or "$(" in text[0] else '""', statement)
    called = re.findall(r"(\w+)\s*\(", bare)[1:] + re.findall(r"\$\((\w+)", bare)
    return (
        bool(re.fullmatch(HARMLESS[kind], statement))
        and set(called) <= set(HARMLESS["calls"])
        and not re.search(r":=|<-|->", bare)
    )


def imported(statement: str) -> dict[str, str]:
    """Each name that a Python import binds, and what to."""
    if not (found := IMPORT.fullmatch(statement)):
        return {}
    pairs = [each.split() for each in found[2].split(",") if each.strip()]
    return {each[-1]: f"{found[1]}.{each[0]}" if found[1] else each[0] for each in pairs}

"""Templates for Markdown, scripts and prompts, with filters that keep other people's text from being more than text."""

import re
import shlex
from collections.abc import Callable
from functools import cache
from typing import Any

import jinja2

from relay.text import CONTROL, count, duration, one_line


def markdown(text: object) -> str:
    """Text that stays text in a paragraph or a table cell. Only backticks keep their meaning, in pairs."""
    parts = one_line(str(text), 4000).replace("|", "\\|").split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["'".join(parts[-2:])]
    return "".join(
        f"`{part}`" if index % 2 and part else re.sub(r"\\(?!\|)|[*<\[\]&~#]|(?<!\w)_|_(?!\w)", r"\\\g<0>", part)
        for index, part in enumerate(parts)
    )


def prose(text: object) -> str:
    """The same for a line outside a table, where an escaped `|` in a command would be shown with its backslash."""
    return markdown(text).replace("\\|", "|")


def code(text: object) -> str:
    return markdown("`" + str(text).replace("`", "'") + "`")


def block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{CONTROL.sub('', text).rstrip()}\n{fence}"


def data(text: object) -> str:
    """For a model's prompt: text that cannot close its own tag."""
    return "<data>\n" + re.sub(r"(?i)<(/?data)", r"<\\\1", CONTROL.sub("", str(text))).strip("\n") + "\n</data>"


FILTERS: dict[str, Callable[..., Any]] = {
    "md": markdown,
    "prose": prose,
    "code": code,
    "block": block,
    "line": one_line,
    "counted": count,
    "duration": duration,
}


@cache
def templates_of(*packages: str) -> jinja2.Environment:
    """A template comes from the first of these packages that has it."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in packages]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(FILTERS, data=data, quote=shlex.quote)
    return environment

"""Other people's text, made safe to stand in Markdown."""

import re
from collections.abc import Callable
from typing import Any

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


def code(text: object) -> str:
    return markdown("`" + str(text).replace("`", "'") + "`")


def block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{CONTROL.sub('', text).rstrip()}\n{fence}"


FILTERS: dict[str, Callable[..., Any]] = {
    "md": markdown,
    "code": code,
    "block": block,
    "line": one_line,
    "counted": count,
    "duration": duration,
}

"""The package's own templates, tables of facts and shipped helpers."""

import re
import shlex
import tomllib
from functools import cache
from importlib.resources import files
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


def code(text: object) -> str:
    return markdown("`" + str(text).replace("`", "'") + "`")


def block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{CONTROL.sub('', text).rstrip()}\n{fence}"


@cache
def templates(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        md=markdown, code=code, block=block, quote=shlex.quote, line=one_line, counted=count, duration=duration
    )
    return environment


def render(package: str, name: str, /, **values: object) -> str:
    return templates(package).get_template(f"{name}.j2").render(values)


@cache
def facts(package: str, name: str) -> dict[str, Any]:
    return tomllib.loads(files(package).joinpath(f"{name}.toml").read_text("utf-8"))


def shipped(folder: str, *modules: str) -> dict[str, str]:
    return {f"{folder}/{name}.py": files("relay.shipped").joinpath(f"{name}.py").read_text("utf-8") for name in modules}

"""The package's own templates, tables of facts and shipped helpers."""

import re
import shlex
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from relay.markdown import FILTERS
from relay.text import CONTROL


def data(text: object) -> str:
    """For a brief: text that cannot close its own tag."""
    return "<data>\n" + re.sub(r"(?i)<(/?data)", r"<\\\1", CONTROL.sub("", str(text))).strip("\n") + "\n</data>"


@cache
def templates(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader("bots.common")]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        FILTERS,
        data=data,
        quote=shlex.quote,
    )
    return environment


def render(package: str, name: str, /, **values: object) -> str:
    return templates(package).get_template(f"{name}.j2").render(values)


@cache
def facts(package: str, name: str) -> dict[str, Any]:
    return tomllib.loads(files(package).joinpath(f"{name}.toml").read_text("utf-8"))


def shipped(folder: str, *modules: str) -> dict[str, str]:
    return {f"{folder}/{name}.py": files("relay.shipped").joinpath(f"{name}.py").read_text("utf-8") for name in modules}

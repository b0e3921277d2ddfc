"""Loads the bots' own files: templates, TOML tables of facts, and the scripts that are copied into artifacts."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Template

from relay.text.templates import templates_of


def template(package: str, name: str) -> Template:
    """A package's template, which may include the macros of prompts and the parts of shell scripts."""
    return templates_of(package, "bots.model_tools", "bots.execution").get_template(f"{name}.j2")


def render(package: str, name: str, /, **values: object) -> str:
    return template(package, name).render(values)


@cache
def facts(package: str, name: str) -> dict[str, Any]:
    return tomllib.loads(files(package).joinpath(f"{name}.toml").read_text("utf-8"))


def shipped(folder: str, *names: str) -> dict[str, str]:
    """Files of `relay.artifact.shipped`, by their paths in `folder`. A name without a suffix gets `.py`."""
    every = (name if "." in name else f"{name}.py" for name in names)
    return {f"{folder}/{name}": files("relay.artifact.shipped").joinpath(name).read_text("utf-8") for name in every}

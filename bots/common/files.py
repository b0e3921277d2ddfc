"""The package's own templates, tables of facts and shipped helpers."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from relay.text.templates import templates_of


def render(package: str, name: str, /, **values: object) -> str:
    return templates_of(package, "bots.common").get_template(f"{name}.j2").render(values)


@cache
def facts(package: str, name: str) -> dict[str, Any]:
    return tomllib.loads(files(package).joinpath(f"{name}.toml").read_text("utf-8"))


def shipped(folder: str, *modules: str) -> dict[str, str]:
    return {f"{folder}/{name}.py": files("relay.shipped").joinpath(f"{name}.py").read_text("utf-8") for name in modules}

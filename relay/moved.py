"""Lets a program import a module by the name that it had in an earlier release. `moved.toml` lists them."""

import importlib.util
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType


@cache
def moves() -> dict[str, list[str]]:
    import tomllib
    from importlib.resources import files

    return tomllib.loads(files("relay").joinpath("moved.toml").read_text("utf-8"))


def present_names(name: str) -> list[str]:
    package, _, last = name.rpartition(".")
    return moves().get(name) or [f"{each}.{last}" for each in moves().get(package, [])]


class MovedModules:
    """The last finder that Python asks, so that it costs other imports nothing."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith(("relay.", "bots.")) and any(map(importlib.util.find_spec, present_names(name))):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """The old name gets the same objects, and no second copy of any class."""
        for present in present_names(module.__name__):
            for name, value in vars(importlib.import_module(present)).items():
                if not name.startswith("__") and not isinstance(value, ModuleType):
                    setattr(module, name, value)

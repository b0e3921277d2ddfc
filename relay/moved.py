"""Lets a program import a module by the name that it had in an earlier release. `moved.toml` lists them."""

import importlib.util
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, ModuleType


@cache
def moves() -> dict[str, list[str]]:
    import tomllib
    from importlib.resources import files

    return tomllib.loads(files("relay").joinpath("moved.toml").read_text("utf-8"))


def present_names(name: str) -> list[str]:
    package, _, last = name.rpartition(".")
    return moves().get(name) or [f"{each}.{last}" for each in moves().get(package, [])]


class MovedModules:
    """The first finder that Python asks: an old folder that holds only `__pycache__` would pass for a package."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(("relay.", "bots.")) or getattr(PathFinder.find_spec(name, path), "origin", None):
            return None
        for present in filter(None, map(importlib.util.find_spec, present_names(name))):
            is_package = present.submodule_search_locations is not None
            return ModuleSpec(name, self, origin=present.origin, is_package=is_package)  # type: ignore[arg-type]
        return None

    def get_code(self, name: str) -> CodeType:
        """What `python -m` runs."""
        return compile(f"import runpy; runpy.run_module({present_names(name)[0]!r}, run_name=__name__)", name, "exec")

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """The old name gets the same objects, and no second copy of any class."""
        for present in present_names(module.__name__):
            for name, value in vars(importlib.import_module(present)).items():
                if not name.startswith("__") and not isinstance(value, ModuleType):
                    setattr(module, name, value)

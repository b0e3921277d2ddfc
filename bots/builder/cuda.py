"""CUDA builds of the packages for a run with `--gpus`, and builds without CUDA for any other."""

import platform
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from bots.builder.recipe import FACTS, changed, without
from bots.builder.requirements import name_of
from bots.builder.resolvers import Locked, remembered_lock
from bots.execution.resolver import TooOld, Unresolved, compile_with_uv
from relay.bot import Turn
from relay.errors import Unavailable
from relay.records import Recipe
from relay.runtime.machine import hardware
from relay.runtime.sandbox import Mount

CUDA = re.compile(r"nvidia-.*-cu\d+|nvidia-(cu|nv|nccl).*|cuda-(bindings|pathfinder|toolkit)|triton")
TORCH = ("torch", "torchvision", "torchaudio")


def without_cuda(recipe: Recipe) -> Recipe:
    """Drops CUDA's libraries, which `pip freeze` lists. A package that cannot do without them still brings them in."""
    return changed(recipe, wanted=tuple(each for each in recipe.wanted if not CUDA.fullmatch(name_of(each))))


def with_cuda(recipe: Recipe, packages: Sequence[Locked]) -> Recipe:
    """The same versions, in the builds that use a GPU. PyPI's PyTorch is one already."""
    versions = {each.name: each.version for each in packages}
    for build in FACTS["cuda"]:
        if (version := versions.get(build["package"])) and SpecifierSet(build["versions"]).contains(version, True):
            wanted = (*without(recipe.wanted, build["package"]), f"{build['take']}=={version}")
            recipe = changed(recipe, wanted=wanted, conda=(*recipe.conda, *build.get("conda", ())))
    return recipe


def check_card(turn: Turn, packages: Sequence[Locked]) -> None:
    """Raises `TooOld`. A builder with no GPU of its own goes by those that the run's executions had."""
    cards = [*map(str, hardware.gpus()), *(text for run in turn.state.executions for text in run.machine.values())]
    capability = max(map(float, re.findall(r"compute capability (\d+\.\d+)", " ".join(cards))), default=0.0)
    for each in packages:
        for lowest, release, day in reversed(FACTS["cards"].get(each.name, ())):
            if capability >= lowest and not each.url and Version(each.version) < Version(release):
                lacks = (
                    f"cannot use a GPU of compute capability {capability}"
                    if lowest
                    else "needs a version of CUDA that conda-forge lacks"
                )
                raise TooOld(each.name, day, f"{each.name} {each.version} {lacks}. Without --gpus, it would be kept.")


def torch_for_cpu(turn: Turn, packages: Sequence[Locked], interpreter: Callable[[], Mount]) -> list[Locked] | None:
    """The same versions from PyTorch's own index, gigabytes smaller. None if that lacks one, or cannot be reached."""
    index = turn.settings.torch_cpu_index
    wanted = "\n".join(f"{each.name}=={each.version}+cpu" for each in packages if each.name in TORCH)
    if index == "none" or not wanted:
        return None
    python = interpreter()

    def resolve() -> list[Locked]:
        with suppress(Unresolved, Unavailable, LookupError):
            options = ["--no-deps", "--only-binary=:all:", "--default-index", index]
            return [
                Locked(each["name"], each["version"], [wheel["hashes"]["sha256"]], True, url=wheel["url"])
                for each in compile_with_uv(turn, wanted, options, {}, python)
                for wheel in [[one for one in each["wheels"] if fits(one["url"])][0]]
            ]
        return []

    # Remembered for a day only, since "none" may come of an outage.
    found = remembered_lock(turn, ("torch", index, wanted, python.host.parent.name, date.today()), resolve)
    others = [each for each in packages if each.name not in TORCH and not CUDA.fullmatch(each.name)]
    return [*found, *others] if found else None


def fits(wheel: str) -> bool:
    """Whether a wheel is for this processor. The resolver has checked only the interpreter."""
    return wheel.endswith(("any.whl", f"{platform.machine()}.whl"))

"""Measures and frees the cache, which holds only what can be made again: environments and fetched packages."""

import json
import shutil
import stat
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from uv import find_uv_bin

from relay.errors import Stopped, Unavailable
from relay.runtime.caches import hard_links, inventory
from relay.runtime.machine.folders import below, remove
from relay.runtime.machine.scratch import locked

LASTING = ("environments/*", "downloads/*", *(f"packages/{form}" for form in inventory.UNPACKED))
"""Folders that change at their top whenever they change at all."""
GROWING = ("resolved", "packages/repodata", "packages/uv/simple-*", "packages/uv/wheels-*")
RECENT = 120
"""Seconds for which an environment is spared after its use: the run's next turn will want it."""
FRESH = 3600


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Keeps the folder from being freed, and notes when it was last used."""
    with locked(folder.with_suffix(".used"), shared=True):
        folder.with_suffix(".used").touch()
        yield
        folder.with_suffix(".used").touch()


def shared_uv(cache: Path) -> Path:
    """A copy of uv in the cache, where a Docker engine can see it even if this process is in a container."""
    with locked((copy := cache / "resolved" / f"uv-{version('uv')}").with_name("uv.lock")):
        if not copy.exists() or copy.stat().st_size != Path(find_uv_bin()).stat().st_size:
            Path(shutil.copy(find_uv_bin(), copy.with_name("uv.partial"))).rename(copy)
    return copy


def image_of(environment: Path) -> str:
    return f"reprorelay-environment:{environment.name}"


def last_used(folder: Path) -> float:
    return (used if (used := folder.with_suffix(".used")).exists() else folder).stat().st_mtime


def environments(cache: Path) -> list[Path]:
    """The cached environments, the longest idle first."""
    found = []
    for each in cache.glob("environments/*/"):
        with suppress(FileNotFoundError):  # another process has freed it
            found.append((last_used(each), each))
    return [each for _, each in sorted(found)]


def own_bytes(folder: Path) -> int:
    """The folder's bytes, without the files that it shares by hard links."""
    files = (status for _, _, status in below(folder))
    return sum(each.st_blocks * 512 for each in files if each.st_nlink == 1 or stat.S_ISDIR(each.st_mode))


def total(cache: Path) -> int:
    """The bytes of the environments, packages, downloads and resolvers' answers. A finished folder is walked once."""
    with locked((file := cache / "sizes.json").with_suffix(".lock")):
        known, sizes = {}, {}
        with suppress(OSError, ValueError):
            known = json.loads(file.read_bytes())
        for folder in (each for form in LASTING for each in cache.glob(f"{form}/")):
            with suppress(FileNotFoundError):
                key = f"{folder.relative_to(cache)} {folder.stat().st_ctime_ns}"
                sizes[key] = known[key] if key in known else own_bytes(folder)
        with suppress(OSError):  # the disk may be full, which is when this is needed most
            inventory.write(file, sizes)
    growing = (own_bytes(each) for form in GROWING for each in cache.glob(form))
    return hard_links.pooled_bytes(cache) + sum(sizes.values()) + sum(growing)


def make_room(cache: Path, wanted: int, limit: int | None = None) -> None:
    """Until the disk has `wanted` bytes free and the cache is within `limit`.

    The packages that no environment holds go first, and then the environments that have been idle longest.
    """
    folders = iter([*environments(cache), *cache.glob("packages")])

    def is_over() -> bool:
        return limit is not None and total(cache) > limit

    def is_short() -> bool:
        return shutil.disk_usage(cache).free < wanted or is_over()

    while is_short():
        # A small disk is always short, and a search on it must not fetch its packages anew for each attempt.
        tidy(cache, 0 if is_over() else FRESH)
        if not is_short() or all(drop(each, RECENT) is None for each in folders):
            return


def tidy(cache: Path, age: float = 0) -> None:
    """Removes the pooled files that no environment holds, and such packages if they were fetched `age` seconds ago."""
    if (packages := cache / "packages").exists():
        with suppress(Stopped):
            inventory.drop_unused(packages, age)
    hard_links.sweep(cache)


def drop(folder: Path, age: float = 0, dry_run: bool = False) -> int | None:
    """Removes the folder, and returns the bytes of its image. None if it is in use, or was within `age` seconds."""
    with suppress(Stopped, Unavailable, FileNotFoundError):
        if time.time() - last_used(folder) >= age:
            with locked(folder.with_suffix(".used"), wait=False):
                taken = 0
                if (folder / "ready").exists() and (image := (folder / "ready").read_text()):
                    from relay.runtime.sandbox.docker import remove_image

                    taken = remove_image(image, dry_run)
                if not dry_run:
                    (folder / "ready").unlink(missing_ok=True)  # first, so that half of one is never taken for whole
                    remove(folder)
                return taken
    return None


def free(cache: Path, age: float, dry_run: bool) -> Iterator[tuple[str, int, bool]]:
    """Removes what was idle for `age` seconds. Yields each part's kind, its bytes, and whether it went."""
    leaving = Counter[int]()
    for folder in [*environments(cache), *cache.glob("packages")]:
        taken, image = own_bytes(folder), drop(folder, age, dry_run)
        if dry_run and image is not None:
            leaving.update(status.st_ino for _, _, status in below(folder))
        yield "packages" if folder.parent == cache else "environments", taken + (image or 0), image is not None
    if pooled := hard_links.pooled_bytes(cache):
        swept = hard_links.sweep(cache, leaving if dry_run else None)
        yield from (("shared files", swept, True), ("shared files", max(0, pooled - swept), False))

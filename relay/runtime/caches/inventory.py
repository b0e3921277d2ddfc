"""Tells whether a cached folder is still as it was made. Clusters purge old files, and crashes cut them short."""

import json
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from relay.runtime.caches import hard_links
from relay.runtime.machine.folders import remove
from relay.runtime.machine.scratch import locked

Inventory = dict[str, str]
"""By path, the mark of each file and link."""
UNPACKED = ("tools-*", "conda/*", "uv/archive-*/*")
"""The folders of the package cache that hold one package each, and never change."""
INSTALLING = "install.lock"
"""What an artifact's own installer holds, if it is pointed at these packages."""


def mark(path: str) -> str:
    try:
        status = os.lstat(path)
    except OSError:
        return "missing"
    if stat.S_ISLNK(status.st_mode):
        return f"link {os.readlink(path)}"
    return f"{status.st_mode & (0o170500):o} {status.st_size} {int(status.st_mtime)}"


def take(folder: Path) -> Inventory:
    found, waiting = {}, [str(folder)] * folder.is_dir()
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    found[entry.path[len(str(folder)) + 1 :]] = mark(entry.path)
                elif entry.name != "__pycache__" and len(os.fsencode(entry.path)) < 700:  # Python renews its own
                    waiting.append(entry.path)
    return found


def first_changed(folder: Path, inventory: Inventory) -> str | None:
    """The first file of the inventory that is gone or changed."""
    return next((name for name, known in inventory.items() if mark(f"{folder}/{name}") != known), None)


def write(file: Path, content: object) -> None:
    file.with_suffix(".partial").write_text(json.dumps(content))
    file.with_suffix(".partial").replace(file)


def record(home: Path) -> None:
    write(home / "inventory.json", take(home))


def damage(home: Path) -> str | None:
    """The first file that is not as `record` found it, if there is one."""
    try:
        return first_changed(home, json.loads((home / "inventory.json").read_bytes()))
    except (OSError, ValueError):
        return "inventory.json"


@contextmanager
def sound_packages(packages: Path, stop: Event) -> Iterator[None]:
    """Locks the package cache for one installer, and removes damaged packages, which installers copy unchecked."""
    file = packages / "inventory.json"
    with locked(packages.with_suffix(".lock"), stop=stop):
        try:
            known: dict[str, Inventory] = json.loads(file.read_bytes()) if file.exists() else {}
        except ValueError:
            known = {}
            remove(packages)
        for name in [name for name, inventory in known.items() if first_changed(packages / name, inventory)]:
            remove(packages / name)
            del known[name]
        packages.mkdir(exist_ok=True)
        write(file, known)
        yield
        folders = {str(each.relative_to(packages)) for form in UNPACKED for each in packages.glob(f"{form}/")}
        with locked(packages / INSTALLING, stop=stop):
            for name in (name for name in folders - known.keys() if not name.startswith("tools-")):
                if name.startswith("uv/"):  # a wheel's files have the time at which they were unpacked
                    hard_links.settle(packages / name)
                hard_links.share(packages / name, packages.parent, packages / "spare", trusted=True)
        write(file, {name: known.get(name) or take(packages / name) for name in folders})


def drop_unused(packages: Path, age: float) -> None:
    """Removes the packages of that age that no environment links to. Raises `Stopped` if an installer is at work."""

    def is_used(name: str, inventory: Inventory) -> bool:
        sizes = {path: int(each.split()[1]) for path, each in inventory.items() if each[0].isdigit()}
        largest = sorted(sizes, key=sizes.__getitem__)[-3:]
        # Two versions of a wheel often have their largest files in common.
        version = [
            path for path in sizes if path.partition("/")[0].endswith(".dist-info") and path.endswith("/METADATA")
        ]
        with suppress(OSError):  # one link is the package's, and one the pool's
            if age and time.time() - (packages / name).stat().st_ctime < age:
                return True
            links = {path: os.lstat(packages / name / path).st_nlink - 2 for path in (*largest, *version)}
            return any(links[path] > 0 for path in largest) and all(links[path] > 0 for path in version)
        return False

    file = packages / "inventory.json"
    with locked(packages.with_suffix(".lock"), wait=False), suppress(OSError, ValueError):
        known: dict[str, Inventory] = json.loads(file.read_bytes())
        with locked(packages / INSTALLING, wait=False):
            for name in [name for name in known if not name.startswith("tools-") and not is_used(name, known[name])]:
                remove(packages / name)
                del known[name]
        write(file, known)

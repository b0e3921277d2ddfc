"""Measures and removes folders that untrusted code has written to: of any depth, with any permissions."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

INODE = 1024
"""About what an empty file or folder takes."""


def below(top: Path, unlock: bool = False) -> Iterator[tuple[int, str, os.stat_result]]:
    """All that is in a folder, each folder after its content: the parent's descriptor, the name and the status.

    One descriptor moves down and up, so neither a path's length nor the depth has a limit. No link is followed.
    `unlock` gives the owner back the right to read and remove, and is for a folder that nothing writes to.
    """

    def look(name: str, parent: int | None) -> os.stat_result:
        status = os.stat(name, dir_fd=parent, follow_symlinks=parent is None)
        needed = 0o700 if stat.S_ISDIR(status.st_mode) else 0o400 if stat.S_ISREG(status.st_mode) else 0
        if unlock and needed & ~status.st_mode:
            os.chmod(name, stat.S_IMODE(status.st_mode) | needed, dir_fd=parent)
        return status

    def enter(name: str, parent: int | None) -> tuple[int, list[str]]:
        inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW * (parent is not None), dir_fd=parent)
        try:
            os.stat("..", dir_fd=inner)  # the way back
            return inner, os.listdir(inner)
        except OSError:
            os.close(inner)
            raise

    try:
        status = look(str(top), None)
        here, names = enter(str(top), None)
    except OSError:
        return
    trail = [("", status, names)]
    try:
        while trail[-1][2] or len(trail) > 1:
            left = here
            try:
                if trail[-1][2]:
                    status = look(name := trail[-1][2].pop(), here)
                    if stat.S_ISDIR(status.st_mode):
                        here, names = enter(name, here)
                        trail.append((name, status, names))
                        continue
                else:
                    name, status, _ = trail.pop()
                    here = os.open("..", os.O_RDONLY, dir_fd=here)
            except OSError:
                if not os.path.samestat(os.fstat(here), trail[-1][1]):
                    return
                continue
            finally:
                if left != here:
                    os.close(left)
            if left != here and not os.path.samestat(os.fstat(here), trail[-1][1]):  # it was moved meanwhile
                return
            yield here, name, status
    finally:
        os.close(here)


def size(folder: Path, unlock: bool = False) -> int:
    """The bytes of its files, and a little for each name, since a disk can run out of those too."""
    return sum(INODE + status.st_size * stat.S_ISREG(status.st_mode) for _, _, status in below(folder, unlock))


def has_no_link(path: Path) -> bool:
    """Whether no part of the path is a link. `Path.resolve` would fail on a loop."""
    return not any(map(os.path.islink, (path, *path.parents)))


def remove(folder: Path) -> None:
    if not os.path.islink(folder):
        for parent, name, status in below(folder, unlock=True):
            with suppress(OSError):
                (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=parent)
        with suppress(OSError):
            folder.rmdir()

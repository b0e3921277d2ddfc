"""Signs of life on one machine: a lock on one byte of a shared file, which the system lifts when its process dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from weakref import WeakValueDictionary

from relay.chain import sha256


class Signs:
    def __init__(self, path: Path) -> None:
        self.file, self.own = path.open("a+b"), set[str]()

    def __del__(self) -> None:
        self.file.close()

    def lock(self, name: str, how: int) -> None:
        fcntl.lockf(self.file, how, 1, int(sha256(name.encode())[:15], 16))

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        self.own.add(name)
        try:
            self.lock(name, fcntl.LOCK_EX)
            yield
        finally:
            self.lock(name, fcntl.LOCK_UN)
            self.own.remove(name)

    def is_held(self, name: str) -> bool:
        if name in self.own:
            return True
        try:
            self.lock(name, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
        self.lock(name, fcntl.LOCK_UN)
        return False


OPEN, OPENING = WeakValueDictionary[Path, Signs](), Lock()


def signs_in(folder: Path) -> Signs:
    """The folder's one `Signs` for this process: closing the file anywhere would lift all of the process's locks."""
    with OPENING:
        if not (path := folder.resolve() / "turns").exists() or not (signs := OPEN.get(path)):
            OPEN[path] = signs = Signs(path)
    return signs

"""Working folders that are cleared away even after their process was killed."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from threading import Event

from relay.errors import Stopped


@contextmanager
def locked(path: Path, shared: bool = False, stop: Event | None = None, wait: bool = True) -> Iterator[None]:
    """Raises `Stopped` if the lock is taken, and `wait` is false or `stop` gets set."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as lock:
        while True:
            try:
                fcntl.flock(
                    lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB if stop or not wait else 0)
                )
                break
            except BlockingIOError:
                if not stop or stop.wait(0.05):
                    raise Stopped from None
        yield


def remove(folder: Path) -> None:
    """Even where a program made its own folders read-only."""
    for parent, folders, _ in os.walk(folder):
        for child in (Path(parent, name) for name in folders):
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(0o700)
    rmtree(folder, ignore_errors=True)


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Raises `OSError` if a live process has the folder."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(handle)


@contextmanager
def scratch(cache: Path) -> Iterator[Path]:
    root = cache / "scratch"
    with ExitStack() as stack:
        with locked(cache / "scratch.lock"):
            root.mkdir(exist_ok=True)
            for old in root.iterdir():
                with suppress(OSError), in_use(old):
                    remove(old)
            folder = Path(tempfile.mkdtemp(dir=root))
            stack.enter_context(in_use(folder))
        stack.callback(remove, folder)
        yield folder

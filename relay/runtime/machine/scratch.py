"""File locks, and working folders that are cleared away even after their process was killed."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event

from relay.errors import Stopped, Unavailable
from relay.runtime.machine.folders import remove


@contextmanager
def locked(path: Path, shared: bool = False, stop: Event | None = None, wait: bool = True) -> Iterator[None]:
    """Holds a lock on the file. Raises `Stopped` if it is taken, and `wait` is false or `stop` gets set."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as lock:  # on NFS a shared lock needs reading, and an exclusive one writing
        while True:
            try:
                fcntl.flock(
                    lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (fcntl.LOCK_NB if stop or not wait else 0)
                )
                break
            except BlockingIOError:
                if not stop or stop.wait(0.05):
                    raise Stopped from None
            except OSError as error:
                advice = "Set RELAY_HOME and RELAY_CACHE to folders on a local disk."
                raise Unavailable(f"Files in {path.parent} cannot be locked ({error.strerror}). {advice}") from None
        yield


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Raises `Stopped` if a live process has the folder.

    The lock is on a file beside it: on NFS, other machines do not see a lock on a folder.
    """
    with locked(mark := folder.with_suffix(".lock"), wait=False):
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)


@contextmanager
def scratch(cache: Path) -> Iterator[Path]:
    root = cache / "scratch"
    with ExitStack() as stack:
        with locked(cache / "scratch.lock"):
            root.mkdir(exist_ok=True)
            for old in {each.with_suffix("") for each in root.iterdir()}:
                with suppress(OSError, Stopped), in_use(old):
                    remove(old)
            folder = Path(tempfile.mkdtemp(dir=root))
            stack.enter_context(in_use(folder))
        stack.callback(remove, folder)
        yield folder

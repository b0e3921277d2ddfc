"""Errors that a user is shown as one sentence, with no traceback."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class RelayError(Exception):
    """The message gives the cause and the remedy."""

    status = 2


class BadInput(RelayError):
    """Something that the user gave cannot be used."""


class Unavailable(RelayError):
    """The store, the disk or the sandbox cannot serve now. The run is intact and can be resumed."""


class Corrupt(RelayError):
    """Stored bytes fail their check."""

    status = 1


class Unreadable(Corrupt):
    """A run's bytes are whole, but this version fails on them. Restoring them would not help."""


@contextmanager
def reading(run: str) -> Iterator[None]:
    """Makes any failure to make sense of a run an error of that run alone, which lists and workers pass over."""
    try:
        yield
    except RelayError:
        raise
    except Exception as error:
        raise unreadable(run, error) from error


def unreadable(run: str, error: Exception) -> Unreadable:
    cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
    return Unreadable(f"Run {run} cannot be read ({cause}). Report it as a bug, with the file from `relay export`.")


class Stopped(Exception):
    """The work was broken off because its result is no longer wanted."""


DISK_FULL = "The disk is full. Nothing recorded is lost: free some space, then try again or use `relay resume`."


def check_disk(output: str) -> None:
    """Raise if one of our own tools says that its disk is full. Never for a study's output, which may say anything."""
    if "no space left on device" in output.lower():
        raise Unavailable(DISK_FULL)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def machine_fault(error: BaseException) -> Unavailable | None:
    """The error to show if one of our own calls failed through the machine's fault, and not a study's or a bot's."""
    if is_disk_full(error):
        return Unavailable(DISK_FULL)
    if isinstance(error, OSError) and error.errno in (errno.EIO, errno.EROFS, errno.ESTALE, errno.EMFILE, errno.ENFILE):
        place = f" at {error.filename}" if error.filename else ""
        return Unavailable(f"This machine failed{place} ({error.strerror}). Fix that, then use `relay resume`.")
    return None

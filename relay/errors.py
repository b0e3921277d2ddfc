"""Errors that a user is shown as one sentence, with no traceback."""

import errno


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


class Stopped(Exception):
    """The work was broken off because its result is no longer wanted."""


DISK_FULL = "The disk is full. Nothing recorded is lost: free some space, then try again or use `relay resume`."


def check_disk(output: str) -> None:
    """A full disk says nothing about the program that met it."""
    if "no space left on device" in output.lower():
        raise Unavailable(DISK_FULL)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)

"""The `relay` command. Heavy modules are imported inside the commands, so that `--help` is quick."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from relay.errors import DISK_FULL, RelayError, is_disk_full

if TYPE_CHECKING:
    from typer import Typer


def application() -> "Typer":
    from relay.frontends.cli.app import app
    from relay.frontends.cli.overview import PlainCommand

    for commands in ("run", "read", "author", "handback", "service", "team", "evaluate"):
        import_module(f"{__name__}.{commands}_commands")
    for command in app.registered_commands:
        command.cls = PlainCommand
    return app


def main() -> None:
    gc.set_threshold(20_000)  # imports and folds make many objects, and hardly any garbage
    atexit.register(gc.freeze)  # or Python's exit would search them all
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        application()()
    except RelayError as error:
        fail(str(error), error.status)
    except BrokenPipeError:
        os._exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        fail(
            DISK_FULL
            if is_disk_full(error)
            else f"{place}{error.strerror or error}. Check the path and its permissions.",
            2,
        )


def fail(message: str, status: int) -> None:
    from relay.text import one_line

    print(f"relay: {one_line(message, 2000)}", file=sys.stderr)
    sys.exit(status)

"""Records this user's consent to `--sandbox none`. A log may ask for no sandbox, but only a local note grants it.

A note holds for one run in one store, and lapses when an import adds to the run: those events may be a stranger's.
"""

from pathlib import Path

from relay.blobs import Blobs
from relay.chain import sha256
from relay.records import SandboxKind
from relay.runtime.import_guard import arrivals
from relay.settings import Settings
from relay.state import State


def note(settings: Settings, run: str, arrived: int) -> Path:
    return settings.home / "consent" / sha256(f"{settings.store_id} {run} {arrived}".encode())


def give_consent(settings: Settings, run: str, arrived: int) -> None:
    """Allows the run to go without a sandbox, as it is after being copied in `arrived` times."""
    (file := note(settings, run, arrived)).parent.mkdir(parents=True, exist_ok=True)
    file.touch()


def sandbox_kind(state: State, blobs: Blobs, settings: Settings) -> SandboxKind:
    """The sandbox that the run gets on this machine."""
    asked = state.request.options.sandbox
    return "auto" if asked == "none" and not note(settings, state.run, arrivals(blobs, state.run)).exists() else asked

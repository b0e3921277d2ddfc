"""Runs untrusted code under limits. The kinds differ only in how they start a job."""

from relay.errors import BadInput
from relay.records import SandboxKind
from relay.sandbox.bubblewrap import Bubblewrap
from relay.sandbox.process import Job, Mount, Result, Sandbox, Stopped
from relay.settings import Settings

__all__ = ["Job", "Mount", "Result", "Sandbox", "Stopped", "open_sandbox"]


def open_sandbox(kind: SandboxKind, settings: Settings) -> Sandbox:
    if kind == "none":
        return Sandbox(settings)
    if kind == "docker":
        raise BadInput(
            "This version has no Docker sandbox. Use `--sandbox bubblewrap`, or `--sandbox none` for trusted code."
        )
    return Bubblewrap(settings)

"""Runs untrusted code under limits. The kinds differ only in how they start a job."""

from relay.errors import Unavailable
from relay.records import SandboxKind
from relay.runtime.sandbox.bubblewrap import Bubblewrap
from relay.runtime.sandbox.job import Job, Mount, Result
from relay.runtime.sandbox.process import Sandbox
from relay.settings import Settings

__all__ = ["Job", "Mount", "Result", "Sandbox", "open_sandbox"]


def open_sandbox(kind: SandboxKind, settings: Settings) -> Sandbox:
    kind, causes = settings.sandbox if kind == "auto" else kind, []
    if kind == "none":
        return Sandbox(settings)
    for each in ("bubblewrap", "docker") if kind == "auto" else (kind,):
        try:
            if each == "bubblewrap":
                return Bubblewrap(settings)
            from relay.runtime.sandbox.docker import Docker

            return Docker(settings)
        except Unavailable as error:
            causes.append(str(error))
    raise Unavailable(" ".join([*causes, "If you trust the code, you can run it with `--sandbox none`."]))

"""Loads the later bots while an experiment runs. This process is idle then, and their turns need not wait for it."""

import time
from contextlib import suppress

from relay.bot import warm_up
from relay.errors import Stopped
from relay.runtime.machine.scratch import locked
from relay.settings import Settings
from relay.state import State

IDLE_SECONDS = 0.3
"""A runner's turn that has lasted so long is waiting for its experiment."""


class WarmUp:
    def __init__(self, state: State, settings: Settings) -> None:
        self.roles = ["auditor"] if state.only_measures else ["auditor", "distiller", "packager"]
        self.lock, self.seq, self.since = settings.home / "locks/machine", state.seq, time.monotonic()

    def if_idle(self, state: State) -> None:
        """One bot at each call, and none beside an experiment that measures time, which holds the lock alone."""
        if state.seq != self.seq:
            self.seq, self.since = state.seq, time.monotonic()
        is_executing = any(turn.claim and turn.handoff.to == "runner" for turn in state.open.values())
        if self.roles and is_executing and time.monotonic() - self.since > IDLE_SECONDS:
            with suppress(Stopped), locked(self.lock, shared=True, wait=False):
                warm_up(self.roles.pop(0))

"""What a bot is: a function from a turn to its outcome, registered under `relay.bots` with its role as the name."""

import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from threading import Event, Lock

from relay import events as ev
from relay.artifact.layout import assembled
from relay.blobs import Blobs
from relay.errors import BadInput
from relay.events import Handoff, ModelCalled, Outcome, Probed
from relay.records import Call
from relay.runtime.consent import sandbox_kind
from relay.runtime.machine.scratch import scratch
from relay.runtime.sandbox import Sandbox, open_sandbox
from relay.settings import Settings
from relay.state import State
from relay.trees import Tree

IMPORTING = Lock()
"""Two threads that import the same modules in another order can deadlock."""


@dataclass(frozen=True)
class Turn:
    """All that a bot may know."""

    state: State
    handoff: Handoff
    blobs: Blobs
    settings: Settings
    held: ExitStack
    """What is entered here is left when the turn ends."""
    stop: Event
    """Set when the turn's outcome is no longer wanted."""
    say: Callable[[str], None]
    """Shows a line of progress, off the log."""
    record: Callable[[ModelCalled | Probed], None]
    """Puts costly work on the log at once, so that a later try at this turn need not repeat it."""
    events: Callable[[], list[ev.Event]] = list
    """The log so far. It holds the published values, so a blind role gets none of it."""
    calls: list[Call] = field(default_factory=list)
    """The model calls made in this turn, which `state` is too old to have."""

    @cached_property
    def scratch(self) -> Path:
        """An empty folder, removed when the turn ends."""
        return self.held.enter_context(scratch(self.settings.cache))

    def tree(self, ref: str | None = None) -> Tree:
        return Tree.load(self.blobs, ref)


Bot = Callable[[Turn], Outcome]


def sandbox_of(turn: Turn) -> Sandbox:
    return open_sandbox(sandbox_kind(turn.state, turn.blobs, turn.settings), turn.settings)


def components(state: State, blobs: Blobs) -> Tree:
    """Code, environment, launchers and guide as they now stand, laid out as in an artifact."""
    return assembled(state.but(compared=None, executions=(), probes=()), blobs)


@cache
def registered() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="relay.bots")}


def imported(role: str) -> Bot:
    with IMPORTING:
        bot: Bot = registered()[role].load()
    return bot


def warm_up(role: str) -> None:
    """Imports a bot, and calls its module's `warm_up` if it has one. A fault is left for the bot's turn to meet."""
    with suppress(Exception):
        imported(role)
        getattr(sys.modules[registered()[role].module], "warm_up", lambda: None)()


def load_bots(roles: Iterable[str] = ("all",)) -> dict[str, Bot]:
    registered.cache_clear()  # a package may have been installed since
    points = registered()
    wanted = set(points) if "all" in roles else set(roles)
    if unknown := wanted - set(points):
        raise BadInput(f"No bot has the role {min(unknown)!r}. Choose from: {', '.join(sorted(points))}, all.")
    # Imported on the first turn, so that a bot which cannot be imported fails as any other would.
    return {role: lambda turn, role=role: imported(role)(turn) for role in sorted(wanted)}  # type: ignore[misc]

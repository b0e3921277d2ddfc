"""The one interface that both stores meet. Every method is safe to call from any thread."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from threading import Event
from typing import NamedTuple, Protocol

from relay.blobs import Blobs


class Conflict(Exception):
    """Someone else appended first."""


class Baton(NamedTuple):
    """A message that wakes a worker to look at a handoff. The log decides what is done, so a spare one is harmless."""

    run: str
    handoff: str
    keep: Callable[[], None] = lambda: None
    """Put off its redelivery."""
    done: Callable[[], None] = lambda: None


class Store(Protocol):
    blobs: Blobs

    def append(self, run: str, seq: int, raw: bytes) -> None:
        """Durably store event number `seq`; raise `Conflict` unless the run has exactly `seq - 1` events."""

    def read(self, run: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        """The stored events that follow number `after`. The run's last is checked against a hash kept beside it."""

    def last(self, run: str) -> bytes:
        """The run's newest event, unchecked."""

    def runs(self) -> dict[str, int]:
        """For each run, a number that grows with every event: their count, or on a cluster a little more."""

    def offer(self, role: str, run: str, handoff: str) -> None:
        """May be lost, which costs a delay: workers offer the log's open handoffs again."""

    def waiting(self) -> dict[str, int]:
        """For each queue, the batons that nobody has taken."""

    def take(self, roles: Collection[str], timeout: float) -> Baton | None: ...

    def hold(self, name: str) -> AbstractContextManager[None]:
        """Show a sign of life under this name, until the block ends or the process dies."""

    def is_held(self, name: str, patient: bool = True) -> bool:
        """Whether the holder lives. A patient caller gives it time to reconnect."""

    def say(self, run: str, line: str) -> None:
        """Tell whoever listens now. Progress stays off the log."""

    def listen(self, run: str, hear: Callable[[str], None]) -> None: ...

    def announce(self, worker: str, about: bytes) -> None:
        """Answer with this, from now on, whoever asks which workers there are."""

    def workers(self) -> list[bytes]: ...

    def check(self) -> None:
        """Returns once the log answers. Raises `Corrupt` if it is no longer the one that an earlier call saw."""

    def wait_out(self, stop: Event) -> None:
        """From now on, wait through a server's outage of any length, unless `stop` is set."""

    def close(self) -> None: ...

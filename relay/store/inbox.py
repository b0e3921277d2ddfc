"""Batons that have reached this process. Each wakes one thread, and only one that can use it."""

from collections.abc import Callable, Collection
from queue import Empty, SimpleQueue
from threading import Lock

from relay.store.base import Baton


class Inbox:
    def __init__(self) -> None:
        self.lock = Lock()
        self.batons: list[tuple[str, Baton]] = []
        self.takers: dict[SimpleQueue[Baton], Collection[str]] = {}

    def put(self, role: str, baton: Baton) -> None:
        with self.lock:
            if taker := next((each for each, roles in self.takers.items() if role in roles), None):
                del self.takers[taker]
                taker.put(baton)
            else:
                self.batons.append((role, baton))

    def is_wanted(self, role: str) -> bool:
        with self.lock:
            return any(role in roles for roles in self.takers.values())

    def get(self, roles: Collection[str], timeout: float, ask: Callable[[], None] = lambda: None) -> Baton | None:
        """The next baton for one of the roles, or None after `timeout`. `ask` is called if there is none yet."""
        with self.lock:
            for index, (role, _) in enumerate(self.batons):
                if role in roles:
                    return self.batons.pop(index)[1]
            self.takers[taker := SimpleQueue[Baton]()] = roles
        try:
            ask()
            return taker.get(timeout=timeout)
        except Empty:
            with self.lock:
                return None if self.takers.pop(taker, None) is not None else taker.get()

"""Runs long jobs side by side, in threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

from relay.errors import Stopped

T = TypeVar("T")
R = TypeVar("R")


def several(work: Callable[[T, Event], R], items: Sequence[T], at_once: int) -> list[R]:
    """The result for each item. After Ctrl-C or an exception no more begin, and the event tells the rest to stop."""
    stop, pool = Event(), ThreadPoolExecutor(at_once)

    def guarded(item: T) -> R:
        try:
            if stop.is_set():
                raise Stopped
            return work(item, stop)
        except BaseException:
            stop.set()
            raise

    try:
        futures = [pool.submit(guarded, item) for item in items]
        wait(futures)
        # The first cause, not those that it stopped.
        for future in sorted(futures, key=lambda each: isinstance(each.exception(), Stopped)):
            future.result()
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)

"""Long jobs side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def several(work: Callable[[T, Event], R], items: Sequence[T], at_once: int) -> list[R]:
    """After Ctrl-C or an exception no more are begun, and the event tells the others to stop."""
    stop, pool = Event(), ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(lambda item: work(item, stop), items))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)

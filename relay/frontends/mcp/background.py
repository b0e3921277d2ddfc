"""Does the slow part of a request, and then carries its run on, so that the caller need not wait for either."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import UTC, datetime
from threading import Event, RLock
from typing import Any

from relay.client import Client
from relay.report import Report

GRACE = 2
"""Seconds in which most bad input shows, so that the request itself can be refused."""
PREPARING = "The run's files are still being read. get_run waits for that, and reports any fault in them."


class Background:
    def __init__(self, client: Client) -> None:
        self.client, self.stop, self.lock = client, Event(), RLock()
        self.readers, self.hosts = ThreadPoolExecutor(8), ThreadPoolExecutor(8)
        self.preparing: dict[str, tuple[Future[Any], str]] = {}
        """By run: its latest request, and the name of its source."""
        self.hosted: dict[str, Future[int]] = {}

    def begin(self, run: str, source: str, work: Callable[[], object]) -> Report:
        """Start a request's work. A run's requests go in order, so one that is repeated sees what the first did."""
        with self.lock:
            before = [self.preparing[run][0]] if run in self.preparing else []

            def prepare() -> None:
                wait(before)
                work()
                self.host(run, again=True)

            self.preparing[run] = self.readers.submit(prepare), source
        return self.report(run, GRACE)

    def host(self, run: str, again: bool = False) -> Future[int]:
        def see_through() -> int:
            seq = self.client.finish(run, self.stop).revision
            self.client.deliver(run)
            return seq

        with self.lock:
            if run not in self.hosted or (again and self.hosted[run].done()):
                self.hosted[run] = self.hosts.submit(see_through)
            return self.hosted[run]

    def report(self, run: str, seconds: float) -> Report:
        """The report: `running` until the request is taken in, the run has stopped and its artifact is written."""
        deadline = time.monotonic() + seconds
        if entry := self.preparing.get(run):
            request, source = entry
            if not wait([request], seconds).done:
                empty: dict[str, Any] = {"head": "", "events": 0, "tasks": [], "failed_checks": []}
                now = datetime.now(UTC)
                return Report(run=run, status="running", source=source, started=now, notices=[PREPARING], **empty)
            self.forget(self.preparing, run, entry)
            request.result()
        while wait([hosted := self.host(run)], max(0, deadline - time.monotonic())).done:
            self.forget(self.hosted, run, hosted)
            # A host that ended before the latest change has neither seen it through nor written its artifact.
            if hosted.result() == (state := self.client.state(run)).revision:
                return self.client.report(state)
        return self.client.report(self.client.state(run)).model_copy(update={"status": "running"})

    def forget(self, futures: dict[str, Any], run: str, entry: object) -> None:
        with self.lock:
            if futures.get(run) is entry:
                del futures[run]

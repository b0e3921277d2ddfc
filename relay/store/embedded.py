"""The store for one machine: SQLite for the log, a folder for blobs, file locks for signs of life."""

import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from relay.blobs import Blobs
from relay.chain import damaged, sha256
from relay.errors import DISK_FULL, Unavailable
from relay.runtime.machine.scratch import locked
from relay.store.base import Baton, Conflict
from relay.store.inbox import Inbox
from relay.store.liveness import signs_in

# The chain cannot vouch for its own end, so `head` keeps that too.
SCHEMA = """
PRAGMA journal_mode=WAL;
PRAGMA synchronous=FULL;
CREATE TABLE IF NOT EXISTS event
  (run VARCHAR NOT NULL, seq INTEGER NOT NULL, raw BLOB NOT NULL, PRIMARY KEY (run, seq));
CREATE TABLE IF NOT EXISTS head (run VARCHAR NOT NULL PRIMARY KEY, seq INTEGER NOT NULL, sha256 VARCHAR NOT NULL);
"""


BATCH = 200


@dataclass(eq=False)
class Write:
    run: str
    seq: int
    raw: bytes
    stored: bool | None = None


class EmbeddedStore:
    def __init__(self, home: Path) -> None:
        self.blobs = Blobs(home / "blobs")
        self.file, self.locks = home / "log.sqlite", home / "locks"
        self.writing, self.reading, self.writes = threading.Lock(), threading.Lock(), list[Write]()
        # Batons live only in this process: after a crash, the log's open handoffs are offered again.
        self.inbox = Inbox()
        self.listeners: dict[str, Callable[[str], None]] = {}
        self.announced: dict[str, bytes] = {}
        with locked(self.locks / "schema"), self.using(self.writing):
            self.writer, self.reader = (sqlite3.connect(self.file, 60, check_same_thread=False) for _ in range(2))
            self.writer.executescript(SCHEMA)
        self.signs = signs_in(self.locks)

    @contextmanager
    def using(self, lock: threading.Lock) -> Iterator[None]:
        try:
            with lock:
                yield
        except sqlite3.DatabaseError as error:
            if "full" in str(error):
                raise Unavailable(DISK_FULL) from None
            advice = "Check that its disk is not full and that you may write there, or set RELAY_HOME."
            raise Unavailable(f"The store {self.file} cannot be used ({error}). {advice}") from None

    def append(self, run: str, seq: int, raw: bytes) -> None:
        """Whoever gets the lock commits for all who wait, so that they share one sync."""
        self.writes.append(mine := Write(run, seq, raw))
        try:
            with self.using(self.writing):
                if mine.stored is None:
                    others = [each for each in self.writes.copy() if each.stored is None and each is not mine]
                    batch = [*others[:BATCH], mine]
                    with self.writer:
                        self.writer.execute("BEGIN IMMEDIATE")
                        results = self.insert(batch)
                    for each, stored in zip(batch, results, strict=True):
                        each.stored = stored
        finally:
            self.writes.remove(mine)
        if not mine.stored:
            raise Conflict

    def insert(self, batch: list[Write]) -> list[bool]:
        """Three statements for any number: each one lets another thread in, and waits to get its turn back."""
        query = f"SELECT run, seq FROM head WHERE run IN ({','.join('?' * len(batch))})"
        lengths, results = dict(self.writer.execute(query, [each.run for each in batch]).fetchall()), []
        for each in batch:
            results.append(fits := lengths.get(each.run, 0) == each.seq - 1)
            lengths[each.run] = lengths.get(each.run, 0) + fits
        if new := list(compress(batch, results)):
            rows = ",".join(["(?, ?, ?)"] * len(new))
            events = [cell for each in new for cell in (each.run, each.seq, each.raw)]
            heads = [cell for each in new for cell in (each.run, each.seq, sha256(each.raw))]
            self.writer.execute(f"INSERT INTO event VALUES {rows}", events)
            self.writer.execute(f"REPLACE INTO head VALUES {rows}", heads)
        return results

    def read(self, run: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        with self.using(self.reading):
            head = self.reader.execute("SELECT seq, sha256 FROM head WHERE run = ?", (run,)).fetchone()
            length, digest = head or (0, "")
            if length <= after:
                return []
            last = min(length, after + (limit or length))
            query = "SELECT CAST(raw AS BLOB) FROM event WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq"
            lines = [raw for (raw,) in self.reader.execute(query, (run, after, last))]
        if not lines or (last == length and sha256(lines[-1]) != digest):
            raise damaged(run, f"its last event, number {length}, was changed or removed")
        return lines

    def last(self, run: str) -> bytes:
        with self.using(self.reading):
            query = "SELECT CAST(raw AS BLOB) FROM event WHERE run = ? ORDER BY seq DESC LIMIT 1"
            return b"".join(raw for (raw,) in self.reader.execute(query, (run,)))

    def runs(self) -> dict[str, int]:
        with self.using(self.reading):
            return dict(self.reader.execute("SELECT run, seq FROM head"))

    def waiting(self) -> dict[str, int]:
        return Counter(role for role, _ in self.inbox.batons.copy())

    def offer(self, role: str, run: str, handoff: str) -> None:
        self.inbox.put(role, Baton(run, handoff))

    def take(self, roles: Collection[str], timeout: float) -> Baton | None:
        return self.inbox.get(roles, timeout)

    def hold(self, name: str) -> AbstractContextManager[None]:
        return self.signs.hold(name)

    def is_held(self, name: str, patient: bool = True) -> bool:
        return self.signs.is_held(name)

    def say(self, run: str, line: str) -> None:
        if hear := self.listeners.get(run):
            hear(line)

    def listen(self, run: str, hear: Callable[[str], None]) -> None:
        self.listeners[run] = hear

    def announce(self, worker: str, about: bytes) -> None:
        self.announced[worker] = about

    def workers(self) -> list[bytes]:
        return list(self.announced.values())

    def check(self) -> None:
        """The file stays open, so it stays the same."""

    def wait_out(self, stop: threading.Event) -> None:
        """There is no server to wait for."""

    def close(self) -> None:
        with self.writing, self.reading:
            self.reader.close()
            self.writer.close()

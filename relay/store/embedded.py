"""The store for one machine: SQLite for the log, a folder for blobs, file locks for signs of life."""

import fcntl
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, event, exc
from sqlmodel import Field, Session, SQLModel, col, create_engine, select

from relay.blobs import Blobs
from relay.chain import damaged, sha256
from relay.errors import DISK_FULL, Unavailable
from relay.store.base import Baton, Conflict


class StoredEvent(SQLModel, table=True):
    __tablename__ = "event"
    run: str = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    raw: bytes


class Head(SQLModel, table=True):
    """The chain cannot vouch for its own end, so the end is kept here too."""

    run: str = Field(primary_key=True)
    seq: int
    sha256: str


def configure(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")


class EmbeddedStore:
    def __init__(self, home: Path) -> None:
        self.blobs = Blobs(home / "blobs")
        self.file, self.locks = home / "log.sqlite", home / "locks"
        self.locks.mkdir(parents=True, exist_ok=True)
        self.engine = create_engine(
            URL.create("sqlite", database=str(self.file)), connect_args={"timeout": 60}, max_overflow=-1
        )
        event.listen(self.engine, "connect", configure)
        # Batons live only in this process: after a crash, the log's open handoffs are offered again.
        self.batons: list[tuple[str, Baton]] = []
        self.arrival = threading.Condition()
        self.listeners: dict[str, Callable[[str], None]] = {}
        with (self.locks / "schema").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self.session() as session:
                tables = [SQLModel.metadata.tables[name] for name in ("event", "head")]
                SQLModel.metadata.create_all(session.connection(), tables)
                session.commit()

    @contextmanager
    def session(self) -> Iterator[Session]:
        try:
            with Session(self.engine) as session:
                yield session
        except exc.IntegrityError:
            raise Conflict from None
        except exc.DatabaseError as error:
            if "full" in str(error.orig):
                raise Unavailable(DISK_FULL) from None
            advice = "Check that its disk is not full and that you may write there, or set RELAY_HOME."
            raise Unavailable(f"The store {self.file} cannot be used ({error.orig}). {advice}") from None

    def append(self, run: str, seq: int, raw: bytes) -> None:
        with self.session() as session:
            head = session.get(Head, run) or Head(run=run, seq=0, sha256="")
            if head.seq != seq - 1:
                raise Conflict
            # Two writers may both get here; the event's primary key lets only one commit.
            head.seq, head.sha256 = seq, sha256(raw)
            session.add_all([StoredEvent(run=run, seq=seq, raw=raw), head])
            session.commit()

    def read(self, run: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        with self.session() as session:
            head = session.get(Head, run)
            if head is None or head.seq <= after:
                return []
            last = min(head.seq, after + (limit or head.seq))
            wanted = select(StoredEvent.raw).where(
                StoredEvent.run == run, StoredEvent.seq > after, StoredEvent.seq <= last
            )
            rows = session.exec(wanted.order_by(col(StoredEvent.seq)))
            lines = [raw.encode() if isinstance(raw, str) else raw for raw in rows]
            if not lines or (last == head.seq and sha256(lines[-1]) != head.sha256):
                raise damaged(run, f"its last event, number {head.seq}, was changed or removed")
            return lines

    def runs(self) -> dict[str, int]:
        with self.session() as session:
            return dict(session.exec(select(Head.run, Head.seq)).all())

    def offer(self, role: str, run: str, handoff: str) -> None:
        with self.arrival:
            self.batons.append((role, Baton(run, handoff)))
            self.arrival.notify_all()

    def take(self, roles: Collection[str], timeout: float) -> Baton | None:
        with self.arrival:
            found = self.arrival.wait_for(
                lambda: next((each for each in self.batons if each[0] in roles), None), timeout
            )
            if found is None:
                return None
            self.batons.remove(found)
            return found[1]

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        with (self.locks / name).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                (self.locks / name).unlink(missing_ok=True)

    def is_held(self, name: str, patient: bool = True) -> bool:
        try:
            with (self.locks / name).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def say(self, run: str, line: str) -> None:
        if hear := self.listeners.get(run):
            hear(line)

    def listen(self, run: str, hear: Callable[[str], None]) -> None:
        self.listeners[run] = hear

    def close(self) -> None:
        self.engine.dispose()

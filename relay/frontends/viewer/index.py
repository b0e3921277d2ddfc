"""The index of runs, for the list, the search and a run's first page. It is a cache, and is rebuilt from the logs."""

import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import RLock
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import URL
from sqlmodel import Session, SQLModel, col, func, select

from relay.errors import Unavailable
from relay.frontends.viewer.history import History, caught_up, is_intact
from relay.frontends.viewer.rows import row_of, status_now
from relay.settings import Settings
from relay.state import State
from relay.store.base import Store
from relay.store.index_database import TABLES, Row, Snapshot, connect, explained, url_of
from relay.text import one_line

PAGE = 50
QUICK = 0.25
"""A list whose chains take no more seconds to check is checked each time. A slower one gets a twentieth of the time."""
HISTORY = TypeAdapter(History)
LOST = "This run is in the viewer's index, but its event log is gone. Restore it from a backup or an export."


class Loaded(NamedTuple):
    history: History
    row: Row
    problem: str | None
    """Why the history stops short."""


class Index:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.lock, self.next_sync = store, RLock(), 0.0
        self.settings, self.file, self.url = settings, settings.index_file, url_of(settings)
        self.engine, self.next_check = connect(settings), dict[str, float]()

    @contextmanager
    def session(self) -> Iterator[Session]:
        if isinstance(self.url, URL) and not self.file.exists():
            self.engine.dispose()
            self.engine, self.next_sync = connect(self.settings), 0
        with explained(self.settings), Session(self.engine, expire_on_commit=False) as session:
            if isinstance(self.url, URL):  # nothing here needs to outlive a power cut
                session.connection().exec_driver_sql("PRAGMA synchronous=OFF")
            yield session
            session.commit()

    def rebuild(self) -> int:
        SQLModel.metadata.drop_all(self.engine, TABLES)
        self.engine, self.next_sync = connect(self.settings), 0
        return self.sync()

    def sync(self) -> int:
        """Catch up with the store, at most once a second. Returns how many runs that took in."""
        with self.lock, self.session() as session:
            if time.monotonic() < self.next_sync:
                return 0
            known, runs = dict(session.exec(select(Row.run, Row.seq)).all()), self.store.runs()
            behind = [run for run, seq in runs.items() if known.get(run) != seq]
            for run in behind:
                self.update(session, run, runs[run], check=False)
            for run in known.keys() - runs.keys():
                session.merge(Row(run=run, words=run, problem=LOST))
            self.next_sync = time.monotonic() + 1
        return len(behind)

    def load(self, run: str, check: bool = True) -> Loaded:
        """A run, brought up to date. With `check`, the events that the index has seen before are checked again."""
        with self.lock, self.session() as session:
            return self.update(session, run, 0, check)

    def update(self, session: Session, run: str, length: int, check: bool) -> Loaded:
        old, saved = session.get(Row, run), session.get(Snapshot, run)
        length = length or (old.seq if old else 0)
        try:
            known = self.restored(run, saved, check)
            history, problem = caught_up(self.store, known)
            if (
                old
                and history is known
                and not (problem or old.problem)
                and (old.seq, old.head) == (length, known.state.head)
            ):
                return Loaded(history, old, None)
            row = row_of(history, max(length, history.state.seq), problem, self.store.blobs)
            packed = zlib.compress(HISTORY.dump_json(history), 1)
        except Exception as error:  # whatever one run holds, the others are listed
            if isinstance(error, Unavailable):
                self.store.runs()  # raises if the whole store is at fault
            problem = f"Run {run} cannot be read ({type(error).__name__}: {one_line(str(error))})."
            row = Row(run=run, seq=length, words=run, problem=problem)
            return Loaded(History(State(run)), session.merge(row), problem)
        session.merge(Snapshot(run=run, history=packed))
        return Loaded(history, session.merge(row), problem)

    def restored(self, run: str, saved: Snapshot | None, check: bool) -> History:
        with suppress(ValidationError, zlib.error):
            if saved:
                old = HISTORY.validate_json(zlib.decompress(saved.history))
                if not check or is_intact(self.store, run, old.state.seq, old.state.head):
                    return old
        return History(State(run))

    def recheck(self, rows: Sequence[Row]) -> bool:
        """Whether any of these runs was damaged or restored since its row was made."""
        began, changed = time.monotonic(), False
        due = [row for row in rows if row.problem != LOST and self.next_check.get(row.run, 0) <= began]
        for row in due:
            if row.problem or not is_intact(self.store, row.run, row.events, row.head):
                changed |= self.load(row.run).row.problem != row.problem
        now = time.monotonic()
        self.next_check |= {row.run: now + 20 * (now - began - QUICK) for row in due}
        return changed

    def search(
        self, text: str = "", verdict: str = "", status: str = "", source: str = "", page: int = 1, parent: str = ""
    ) -> tuple[list[Row], int]:
        """A page of runs, newest first, and how many there are."""
        self.sync()
        text, verdict, status, source = (
            each.replace("\0", "") for each in (text, verdict, status, source)
        )  # PostgreSQL
        conditions: list[Any] = [col(Row.words).contains(word, autoescape=True) for word in text.lower().split()]
        conditions += [col(Row.verdicts).contains(f'"{verdict}"', autoescape=True)] * bool(verdict)
        conditions += [col(Row.source) == source] * bool(source) + [col(Row.parent) == parent] * bool(parent)
        if status == "damaged":  # any run may have become so
            self.recheck(self.matching(conditions, None)[0])
        conditions += [col(Row.status) == status] * bool(status)
        found = self.matching(conditions, page)
        return self.matching(conditions, page) if self.recheck(found[0]) else found

    def matching(self, conditions: list[Any], page: int | None) -> tuple[list[Row], int]:
        wanted = select(Row).where(*conditions).order_by(col(Row.started).desc(), Row.run)
        with self.session() as session:
            total = session.exec(select(func.count()).select_from(Row).where(*conditions)).one()
            return list(session.exec(wanted.offset((page - 1) * PAGE).limit(PAGE) if page else wanted)), total

    def status(self, row: Row) -> str:
        return status_now(row, self.store, self.settings)

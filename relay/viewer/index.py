"""What lists and first screens are drawn from. It is only a cache: all of it comes from the log, and can again."""

import json
import time
import zlib
from collections.abc import Iterator
from threading import RLock
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import URL, Engine, exc
from sqlmodel import Field, Session, SQLModel, col, create_engine, func, select

from relay.chain import sha256, verify
from relay.errors import Corrupt, Unavailable
from relay.fold import fold
from relay.report import report
from relay.settings import Settings
from relay.state import State
from relay.store.base import Store
from relay.text.telling import is_failure

BATCH, PAGE = 5000, 50
LAYOUT = 2
"""Raise it when a table or `State` changes, and the index is made again."""
STATE = TypeAdapter(State)


class Row(SQLModel, table=True):
    __tablename__ = f"run_index_{LAYOUT}"
    run: str = Field(primary_key=True)
    seq: int = 0
    started: str = Field(default="", index=True)
    source: str = ""
    status: str = "damaged"
    holder: str = ""
    verdicts: str = "[]"
    words: str = ""
    cost_usd: float | None = 0
    parent: str | None = None
    problem: str | None = None


class Snapshot(SQLModel, table=True):
    __tablename__ = f"run_state_{LAYOUT}"
    run: str = Field(primary_key=True)
    state: bytes
    failures: str


TABLES = [SQLModel.metadata.tables[name] for name in (Row.__tablename__, Snapshot.__tablename__)]


def url_of(settings: Settings) -> str | URL:
    return settings.database_url or URL.create("sqlite", database=str(settings.index_file))


def connect(settings: Settings) -> Engine:
    settings.index_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        engine = create_engine(url_of(settings), pool_pre_ping=bool(settings.database_url))
        with engine.begin() as connection:
            SQLModel.metadata.create_all(connection, TABLES)
    except (exc.SQLAlchemyError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        advice = (
            "Check RELAY_DATABASE_URL; PostgreSQL needs the `postgres` extra"
            if settings.database_url
            else f"Delete {settings.index_file}"
        )
        raise Unavailable(f"The index cannot be opened ({cause}). {advice}.") from None
    return engine


def has_runs(settings: Settings) -> bool:
    with Session(connect(settings)) as session:
        return session.exec(select(Row.run).limit(1)).first() is not None


class Index:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.lock, self.next_sync = store, RLock(), 0.0
        self.settings, self.file, self.url = settings, settings.index_file, url_of(settings)
        self.engine = connect(settings)

    def session(self) -> Session:
        if isinstance(self.url, URL) and not self.file.exists():
            self.engine.dispose()
            self.engine, self.next_sync = connect(self.settings), 0
        session = Session(self.engine, expire_on_commit=False)
        if isinstance(self.url, URL):  # nothing here needs to outlive a power cut
            session.connection().exec_driver_sql("PRAGMA synchronous=OFF")
        return session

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
                session.merge(
                    Row(run=run, seq=known[run], problem="The index remembers this run, but the store has lost it.")
                )
            session.commit()
            self.next_sync = time.monotonic() + 1
        return len(behind)

    def lines(self, run: str, after: int = 0) -> Iterator[list[bytes]]:
        while batch := self.store.read(run, after, BATCH):
            yield batch
            after += len(batch)

    def is_intact(self, state: State) -> bool:
        """Whether the stored bytes still chain up to this state. Nothing is parsed, so it is quick."""
        head, seq = "", 0
        for batch in self.lines(state.run):
            for raw in batch[: max(state.seq - seq, 0)]:
                if f'"prev":"{head}"'.encode() not in raw[:600]:
                    return False
                head = sha256(raw)
            seq += len(batch)
        return head == state.head

    def update(self, session: Session, run: str, length: int, check: bool) -> tuple[State, list[int], str | None]:
        """The state, the events that tell of a failure, and what is wrong with the chain."""
        state, failures, problem, known = State(run), list[int](), None, 0
        try:
            if saved := session.get(Snapshot, run):
                old = STATE.validate_json(zlib.decompress(saved.state))
                if not check or self.is_intact(old):
                    state, failures, known = old, json.loads(saved.failures), old.seq
        except (ValidationError, zlib.error, Corrupt):
            pass  # it is all read again below
        try:
            for batch in self.lines(run, state.seq):
                for link in verify(run, batch, state.seq, state.head):
                    state = fold(state, link)
                    failures += [state.seq] * is_failure(link.event)
        except Corrupt as error:
            problem = str(error)
        if problem or state.seq != known:
            session.merge(row_of(state, max(length, state.seq), problem))
            session.merge(
                Snapshot(run=run, state=zlib.compress(STATE.dump_json(state), 1), failures=json.dumps(failures))
            )
        return state, failures, problem

    def load(self, run: str) -> tuple[State, list[int], str | None]:
        """With the whole chain checked."""
        with self.lock, self.session() as session:
            row = session.get(Row, run)
            found = self.update(session, run, row.seq if row else 0, check=True)
            session.commit()
        return found

    def search(
        self, text: str = "", verdict: str = "", status: str = "", source: str = "", page: int = 1
    ) -> tuple[list[Row], int]:
        """A page of runs, newest first, and how many there are."""
        self.sync()
        text, verdict, status, source = (
            each.replace("\0", "") for each in (text, verdict, status, source)
        )  # PostgreSQL
        conditions: list[Any] = [col(Row.words).contains(word, autoescape=True) for word in text.lower().split()]
        conditions += [col(Row.verdicts).contains(f'"{verdict}"', autoescape=True)] * bool(verdict)
        conditions += [col(Row.status) == status] * bool(status) + [col(Row.source) == source] * bool(source)
        with self.session() as session:
            total = session.exec(select(func.count()).select_from(Row).where(*conditions)).one()
            wanted = (
                select(Row).where(*conditions).order_by(col(Row.started).desc()).offset((page - 1) * PAGE).limit(PAGE)
            )
            return list(session.exec(wanted)), total


def row_of(state: State, length: int, problem: str | None) -> Row:
    if state.start is None:
        return Row(run=state.run, seq=length, words=state.run, problem=problem)
    summary, source = report(state), state.request.source
    words = [state.run, source.name, source.origin, *(f"{task.id} {task.metric}" for task in summary.tasks[:200])]
    return Row(
        run=state.run,
        seq=length,
        started=state.began.isoformat() if state.began else "",
        source=source.name,
        status="damaged" if problem else state.status,
        holder=", ".join(dict.fromkeys(turn.handoff.to for turn in state.ready.values())),
        verdicts=json.dumps([] if problem else [task.verdict for task in summary.tasks if task.verdict]),
        words=" ".join(words).lower().replace("\0", ""),
        cost_usd=summary.cost_usd,
        parent=summary.parent or summary.original,
        problem=problem,
    )

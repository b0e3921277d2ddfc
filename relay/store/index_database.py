"""The database in which the viewer keeps its index of runs. It is only a cache of what the store holds."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Engine, exc
from sqlmodel import Field, Session, SQLModel, create_engine, select

from relay.errors import Unavailable
from relay.settings import Settings

LAYOUT = 3
"""Raise it when a table, `History` or `State` changes, and the index is made again."""


class Row(SQLModel, table=True):
    __tablename__ = f"run_index_{LAYOUT}"
    run: str = Field(primary_key=True)
    seq: int = 0
    """The store's measure of the run's length."""
    events: int = 0
    """Those that the row was made from. `head` is the hash of the last, and `moved` its time."""
    head: str = ""
    moved: float = 0
    started: str = Field(default="", index=True)
    source: str = ""
    status: str = "damaged"
    holder: str = ""
    claims: str = ""
    verdicts: str = "[]"
    words: str = ""
    cost_usd: float | None = 0
    parent: str | None = Field(default=None, index=True)
    is_fork: bool = False
    """If not, a run with a parent reproduces that one's artifact."""
    problem: str | None = None


class Snapshot(SQLModel, table=True):
    __tablename__ = f"run_state_{LAYOUT}"
    run: str = Field(primary_key=True)
    history: bytes


TABLES = [SQLModel.metadata.tables[name] for name in (Row.__tablename__, Snapshot.__tablename__)]


def url_of(settings: Settings) -> str | URL:
    return settings.database_url or URL.create("sqlite", database=str(settings.index_file))


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (exc.SQLAlchemyError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        advice = (
            "Check RELAY_DATABASE_URL; PostgreSQL needs the `postgres` extra"
            if settings.database_url
            else f"Delete {settings.index_file}"
        )
        raise Unavailable(f"The viewer's index cannot be opened ({cause}). {advice}.") from None


def connect(settings: Settings) -> Engine:
    settings.index_file.parent.mkdir(parents=True, exist_ok=True)
    with explained(settings):
        engine = create_engine(url_of(settings), pool_pre_ping=bool(settings.database_url))
        with engine.begin() as connection:
            SQLModel.metadata.create_all(connection, TABLES)
    return engine


def has_runs(settings: Settings) -> bool:
    with Session(connect(settings)) as session:
        return session.exec(select(Row.run).limit(1)).first() is not None

"""This machine's settings, from `RELAY_*` variables."""

import getpass
from pathlib import Path

import platformdirs
from pydantic import ByteSize, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from relay.errors import BadInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RELAY_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("reprorelay"))
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("reprorelay"))
    nats_url: str | None = None
    database_url: str | None = None
    """For the viewer's index. By default it is a SQLite file in the cache."""
    view_token: str | None = None
    max_source_bytes: ByteSize = ByteSize(2 * 10**9)
    max_source_files: int = 200_000
    max_paper_bytes: ByteSize = ByteSize(10**8)
    max_tasks: int = 5000
    max_output_bytes: ByteSize = ByteSize(10**9)
    max_memory_bytes: ByteSize | None = None
    """None means nine tenths of the machine's memory."""
    build_seconds: float = Field(default=3600, gt=0)
    smoke_seconds: float = Field(default=20, gt=0)
    probe_seconds: float = Field(default=3600, gt=0)
    """For all the audit's probes of one experiment."""
    arxiv_url: str = "https://arxiv.org"
    prices: dict[str, tuple[float, float, float]] = {}
    """A model's dollars for a million tokens: input, output, and input read from the cache."""
    retry_seconds: float = Field(default=5, ge=0)
    """The first wait before a failed model call is tried again."""
    user: str = Field(default_factory=getpass.getuser)
    """The name under which this person's edits, answers and approvals are recorded."""
    lease_seconds: float = Field(default=10, gt=0)
    """How long a worker on NATS may be silent before another takes its turn."""

    @field_validator("home", "cache")
    @classmethod
    def absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()


def load() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"RELAY_{str(first['loc'][0]).upper()} cannot be used: {first['msg']}.") from None
    except SettingsError:
        raise BadInput('RELAY_PRICES is not JSON. Write it like {"my-model": [3, 15, 0.3]}.') from None

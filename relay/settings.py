"""This machine's settings, from `RELAY_*` variables."""

from pathlib import Path

import platformdirs
from pydantic import ByteSize, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from relay.errors import BadInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RELAY_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("reprorelay"))
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("reprorelay"))
    nats_url: str | None = None
    max_source_bytes: ByteSize = ByteSize(2 * 10**9)
    max_source_files: int = 200_000
    max_tasks: int = 5000
    max_output_bytes: ByteSize = ByteSize(10**9)
    max_memory_bytes: ByteSize | None = None
    """None means nine tenths of the machine's memory."""
    build_seconds: float = Field(default=3600, gt=0)
    smoke_seconds: float = Field(default=20, gt=0)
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

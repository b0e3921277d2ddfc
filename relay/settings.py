"""This machine's settings, from `RELAY_*` variables."""

import getpass
import hashlib
import os
import re
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import ByteSize, Field, FilePath, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from relay.errors import BadInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RELAY_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("reprorelay"))
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("reprorelay"))
    nats_url: str | None = None
    nats_creds: FilePath | None = None
    nats_ca: FilePath | None = None
    nats_cert: FilePath | None = None
    nats_key: FilePath | None = None
    nats_replicas: int | None = Field(default=None, ge=1, le=5)
    """For new streams. None means three in a cluster."""
    nats_monitor_url: str | None = None
    """Where `doctor` can see how often the server syncs."""
    database_url: str | None = None
    """For the viewer's index. By default it is a SQLite file in the cache."""
    view_token: str | None = None
    signing_key: SecretStr | None = None
    """What `relay keygen` prints. None means a key of this machine's own."""
    min_free_bytes: ByteSize = ByteSize(20 * 10**9)
    """With less on the cache's disk, idle environments go before another is installed."""
    max_cache_bytes: ByteSize = ByteSize(20 * 10**9)
    """Of environments, fetched packages and downloads. Past it, what has been idle longest goes."""
    keep_tried_environments: bool = False
    """Otherwise those that a run's search tried and left are freed when the run ends."""
    max_source_bytes: ByteSize = ByteSize(2 * 10**9)
    max_source_files: int = 200_000
    max_paper_bytes: ByteSize = ByteSize(10**8)
    max_tasks: int = 5000
    max_output_bytes: ByteSize = ByteSize(10**9)
    max_memory_bytes: ByteSize | None = None
    """None means nine tenths of the machine's memory."""
    max_processes: int = Field(default=4096, gt=0)
    """Threads included."""
    sandbox: Literal["auto", "bubblewrap", "docker"] = "auto"
    """What a run that asks for `auto` gets on this machine."""
    docker_image: str = "debian:12-slim"
    docker_ca: FilePath | None = None
    docker_network: str = "bridge"
    """For builds and downloads. Experiments have none."""
    torch_cpu_index: str = "https://download.pytorch.org/whl/cpu"
    """Or `none`, to take PyPI's build of PyTorch, which holds CUDA, even with no GPU."""
    cran_url: str = Field(default="https://packagemanager.posit.co/cran/{date}", pattern=r"^https?://\S+$")
    """A repository of R packages. `{date}` stands for the code's date, or for `latest`."""
    health_file: Path | None = None
    """A bot touches it while it can reach its store."""
    build_seconds: float = Field(default=3600, gt=0)
    smoke_seconds: float = Field(default=20, gt=0)
    probe_seconds: float = Field(default=3600, gt=0)
    """For all the audit's probes of one experiment."""
    arxiv_url: str = "https://arxiv.org"
    zenodo_url: str = "https://zenodo.org"
    osf_url: str = "https://api.osf.io"
    doi_url: str = "https://doi.org"
    prices: dict[str, tuple[float, float, float]] = {}
    """A model's dollars for a million tokens: input, output, and input read from the cache."""
    openai_api: Literal["chat", "responses"] | None = None
    """For `openai/NAME`. None means Responses with OpenAI itself, and Chat Completions with any other server."""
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

    @property
    def nats_address(self) -> str:
        """The NATS URL without its credentials, so safe to show."""
        each = (re.sub(r"^(\w+://)?.*@", r"\1", url.strip()) for url in (self.nats_url or "").split(","))
        return ",".join(url if "://" in url or not url else f"nats://{url}" for url in each)

    @property
    def store_id(self) -> str:
        return hashlib.sha256(os.fsencode(self.nats_address or self.home)).hexdigest()[:16]

    @property
    def index_file(self) -> Path:
        return self.cache / "index" / f"{self.store_id}.sqlite"


def load() -> Settings:
    """A file in the folder RELAY_SECRETS_DIR stands for the variable of its name, and `ca.pem` for RELAY_NATS_CA."""
    secrets = os.environ.get("RELAY_SECRETS_DIR") or None
    if secrets and not os.path.isdir(secrets):
        raise BadInput(f"RELAY_SECRETS_DIR cannot be used: {secrets} is not a folder.")
    try:
        settings = Settings(_secrets_dir=secrets)  # type: ignore[call-arg]
        if secrets and not settings.nats_ca and Path(secrets, "ca.pem").exists():
            settings.nats_ca = Path(secrets, "ca.pem")
        return settings
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"RELAY_{str(first['loc'][0]).upper()} cannot be used: {first['msg']}.") from None
    except SettingsError:
        raise BadInput('RELAY_PRICES is not JSON. Write it like {"my-model": [3, 15, 0.3]}.') from None

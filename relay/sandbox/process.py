"""Watches a process tree: time, memory and output limits, and nothing left alive at the end."""

import os
import re
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Literal, NamedTuple

import psutil

from relay.settings import Settings

TAIL = 64_000
PYTHON = Path(sys.base_prefix)
"""An artifact's scripts need a Python 3 of the machine's; ours is the one that is sure to exist."""

# These tune numeric libraries to the processor; some old builds compute wrong results without them.
TUNING = re.compile(r"OPENBLAS_\w+|OMP_NUM_THREADS|MKL_(NUM_THREADS|CBWR)")
DOWNLOADS = re.compile(
    r"(?i:https?_proxy|no_proxy)|SSL_CERT_(FILE|DIR)|(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_INDEX|HTTP_TIMEOUT)"
)

Ending = Literal["exited", "timeout", "memory", "output"]


class Stopped(Exception):
    """The job was killed because its result is no longer wanted."""


class Mount(NamedTuple):
    host: Path
    inside: str
    writable: bool = False


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    tmp: Path
    """The job's own `/tmp`, home and working folder."""
    timeout: float
    mounts: Sequence[Mount] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    metered: Sequence[Path] = ()
    """Folders whose content counts as output."""
    allowance: int = 0
    """Bytes in those folders that do not count."""


class Result(NamedTuple):
    ending: Ending
    exit_code: int
    seconds: float
    peak_memory: int
    tail: str
    """The end of standard output and standard error together."""

    @property
    def ok(self) -> bool:
        return self.ending == "exited" and self.exit_code == 0


def tuning() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if TUNING.fullmatch(name)}


class Sandbox:
    """Limits without isolation: `--sandbox none`."""

    name = "none"

    def __init__(self, settings: Settings) -> None:
        self.max_memory = int(settings.max_memory_bytes or psutil.virtual_memory().total * 0.9)
        self.max_output = int(settings.max_output_bytes)

    def path(self, mount: Mount) -> str:
        """Where a job sees the mount."""
        return str(mount.host)

    def prefix(self, job: Job, env: Mapping[str, str]) -> list[str]:
        return []

    def run(self, job: Job, stop: Event, say: Callable[[str], None] = lambda line: None) -> Result:
        (job.tmp / "home").mkdir(parents=True, exist_ok=True)
        tmp = self.path(Mount(job.tmp, "/tmp"))
        env = {
            "PATH": f"{PYTHON}/bin:/usr/local/bin:/usr/bin:/bin",
            "HOME": f"{tmp}/home",
            "TMPDIR": tmp,
            "LC_ALL": "C.UTF-8",
        }
        env |= tuning() | {
            name: value for name, value in os.environ.items() if job.network and DOWNLOADS.fullmatch(name)
        }
        env |= job.env
        # The limit on each process stops a sudden allocation; `watch` adds the processes up.
        limit = ["bash", "-c", f'ulimit -c 0 -d {self.max_memory // 1024} 2>/dev/null; exec "$@"', "job"]
        with subprocess.Popen(
            [*self.prefix(job, env), *limit, *job.argv],
            cwd=job.tmp,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            family: set[psutil.Process] = set()
            try:
                return self.watch(process, family, job, stop, say)
            finally:
                kill(process, family)

    def watch(
        self,
        process: "subprocess.Popen[bytes]",
        family: set[psutil.Process],
        job: Job,
        stop: Event,
        say: Callable[[str], None],
    ) -> Result:
        assert process.stdout
        began = next_look = time.monotonic()
        tail, printed, said, peak = b"", 0, 0, 0
        ending: Ending | None = None
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            while ending is None:
                if stop.is_set():
                    raise Stopped
                exited = process.poll() is not None
                chunk = os.read(process.stdout.fileno(), 1 << 20) if selector.select(0 if exited else 0.05) else None
                if chunk == b"":
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.05)
                tail, printed = (tail + (chunk or b""))[-TAIL:], printed + len(chunk or b"")
                now = time.monotonic()
                if exited and not chunk:
                    ending = "exited"
                elif now - began > job.timeout:
                    ending = "timeout"
                if now >= next_look or ending:
                    family.update(descendants(process))
                    family -= {each for each in family if not each.is_running()}
                    peak = max(peak, memory(family, self.max_memory))
                    if peak > self.max_memory:
                        ending = "memory"
                    elif max(printed, sum(map(size, job.metered)) - job.allowance) > self.max_output:
                        ending = "output"
                    if printed > said and (lines := tail[-2000:].strip().splitlines()):
                        say(lines[-1].decode(errors="replace"))
                    # Looking must stay a small share of the time, however many files there are.
                    said, next_look = printed, now + max(0.2, 20 * (time.monotonic() - now))
        code = process.returncode if ending == "exited" else -signal.SIGKILL
        return Result(ending, code, round(time.monotonic() - began, 3), peak, tail.decode(errors="replace"))


def descendants(process: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    with suppress(psutil.Error):
        if process.returncode is None:
            root = psutil.Process(process.pid)
            return [root, *root.children(recursive=True)]
    return []


def memory(family: Iterable[psutil.Process], limit: int) -> int:
    """Resident bytes. Forked workers share pages, so an excess is measured again in the slow, exact way."""
    rough = exact = 0
    for process in family:
        with suppress(psutil.Error):
            rough += process.memory_info().rss
    if rough <= limit:
        return rough
    for process in family:
        with suppress(psutil.Error):
            info = process.memory_full_info()
            exact += getattr(info, "pss", info.uss)
    return exact


def size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total


def kill(process: "subprocess.Popen[bytes]", seen: set[psutil.Process]) -> None:
    family = seen | set(descendants(process))
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    for each in family:
        with suppress(psutil.Error):
            each.kill()
    process.wait()

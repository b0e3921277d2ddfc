"""A job, and the watch over its time, memory, processes and output."""

import os
import selectors
import signal
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import NamedTuple, Protocol

import psutil

from relay.errors import DISK_FULL, Stopped, Unavailable, is_disk_full
from relay.records import Ending
from relay.runtime.machine.folders import size
from relay.runtime.machine.hardware import Gpu
from relay.settings import Settings

TAIL = 64_000
FULL, NEARLY_FULL = 1 << 20, 64 << 20
"""With less room, no result counts; and no failure, since the disk may have filled between two looks."""


class Mount(NamedTuple):
    host: Path
    inside: str
    writable: bool = False
    image: str | None = None
    """If set, the folder is part of this image, in which the job then runs."""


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
    gpus: Sequence[Gpu] = ()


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

    def __str__(self) -> str:
        if self.ending == "exited":
            return f"It ended with status {self.exit_code}."
        return f"It was stopped at the {self.ending} limit."


class Limits(NamedTuple):
    memory: int
    output: int
    processes: int

    @classmethod
    def of(cls, settings: Settings) -> "Limits":
        memory = settings.max_memory_bytes or psutil.virtual_memory().total * 0.9
        return cls(int(memory), int(settings.max_output_bytes), settings.max_processes)


class Usage(NamedTuple):
    memory: int = 0
    """Bytes, with what /dev/shm holds."""
    threads: int = 0
    files: int = 0
    """Bytes of the files that have a name in /dev/shm. They count as output too."""


class Running(Protocol):
    output: int
    """A file descriptor."""

    def status(self, wait: float) -> int | None: ...

    def usage(self) -> Usage: ...


def watch(running: Running, job: Job, limits: Limits, stop: Event, say: Callable[[str], None]) -> Result:
    """Waits until the job ends or passes a limit.

    Raises `Unavailable` if the disk was full. The disk itself is asked, since a job can print anything.
    """
    began, least_room = time.monotonic(), room(job.tmp.parent)
    tail, printed, said, peak, next_look = b"", 0, 0, 0, began + 0.05
    ending: Ending | None = None
    with selectors.DefaultSelector() as selector:
        selector.register(running.output, selectors.EVENT_READ)
        while ending is None:
            if stop.is_set():
                raise Stopped
            status = running.status(0)
            chunk = os.read(running.output, 1 << 20) if selector.select(0.05 if status is None else 0) else None
            if chunk == b"":
                running.status(0.05)
            tail, printed = (tail + (chunk or b""))[-TAIL:], printed + len(chunk or b"")
            now, least_room = time.monotonic(), min(least_room, room(job.tmp.parent))
            if status is not None and not chunk:
                ending = "exited"
            elif now - began > job.timeout:
                ending = "timeout"
            if now >= next_look or ending:
                memory, threads, files = running.usage()
                if (peak := max(peak, memory)) > limits.memory:
                    ending = "memory"
                elif threads >= limits.processes:
                    ending = "processes"
                elif max(printed, files + max(0, sum(map(size, job.metered)) - job.allowance)) > limits.output:
                    ending = "output"
                if printed > said and (lines := tail[-2000:].strip().splitlines()):
                    say(lines[-1].decode(errors="replace"))
                # Looking must stay a small share of the time, however many files there are.
                said, next_look = printed, now + max(0.2, 20 * (time.monotonic() - now))
    code = status if ending == "exited" and status is not None else -signal.SIGKILL
    if ending != "output" and (least_room < (NEARLY_FULL if code else FULL) or (code and is_over_quota(job.tmp))):
        raise Unavailable(DISK_FULL)
    return Result(ending, code, round(now - began, 3), peak, tail.decode(errors="replace"))


def room(folder: Path) -> int:
    """The bytes that can still be written there."""
    disk = os.statvfs(folder)
    if disk.f_files and disk.f_favail < 10:
        return 0
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else NEARLY_FULL  # some file systems do not say


def is_over_quota(folder: Path) -> bool:
    """Whether the user's disk quota is used up, which only a write shows."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(FULL))
    except OSError as error:
        return is_disk_full(error)
    return False

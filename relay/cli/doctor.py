"""Tries each thing that a run needs."""

import shutil
import subprocess
from collections.abc import Callable
from importlib.metadata import entry_points
from threading import Event
from typing import Literal, NamedTuple

from uv import find_uv_bin

from relay.errors import RelayError, Unavailable
from relay.sandbox import Job, open_sandbox
from relay.scratch import scratch
from relay.settings import Settings, load
from relay.store import open_store
from relay.text import count, one_line

ROLES = {"intake", "planner", "builder", "repairer", "runner", "reviewer", "auditor", "distiller", "packager"}
ROOM = 5e9


class Check(NamedTuple):
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def examine() -> list[Check]:
    settings = load()

    def attempt(probe: Callable[[Settings], str], otherwise: Literal["warning", "failed"] = "failed") -> Check:
        try:
            return Check(probe.__name__, "ok", probe(settings))
        except (RelayError, OSError, ImportError, subprocess.TimeoutExpired) as error:
            return Check(probe.__name__, otherwise, one_line(str(error), 600))

    needed = [attempt(probe) for probe in (store, sandbox, bots)]
    return needed + [attempt(probe, "warning") for probe in (packages, disk, git, compiler)]


def store(settings: Settings) -> str:
    opened = open_store(settings)
    try:
        return f"{'NATS' if settings.nats_url else settings.home}, {count(len(opened.runs()), 'run')}"
    finally:
        opened.close()


def sandbox(settings: Settings) -> str:
    box = open_sandbox("auto", settings)
    with scratch(settings.cache) as folder:
        result = box.run(Job(["python3", "--version"], folder, timeout=30), Event())
    if not result.ok:
        raise Unavailable(f"Python does not start in {box.name}: {result.tail}")
    return box.name


def bots(settings: Settings) -> str:
    loaded = {point.name: point.load() for point in entry_points(group="relay.bots")}
    if missing := ROLES - set(loaded):
        raise Unavailable(f"No bot is installed for: {', '.join(sorted(missing))}. Reinstall ReproRelay.")
    return ", ".join(loaded)


def packages(settings: Settings) -> str:
    command = [find_uv_bin(), "pip", "compile", "-", "--no-cache", "--no-config", "--no-deps", "--system-certs"]
    result = subprocess.run(command, input="pip", capture_output=True, text=True, timeout=60)
    if result.returncode:
        raise Unavailable(f"The package index does not answer, so only cached environments will work: {result.stderr}")
    return "the package index answers"


def disk(settings: Settings) -> str:
    settings.cache.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(settings.cache).free
    detail = f"{free / 1e9:.1f} GB free for {settings.cache}"
    if free < ROOM:
        raise Unavailable(f"Only {detail}; one environment can take several. Free some, or set RELAY_CACHE.")
    return detail


def git(settings: Settings) -> str:
    return found("git", "git URLs cannot be cloned, and code is dated by its files' times")


def compiler(settings: Settings) -> str:
    return found("gcc", "packages that ship only C source cannot be built")


def found(program: str, loss: str) -> str:
    if path := shutil.which(program):
        return path
    raise Unavailable(f"{program} is not installed, so {loss}.")

"""The checks of `relay doctor`. Each is named by its function, which returns what it found or raises the problem."""

import json
import os
import shutil
import subprocess
import urllib.request
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import entry_points
from threading import Event
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from uv import find_uv_bin

from relay.errors import RelayError, Unavailable
from relay.frontends.viewer.app import is_loopback
from relay.models import endpoint
from relay.models.base import KEYS
from relay.operations.services import syncs_always
from relay.records.roles import ROLES
from relay.runtime.machine import hardware, package_index
from relay.runtime.machine.scratch import scratch
from relay.runtime.sandbox import Job, open_sandbox
from relay.runtime.sandbox.bubblewrap import Bubblewrap
from relay.settings import Settings, load
from relay.store import open_store
from relay.store.jetstream import JetStreamStore
from relay.text import count, one_line

ROOM = 5e9


class Check(NamedTuple):
    name: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def examine() -> list[Check]:
    settings = load()

    def attempt(check: Callable[[Settings], str], otherwise: Literal["warning", "failed"] = "failed") -> Check:
        try:
            return Check(check.__name__, "ok", check(settings))
        except (RelayError, OSError, ImportError, ValueError, subprocess.TimeoutExpired) as error:
            return Check(check.__name__, otherwise, one_line(str(error), 600))

    needed = [attempt(check) for check in (store, sandbox, bots)]
    served = [durability, replicas, access] if settings.nats_url and needed[0].result == "ok" else []
    wished = [*served, *([] if settings.nats_url else [home]), platform, packages, disk, git, compiler, gpus, models]
    return needed + [attempt(check, "warning") for check in wished]


def store(settings: Settings) -> str:
    with closing(open_store(settings)) as opened:
        return f"{'NATS' if settings.nats_url else settings.home}, {count(len(opened.runs()), 'run')}"


def home(settings: Settings) -> str:
    if risk := hardware.risk_to_store(settings.home):
        raise Unavailable(risk)
    return "on a local disk"


def durability(settings: Settings) -> str:
    with closing(JetStreamStore(settings)) as opened:
        version = opened.connection.server["version"]
    risk = "so a power cut can lose acknowledged events"
    if not syncs_always(version):
        raise Unavailable(f"NATS {version} syncs every two minutes, {risk}. From 2.10 on, set `sync_interval: always`.")
    if not settings.nats_monitor_url:
        raise Unavailable(
            "NATS tells only its monitoring port whether it syncs each write. Set RELAY_NATS_MONITOR_URL."
        )
    with urllib.request.urlopen(f"{settings.nats_monitor_url.rstrip('/')}/jsz", timeout=10) as reply:
        if not json.load(reply).get("config", {}).get("sync_always"):
            raise Unavailable(f"NATS does not sync each write, {risk}. Set `sync_interval: always`.")
    return "every write is synced"


def replicas(settings: Settings) -> str:
    with closing(JetStreamStore(settings)) as opened:
        streams, server = opened.streams, opened.connection.server
    if server.get("cluster") and [*map(int, server["version"].split(".")[:2])] < [2, 15]:
        raise Unavailable(
            f"This is NATS {server['version']}. A cluster of 2.9 can lose events in a network partition, and one of "
            "2.10 its streams on full disks. Use 2.15 or later, which survives both, and back up often."
        )
    for name, info in streams.items():
        if info["config"]["num_replicas"] < 3:
            raise Unavailable(
                f"{name} has {count(info['config']['num_replicas'], 'replica')}. Use three, or back up often."
            )
        if behind := [each["name"] for each in info["cluster"].get("replicas", []) if each.get("offline")]:
            raise Unavailable(f"The replica of {name} on {behind[0]} is offline.")
    return "three or more of each stream"


def access(settings: Settings) -> str:
    with closing(JetStreamStore(settings)) as opened:
        server = opened.connection.server
    if not server.get("auth_required"):
        raise Unavailable("NATS asks for no password, so any package's build script could write to the log.")
    if not server.get("tls_required") and not is_loopback(urlsplit(settings.nats_address.split(",")[0]).hostname):
        raise Unavailable("NATS does not use TLS, so its password and all code cross the network in the clear.")
    return "a password" + " and TLS" * bool(server.get("tls_required"))


def gpus(settings: Settings) -> str:
    return "; ".join(map(str, hardware.gpus())) or "none, so runs with --gpus need another machine"


def models(settings: Settings) -> str:
    known = [f"{name} is set" for names in KEYS.values() for name in names if os.environ.get(name)]
    if not endpoint.is_openai():
        from relay.models.openai import served

        if not (names := served()):
            raise Unavailable(f"The server of OPENAI_BASE_URL, on {endpoint.host()}, has no model. Load one.")
        shown = [f"openai/{name}" + " (free)" * endpoint.is_free(name) for name in names[:5]]
        known.append(one_line(f"{endpoint.host()} serves {count(len(names), 'model')}: {', '.join(shown)}", 500))
    return "; ".join(known) or "no API key and no OPENAI_BASE_URL, so runs go on without a model"


def sandbox(settings: Settings) -> str:
    box = open_sandbox("auto", settings)
    with scratch(settings.cache) as folder:
        result = box.run(Job(["python3", "--version"], folder, timeout=30), Event())
    if not result.ok:
        raise Unavailable(f"Python does not start in {box.name}: {result.tail}")
    if box.name == "docker" and settings.sandbox == "auto":
        try:
            Bubblewrap(settings)
        except Unavailable as error:
            return f"docker, since {error}"
    return box.name


def bots(settings: Settings) -> str:
    loaded = {point.name: point.load() for point in entry_points(group="relay.bots")}
    if missing := set(ROLES) - set(loaded):
        raise Unavailable(f"No bot is installed for: {', '.join(sorted(missing))}. Reinstall ReproRelay.")
    return ", ".join(loaded)


def platform(settings: Settings) -> str:
    if limits := hardware.limits_of_platform():
        raise Unavailable(limits)
    return hardware.machine()["system"]


def packages(settings: Settings) -> str:
    options = ["--no-cache", "--no-config", "--system-certs", *package_index.OPTIONS]
    command = [find_uv_bin(), "pip", "compile", "-", *options]
    env = os.environ | package_index.for_uv()
    result = subprocess.run(command, input=package_index.PACKAGE, env=env, capture_output=True, text=True, timeout=60)
    if result.returncode:
        package_index.check_upload_times(result.stderr)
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
    return found("gcc", "a compiler is fetched from conda-forge for each environment that builds a package")


def found(program: str, loss: str) -> str:
    if path := shutil.which(program):
        return path
    raise Unavailable(f"{program} is not installed, so {loss}.")

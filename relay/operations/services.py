"""`relay up`: keeps a NATS server, a process for each bot, and the viewer running on one machine."""

import ctypes
import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from relay.bot import load_bots
from relay.errors import BadInput, Stopped, Unavailable
from relay.runtime.machine.scratch import locked
from relay.settings import Settings
from relay.store import open_store

RELAY = [sys.executable, "-P", "-m", "relay"]
RESTART_SECONDS = 5


def syncs_always(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (2, 10)


class Service:
    def __init__(self, name: str, argv: Sequence[str], env: dict[str, str]) -> None:
        self.name, self.argv, self.env = name, argv, env
        self.start()

    def start(self) -> None:
        # A session of its own, so that Ctrl-C reaches only us, and the server outlasts the bots' last words.
        self.process = subprocess.Popen(
            self.argv, env=self.env, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=ending_with_us()
        )
        self.since = time.monotonic()

    def revive(self) -> None:
        if self.process.poll() is not None and time.monotonic() - self.since > RESTART_SECONDS:
            print(f"{self.name} ended with status {self.process.returncode}; starting it again.", file=sys.stderr)
            self.start()


def ending_with_us() -> Callable[[], object] | None:
    """What a child calls on Linux, so that it is stopped when this process dies."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(1, signal.SIGTERM)  # PR_SET_PDEATHSIG


@contextmanager
def stopped_at_the_end(services: list[Service]) -> Iterator[list[Service]]:
    try:
        yield services
    finally:
        for service in services:
            service.process.terminate()
        for service in services:
            try:
                service.process.wait(30)
            except subprocess.TimeoutExpired:
                service.process.kill()


def check_port(port: int, option: str) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise BadInput(f"Port {port} cannot be used ({error.strerror}). Give another {option}.") from None


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def own_server(settings: Settings, port: int) -> tuple[str, list[str]]:
    """The NATS server's address, and the command that starts it. It has a password, since builds reach loopback."""
    folder = settings.home / "nats"
    if not (password := folder / "password").exists():
        password.write_text(secrets.token_hex(24))
    url = f"nats://relay:{password.read_text()}@127.0.0.1:{port}"
    if settings.nats_url not in (None, url):
        return settings.nats_url or "", []
    if not (program := shutil.which("nats-server", path=f"{os.environ.get('PATH', '')}:/usr/sbin")):
        raise Unavailable("nats-server is not installed. Install your system's package, or set RELAY_NATS_URL.")
    check_port(port, "--nats-port")
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout.strip()
    storage = {"store_dir": str(folder)} | ({"sync_interval": "always"} if syncs_always(version) else {})
    if not syncs_always(version):
        risk = "syncs to disk only every two minutes, so a power cut can lose events"
        print(f"{version} {risk}. Install 2.10 or later to avoid that.", file=sys.stderr)
    config = {"listen": f"127.0.0.1:{port}", "jetstream": storage, "log_file": str(folder / "server.log")}
    config["authorization"] = {"user": "relay", "password": password.read_text()}
    (folder / "server.conf").write_text(json.dumps(config, indent=1, ensure_ascii=False) + "\n")
    return url, [program, "--config", str(folder / "server.conf")]


def up(settings: Settings, port: int, nats_port: int, jobs: int) -> None:
    """Runs the services until interrupted. With RELAY_NATS_URL set to another server, that one is used."""
    (settings.home / "nats").mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(settings.home / "nats/lock", wait=False))
        except Stopped:
            raise BadInput(f"`relay up` is running already for {settings.home}.") from None
        check_port(port, "--port")
        url, command = own_server(settings, nats_port)
        env = os.environ | {"RELAY_NATS_URL": url}
        servers = stack.enter_context(stopped_at_the_end([Service("NATS", command, env)] if command else []))
        while servers and not is_listening(nats_port):  # a large store takes a while to recover
            if servers[0].process.poll() is not None:
                raise Unavailable(f"NATS did not start. {settings.home / 'nats/server.log'} says why.")
            time.sleep(0.1)
        open_store(settings.model_copy(update={"nats_url": url})).close()
        services = stack.enter_context(stopped_at_the_end([]))
        for role in load_bots():
            many = ["--jobs", str(jobs)] if role == "runner" else []
            services.append(Service(f"The {role}", [*RELAY, "bot", role, *many], env))
        if command:
            print("In the shell where you use `relay`, set:", file=sys.stderr)
            print(f"export RELAY_NATS_URL={url}", flush=True)
        services.append(Service("The viewer", [*RELAY, "view", "--port", str(port)], env))
        while True:
            time.sleep(0.5)
            for service in (*servers, *services):
                service.revive()

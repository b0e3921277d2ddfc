"""The Docker sandbox: a container a job, with no root, no capabilities and a read-only system."""

import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from threading import Event, Thread
from typing import Any

import docker
import docker.errors
from docker import types

from relay.chain import sha256
from relay.errors import Unavailable, check_disk
from relay.runtime.machine.folders import below
from relay.runtime.machine.scratch import locked, scratch
from relay.runtime.sandbox.job import Job, Mount, Result, Usage, watch
from relay.runtime.sandbox.process import SHM, Sandbox, downloading
from relay.settings import Settings
from relay.text import one_line

LABEL = "org.reprorelay"
NOBODY = 65534
SYSTEM = """ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER 0
COPY extra.crt /usr/local/share/ca-certificates/relay-extra.crt
RUN (command -v g++ && command -v python3 && command -v update-ca-certificates) || (apt-get update \
 && apt-get install -y --no-install-recommends build-essential ca-certificates python3 && rm -rf /var/lib/apt/lists/*)
RUN update-ca-certificates
"""
"""For jobs that have no environment yet, and the base of every artifact's image."""
NEW_ENOUGH = """RUN python3 -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Its python3 is older than 3.10.")'
"""
WRAPPER = '"$@" 2>&1; status=$?; kill -9 -1 2>/dev/null; exit $status'
"""Runs in the container. The engine keeps no order between two streams, and waits for any child that holds one."""


@contextmanager
def answered() -> Iterator[None]:
    try:
        yield
    except (docker.errors.DockerException, OSError) as error:
        cause = one_line(str(getattr(error, "explanation", None) or error))
        check_disk(cause)
        advice = "Install the NVIDIA Container Toolkit" if "gpu" in cause else "Start it, or check DOCKER_HOST"
        raise Unavailable(f"The Docker engine cannot be used ({cause}). {advice}.") from None


def connect() -> Any:
    with answered():
        return docker.from_env(timeout=600).api


@cache
def engine(address: str | None) -> Any:
    """Connects to the engine, and removes the containers that a crash left made but never started."""
    api = connect()
    with answered():
        for each in api.containers(all=True, filters={"label": f"{LABEL}=job", "status": "created"}):
            if each["Created"] < time.time() - 60:
                with suppress(docker.errors.APIError):
                    api.remove_container(each["Id"], force=True)
    return api


class Docker(Sandbox):
    name = "docker"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.settings, self.api = settings, engine(os.environ.get("DOCKER_HOST"))
        self.ca = settings.docker_ca.read_bytes() if settings.docker_ca else b""
        self.system = "reprorelay-system:" + sha256(f"{settings.docker_image}{SYSTEM}".encode() + self.ca)[:16]

    def path(self, mount: Mount) -> str:
        return mount.inside

    def programs(self) -> str:
        return "/usr/local/bin"

    def has(self, image: str) -> bool:
        with answered():
            return bool(self.api.images(image, quiet=True))

    def system_image(self, stop: Event, say: Callable[[str], None]) -> str:
        with locked(self.settings.cache / "system-image.lock", stop=stop), scratch(self.settings.cache) as folder:
            if not self.has(self.system):
                (folder / "Dockerfile").write_text(SYSTEM + NEW_ENOUGH)
                (folder / "extra.crt").write_bytes(self.ca)
                if not (result := self.build(folder, self.system, stop, say, self.settings.docker_image)).ok:
                    cause = one_line(result.tail[-400:], 400)
                    raise Unavailable(
                        f"No image could be built on {self.settings.docker_image} ({cause}). "
                        "Check RELAY_DOCKER_IMAGE, RELAY_DOCKER_NETWORK and RELAY_DOCKER_CA."
                    )
        return self.system

    def build(self, folder: Path, tag: str, stop: Event, say: Callable[[str], None], base: str | None = None) -> Result:
        """Builds the folder's Dockerfile. The engine gives a build up when its client goes."""
        arguments = portable(downloading()) | {"BASE_IMAGE": base or self.system_image(stop, say)}
        responses, failed = [], Event()

        def lines(steps: Iterable[dict[str, str]]) -> Iterator[bytes]:
            for step in steps:
                if "error" in step:
                    failed.set()
                yield (step.get("stream") or step.get("error") or "").encode()

        with closing(connect()) as api, answered():
            api.hooks["response"].append(lambda response, **_: responses.append(response))
            steps = api.build(
                str(folder),
                tag,
                decode=True,
                rm=True,
                forcerm=True,
                buildargs=arguments,
                labels={LABEL: "image"},
                network_mode=self.settings.docker_network,
                container_limits={"memory": self.limits.memory},
            )
            stream = types.CancellableStream(steps, responses[-1])
            with (
                closing(Piped(lines(stream), lambda: int(failed.is_set() or not self.has(tag)))) as piped,
                closing(stream),
            ):
                return watch(piped, Job([], folder, self.settings.build_seconds), self.limits, stop, say)

    def run(self, job: Job, stop: Event, say: Callable[[str], None] = lambda line: None) -> Result:
        image = next((mount.image for mount in job.mounts if mount.image), None) or self.system_image(stop, say)
        env = portable(self.environment(job)) | {"USER": "relay"}
        mounts = [Mount(job.tmp, "/tmp", True), *(mount for mount in job.mounts if not mount.image)]
        user = f"{os.getuid()}:{os.getgid()}" if os.getuid() else f"{NOBODY}:{NOBODY}"
        for mount in mounts if os.getuid() == 0 else ():
            if mount.writable:
                give_away(mount.host)
        api, killed, began = self.api, Event(), time.monotonic()
        try:
            with answered(), self.container(image, job, mounts, killed) as name:
                argv = ["bash", "-c", WRAPPER, "job", *self.command(job)]
                started = api.exec_create(name, argv, user=user, environment=env, workdir="/tmp")

                def usage() -> Usage:
                    return Usage(self.limits.memory + 1) if killed.is_set() else self.usage(name)

                stream = api.exec_start(started, stream=True)
                with closing(Piped(stream, lambda: exit_code(api, started), usage)) as piped, closing(stream):
                    result = watch(piped, job, self.limits, stop, say)
        except Unavailable:
            # Files in /dev/shm belong to no process, so the kernel kills them all, and the container is gone.
            if not killed.is_set():
                raise
            result = Result("memory", -9, round(time.monotonic() - began, 3), self.limits.memory, "")
        # If the kernel kills only a child for memory, the job's own status may be 0.
        return result._replace(ending="memory", exit_code=-9) if killed.is_set() else result

    def usage(self, name: str) -> Usage:
        stats = self.api.stats(name, stream=False, one_shot=True)
        held, files = stats.get("memory_stats", {}).get("stats", {}), 0
        used = held.get("active_anon", 0) + held.get("inactive_anon", 0)  # /dev/shm is among these pages
        if used - held.get("anon", held.get("rss", 0)) > self.limits.output:  # only then, since looking is slow
            listed = self.api.exec_start(self.api.exec_create(name, ["du", "-sb", SHM], stderr=False))
            files = int(found[0]) if (found := re.match(rb"\d+", listed)) else 0
        return Usage(used, stats.get("pids_stats", {}).get("current", 0), files)

    @contextmanager
    def container(self, image: str, job: Job, mounts: list[Mount], killed: Event) -> Iterator[str]:
        """A container that waits on its standard input, which we hold, so it ends however this process ends."""
        api, limits = self.api, self.limits
        cards = types.DeviceRequest(device_ids=[gpu.uuid for gpu in job.gpus], capabilities=[["gpu"]])
        config = api.create_container_config(
            image,
            ["-c", "read -r _"],
            entrypoint=["bash"],
            user=f"{NOBODY - 1}:{NOBODY - 1}",  # not the job's, which then cannot keep it alive
            hostname=None if job.network else "sandbox",
            stdin_open=True,
            labels={LABEL: "job"},
            host_config=api.create_host_config(
                mounts=[types.Mount(each.inside, str(each.host), "bind", not each.writable) for each in mounts],
                network_mode=self.settings.docker_network if job.network else "none",
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                read_only=True,
                auto_remove=True,
                mem_limit=limits.memory,
                memswap_limit=limits.memory,
                shm_size=limits.memory,
                pids_limit=limits.processes,
                log_config={"type": "none"},
                device_requests=[cards] if job.gpus else None,
            ),
        )
        name = api.create_container_from_config(config)["Id"]

        def listen(events: Iterable[dict[str, Any]]) -> None:
            with suppress(Exception):  # the engine went away, which the job's own stream shows
                for event in events:
                    if event["Action"] == "oom":
                        killed.set()
                    elif event["Action"] == "destroy":
                        return

        with ExitStack() as stack:
            events = stack.enter_context(closing(api.events(filters={"container": name}, decode=True)))
            (listener := Thread(target=listen, args=[events], daemon=True)).start()
            try:
                leash = stack.enter_context(closing(api.attach_socket(name, {"stdin": 1, "stream": 1})))
                stack.callback(getattr(leash, "_sock", leash).close)
                api.start(name)
                yield name
            finally:
                with suppress(docker.errors.APIError):  # it is going already
                    api.remove_container(name, force=True)
                listener.join(30)


class Piped:
    """A stream of the engine's, as a process to watch."""

    def __init__(self, chunks: Iterable[bytes], status: Callable[[], int], usage: Callable[[], Usage] = Usage) -> None:
        self.reader, writer = socket.socketpair()
        self.output, self.usage, self.ended, self.result = self.reader.fileno(), usage, Event(), cache(status)

        def copy() -> None:
            with suppress(Exception), writer:  # `status` tells of a broken stream
                for chunk in chunks:
                    writer.sendall(chunk)
            self.ended.set()

        Thread(target=copy, daemon=True).start()

    def status(self, wait: float) -> int | None:
        return self.result() if self.ended.wait(wait) else None

    def close(self) -> None:
        self.reader.close()


def exit_code(api: Any, started: dict[str, str]) -> int:
    for _ in range(100):
        if not (state := api.exec_inspect(started))["Running"]:
            return int(state["ExitCode"])
        time.sleep(0.05)
    raise ConnectionError("it broke off a job's output")


def portable(env: dict[str, str]) -> dict[str, str]:
    """The variables without those that name this machine's certificate files, which are not in the image."""
    return {name: value for name, value in env.items() if not name.startswith("SSL_CERT")}


def give_away(folder: Path) -> None:
    os.chown(folder, NOBODY, NOBODY)
    for parent, name, _ in below(folder):
        os.chown(name, NOBODY, NOBODY, dir_fd=parent, follow_symlinks=False)


def remove_image(image: str, dry_run: bool) -> int:
    """Returns the bytes of its own layers."""
    with answered(), closing(connect()) as api, suppress(docker.errors.NotFound):
        own = takewhile(lambda layer: not layer["Tags"] or image in layer["Tags"], api.history(image))
        freed = sum(layer["Size"] for layer in own)
        if not dry_run:
            api.remove_image(image)
        return int(freed)
    return 0

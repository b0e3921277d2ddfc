"""Turns an environment's locks into an installed folder, by running the very scripts that ship."""

import json
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from relay import telemetry
from relay.blobs import file_digest
from relay.bot import Turn
from relay.chain import sha256
from relay.errors import Unavailable, check_disk
from relay.machine.caches import image_of, make_room, using
from relay.machine.scratch import locked, remove, scratch
from relay.sandbox import Job, Mount, Result, Sandbox, open_sandbox
from relay.shipped.install import FROM_SOURCE
from relay.text import one_line
from relay.trees import Tree

if TYPE_CHECKING:
    from relay.sandbox.docker import Docker

INSTALLER = [
    f"setup/{name}" for name in ("01_environment.sh", "install.py", "tools.lock", "conda.lock", "requirements.lock")
]
UNREACHABLE = re.compile(
    r"dns error|error sending request|urlopen error|name resolution|Max retries exceeded|operation timed out"
)


class SetupFailed(Exception):
    """Holds the end of the script's output."""


def sandbox_of(turn: Turn) -> Sandbox:
    return open_sandbox(turn.state.request.options.sandbox, turn.settings)


def check_machine(output: str) -> None:
    """A full disk or a dead network says nothing about the repository, so it must not become a verdict."""
    check_disk(output)
    if cause := UNREACHABLE.search(output):
        raise Unavailable(
            f"The package indexes cannot be reached ({cause[0]}). Check the network, then use `relay resume`."
        )


def run_setup(turn: Turn, tree: Tree, argv: list[str], places: dict[str, Mount], network: bool = True) -> Result:
    sandbox = sandbox_of(turn)
    with scratch(turn.settings.cache) as folder:
        tree.write_to(folder / "artifact")
        artifact = Mount(folder / "artifact", "/artifact")
        env = {name: sandbox.path(mount) for name, mount in places.items()}
        argv = ["bash", f"{sandbox.path(artifact)}/{argv[0]}", *argv[1:]]
        job = Job(argv, folder / "tmp", turn.settings.build_seconds, [artifact, *places.values()], env, network)
        return sandbox.run(job, turn.stop, turn.say)


def installed(turn: Turn, environment: Tree) -> Mount:
    """The environment, from the cache if one with these locks was built before. Raises `SetupFailed`."""
    sandbox = sandbox_of(turn)
    docker = cast("Docker", sandbox) if sandbox.name == "docker" else None
    installer = environment.only([*INSTALLER, *["Dockerfile"] * bool(docker)])
    parts = [docker.system if docker else sandbox.name, *(entry.sha256 for entry in installer.entries.values())]
    home = turn.settings.cache / "environments" / sha256(" ".join(parts).encode())[:24]
    image = image_of(home) if docker else None
    turn.held.enter_context(using(home))
    with locked(home.with_suffix(".lock"), stop=turn.stop):
        if not (home / "ready").exists() or (docker and image and not docker.has(image)):
            remove(home)
            make_room(turn.settings.cache, turn.settings.min_free_bytes)
            (home / "env").mkdir(parents=True)
            with telemetry.span("install environment", {"relay.sandbox": sandbox.name, "relay.environment": home.name}):
                try:
                    build_image(turn, docker, installer, home) if docker else build_folder(turn, installer, home)
                except BaseException:
                    remove(home)
                    raise
            (home / "ready").write_text(image or "")
    return Mount(home / "env", "/opt/env" if docker else "/relay/env", image=image)


def build_folder(turn: Turn, installer: Tree, home: Path) -> None:
    with using(packages := turn.settings.cache / "packages"):
        packages.mkdir(exist_ok=True)
        # Packages' own code runs only in the second stage, which cannot write to the cache that all runs share.
        for stage, trusted in (("fetch", True), ("build", False)):
            places = {
                "ENV_ROOT": Mount(home / "env", "/relay/env", writable=True),
                "CACHE_ROOT": Mount(packages, "/relay/cache", writable=trusted),
            }
            online = trusted or FROM_SOURCE in installer.text("setup/requirements.lock")
            check_build(run_setup(turn, installer, ["setup/01_environment.sh", stage], places, online), trusted)


def build_image(turn: Turn, docker: "Docker", installer: Tree, home: Path) -> None:
    with scratch(turn.settings.cache) as folder:
        installer.write_to(folder)
        result = docker.build(folder, image_of(home), turn.stop, turn.say)
    check_build(result, trusted="could not be built from source" not in result.tail)


def check_build(result: Result, trusted: bool) -> None:
    """A package's own script may reach for a dead address, which is no fault of this machine's network."""
    if not result.ok:
        check_machine(result.tail if trusted else UNREACHABLE.sub("", result.tail))
        raise SetupFailed(result.tail if result.ending == "exited" else f"It passed the {result.ending} limit.")


def downloads(turn: Turn, environment: Tree) -> Mount:
    """A folder with this environment's frozen downloads, and no other run's."""
    listing = environment.read("setup/downloads.json") if "setup/downloads.json" in environment else b"{}"
    folder = turn.settings.cache / "downloads" / sha256(listing)[:24]
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock")):
        if not all((folder / entry["sha256"]).exists() for entry in json.loads(listing).values()):
            places = {"DOWNLOAD_ROOT": Mount(folder, "/relay/downloads", writable=True)}
            result = run_setup(turn, environment, ["setup/02_data.sh", "downloads"], places)
            if not result.ok:
                raise SetupFailed(result.tail)
    return Mount(folder, "/relay/downloads")


def data(turn: Turn) -> Mount | None:
    """The user's data folder, if it is still what was pinned."""
    pinned = turn.state.request.data
    if pinned is None:
        return None
    root, listing = Path(pinned.path), json.loads(turn.blobs.get(pinned.listing))
    present = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    for name in sorted(listing.keys() | present.keys()):
        status = present[name].stat() if name in present else None
        if not status or listing.get(name) != digest_at(present[name], status.st_size, status.st_ctime_ns):
            how = "is missing" if not status else "has changed" if name in listing else "was added"
            raise SetupFailed(f"{one_line(name)} {how} in the data folder since the run began.")
    return Mount(root, "/relay/data")


@cache
def digest_at(path: Path, size: int, changed: int) -> str:
    return file_digest(path)

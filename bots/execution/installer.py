"""Turns an environment's locks into an installed folder.

Every run reads the caches that this fills, and an artifact or a log may be a stranger's. So only their locks and
downloads are taken from them. The scripts that run are this version's own, which are the ones that it ships.
"""

from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from pydantic import TypeAdapter, ValidationError

from bots.execution import bytecode, unused_environments
from bots.execution.locks import IS_PLAIN, fingerprint
from bots.execution.resolver import check_machine, lock_tools
from bots.resources import render, shipped
from relay.artifact.shipped.install import FROM_SOURCE, NO_JULIA_PACKAGES, NOT_BUILT, NOT_INSTALLED, OTHER_LOCKS, STAMP
from relay.artifact.shipped.launch import STEPS
from relay.bot import Turn, sandbox_of
from relay.chain import sha256
from relay.errors import check_disk
from relay.inputs.source import change_in_data, digest_at
from relay.records import Download, Environment
from relay.runtime import telemetry
from relay.runtime.caches import hard_links, image_of, inventory, make_room, using
from relay.runtime.machine.folders import remove
from relay.runtime.machine.scratch import locked, scratch
from relay.runtime.sandbox import Job, Mount, Result
from relay.trees import Tree

if TYPE_CHECKING:
    from relay.runtime.sandbox.docker import Docker

LOCKS = ("setup/conda.lock", "setup/requirements.lock")
"""Every environment has these."""
ALL_LOCKS = (*LOCKS, *(f"setup/{name}" for name in OTHER_LOCKS))
OWN = "setup/environments"
"""Holds the environments of single experiments. The file beside it says which has which."""
PARTS = (*ALL_LOCKS, f"setup/{STEPS}", "setup/variables.json")
"""The files in which one environment differs from another."""
checked: set[tuple[str, Path]] = set()
"""The environments that this process has found whole, each with the run that it looked for."""


class SetupFailed(Exception):
    """Holds the end of the script's output."""


def scripts(turn: Turn) -> dict[str, str]:
    """All that installs an environment, but for its locks."""
    return shipped("setup", "install") | {
        "setup/01_environment.sh": render("bots.execution", "01_environment.sh"),
        "setup/tools.lock": lock_tools(turn),
        "Dockerfile": render("bots.execution", "Dockerfile", gpus=turn.state.request.options.gpus),
    }


def own_environments(artifact: Tree) -> dict[str, str]:
    """The folder of each experiment that has an environment of its own."""
    listing = artifact.read(f"{OWN}.json") if f"{OWN}.json" in artifact else b"{}"
    try:
        return TypeAdapter(dict[str, str]).validate_json(listing)
    except ValidationError:
        raise SetupFailed(f"{OWN}.json is not a list of experiments with their environments.") from None


def setup_for(artifact: Tree, experiment: str | None) -> Tree:
    """The locks and steps that hold for an experiment, in `setup/`."""
    name = own_environments(artifact).get(experiment or "")
    return artifact.inside(f"{OWN}/{name}").under("setup") if name else artifact.only(PARTS)


def locks_of(environment: Tree) -> dict[str, str]:
    locks = {}
    for path in (path for path in ALL_LOCKS if path in LOCKS or path in environment):
        if path not in environment:
            raise SetupFailed(f"{path} is missing.")
        locks[path] = environment.read(path).decode(errors="replace")
        if not IS_PLAIN.get(path, bool)(locks[path]):
            raise SetupFailed(f"{path} holds more than a list of packages from the usual sources, so it is not used.")
    return locks


def run_setup(turn: Turn, tree: Tree, argv: list[str], places: dict[str, Mount], network: bool = True) -> Result:
    """Runs one of the tree's scripts in the sandbox. It finds each of `places` in the variable of that name."""
    sandbox = sandbox_of(turn)
    with scratch(turn.settings.cache) as folder:
        tree.write_to(folder / "artifact")
        artifact = Mount(folder / "artifact", "/artifact")
        env = {name: sandbox.path(mount) for name, mount in places.items()}
        argv = ["bash", f"{sandbox.path(artifact)}/{argv[0]}", *argv[1:]]
        mounts = [artifact, *dict.fromkeys(places.values())]
        job = Job(argv, folder / "tmp", turn.settings.build_seconds, mounts, env, network)
        return sandbox.run(job, turn.stop, turn.say)


def installed(turn: Turn, environment: Tree) -> Mount:
    """The environment, from the cache if one with these locks was built before. Raises `SetupFailed`."""
    sandbox = sandbox_of(turn)
    docker = cast("Docker", sandbox) if sandbox.name == "docker" else None
    files = locks_of(environment) | scripts(turn)
    if not docker:
        del files["Dockerfile"]
    parts = [
        docker.system if docker else f"{sandbox.name} with inventory",
        *(sha256(text.encode()) for text in files.values()),
    ]
    home = turn.settings.cache / "environments" / sha256(" ".join(parts).encode())[:24]
    image = image_of(home) if docker else None
    turn.held.enter_context(using(home))
    with locked(home.with_suffix(".lock"), stop=turn.stop):
        is_there = (home / "ready").exists() and not (docker and image and not docker.has(image))
        if not is_there or not (docker or (turn.state.run, home) in checked or is_whole(turn, home)):
            (home / "ready").unlink(missing_ok=True)
            remove(home)
            make_room(turn.settings.cache, turn.settings.min_free_bytes, turn.settings.max_cache_bytes)
            (home / "env").mkdir(parents=True)
            installer = turn.tree().add(files)
            with telemetry.span("install environment", {"relay.sandbox": sandbox.name, "relay.environment": home.name}):
                try:
                    build_image(turn, docker, installer, home) if docker else build_folder(turn, installer, home)
                except BaseException:
                    remove(home)
                    raise
            inventory.record(home)
            (home / "ready").write_text(image or "")
            make_room(turn.settings.cache, 0, turn.settings.max_cache_bytes)
        unused_environments.note_use(home, turn.state.run, name_of(environment))
        checked.add((turn.state.run, home))
    return Mount(home / "env", "/opt/env" if docker else "/relay/env", image=image)


def name_of(environment: Tree) -> str:
    return fingerprint(environment.only(ALL_LOCKS))


def drop_tried(turn: Turn) -> None:
    """Frees the environments that this run's search tried and left."""

    def names(environment: Environment) -> set[str]:
        tree = turn.tree(environment.tree)
        return {name_of(setup_for(tree, experiment)) for experiment in (None, *environment.own)}

    if len(tried := turn.state.environments) > 1 and not turn.settings.keep_tried_environments:
        with suppress(SetupFailed):
            left = {name for each in tried[:-1] for name in names(each)} - names(tried[-1])
            unused_environments.drop(turn.settings.cache, turn.state.run, left)


def is_whole(turn: Turn, home: Path) -> bool:
    if harmed := inventory.damage(home):
        turn.say(f"The cached environment is damaged at {harmed}, so it is built again.")
    return not harmed


def built_at(env: Mount) -> int | None:
    ready = env.host.with_name("ready")
    return ready.stat().st_mtime_ns if ready.exists() else None


def was_damaged(turn: Turn, environment: Tree, env: Mount, built: int | None) -> bool:
    """For after a failure: whether the environment has had to be built again since `built_at` gave `built`."""
    checked.discard((turn.state.run, env.host.parent))
    return built_at(installed(turn, environment)) != built


def build_folder(turn: Turn, installer: Tree, home: Path) -> None:
    lock = installer.text("setup/requirements.lock")
    # With no sandbox an experiment can write to its environment, so that one shares nothing.
    is_read_only = sandbox_of(turn).name != "none"
    with using(packages := turn.settings.cache / "packages"), ExitStack() as held:
        # Packages' own code runs only in the second stage, which cannot write to the cache that all runs share.
        for stage, trusted in (("fetch", True), ("build", False)):
            places = {
                "ENV_ROOT": Mount(home / "env", "/relay/env", writable=True),
                "CACHE_ROOT": Mount(packages, "/relay/cache", writable=trusted),
            }
            if is_read_only and not trusted:
                hard_links.settle(home / "env", since=(home / "env" / STAMP.name).stat().st_mtime_ns)
                inert = bytecode.is_inert(home / "env")
                if lender := held.enter_context(bytecode.lender(home, installer)):
                    places["BYTECODE_ROOT"] = Mount(lender / "env", "/relay/bytecode")
            online = trusted or FROM_SOURCE in lock or (home / "env/bin/python2").exists()
            online |= "setup/julia/Manifest.toml" in installer
            with inventory.sound_packages(packages, turn.stop) if trusted else nullcontext():
                result = run_setup(turn, installer, ["setup/01_environment.sh", stage], places, online)
            check_build(result, trusted or result.tail.rstrip().endswith(NOT_INSTALLED))
    if is_read_only:
        hard_links.share(home / "env", turn.settings.cache, home / "spare", trusted=False)
        bytecode.offer(home, installer, inert)


def build_image(turn: Turn, docker: "Docker", installer: Tree, home: Path) -> None:
    with scratch(turn.settings.cache) as folder:
        installer.write_to(folder)
        result = docker.build(folder, image_of(home), turn.stop, turn.say)
    if trusted := NOT_BUILT not in result.tail and NO_JULIA_PACKAGES not in result.tail:
        check_disk("" if result.ok else result.tail)  # the engine's disk
    check_build(result, trusted)


def check_build(result: Result, trusted: bool) -> None:
    """Raises if it failed. A dead address in a package's own script is no fault of this machine's network."""
    if not result.ok:
        check_machine(result.tail if trusted else "")
        stopped = f"The installation was stopped at its {result.ending} limit."
        raise SetupFailed(result.tail if result.ending == "exited" else stopped)


def downloads(turn: Turn, environment: Tree) -> Mount:
    """A folder with this environment's pinned downloads, and no other run's."""
    listing = environment.read("setup/downloads.json") if "setup/downloads.json" in environment else b"{}"
    try:
        wanted = TypeAdapter(dict[str, Download]).validate_json(listing)
    except ValidationError:
        raise SetupFailed("setup/downloads.json is not a list of addresses with their hashes.") from None
    folder = turn.settings.cache / "downloads" / sha256(listing)[:24]
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock")):
        for file in (file for each in wanted.values() if (file := folder / each.sha256).exists()):
            if digest_at(file, file.stat().st_size, file.stat().st_ctime_ns) != file.name:
                file.unlink()
        if not all((folder / each.sha256).exists() for each in wanted.values()):
            script = render("bots.execution", "02_data.sh", downloads=wanted, data=None)
            copies = environment.only(f"setup/downloads/{each.sha256}" for each in wanted.values())
            fetcher = turn.tree().add(shipped("setup", "downloads") | {"setup/02_data.sh": script}) | copies
            places = {"DOWNLOAD_ROOT": Mount(folder, "/relay/downloads", writable=True)}
            result = run_setup(turn, fetcher, ["setup/02_data.sh", "downloads"], places)
            if not result.ok:
                raise SetupFailed(result.tail)
    return Mount(folder, "/relay/downloads")


def data(turn: Turn) -> Mount | None:
    """The user's data folder, if it is still what was pinned."""
    pinned = turn.state.request.data
    if pinned is None:
        return None
    if change := change_in_data(pinned, turn.blobs):
        raise SetupFailed(change)
    return Mount(Path(pinned.path), "/relay/data")

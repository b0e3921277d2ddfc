"""The source as its set-up steps leave it. What they make counts as shipped, and never as a run's output."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

from bots.execution import installer
from relay.artifact.shipped.collect import walk
from relay.artifact.shipped.launch import DONE, PREPARED, STEPS
from relay.blobs import file_digest
from relay.bot import Turn, components, sandbox_of
from relay.chain import sha256
from relay.records import Experiment
from relay.runtime.caches import inventory, using
from relay.runtime.machine.folders import has_no_link, remove, size
from relay.runtime.machine.scratch import locked, scratch
from relay.runtime.sandbox import Job, Mount
from relay.trees import Tree


def prepared(turn: Turn, artifact: Tree, experiment: Experiment) -> Tree | None:
    """The artifact with that source as its `src/`. None if a step fails, which its launcher will then show."""
    if f"setup/{STEPS}" not in installer.setup_for(artifact, experiment.name) or DONE in artifact:
        return artifact
    env = installer.installed(turn, installer.setup_for(artifact, experiment.name))
    # All that runs is part of the name, so that no source can change what another one's run reads.
    used = {path: each.digest for path, each in sorted(artifact.entries.items()) if decides(path)}
    own = installer.own_environments(artifact).get(experiment.name)
    home = env.host.parents[1] / sha256(json.dumps([str(env.host), own, used]).encode())[:24]
    turn.held.enter_context(using(home))
    with locked(home.with_suffix(".lock"), stop=turn.stop):
        is_whole = (home / "ready").exists() and not inventory.damage(home)
        if not is_whole and not run_steps(turn, artifact, experiment, env, home):
            return None
    kept = artifact.only(artifact.entries.keys() - set(json.loads((home / "stale.json").read_text())))
    return kept.add({str(path.relative_to(home)): path for path in entries_of(home / "src")}).add({DONE: ""})


def prepared_source(turn: Turn, experiment: Experiment) -> Tree:
    state = turn.state
    artifact = prepared(turn, components(state, turn.blobs), experiment) if state.steps(experiment.name) else None
    return artifact.inside("src") if artifact else turn.tree(state.code)


def decides(path: str) -> bool:
    """Whether the steps can see a file. A launcher's command and its plan change often, and do not concern them."""
    is_later = path == "experiments/plan.json" or re.fullmatch(r"experiments/run_[\w-]+\.sh", path)
    return path.startswith(("src/", "setup/", "experiments/")) and not is_later


def entries_of(folder: Path) -> list[Path]:
    """Files, empty folders, and the links that stay inside."""
    found = []
    for parent, folders, names in walk(folder):
        children = [Path(parent, name) for name in (*folders, *names)]
        found += [Path(parent)] * (not children)
        found += [
            path
            for path in children
            if (Path(os.path.realpath(path)).is_relative_to(folder) if path.is_symlink() else path.is_file())
        ]
    return found


def run_steps(turn: Turn, artifact: Tree, experiment: Experiment, env: Mount, home: Path) -> bool:
    """Leaves in `home` what they made or changed, and a list of what they changed or removed."""
    sandbox = sandbox_of(turn)
    with scratch(turn.settings.cache) as folder:
        artifact.only(filter(decides, artifact.entries)).write_to(folder / "artifact")
        (folder / "output").mkdir()
        shown, output = Mount(folder / "artifact", "/artifact"), Mount(folder / "output", "/relay/output", True)
        places = {"ENV_ROOT": env, "OWN_ENV_ROOT": env, "OUTPUT_ROOT": output}
        places["DOWNLOAD_ROOT"] = installer.downloads(turn, artifact)
        variables = {name: sandbox.path(mount) for name, mount in places.items()} | {"SKIP_SETUP": "1"}
        variables["PYTHONPATH"] = f"{sandbox.path(shown)}/experiments"
        argv = ["python3", "-BS", "-m", "support.launch", experiment.name, "setup"]
        mounts = [shown, *dict.fromkeys(places.values())]
        job = Job(argv, folder / "tmp", turn.settings.build_seconds, mounts, variables)
        job = replace(job, metered=[output.host, job.tmp], allowance=2 * turn.settings.max_source_bytes)
        result = sandbox.run(job, turn.stop, turn.say)
        size(output.host, unlock=True)
        made = next(folder.glob(f"output/{PREPARED}/*/src"), None)
        if not result.ok or not made or not has_no_link(made):
            return False
        remove(home)
        home.mkdir(parents=True)
        made.rename(home / "src")
    stale = {path for path, entry in artifact.entries.items() if path.startswith("src/") and entry.digest}
    for path in entries_of(home / "src"):
        name = str(path.relative_to(home))
        if (
            name in stale
            and not path.is_symlink()
            and path.is_file()
            and file_digest(path) == artifact.entries[name].digest
        ):
            stale.remove(name)
            path.unlink()
    (home / "stale.json").write_text(json.dumps(sorted(stale)))
    inventory.record(home)
    (home / "ready").touch()
    return True

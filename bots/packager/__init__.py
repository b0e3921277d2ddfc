"""The packager assembles the artifact, proves it from a clean shell, and after the review seals it."""

import json
import os
from dataclasses import replace

from bots.common.executing import execute
from bots.common.files import render, shipped
from bots.common.patches import patch
from relay.bot import Turn, components
from relay.events import Handoff, Outcome, Packaged, Sealed
from relay.report import report
from relay.text import count, duration
from relay.trees import Tree

FORMAT = 1
CHEAP = 60
"""The proof is a whole repetition if one takes no more seconds than this; else it only has to start well."""


def take_turn(turn: Turn) -> Outcome:
    sealing = turn.handoff.step == "seal"
    artifact = assemble(turn, patches_only=sealing and turn.state.request.options.patches_only)
    if sealing:
        summary = f"Sealed {count(len(artifact.files), 'file')}."
        return Sealed(tree=artifact.save(), manifest=artifact.entries["relay.json"].sha256, summary=summary)
    times = {name: runs[0].seconds for name, runs in turn.state.scored().items() if name in runnable(turn)}
    proof, summary = None, "Assembled the artifact. No experiment can run, so there is nothing to prove."
    if times:
        name = min(times, key=times.__getitem__)
        limit = 3 * times[name] + CHEAP if times[name] <= CHEAP else turn.settings.smoke_seconds
        proof = execute(turn, artifact, turn.state.experiments[name], "proof", 0, limit)
        how = (
            "started well, and was stopped after"
            if proof.ending == "timeout"
            else "failed after"
            if proof.exit_code
            else "passed in"
        )
        summary = f"Assembled the artifact. From a clean shell, `verify.sh {name}` {how} {duration(proof.seconds)}."
    review = Handoff(to="reviewer", step="package", note="Check the package.")
    return Packaged(tree=artifact.save(), proof=proof, summary=summary, handoffs=(review,))


def runnable(turn: Turn) -> list[str]:
    scored = turn.state.scored()
    return [each.name for each in turn.state.live if any(run.observations for run in scored[each.name])]


def assemble(turn: Turn, patches_only: bool) -> Tree:
    state, names = turn.state, runnable(turn)
    unbuilt = render("bots.packager", "unbuilt.sh")
    placeholders = {
        "setup/01_environment.sh": unbuilt,
        "setup/02_data.sh": unbuilt,
        "Dockerfile": "# No environment was built.\n",
    }
    artifact = (
        turn.tree().add(shipped("setup", "check") | placeholders) | components(state, turn.blobs) | evidence(turn)
    )
    skipped = [name for name in state.experiments if name not in names]
    if patches_only:
        artifact = without_source(turn, artifact)
    artifact = artifact.add(
        {"verify.sh": render("bots.packager", "verify.sh", runnable=names, skipped=skipped, patches_only=patches_only)}
    )
    summary = report(replace(state, open={}))
    manifest = {
        "format": FORMAT,
        "run": state.run,
        "source": state.request.source.model_dump(mode="json") | {"licence": state.licence},
        "options": state.request.options.model_dump(mode="json"),
        "sandbox": sorted({run.sandbox for run in state.executions}),
        "tasks": [task.model_dump(mode="json") for task in summary.tasks],
        "failed_checks": summary.failed_checks,
        "files": {path: artifact.entries[path].sha256 for path in artifact.files},
    }
    return artifact.add({"relay.json": json.dumps(manifest, indent=1) + "\n"})


def without_source(turn: Turn, artifact: Tree) -> Tree:
    """For a licence that forbids passing the code on. Copies of downloads go too."""
    original, refined = turn.tree(turn.state.request.source.tree), turn.tree(turn.state.code)
    listing = {
        path: {"kind": entry.kind, "sha256": entry.sha256}
        | ({"target": os.fsdecode(refined.read(path))} if entry.kind == "link" else {})
        for path, entry in refined.entries.items()
    }
    edited = (path for path in refined.files if original.entries[path].sha256 != refined.entries[path].sha256)
    kept = artifact.only(path for path in artifact.entries if not path.startswith(("src/", "setup/downloads/")))
    return kept.add(
        {f"patches/{path}.patch": patch(path, original.read(path), refined.read(path)) for path in edited}
    ).add(
        shipped("setup", "source")
        | {
            "setup/source.json": json.dumps(listing, indent=1),
            "setup/00_source.sh": render("bots.packager", "00_source.sh"),
        }
    )


def evidence(turn: Turn) -> Tree:
    """Every scored run, and for an experiment that has none, its last try."""
    state, tree = turn.state, turn.tree()
    current = {id(run) for runs in state.scored().values() for run in runs}
    last = {run.experiment: run for run in state.executions}
    for number, run in enumerate(state.executions):
        if run.purpose == "scored" or run is last[run.experiment]:
            folder = (
                f"run{run.repetition}"
                if id(run) in current
                else f"earlier{number}"
                if run.purpose == "scored"
                else "unscored"
            )
            tree.entries |= turn.tree(run.evidence).under(f"provenance/evidence/{run.experiment}/{folder}").entries
    return tree

"""The packager assembles the artifact and tests it from a clean shell. After the review it seals and signs it."""

import json
import os

from bots.execution.installer import drop_tried
from bots.packager.proof import prove
from bots.packager.repairs import repairs_patch
from bots.packager.ro_crate import ro_crate
from bots.resources import render, shipped
from relay.artifact import attestation
from relay.artifact.html.renderer import templates
from relay.artifact.html.report_page import report_page
from relay.artifact.ignored_files import as_shipped, fates, withheld, without
from relay.artifact.layout import THIRD_PARTY, listing_path, parts
from relay.artifact.patches import changed_paths, patch
from relay.artifact.summaries import summaries
from relay.bot import Turn
from relay.events import Outcome, Packaged, Sealed, Signed
from relay.report import report
from relay.report.exhibits import programs
from relay.state import State
from relay.text import count, path_in_log
from relay.trees import Tree

FORMAT = 1


def take_turn(turn: Turn) -> Outcome:
    return {"package": package, "seal": seal, "sign": sign}[turn.handoff.step](turn)


def seal(turn: Turn) -> Sealed:
    """Assemble the final artifact, and record the hash of each of its files in the event log."""
    artifact = assemble(turn, turn.state.request.options.patches_only)
    return Sealed(
        tree=artifact.save(),
        files={path_in_log(path): entry.digest for path, entry in sorted(artifact.entries.items()) if entry.digest},
        summary=f"Finished the artifact, and recorded the hashes of its {count(len(artifact.files), 'file')}.",
        result="sealed",
    )


def sign(turn: Turn) -> Signed:
    drop_tried(turn)
    envelope, signer = attestation.sign(turn.state, turn.settings.home, turn.settings.signing_key)
    return Signed(
        result="signed",
        envelope=turn.blobs.put(envelope),
        signer=signer,
        summary=f"Signed the artifact with the key {signer[:16]}.",
    )


def rerunnable(state: State) -> dict[str, float]:
    """The programs that ran and the experiments that gave a value, each with its seconds."""
    ran = {each.experiment: each.seconds for each in programs(state.as_finished()) if each.status == "ran"}
    scored = state.scored()
    times = {name: seconds for name, seconds in ran.items() if name and not state.experiments[name].rules}
    return times | {each.name: scored[each.name][0].seconds for each in state.runnable()}


def package(turn: Turn) -> Packaged:
    artifact, times = assemble(turn, patches_only=False), rerunnable(turn.state)
    proof, summary = None, "Assembled the artifact. No experiment gave a value, so `verify.sh` was not tried."
    if times:
        proof, how = prove(turn, artifact, times)
        summary = f"Assembled the artifact. {how}"
    return Packaged(tree=artifact.save(), proof=proof, summary=summary, result="packaged")


def assemble(turn: Turn, patches_only: bool) -> Tree:
    state, names = turn.state, list(rerunnable(turn.state))
    unbuilt = render("bots.packager", "unbuilt.sh")
    placeholders = {
        "setup/01_environment.sh": unbuilt,
        "setup/02_data.sh": unbuilt,
        "Dockerfile": "# No environment was built.\n",
    }
    listings = {listing_path(ref): turn.blobs.get(ref) for _, ref in parts(state)}
    artifact = turn.tree().add(shipped("setup", "check") | placeholders | listings) | as_shipped(state, turn.blobs)
    skipped = [name for name in state.experiments if name not in names]
    if patches_only:
        artifact = without_source(turn, artifact)
    artifact = artifact.add(
        {"verify.sh": render("bots.packager", "verify.sh", runnable=names, skipped=skipped, patches_only=patches_only)}
    )
    finished = state.as_finished()
    artifact = artifact.add(
        {
            "ro-crate-metadata.json": ro_crate(state, artifact, turn.tree(state.code)),
            "report.html": report_page(finished, turn.blobs, turn.events()),
        }
    )
    summary, repairs = report(finished), repairs_patch(turn)
    artifact = artifact.add(summaries(summary)).add({"repairs.patch": repairs} if repairs else {})
    about = {"licence": state.licence, "ignored": fates(state, turn.blobs)}
    manifest = {
        "format": FORMAT,
        "run": state.run,
        "source": state.request.source.model_dump(mode="json") | about,
        "authors_tasks": state.request.authors_tasks,
        "options": state.request.options.model_dump(mode="json"),
        "sandbox": sorted({run.sandbox for run in state.executions}),
        "tasks": [task.model_dump(mode="json") for task in summary.tasks],
        "failed_checks": summary.failed_checks,
        "files": {path: artifact.entries[path].sha256 for path in artifact.files},
    }
    return artifact.add({"relay.json": json.dumps(manifest, indent=1) + "\n"})


def without_source(turn: Turn, artifact: Tree) -> Tree:
    """Replace `src/` by patches, and drop the copies of downloads, for a licence that forbids passing the code on."""
    original, refined = turn.tree(turn.state.request.source.tree), turn.tree(turn.state.code)
    refined = without(refined, withheld(turn.state, turn.blobs))
    listing = {
        path: {"kind": entry.kind, "sha256": entry.sha256}
        | ({"target": os.fsdecode(refined.read(path))} if entry.kind == "link" else {})
        for path, entry in refined.entries.items()
    }
    edited = (path for path in changed_paths(original, refined) if path in refined)
    kept = artifact.only(path for path in artifact.entries if not path.startswith(THIRD_PARTY))
    return kept.add(
        {
            f"patches/{path}.patch": patch(path, original.read(path) if path in original else b"", refined.read(path))
            for path in edited
        }
    ).add(
        shipped("setup", "source")
        | {
            "setup/source.json": json.dumps(listing, indent=1),
            "setup/00_source.sh": render("bots.packager", "00_source.sh"),
        }
    )


def warm_up() -> None:
    pages = templates("relay.artifact.html")
    for name in pages.list_templates():
        pages.get_template(name)

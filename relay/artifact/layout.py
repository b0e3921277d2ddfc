"""The path of each part of a run in its artifact."""

from collections.abc import Iterator

from relay.blobs import Blobs, digest_of
from relay.records import Execution
from relay.state import State
from relay.text import path_on_disk
from relay.trees import Tree

LOG = "provenance/events.jsonl"
GUIDES = ("reproduction_guideline.md", "change_log.md")
ATTESTATION = "provenance/attestation.json"
THIRD_PARTY = ("src/", "setup/downloads/")
"""The folders that an artifact of patches leaves out."""


def listing_path(ref: str) -> str:
    return f"provenance/trees/{digest_of(ref)}.json"


def sealed_files(state: State) -> dict[str, str]:
    """The digests of the finished artifact's files, by the paths that they have on disk."""
    return {path_on_disk(name): digest for name, digest in (state.seal.files if state.seal else {}).items()}


def evidence_homes(state: State) -> Iterator[tuple[str, Execution]]:
    """The executions whose output ships, each with its folder: scored ones, probes, and an experiment's last one."""
    current = {id(run) for runs in state.scored(documented=True).values() for run in runs}
    last = {run.experiment: run for run in state.executions}
    for number, run in enumerate(state.executions):
        if run.purpose == "scored":
            folder = run.folder if id(run) in current else f"earlier{number}"
            yield f"provenance/evidence/{run.experiment}/{folder}/", run
        elif run is last[run.experiment]:
            yield f"provenance/evidence/{run.experiment}/unscored/", run
    for number, run in enumerate(state.probes):
        yield f"provenance/evidence/{run.experiment}/probe{number}/", run


def parts(state: State) -> Iterator[tuple[str, str]]:
    """Each tree that an event names, with the folder where it stands in an artifact."""
    yield "src/", state.code
    yield from (
        ("", ref)
        for ref in (*(each and each.tree for each in (state.environment, state.plan, state.compared)), state.guide)
        if isinstance(ref, str)
    )
    yield from ((home, run.evidence) for home, run in evidence_homes(state))


def assembled(state: State, blobs: Blobs) -> Tree:
    entries = {
        home + path: entry for home, ref in parts(state) for path, entry in Tree.load(blobs, ref).entries.items()
    }
    return Tree(blobs, entries)

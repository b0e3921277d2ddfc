"""Lays a run out as a folder. This only copies blobs, so it gives the same bytes under any version."""

import shutil
from pathlib import Path

from relay.bot import components
from relay.errors import BadInput
from relay.journal import Journal
from relay.scratch import remove
from relay.state import State
from relay.trees import Tree

LOG = "provenance/events.jsonl"


def check_free(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} holds other files, which will not be overwritten. Give --out a new or empty folder.")
    nearest = next(parent for parent in out.parents if parent.exists())
    if not nearest.is_dir():
        raise BadInput(f"{out} cannot be made, because {nearest} is a file. Give --out another folder.")


def write_artifact(journal: Journal, state: State, out: Path) -> None:
    """The sealed artifact, or before the seal the components as they stand. It appears whole or not at all."""
    sealed = state.seal is not None and not state.open
    links = journal.links(state.run)[: state.sealed_at if sealed else state.seq]
    log = b"".join(link.raw + b"\n" for link in links)
    if (out / LOG).is_file() and (out / LOG).read_bytes() == log:
        return
    check_free(out)
    blobs = journal.store.blobs
    tree = Tree.load(blobs, state.seal.tree) if state.seal and sealed else components(state, blobs)
    partial = out.with_name(f".{out.name}.{state.run}.partial")
    remove(partial)
    try:
        tree.write_to(partial)
        (partial / LOG).parent.mkdir(exist_ok=True)
        with (partial / LOG).open("xb") as file:
            file.write(log)
        if out.exists():  # it may be a mount point, or someone's working folder
            for child in sorted(partial.iterdir(), key=lambda child: child.name == "provenance"):
                shutil.move(child, out / child.name)
        else:
            partial.rename(out)
    finally:
        remove(partial)

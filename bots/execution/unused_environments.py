"""Knows which cached environments only one run has wanted, so that it can free those that it has left."""

from collections.abc import Collection
from pathlib import Path

from relay.runtime import caches


def note_use(home: Path, run: str, name: str) -> None:
    """Notes who wants an environment. The note outlives it, so a search that is repeated keeps what it tries."""
    note, ours = home.with_suffix(".wanted"), f"{run} {name}"
    if not note.exists():
        note.write_text(ours)
    elif note.read_text() not in (ours, ""):
        note.write_text("")


def drop(cache: Path, run: str, names: Collection[str]) -> None:
    ours = {f"{run} {name}" for name in names}
    notes = (each.with_suffix(".wanted") for each in caches.environments(cache))
    left = [note.with_suffix("") for note in notes if note.exists() and note.read_text() in ours]
    if [home for home in left if caches.drop(home) is not None]:
        caches.tidy(cache)

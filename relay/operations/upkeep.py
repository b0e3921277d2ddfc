"""`relay gc`, `relay backup` and `relay restore`. None of them ever removes what an event names."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from relay.blobs import Blobs
from relay.client import Client
from relay.errors import BadInput, Corrupt, RelayError
from relay.operations.export_file import export_run, import_run, needed
from relay.runtime import caches
from relay.runtime.import_guard import marks
from relay.runtime.machine.scratch import locked, scratch

DAY = 86400
"""A blob is stored before the event that names it, so one that is younger than this may yet be wanted."""


class Freed(NamedTuple):
    what: str
    freed: int
    kept: int = 0
    problem: str | None = None


def collect(client: Client, keep_days: float, dry_run: bool) -> list[Freed]:
    cache, found = client.settings.cache, Counter[tuple[str, bool]]()
    for what, size, gone in caches.free(cache, keep_days * DAY, dry_run):
        found[what, gone] += size
    results = [
        Freed(what, found[what, True], found[what, False]) for what in ("environments", "packages", "shared files")
    ]
    if not dry_run:
        with scratch(cache):  # opening one clears those of dead processes
            pass
    if client.settings.nats_url and not (cache / "log.sqlite").exists():  # or they are an embedded store's own
        results.append(Freed("copies of blobs", Blobs(cache / "blobs").prune((), max(keep_days, 1) * DAY, dry_run)))
    try:
        results.append(Freed("unreferenced blobs", unreferenced(client, DAY, dry_run)))
    except RelayError as error:  # what a damaged run names cannot be known
        results.append(Freed("unreferenced blobs", 0, problem=str(error)))
    return results


def unreferenced(client: Client, age: float, dry_run: bool = False) -> int:
    """Removes the blobs of that age that no event names, and returns their bytes."""
    blobs, keep = client.store.blobs, set[str]()
    for run in client.store.runs():
        links = client.journal.links(run)
        keep.update(needed(links, blobs), marks(blobs, run), (link.digest for link in links))  # a large event is a blob
    if not keep and not client.settings.nats_url and any(blobs.folder.glob("*")):
        raise Corrupt("The store has files but no runs, so its event log may have been lost. They were left alone.")
    return blobs.prune(keep, age, dry_run)


def back_up(client: Client, folder: Path) -> Iterator[tuple[str, str | None]]:
    """An export of each run that has moved on since the last time. Yields each run written, or what is wrong."""
    runs = client.store.runs()
    with locked(folder / ".lock"):
        for run in sorted(runs.keys() | {file.stem for file in folder.glob("[!.]*.zip")}):
            file, new = folder / f"{run}.zip", folder / f".{run}.new"
            try:
                heads = [link.digest for link in client.journal.links(run)] if run in runs else []
                if (saved := head_in(file)) and saved not in heads:
                    raise Corrupt("The store has lost events that the backup has, so the backup was left as it is.")
                if heads and saved != heads[-1]:
                    new.unlink(missing_ok=True)
                    export_run(client.journal, run, new)
                    new.rename(file)
                    yield run, None
            except Corrupt as error:
                yield run, str(error)


def head_in(file: Path) -> str | None:
    if not file.exists():
        return None
    try:
        with zipfile.ZipFile(file) as bundle:
            return str(json.loads(bundle.read("run.json"))["head"])
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError):
        raise Corrupt(f"{file} is not an exported run. Move it out of the backup's folder.") from None


def restore(client: Client, folder: Path) -> Iterator[tuple[str, str | None]]:
    if not (files := sorted(folder.glob("[!.]*.zip"))):
        raise BadInput(f"{folder} holds no backup. Give the folder that `relay backup` wrote.")
    for file in files:
        try:
            yield import_run(client.journal, file), None
        except BadInput as error:
            yield file.stem, str(error)

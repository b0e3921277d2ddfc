"""One file that holds a whole run: a zip of `run.json`, `events.jsonl` and `blobs/<sha256>`."""

import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from relay.blobs import Blobs, digest_of, file_digest, spoiled
from relay.chain import Link, verify
from relay.errors import BadInput, Corrupt
from relay.fold import fold
from relay.journal import Journal
from relay.runtime.import_guard import arriving, is_arriving
from relay.state import State
from relay.store.base import Conflict
from relay.trees import Tree

FORMAT = 1
REFERENCE = re.compile(r"(blob|tree):[0-9a-f]{64}")


def references(value: object) -> Iterator[str]:
    """Every blob and tree that a value names. They are found by their form, so an unknown event keeps its own."""
    if isinstance(value, str) and REFERENCE.fullmatch(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def needed(links: list[Link], blobs: Blobs) -> list[str]:
    """The digests of all blobs that these events need."""
    refs = {ref for link in links for ref in references(link.event.data)}
    inside = {entry.blob for ref in refs if ref.startswith("tree:") for entry in Tree.load(blobs, ref).entries.values()}
    return sorted({digest_of(ref) for ref in refs | inside})


def export_run(journal: Journal, run: str, file: Path) -> None:
    if file.exists():
        raise BadInput(f"{file} exists, and will not be overwritten. Give another name.")
    links, blobs = journal.links(run), journal.store.blobs
    partial = file.with_name(f".{file.name}.partial")
    try:
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as bundle:
            bundle.writestr("run.json", json.dumps({"format": FORMAT, "run": run, "head": links[-1].digest}))
            bundle.writestr("events.jsonl", b"".join(link.raw + b"\n" for link in links))
            for digest in needed(links, blobs):
                if file_digest(blobs.path(digest)) != digest:
                    raise spoiled(digest)
                bundle.write(blobs.path(digest), f"blobs/{digest}")
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.rename(file)
    finally:
        partial.unlink(missing_ok=True)


def import_run(journal: Journal, file: Path) -> str:
    """Adds an exported run to the store, once the whole file is checked. Importing again, or a longer one, is safe."""
    store = journal.store
    try:
        with zipfile.ZipFile(file) as bundle:
            if any(info.header_offset < 0 for info in bundle.infolist()):
                raise ValueError("its start was cut off")
            about = json.loads(bundle.read("run.json"))
            if about["format"] > FORMAT:
                raise BadInput(f"{file} was written by a later version of ReproRelay. Upgrade to import it.")
            run = str(about["run"])
            links = list(verify(run, bundle.read("events.jsonl").splitlines()))
            if not links or links[-1].digest != about["head"] or not fold(State(run), links[0]).start:
                raise ValueError("its log was cut or changed")
            for name in bundle.namelist():
                if name.startswith("blobs/"):
                    with bundle.open(name) as content:
                        if digest_of(store.blobs.put(content)) != name.removeprefix("blobs/"):
                            raise ValueError(f"{name} does not match its hash")
            for digest in needed(links, store.blobs):
                store.blobs.path(digest)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError, Corrupt) as error:
        cause = str(error).split(". ")[0]
        raise BadInput(f"{file} is not a whole export ({cause}). Make it again with `relay export`.") from None
    clash = BadInput(f"This store has another history of run {run}, which was kept. Import into another store.")
    have = store.read(run)
    if any(mine != link.raw for mine, link in zip(have, links, strict=False)):
        raise clash
    if len(have) < len(links) or (len(have) == len(links) and is_arriving(store.blobs, run)):
        with arriving(store.blobs, run), suppress(Conflict):
            for link in links[len(have) :]:
                store.append(run, link.event.seq, link.raw)
        if store.read(run, len(links) - 1, 1) != [links[-1].raw]:
            raise clash
        for key in (state := journal.state(run)).ready:
            journal.offer(state, key)
    return run

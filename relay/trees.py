"""A folder as an immutable value: a listing of files by hash, itself stored as a blob."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from pathlib import Path
from typing import Literal, NamedTuple

from relay.blobs import CHUNK, Blobs, digest_of, spoiled
from relay.chain import sha256
from relay.text import decode

# Every blob costs a sync on disk and several round trips on NATS, so small files share one.
SMALL, PACK = 1 << 20, 16 << 20

Kind = Literal["file", "program", "link", "folder"]


class Entry(NamedTuple):
    kind: Kind
    sha256: str
    """Of the file's bytes, or of a link's target."""
    size: int
    blob: str
    offset: int

    @property
    def digest(self) -> str:
        """Its hash, as an artifact's signed list of files has it. A folder has none."""
        return {"link": f"link:{self.sha256}", "folder": ""}.get(self.kind, self.sha256)


def digests_of(entries: Mapping[str, Entry], folder: str = "") -> dict[str, str]:
    """The digest of each file and link, by its path with `folder` before it."""
    return {folder + path: entry.digest for path, entry in entries.items() if entry.digest}


def stays_inside(entries: Mapping[str, Entry], path: str) -> bool:
    """Whether a path leads through nothing but these entries' folders, or new ones."""
    parts = path.split("/")
    above = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
    return not {"", ".", ".."} & set(parts) and all(entries[each].kind == "folder" for each in above if each in entries)


class Tree:
    def __init__(self, blobs: Blobs, entries: Mapping[str, Entry] | None = None) -> None:
        self.blobs, self.entries = blobs, dict(entries or {})

    @classmethod
    def load(cls, blobs: Blobs, ref: str | None) -> "Tree":
        listing = json.loads(blobs.get(ref)) if ref else {}
        entries = {path: Entry(*entry) for path, entry in listing.items()}
        # A listing may come from a stranger's export, and must not write outside the folder that it is laid out in.
        for path, entry in entries.items():
            if not stays_inside(entries, path) or not re.fullmatch("blob:[0-9a-f]{64}", entry.blob):
                raise spoiled(ref or "", f"lists the unsafe path {path!r}")
        return cls(blobs, entries)

    def save(self) -> str:
        listing = json.dumps(self.entries, sort_keys=True, separators=(",", ":"))
        return "tree:" + digest_of(self.blobs.put(listing.encode()))

    def __contains__(self, path: object) -> bool:
        return path in self.entries

    def __or__(self, other: "Tree") -> "Tree":
        return Tree(self.blobs, self.entries | other.entries)

    @property
    def files(self) -> list[str]:
        return sorted(path for path, entry in self.entries.items() if entry.kind in ("file", "program"))

    def under(self, folder: str) -> "Tree":
        return Tree(self.blobs, {f"{folder}/{path}": entry for path, entry in self.entries.items()})

    def inside(self, folder: str) -> "Tree":
        start = f"{folder}/"
        return Tree(
            self.blobs, {path[len(start) :]: each for path, each in self.entries.items() if path.startswith(start)}
        )

    def only(self, paths: Iterable[str]) -> "Tree":
        return Tree(self.blobs, {path: self.entries[path] for path in paths if path in self.entries})

    def add(self, files: Mapping[str, str | bytes | Path]) -> "Tree":
        """A tree with these files too. A path is stored as what it is on disk, and a link is never followed."""
        entries = dict(self.entries)
        pack, packed = bytearray(), dict[str, Entry]()

        def flush() -> None:
            ref = self.blobs.put(bytes(pack))
            entries.update({path: entry._replace(blob=ref) for path, entry in packed.items()})
            pack.clear()
            packed.clear()

        for path, given in sorted(files.items()):
            content = given.encode(errors="backslashreplace") if isinstance(given, str) else given
            kind: Kind = entries[path].kind if path in entries else "program" if path.endswith(".sh") else "file"
            if isinstance(content, Path):
                kind = kind_of(content)
                if kind in ("file", "program") and content.stat().st_size >= SMALL:
                    with content.open("rb") as file:
                        ref = self.blobs.put(file)
                        entries[path] = Entry(kind, digest_of(ref), file.tell(), ref, 0)
                    continue
                content = link_target(content) if kind == "link" else b"" if kind == "folder" else content.read_bytes()
            packed[path] = Entry(kind, sha256(content), len(content), "", len(pack))
            pack += content
            if len(pack) >= PACK:
                flush()
        if packed:
            flush()
        return Tree(self.blobs, entries)

    def chunks(self, path: str) -> Iterator[bytes]:
        entry, digest = self.entries[path], hashlib.sha256()
        with self.blobs.path(entry.blob).open("rb") as file:
            file.seek(entry.offset)
            for done in range(0, entry.size, CHUNK):
                chunk = file.read(min(CHUNK, entry.size - done))
                digest.update(chunk)
                yield chunk
        if digest.hexdigest() != entry.sha256:
            raise spoiled(entry.blob)

    def read(self, path: str) -> bytes:
        return b"".join(self.chunks(path))

    def end(self, path: str, size: int) -> bytes:
        """Its last bytes."""
        return reduce(lambda end, chunk: (end + chunk)[-size:], self.chunks(path), b"")

    def text(self, path: str) -> str:
        return decode(self.read(path))

    def write_to(self, folder: Path) -> None:
        for parent in {"", *map(os.path.dirname, self.entries)}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        for path, entry in self.entries.items():
            target = folder / path
            if entry.kind == "folder":
                target.mkdir(exist_ok=True)
            elif entry.kind == "link":
                target.symlink_to(os.fsdecode(self.read(path)))
            else:
                with target.open("xb") as file:
                    file.writelines(self.chunks(path))
                target.chmod(0o755 if entry.kind == "program" else 0o644)


def kind_of(path: Path) -> Kind:
    if path.is_symlink():
        return "link"
    return "folder" if path.is_dir() else "program" if path.stat().st_mode & 0o100 else "file"


def link_target(path: Path) -> bytes:
    """Made relative, so that the link still holds wherever the tree is laid out."""
    return os.fsencode(os.path.relpath(os.path.realpath(path), path.parent))

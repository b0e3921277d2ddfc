"""Writes a run's artifact as a folder or a zip. It only copies blobs, so any version gives the same bytes."""

import os
import socket
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from psutil import pid_exists

from relay.artifact.layout import ATTESTATION, LOG, assembled
from relay.chain import sha256
from relay.errors import BadInput
from relay.journal import Journal
from relay.runtime.machine.folders import remove
from relay.state import State
from relay.trees import Tree

UTF8_FLAG = 0x800
MODES = {"file": 0o100644, "program": 0o100755, "link": 0o120777, "folder": 0o40755}
PARTIAL = f".relay-{sha256(socket.gethostname().encode())[:6]}-"


def is_free(out: Path) -> bool:
    """Whether it is new or empty, once what a killed process had half written there is cleared away."""
    for left in (left for folder in (out, out.parent) for left in folder.glob(f"{PARTIAL}*")):
        if (writer := left.name.removeprefix(PARTIAL).partition("-")[0]).isdecimal() and not pid_exists(int(writer)):
            remove(left)
    return not out.exists() or (out.is_dir() and not any(out.iterdir()))


def check_free(out: Path) -> None:
    """Refuse a folder that is in use or cannot be written. It tries a write, since permissions alone do not tell."""
    try:
        if not is_free(out):
            raise not_empty(out)
        nearest = next(each for each in (out, *out.parents) if each.exists())
        if not nearest.is_dir():
            raise BadInput(f"{out} cannot be made, because {nearest} is a file. Give --out another folder.")
        with staging(nearest) as test:
            (test / out.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
            (test / LOG.rpartition("/")[2]).write_bytes(b"\n")
    except OSError as error:
        raise BadInput(f"{out} cannot be written ({error.strerror}). Give --out another folder.") from None


def not_empty(out: Path) -> BadInput:
    return BadInput(f"{out} holds other files, which will not be overwritten. Give --out a new or empty folder.")


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder that no other writer has."""
    (folder := parent / f"{PARTIAL}{os.getpid()}-{uuid.uuid4().hex[:8]}").mkdir()
    try:
        yield folder
    finally:
        remove(folder)


def contents(journal: Journal, state: State) -> tuple[Tree, dict[str, bytes]]:
    """The sealed artifact, or before the seal the parts as they stand; and the log and attestation that go with it."""
    blobs, links = journal.store.blobs, journal.links(state.run)[: state.sealed_at if state.seal else state.seq]
    extra = {LOG: b"".join(link.raw + b"\n" for link in links)}
    if state.signature:
        extra[ATTESTATION] = blobs.get(state.signature.envelope)
    return Tree.load(blobs, state.seal.tree) if state.seal else assembled(state, blobs), extra


def holds(folder: Path, state: State) -> bool:
    """Whether the folder has this very state's artifact."""
    if not (folder / LOG).is_file():
        return False
    last = (folder / LOG).read_bytes().rstrip(b"\n").rpartition(b"\n")[2]
    return sha256(last) == (state.sealed_head if state.seal else state.head)


def write_artifact(journal: Journal, state: State, out: Path, more: Mapping[str, bytes] | None = None) -> None:
    tree, extra = contents(journal, state)
    write_folder(tree, extra | dict(more or {}), out)


def write_folder(tree: Tree, extra: Mapping[str, bytes], out: Path) -> None:
    """Write the folder, so that it appears whole or not at all. Of two writers at once, one is refused."""
    check_free(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    # A folder that exists stays: it may be a mount point, or someone's working folder, or all that may be written.
    with staging(out if out.exists() else out.parent) as partial:
        if partial.parent == out and list(out.iterdir()) != [partial]:
            raise not_empty(out)
        tree.write_to(partial)
        for name, content in extra.items():
            (partial / name).parent.mkdir(exist_ok=True)
            with (partial / name).open("xb") as file:
                file.write(content)
        if partial.parent == out:
            for child in sorted(partial.iterdir(), key=lambda child: child.name == "provenance"):
                child.rename(out / child.name)
        elif is_free(out):
            partial.rename(out)
        else:
            raise not_empty(out)


def zip_name(state: State) -> str:
    """The zip's name, which says `partial` unless the artifact is signed, since only a signed one verifies."""
    return f"artifact-{state.run}" + ("" if state.signature else f"-partial-at-{state.seq}")


class Member(zipfile.ZipInfo):
    def _encodeFilenameFlags(self) -> tuple[bytes, int]:
        """`zipfile` has no public way to keep a name that is not UTF-8."""
        name = os.fsencode(self.filename)
        return name, self.flag_bits | UTF8_FLAG * (name.decode(errors="replace") == self.filename)


def zip_member(path: str, kind: str) -> Member:
    member = Member(path + "/" * (kind == "folder"))
    member.external_attr = MODES[kind] << 16
    return member


def write_zip(journal: Journal, state: State, file: IO[bytes]) -> None:
    (tree, extra), top = contents(journal, state), zip_name(state)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bundle:
        for path, entry in tree.entries.items():
            info = zip_member(f"{top}/{path}", entry.kind)
            info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, entry.size
            with bundle.open(info, "w") as member:
                member.writelines(tree.chunks(path))
        for path, content in extra.items():
            bundle.writestr(f"{top}/{path}", content)

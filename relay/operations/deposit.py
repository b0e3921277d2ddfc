"""`relay deposit`: an artifact as a zip for Zenodo. One artifact gives the same bytes on any machine, at any time."""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from relay.artifact.layout import ATTESTATION, LOG, parts, sealed_files
from relay.artifact.summaries import score
from relay.artifact.writer import zip_member
from relay.artifact.zip_file import METADATA, opened
from relay.blobs import file_digest
from relay.errors import BadInput
from relay.inputs.citation import LARGEST, NAME, Citation, for_zenodo, parse_citation
from relay.report import report
from relay.state import State
from relay.verify import listed, verify_artifact


class Deposit(NamedTuple):
    zip: str
    sha256: str
    signer: str
    metadata: dict[str, object] | None
    warnings: list[str]


def deposit(artifact: Path, out: Path | None, citation_file: Path | None) -> Deposit:
    with opened(artifact) as folder:
        state, signer = verify_artifact(folder)
        name = re.sub(r"[^\w.-]+", "-", state.request.source.name).lstrip(".-") or "study"
        out = out or Path(f"{name}-artifact.zip")
        if out.resolve().is_relative_to(folder.resolve()):
            raise BadInput(f"{out} is inside the artifact, which would then not verify. Give --out a file elsewhere.")
        citation, summary = citation_of(folder, citation_file), report(state)
        outcome = f"ReproRelay's run {state.run} reproduced {score(summary)[0]}. It is signed by the key {signer}."
        outcome += " The authors supplied the tasks." * state.request.authors_tasks
        metadata = for_zenodo(citation, name, outcome) if citation else None
        partial = out.with_name(f".{out.name}.{os.getpid()}.partial")
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                write(file, folder, state, f"{name}-artifact", metadata)
            digest = file_digest(partial)
            if os.path.lexists(out) and not (out.is_file() and file_digest(out) == digest):
                raise BadInput(f"{out} exists with other content, and will not be overwritten. Give --out a new name.")
            partial.replace(out)
        finally:
            partial.unlink(missing_ok=True)
    warnings = list(citation_warnings(citation))
    warnings += ["Not everything was reproduced; see summary.md in the artifact."] * (not summary.all_well)
    return Deposit(str(out), digest, signer, metadata, warnings)


def citation_of(folder: Path, given: Path | None) -> Citation | None:
    own = (folder / "src" / NAME).resolve()
    if not given and not (own.is_relative_to(folder.resolve()) and own.is_file()):
        return None
    with (given or own).open("rb") as file:
        return parse_citation(file.read(LARGEST + 1))


def citation_warnings(citation: Citation | None) -> Iterator[str]:
    if not citation:
        yield f"The artifact has no src/{NAME}, so the zip names no authors or licence. Give one with --citation."
    elif not citation.licences:
        yield f"{NAME} has no `license`, so Zenodo would choose one. Add it, or set it when you upload."
    elif others := citation.licences[1:]:
        yield f"The metadata takes one licence, {citation.licences[0]}. Add {', '.join(others)} when you upload."


def member_kinds(folder: Path, state: State) -> dict[str, str]:
    """The kind of each path in the zip. It comes from the log, since a copy may have lost modes and empty folders."""
    sealed = sealed_files(state) | dict.fromkeys((LOG, ATTESTATION), "")
    known = {home + path: entry.kind for home, ref in parts(state) for path, entry in listed(folder, ref).items()}
    found = {path: known.get(path, "program" if path.endswith(".sh") else "file") for path in sealed}
    if not state.request.options.patches_only:
        for path in known.keys() - sealed.keys():  # an empty folder, or a file that git ignores
            found[path if known[path] == "folder" else path.rpartition("/")[0]] = "folder"
    return dict(sorted(found.items()))


def write(file: IO[bytes], folder: Path, state: State, top: str, metadata: dict[str, object] | None) -> None:
    """Writes the zip, uncompressed, because compressed bytes differ between versions of zlib."""
    with zipfile.ZipFile(file, "w") as bundle:
        if metadata:
            bundle.writestr(zip_member(METADATA, "file"), json.dumps(metadata, indent=2, ensure_ascii=False) + "\n")
        for path, kind in member_kinds(folder, state).items():
            info = zip_member(f"{top}/{path}", kind)
            if kind in ("link", "folder"):
                bundle.writestr(info, os.fsencode(os.readlink(folder / path)) if kind == "link" else b"")
                continue
            info.file_size = (folder / path).stat().st_size
            with (folder / path).open("rb") as content, bundle.open(info, "w") as target:
                shutil.copyfileobj(content, target)

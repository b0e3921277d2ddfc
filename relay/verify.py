"""Checks an artifact with no store and no network, and executes nothing. It stops at the first thing that is wrong."""

import json
import os
from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

from relay.artifact import attestation
from relay.artifact.evidence import AGAIN, confirms, observe, recorded_outputs
from relay.artifact.layout import ATTESTATION, LOG, THIRD_PARTY, listing_path, parts, sealed_files
from relay.artifact.shipped.streaming import chunks_of
from relay.artifact.zip_file import is_artifact, opened
from relay.blobs import digest_of, file_digest
from relay.chain import sha256, verify
from relay.errors import BadInput, Corrupt
from relay.fold import fold
from relay.report import report
from relay.state import State
from relay.text import path_on_disk
from relay.trees import Entry, digests_of


class Verified(NamedTuple):
    state: State
    signer: str


def verify_artifact(folder: Path, key: str | None = None) -> Verified:
    """Check an artifact's folder or zip. With `key`, only that signer is accepted. Raises `Corrupt`."""
    with opened(folder) as unpacked:
        return verify_folder(unpacked, key)


def verify_folder(folder: Path, key: str | None) -> Verified:
    if not is_artifact(folder):
        raise BadInput(
            f"{folder} is not an artifact: it has no relay.json. Give the folder that `relay run` wrote, or its zip."
        )
    present = dict(digests(folder, folder))
    for name in (ATTESTATION, LOG):
        if not present.pop(name, None) or (folder / name).is_symlink():
            raise Corrupt(f"{name} is missing.")
    signed = attestation.verified((folder / ATTESTATION).read_bytes())
    if signed is None:
        raise Corrupt(f"The signature in {ATTESTATION} does not hold: that file was changed.")
    statement, signer = signed
    if key and signer != key:
        raise Corrupt(f"The artifact was signed by {signer}, not by the key that you gave to --key.")
    state = check_log((folder / LOG).read_bytes(), statement["predicate"])
    check_files(sealed_files(state), with_made_source(folder, present, state))
    try:
        check_parts(folder, state)
        check_values(folder, state)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise Corrupt(f"The artifact was incomplete when it was signed ({error}).") from None
    if attestation.statement(state, statement["predicate"]["publicKey"]) != statement:
        raise Corrupt(f"The files or verdicts signed in {ATTESTATION} are not those that the event log gives.")
    return Verified(state, signer)


def digests(root: Path, folder: Path) -> Iterator[tuple[str, str]]:
    """Each file's path and hash. A link counts as its target's name, and is never followed."""
    waiting = [path for path in folder.iterdir() if path != root / ".work"]
    while waiting:
        name = (path := waiting.pop()).relative_to(root).as_posix()
        if path.is_symlink():
            yield name, "link:" + sha256(os.fsencode(os.readlink(path)))
        elif path.is_dir():
            waiting += path.iterdir()
        else:
            yield name, file_digest(path) if path.is_file() else "special"


def check_log(log: bytes, signed: dict[str, object]) -> State:
    *lines, rest = log.split(b"\n")
    run = str(signed.get("run"))
    try:
        state = reduce(fold, verify(run, lines), State(run))
    except Corrupt as error:
        raise Corrupt(f"{LOG}: {str(error).partition(' Restore')[0]}") from None
    if rest or state.seq != signed.get("events"):
        raise Corrupt(
            f"{LOG} has {state.seq} whole events, but {signed.get('events')} were signed: it was cut or added to."
        )
    if state.head != signed.get("head") or state.sealed_head != state.head:
        raise Corrupt(f"The last event of {LOG} is not the one that was signed: the log was edited.")
    return state.as_finished()


def with_made_source(folder: Path, present: dict[str, str], state: State) -> dict[str, str]:
    """The files without `src/`, which is checked here, if a user has made it from an artifact's patches."""
    made = {name: digest for name, digest in present.items() if name.startswith("src/")}
    if made and state.request.options.patches_only and listing_path(state.code) in present:
        check_files(unless_left_out(state, digests_of(listed(folder, state.code), "src/"), made), made)
        return {name: digest for name, digest in present.items() if name not in made}
    return present


def unless_left_out(state: State, expected: dict[str, str], present: dict[str, str]) -> dict[str, str]:
    """A file that the source's git ignores need not be there."""
    absent = {f"src/{path_on_disk(path)}" for path in state.request.source.ignored} - present.keys()
    return {name: digest for name, digest in expected.items() if name not in absent}


def check_files(expected: dict[str, str], present: dict[str, str]) -> None:
    for name in sorted(expected.keys() | present.keys()):
        if expected.get(name) != present.get(name):
            raise Corrupt(
                f"{name} {'was added' if name not in expected else 'was changed' if name in present else 'is missing'}."
            )


def listed(folder: Path, ref: str) -> dict[str, Entry]:
    content = (folder / listing_path(ref)).read_bytes()
    if sha256(content) != digest_of(ref):
        raise Corrupt(f"{listing_path(ref)} was changed.")
    return {path: Entry(*entry) for path, entry in json.loads(content).items()}


def check_parts(folder: Path, state: State) -> None:
    """Check that the code, environment, launchers, guide, evidence and verdicts are those that the events name."""
    sealed = sealed_files(state)
    made = {path: each for home, ref in parts(state) for path, each in digests_of(listed(folder, ref), home).items()}
    made = unless_left_out(state, made, sealed)
    withheld = THIRD_PARTY if state.request.options.patches_only else ()
    for name in sorted(made.keys() | {name for name in sealed if name.startswith(("src/", "experiments/"))}):
        if made.get(name) != sealed.get(name) and not name.startswith(withheld):
            raise Corrupt(f"{name} is not the file that the events produce.")
    recorded = {
        task["id"]: (task["verdict"], task["values"])
        for task in json.loads((folder / "relay.json").read_bytes())["tasks"]
    }
    if recorded != {task.id: (task.verdict, task.values) for task in report(state).tasks}:
        raise Corrupt("The verdicts in relay.json are not those that the event log gives.")


def check_values(folder: Path, state: State) -> None:
    """Read each value again from the stored output of its execution."""
    for name, runs in state.scored(documented=True).items():
        for run in (run for run in runs if run.observations):
            home = folder / f"provenance/evidence/{name}/{run.folder}"
            outputs = recorded_outputs(run, listed(folder, run.evidence), partial(read, home))
            again, _ = observe(state.experiments[name].rules, outputs, AGAIN)
            for task, observation in run.observations.items():
                if not confirms(again.get(task), observation):
                    raise Corrupt(f"The value of {task} in {run.title} is not what its evidence gives.")


def read(folder: Path, path: str) -> Iterator[bytes]:
    return chunks_of(folder / path)

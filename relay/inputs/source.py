"""Takes a snapshot of a folder, a repository, an archive or a deposit. The original is only ever read."""

import json
import os
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path

from relay.artifact.shipped.collect import DEEPEST
from relay.blobs import Blobs, file_digest
from relay.errors import BadInput
from relay.inputs import git
from relay.inputs.addresses import Deposit, Repository, address_of
from relay.inputs.archive import unpack
from relay.inputs.exclusions import why_left_out
from relay.inputs.limits import Allowance
from relay.records import Data, Source
from relay.runtime.machine.scratch import scratch
from relay.settings import Settings
from relay.text import is_unicode, one_line, path_in_log
from relay.trees import Tree


def remote(source: str) -> Repository | Deposit | None:
    """The address that `source` is. None for a path, even one that looks like an address."""
    return None if os.path.exists(source) else address_of(source)


def name_of(source: str) -> str:
    match remote(source):
        case Deposit("zenodo" | "osf" as service, number):
            last = f"{service}-{number}"
        case Deposit(id=text) | Repository(text):
            last = re.split("[/:]", git.without_credentials(text).rstrip("/"))[-1]
        case _:
            last = Path(source).resolve().name
    return one_line(re.sub(r"\.(git|zip|tgz|tar(\.\w+)?)$", "", last, flags=re.IGNORECASE)) or "source"


def obtain(source: str, ref: str | None, work: Path, settings: Settings, left_out: dict[str, str]) -> tuple[Path, str]:
    """The folder that holds the source, and the words for where it came from."""
    if isinstance(address := remote(source), Repository):
        root = git.clone(address.url, ref, work / "clone", address.place)
        inside = "" if root == work / "clone" else f", folder {root.relative_to(work / 'clone')}"
        return root, git.without_credentials(address.url) + inside
    if not address and not os.path.exists(source):
        raise BadInput(
            f"The source {source} does not exist. Give a folder, a git URL, a zip or tar archive, "
            "or the address or DOI of a record at Zenodo, OSF or a Dataverse."
        )
    if ref:
        raise BadInput("--ref goes with a git URL. For a repository on this machine, give file:// and its full path.")
    if address:
        from relay.inputs.download import download

        return download(address, work, settings, left_out)
    path = Path(source).resolve()
    return path if path.is_dir() else unpack(path, work / "archive", Allowance(settings)), path.name


def date_of(root: Path, files: list[Path], needed: bool) -> tuple[str | None, date, str]:
    """The commit, the code's date, and how that was found. If it is `needed`, a history must not be passed over."""
    if found := git.history(root):
        return *found, "the last commit to the code" + " in a shallow clone" * git.is_shallow(root)
    cause, remedy = git.history_error(root) or ("", "")
    if cause and needed:
        raise BadInput(
            f"The history of {root} cannot be read ({cause}). It gives the code's date, which decides the versions "
            f"of the packages. {remedy}, or give the code's date with --as-of."
        )
    return None, newest(files), "the newest code file's time" + f", since git failed ({cause})" * bool(cause)


def snapshot(
    source: str, ref: str | None, blobs: Blobs, settings: Settings, with_history: bool = False, needs_date: bool = False
) -> Source:
    with scratch(settings.cache) as work:
        left_out: dict[str, str] = {}
        root, origin = obtain(source, ref, work, settings, left_out)
        paths = paths_in(root, left_out, settings)
        files = [path for path in paths.values() if path.is_file()]
        if not files:
            raise BadInput(f"The source {origin} is empty. Give the folder that holds the paper's code.")
        commit, dated, dated_by = date_of(root, files, needs_date and not root.is_relative_to(work))
        patches = git.recent_patches(root) if commit and with_history else ""
        return Source(
            name=name_of(source),
            origin=one_line(origin),
            tree=Tree(blobs).add(paths).save(),
            commit=commit,
            dated=dated,
            dated_by=dated_by,
            left_out=left_out,
            ignored=tuple(map(path_in_log, git.ignored(root, (name for name in paths if not paths[name].is_dir())))),
            history=blobs.put(patches.encode()) if patches.strip() else None,
        )


def no_source(name: str, blobs: Blobs) -> Source:
    """An empty source, for a run that only records a model's work."""
    return Source(name=name, origin=name, tree=Tree(blobs).save(), dated=date.today(), dated_by="nothing")


def paths_in(root: Path, left_out: dict[str, str], settings: Settings) -> dict[str, Path]:
    """What `walk` finds, by its name in the source."""
    return {path.relative_to(root).as_posix(): path for path in walk(root, root, left_out, Allowance(settings))}


def walk(root: Path, folder: Path, left_out: dict[str, str], allowance: Allowance) -> Iterator[Path]:
    """The files, links and empty folders to store. What is passed over goes into `left_out`, with the reason."""
    check_depth(root, folder)
    children = sorted(folder.iterdir())
    if not children and folder != root:
        yield folder
    for path in children:
        own = path in (allowance.settings.home, allowance.settings.cache)
        if (reason := "ReproRelay's own files" if own else why_left_out(path)) is not None:
            if reason:
                left_out[one_line(str(path.relative_to(root)))] = reason
        elif path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
            raise BadInput(
                f"The link {path.relative_to(root)} points outside the source, to {os.readlink(path)}. "
                "Remove it; data from elsewhere goes in a folder given with --data."
            )
        elif path.is_dir() and not path.is_symlink():
            yield from walk(root, path, left_out, allowance)
        else:
            allowance.spend(path.lstat().st_size)
            yield path


def check_depth(root: Path, path: Path) -> None:
    if len(inner := path.relative_to(root).parts) > DEEPEST:
        top = one_line(inner[0])
        raise BadInput(f"{top} in {root.name} is over {DEEPEST} folders deep. Remove or flatten it, and try again.")


def newest(files: list[Path]) -> date:
    code = list(filter(git.is_code, files))
    return datetime.fromtimestamp(max(path.stat().st_mtime for path in code or files), UTC).date()


def pin_data(folder: Path, blobs: Blobs) -> Data:
    """Records the hash of each file in the data folder. The files themselves are not stored."""
    root = folder.resolve()
    if not root.is_dir():
        raise BadInput(f"The data folder {folder} does not exist. Give --data a folder.")
    if not is_unicode(str(root)):
        raise BadInput(f"The path of the data folder {folder} is not UTF-8. Rename the folder.")
    for parent, _, _ in os.walk(root):
        check_depth(root, Path(parent))
    listing = {}
    for path in sorted(root.rglob("*")):
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
            raise BadInput(
                f"The link {path} points outside the data folder, where the code cannot follow. "
                "Put the file itself there."
            )
        if path.is_file():
            listing[path.relative_to(root).as_posix()] = file_digest(path)
    return Data(path=str(root), listing=blobs.put(json.dumps(listing, indent=0).encode()))


def change_in_data(pinned: Data, blobs: Blobs) -> str | None:
    """Says how the data folder differs from its recorded hashes, if it does.

    Call it before reading the folder: a stranger's log may name any folder, but cannot know the hash of all that is in
    it.
    """
    root, listing = Path(pinned.path), json.loads(blobs.get(pinned.listing))
    present = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
    for name in sorted(listing.keys() | present.keys()):
        status = present[name].stat() if name in present else None
        if not status or listing.get(name) != digest_at(present[name], status.st_size, status.st_ctime_ns):
            how = "is missing" if not status else "has changed" if name in listing else "was added"
            return f"{one_line(name)} {how} in the data folder since the run began."
    return None


@cache
def digest_at(path: Path, size: int, changed: int) -> str:
    return file_digest(path)

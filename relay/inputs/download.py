"""Downloads a deposit's files, checks them, and lays them out as their authors had them."""

import hashlib
import os
from datetime import UTC, date, datetime, time
from pathlib import Path

from relay.errors import BadInput, is_disk_full
from relay.inputs.addresses import ARCHIVE, Deposit
from relay.inputs.archive import unpack
from relay.inputs.deposits import BY_HAND, File, listing_of, opened
from relay.inputs.git import is_code, without_credentials
from relay.inputs.limits import Allowance
from relay.settings import Settings
from relay.text import one_line


def download(deposit: Deposit, work: Path, settings: Settings, left_out: dict[str, str]) -> tuple[Path, str]:
    """Returns the folder that holds the source, and the words for where it came from."""
    allowance, files, name = Allowance(settings), [], without_credentials(deposit.id)
    try:
        origin, listed = listing_of(deposit, settings)
        for file in listed:  # so that a record past a limit is refused before anything is fetched
            if file.withheld:
                left_out[one_line(file.path)] = file.withheld
            else:
                allowance.spend(file.size or 0)
                files.append(file)
        if not files:
            raise BadInput(f"{origin} has none of the files asked for, or only restricted ones. {BY_HAND}")
        for file in files:
            fetch(file, work / "deposit", allowance)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise BadInput(f"The server's answer about {name} could not be understood. {BY_HAND}") from None
    return unpack_code(work / "deposit", [work / "deposit" / file.path for file in files], settings, left_out), origin


def fetch(file: File, folder: Path, allowance: Allowance) -> None:
    target, name = folder / file.path, one_line(file.path)
    try:
        if not target.resolve().is_relative_to(folder):
            raise OSError(0, "it points outside the record")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(exist_ok=False)
    except OSError as error:
        if is_disk_full(error):
            raise
        raise BadInput(f"The record's file {name} cannot be saved ({error.strerror}). {BY_HAND}") from None
    kind, _, expected = file.checksum.lower().partition(":")
    digest = hashlib.new(kind.replace("-", "") or "md5", usedforsecurity=False)
    with opened(file.url) as reply, target.open("wb") as saved:
        allowance.grow((paid := max(file.size or 0, reply.length or 0)) - (file.size or 0))
        while chunk := reply.read(1 << 20):
            allowance.grow(max(0, saved.tell() + len(chunk) - max(paid, saved.tell())))
            digest.update(chunk)
            saved.write(chunk)
    if reply.length or expected not in ("", digest.hexdigest()):
        raise BadInput(f"{name} arrived incomplete, or does not match its checksum. Try again.")
    if file.uploaded:
        noon = datetime.combine(date.fromisoformat(file.uploaded[:10]), time(12), UTC).timestamp()
        os.utime(target, (noon, noon))


def unpack_code(folder: Path, files: list[Path], settings: Settings, left_out: dict[str, str]) -> Path:
    """Unpacks the archives if all the code is in them, and returns the root. Otherwise they are the code's data."""
    allowance = Allowance(settings)
    archives = [] if any(map(is_code, files)) else [path for path in files if ARCHIVE.search(path.name)]
    for number, path in enumerate(archives):
        content = unpack(path, place := folder.with_name(f"archive{number}"), allowance)
        path.unlink()
        if len(archives) == 1:
            return join_loose_files(content, folder, [each for each in files if each != path], left_out)
        if os.path.lexists(target := path.with_name(ARCHIVE.sub("", path.name) if content == place else content.name)):
            raise BadInput(f"{path.name} would be unpacked over {target.name}, which the record has too. {BY_HAND}")
        content.rename(target)
    while len(top := list(folder.iterdir())) == 1 and top[0].is_dir():
        folder = top[0]
    return folder


def join_loose_files(root: Path, folder: Path, files: list[Path], left_out: dict[str, str]) -> Path:
    """Moves the files that were deposited beside the only archive into its unpacked content."""
    for name in dict.fromkeys(path.relative_to(folder).parts[0] for path in files):
        if os.path.lexists(root / name):
            left_out[one_line(name)] = "the record's archive holds a file of the same name"
        else:
            (folder / name).rename(root / name)
    return root

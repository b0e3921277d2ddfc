"""Repairs that the launcher can make, so that the code stays as it is."""

import posixpath
import re
from pathlib import PurePosixPath

from bots.repairer.crash import Crash, Fix, ending_in, with_folders
from bots.repository.paths import ABSOLUTE, PLAIN, folders_above, other_split, path_from
from bots.vocabulary import SPLITS, words
from relay.records import Setting

OWN_SETUP = ("conda", "activate", "module", "pip", "pip3", "sudo", "nvidia-smi")


def import_path(crash: Crash) -> Fix | None:
    homes = crash.code.packages.get(crash.failure.subject.partition(".")[0], [])
    if crash.code.local(crash.failure.subject, "_", "_") is None:
        return None
    above = folders_above(crash.experiment.scripts)
    home = next((folder for folder in above if folder in homes), homes[0] if len(set(homes)) == 1 else None)
    if home is None:
        return None
    folder = posixpath.normpath(f"src/{home}")
    reason = f"The code imports its own {crash.failure.subject} as if installed, so `{folder}` goes on the import path."
    return Fix(reason, (Setting(kind="import-path", name=home),))


def letter_case(crash: Crash) -> Fix | None:
    """Links a path that differs from a file's only in capitals, or in Windows' backslashes."""
    wanted = crash.missing
    if crash.failure.kind == "module":
        wanted = posixpath.normpath(
            f"{posixpath.dirname(crash.failure.place) or '.'}/{crash.failure.subject.replace('.', '/')}.py"
        )
    plain = posixpath.normpath(wanted.replace("\\", "/")).lower()
    found = [path for path in crash.paths if path.lower() == plain and path != wanted]
    if len(found) != 1 or wanted.startswith(("/", "../")):
        return None
    name, target = wanted.split("/"), found[0].split("/")
    # Link the first part that differs, so that the folder's other files are found too.
    depth = next(index for index in range(len(name)) if name[: index + 1] != target[: index + 1]) + 1
    name, target = (name, target) if "\\" in wanted else (name[:depth], target[:depth])
    reason = f"The code looks for `{wanted}`, which is spelt `{found[0]}`, so the launcher links the two."
    links = {"/".join(name): "/".join(target)}
    if "\\" in wanted:  # the code will ask for the folder's other files in the same way
        start, home = wanted.rpartition("\\")[0], posixpath.dirname(found[0])
        beside = (path for path in crash.code.files if posixpath.dirname(path) == home)
        source = "\n".join(map(crash.code.text, crash.reach.files))
        links |= {f"{start}\\{file}": path for path in beside if (file := posixpath.basename(path)) in source}
    return Fix(reason, tuple(Setting(kind="link", name=name, value=value) for name, value in links.items()))


def working_folder(crash: Crash) -> Fix | None:
    path = crash.failure.subject
    if path.startswith(("/", "$")) or crash.workdir != crash.experiment.workdir:
        return None
    sought = posixpath.dirname(path) if crash.was_writing else path
    for folder in folders_above(crash.experiment.scripts) if sought else ():
        if folder != crash.workdir and path_from(folder, sought) in crash.paths:
            return Fix(
                f"The code looks for `{path}` from `{folder}`, so it is started there.",
                (Setting(kind="workdir", name=folder),),
            )
    return None


def given_data(crash: Crash) -> Fix | None:
    """Links the missing path to the data folder's file that has the longest end of it."""
    if ABSOLUTE.match(crash.missing) or crash.was_writing:
        return None
    parts, have = crash.missing.split("/"), with_folders(crash.data)
    for start in range(len(parts)):
        found = ending_in("/".join(parts[start:]), have)
        if len(found) == 1:
            name, target = PurePosixPath(crash.missing), PurePosixPath(found[0])
            # Link the highest folder that the repository lacks, so that the other files are found too.
            while str(name.parent) not in {".", *crash.paths} and name.name == target.name and name.parent.name != "..":
                name, target = name.parent, target.parent
            return Fix(
                f"`{name}` is taken from the data folder.",
                (Setting(kind="data", name=str(name), value=str(target)),),
                doubt=f"`{found[0]}` was taken for `{crash.missing}`, and may be another split of the data."
                if other_split(crash.missing, found[0])
                else None,
            )
    return None


def moved_file(crash: Crash) -> Fix | None:
    """Links the missing path to the repository's only file of that name, which is in another folder."""
    name = posixpath.basename(crash.missing)
    found = crash.code.named.get(name, [])
    is_outside = ABSOLUTE.match(crash.missing) or crash.missing.startswith("../")
    if is_outside or crash.was_writing or len(found) != 1:
        return None
    sought, there = PurePosixPath(crash.missing).parent, PurePosixPath(found[0]).parent
    names = [words(each.name) - PLAIN - words("data") for each in (sought, there)]
    if sought.parent == there.parent and all(names) and not names[0] & names[1]:
        return None  # another dataset's folder
    is_telling = words(name.rpartition(".")[0]) - SPLITS - words("data input x y label result output model")
    return Fix(
        f"The code looks for `{crash.missing}`, which is at `{found[0]}`, so the launcher links the two.",
        (Setting(kind="link", name=crash.missing, value=found[0]),),
        doubt=f"`{found[0]}` was taken for `{crash.missing}` by its name alone, and may be other data."
        if not is_telling or "/" in crash.failure.subject.removeprefix("./") or other_split(crash.missing, found[0])
        else None,
    )


def missing_folder(crash: Crash) -> Fix | None:
    if not crash.was_writing or ABSOLUTE.match(crash.missing):
        return None
    names_folder = re.search(r"non-existent directory|Parent directory", crash.failure.message)
    folder = crash.missing if names_folder else posixpath.dirname(crash.missing)
    if not folder or folder in crash.paths or folder.startswith("../../"):
        return None
    return Fix(
        f"The code writes to `{folder}`, which the repository lacks, so the launcher makes it.",
        (Setting(kind="folder", name=folder),),
    )


def not_executable(crash: Crash) -> Fix | None:
    script = crash.code.locate(crash.failure.subject, crash.workdir)
    reason = f"`{script}` is not executable, so the launcher makes it so."
    return Fix(reason, (Setting(kind="executable", name=script),)) if script else None


def own_setup(crash: Crash) -> Fix | None:
    if crash.failure.subject not in OWN_SETUP:
        return None
    reason = f"`{crash.failure.subject}` is skipped: it set up the authors' machine, and the environment replaces that."
    return Fix(reason, (Setting(kind="skip", name=crash.failure.subject),))


def asks_git(crash: Crash) -> Fix:
    reason = "The code asks git for its commit, so its copy is made a repository. That commit is not the authors'."
    return Fix(reason, (Setting(kind="git", name="."),))

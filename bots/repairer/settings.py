"""Repairs that the launcher can make, so that the code stays as it is."""

import posixpath
import re
from pathlib import PurePosixPath

from bots.repairer.case import Case, Remedy, with_folders
from bots.repository.paths import ABSOLUTE, PLAIN, other_split
from bots.vocabulary import SPLITS, words
from relay.records import Setting

OWN_SETUP = ("conda", "activate", "module", "pip", "pip3", "sudo", "nvidia-smi")


def import_path(case: Case) -> Remedy | None:
    homes = case.code.packages.get(case.failure.subject.partition(".")[0], [])
    if case.failure.kind != "module" or case.code.local(case.failure.subject, "_", "_") is None:
        return None
    above = [str(folder) for script in case.experiment.scripts for folder in PurePosixPath(script).parents]
    home = next((folder for folder in above if folder in homes), homes[0] if len(set(homes)) == 1 else None)
    if home is None:
        return None
    folder = posixpath.normpath(f"src/{home}")
    reason = f"The code imports its own {case.failure.subject} as if installed, so `{folder}` goes on the import path."
    return Remedy(reason, (Setting(kind="import-path", name=home),))


def letter_case(case: Case) -> Remedy | None:
    """Also for backslashes, which on Linux are just part of a name."""
    wanted = case.missing
    if case.failure.kind == "module":
        wanted = posixpath.normpath(
            f"{posixpath.dirname(case.failure.place) or '.'}/{case.failure.subject.replace('.', '/')}.py"
        )
    elif case.failure.kind != "file":
        return None
    plain = posixpath.normpath(wanted.replace("\\", "/")).lower()
    found = [path for path in case.paths if path.lower() == plain and path != wanted]
    if len(found) != 1 or wanted.startswith(("/", "../")):
        return None
    name, target = wanted.split("/"), found[0].split("/")
    # Link the first part that differs, so that the folder's other files are found too.
    depth = next(index for index in range(len(name)) if name[: index + 1] != target[: index + 1]) + 1
    name, target = (name, target) if "\\" in wanted else (name[:depth], target[:depth])
    reason = f"The code was written where `{wanted}` finds `{found[0]}`; a link makes that true here."
    links = {"/".join(name): "/".join(target)}
    if "\\" in wanted:  # the code will ask for the folder's other files in the same way
        start, home = wanted.rpartition("\\")[0], posixpath.dirname(found[0])
        beside = (path for path in case.code.files if posixpath.dirname(path) == home)
        source = "\n".join(map(case.code.text, case.reach.files))
        links |= {f"{start}\\{file}": path for path in beside if (file := posixpath.basename(path)) in source}
    return Remedy(reason, tuple(Setting(kind="link", name=name, value=value) for name, value in links.items()))


def working_folder(case: Case) -> Remedy | None:
    path = case.failure.subject
    if case.failure.kind != "file" or path.startswith(("/", "$")) or case.workdir != case.experiment.workdir:
        return None
    folders = dict.fromkeys(
        str(folder) for script in case.experiment.scripts for folder in PurePosixPath(script).parents
    )
    sought = posixpath.dirname(path) if case.was_writing else path
    for folder in folders if sought else ():
        if folder != case.workdir and posixpath.normpath(posixpath.join(folder, sought)) in case.paths:
            return Remedy(
                f"The code looks for `{path}` from `{folder}`, so it is started there.",
                (Setting(kind="workdir", name=folder),),
            )
    return None


def given_data(case: Case) -> Remedy | None:
    """The longest end of the missing path that the data folder has."""
    if case.failure.kind != "file" or ABSOLUTE.match(case.missing) or case.was_writing:
        return None
    parts, have = case.missing.split("/"), with_folders(case.data)
    for start in range(len(parts)):
        rest = "/".join(parts[start:])
        found = [path for path in have if path == rest] or [path for path in have if path.endswith(f"/{rest}")]
        if len(found) == 1:
            name, target = PurePosixPath(case.missing), PurePosixPath(found[0])
            # Link the highest folder that the repository lacks, so that the other files are found too.
            while str(name.parent) not in {".", *case.paths} and name.name == target.name and name.parent.name != "..":
                name, target = name.parent, target.parent
            return Remedy(
                f"`{name}` is taken from the data folder.",
                (Setting(kind="data", name=str(name), value=str(target)),),
                doubt=f"`{found[0]}` was taken for `{case.missing}`, and may be another split of the data."
                if other_split(case.missing, found[0])
                else None,
            )
    return None


def moved_file(case: Case) -> Remedy | None:
    """The repository has one file of that name, in another folder."""
    name = posixpath.basename(case.missing)
    found = case.code.named.get(name, [])
    is_outside = ABSOLUTE.match(case.missing) or case.missing.startswith("../")
    if case.failure.kind != "file" or is_outside or case.was_writing or len(found) != 1:
        return None
    sought, there = PurePosixPath(case.missing).parent, PurePosixPath(found[0]).parent
    names = [words(each.name) - PLAIN - words("data") for each in (sought, there)]
    if sought.parent == there.parent and all(names) and not names[0] & names[1]:
        return None  # another dataset's folder
    is_telling = words(name.rpartition(".")[0]) - SPLITS - words("data input x y label result output model")
    return Remedy(
        f"The code looks for `{case.missing}`, which is at `{found[0]}`; a link makes that true here.",
        (Setting(kind="link", name=case.missing, value=found[0]),),
        doubt=f"`{found[0]}` was taken for `{case.missing}` by its name alone, and may be other data."
        if not is_telling or "/" in case.failure.subject.removeprefix("./") or other_split(case.missing, found[0])
        else None,
    )


def missing_folder(case: Case) -> Remedy | None:
    if case.failure.kind != "file" or not case.was_writing or ABSOLUTE.match(case.missing):
        return None
    names_folder = re.search(r"non-existent directory|Parent directory", case.failure.message)
    folder = case.missing if names_folder else posixpath.dirname(case.missing)
    if not folder or folder in case.paths or folder.startswith("../../"):
        return None
    return Remedy(
        f"The code writes to `{folder}`, which the repository lacks, so the launcher makes it.",
        (Setting(kind="folder", name=folder),),
    )


def not_executable(case: Case) -> Remedy | None:
    script = case.code.locate(case.failure.subject, case.workdir) if case.failure.kind == "permission" else None
    return (
        Remedy(f"`{script}` lost its permission to run.", (Setting(kind="executable", name=script),))
        if script
        else None
    )


def own_setup(case: Case) -> Remedy | None:
    if case.failure.kind != "program" or case.failure.subject not in OWN_SETUP:
        return None
    reason = f"`{case.failure.subject}` set up the authors' machine. With the locked environment, it is skipped."
    return Remedy(reason, (Setting(kind="skip", name=case.failure.subject),))


def asks_git(case: Case) -> Remedy | None:
    reason = "The code asks git for its commit, so its copy is made a repository. That commit is not the authors'."
    return Remedy(reason, (Setting(kind="git", name="."),)) if case.failure.kind == "git" else None


RULES = [
    import_path,
    letter_case,
    working_folder,
    given_data,
    moved_file,
    missing_folder,
    not_executable,
    own_setup,
    asks_git,
]

"""What git knows about a source. Nothing here writes to the user's folder or runs the repository's own hooks."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable
from datetime import UTC, date, datetime
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from relay.errors import BadInput, check_disk
from relay.inputs.exclusions import SECRET_CONTENT
from relay.text import one_line

CODE = (
    "*.py",
    "*.ipynb",
    "*.R",
    "*.r",
    "*.Rmd",
    "*.sh",
    *(f"*.{suffix}" for suffix in ("qmd", "Rnw", "m", "jl", "pyx", "c", "cpp", "cc", "f", "f90", "smk")),
    "*Snakefile",
    "*Manifest.toml",
    "*requirements*.txt",
    "*environment*.y*ml",
    "*.lock",
    "*pyproject.toml",
)
"""Only a change to one of these dates the code; a new citation in the README does not."""

HISTORY = 2 << 20
SECRET = re.compile(r"(?i)passw|secret|api.?key|token\W*[=:]|[\w+/=-]{40}|://\S+@")
"""A line that was deleted may have been deleted for a reason."""

INERT = ["-c", "core.fsmonitor=false", "-c", "log.showSignature=false", "-c", "protocol.ext.allow=never"]


def is_code(path: Path) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in CODE)


def is_url(source: str) -> bool:
    return bool(re.match(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:", source))


def without_credentials(text: str) -> str:
    """The text without any user, password or query in its addresses. `git@host:path` stays as it is."""
    text = re.sub(r"(?<=://)(?:[^/\s]*|[^/\s@:]*:(?!\d+/)\S*)@|[?#]\S*", "", text)
    return re.sub(r"^(?!git@)[\w.-]+@(?=[\w.-]+:)", "", text)


def git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    env = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
    try:
        return subprocess.run(
            ["git", *INERT, *arguments],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(arguments, 127, "", "git is not installed")


def clone(url: str, ref: str | None, folder: Path, place: str = "") -> Path:
    """Returns the folder that `place` names after its branch, tag or commit. `ref` goes before those."""

    def must(result: subprocess.CompletedProcess[str], what: str) -> None:
        check_disk(result.stderr)
        if result.returncode:
            cause = one_line(without_credentials(result.stderr))
            raise BadInput(
                f"{without_credentials(url)} {what} ({cause}). Check the address, the --ref and your access."
            )

    must(git(folder.parent, "clone", "--quiet", "--no-checkout", "--", url, str(folder)), "could not be cloned")
    parts = place.split("/")
    starts = ("/".join(parts[:end]) for end in range(min(len(parts), 20), 0, -1))
    named = next((each for each in starts if not commit_of(folder, each).returncode), parts[0])
    found = commit_of(folder, ref := ref or named)
    must(found, f"has no branch, tag or commit {ref!r}" if ref else "has no commits")
    must(
        git(folder, "-c", "core.autocrlf=false", "checkout", "--quiet", "--detach", found.stdout.strip()),
        "could not be checked out",
    )
    # A submodule that is gone is no reason to refuse: the code may not need it, and a failure will name it.
    git(folder, "submodule", "update", "--init", "--recursive", "--quiet")
    inside = place.removeprefix(named).strip("/")
    if (root := Path(os.path.realpath(folder / inside))).is_file():
        return folder
    if not root.is_dir() or not root.is_relative_to(folder) or ".git" in root.relative_to(folder).parts:
        raise BadInput(f"{without_credentials(url)} has no folder {one_line(inside)} at {ref}. Check the address.")
    return root


def commit_of(folder: Path, ref: str | None) -> subprocess.CompletedProcess[str]:
    names = [f"origin/{ref}", ref] if ref else ["HEAD"]
    commits = [git(folder, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}") for name in names]
    return min(commits, key=lambda result: result.returncode)


def recent_patches(folder: Path) -> str:
    """The diffs of recent commits, without lines that may hold secrets. They show settings that the code once had."""
    paths = [*(pattern for pattern in CODE if pattern not in ("*.ipynb", "*.lock")), "*README*"]
    form = ["--format=commit %h %cs %s", "--no-ext-diff", "--no-textconv", "--relative", "--diff-filter=MD", "-U0"]
    lines = git(folder, "log", "-200", "-p", *form, "--", *paths).stdout[:HISTORY].split("\n")
    return "\n".join(
        line[:300] for line in lines if not SECRET.search(line) and not SECRET_CONTENT.search(line.encode())
    )


def history(folder: Path) -> tuple[str, date] | None:
    """The commit that the folder is at, and the day of the last commit to its code."""
    stamp = git(folder, "log", "-1", "--format=%ct", "--", *CODE).stdout.strip()
    if not stamp.isdigit():
        return None
    return git(folder, "rev-parse", "HEAD").stdout.strip(), datetime.fromtimestamp(int(stamp), UTC).date()


def ignored(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of the files that their repository ignores, be it the folder's or one inside it.

    A folder of which git tracks nothing is no part of the repository above it, whatever that one ignores.
    """
    known = {os.fsencode(name).decode(errors="replace"): name for name in names}
    homes = {parent for name in known.values() for parent in PurePosixPath(name).parents}
    listed = {
        (home / name).as_posix()
        for home in homes
        if (folder / home / ".git").exists() or (not home.name and git(folder, "ls-files").stdout)
        for name in git(folder / home, "ls-files", "-z", "--others", "--ignored", "--exclude-standard").stdout.split(
            "\0"
        )
        if name
    }
    # An ignored repository is listed as one folder.
    return [
        name
        for shown, name in sorted(known.items())
        if listed and (shown in listed or not listed.isdisjoint(map(str, PurePosixPath(shown).parents)))
    ]


def is_shallow(folder: Path) -> bool:
    return git(folder, "rev-parse", "--is-shallow-repository").stdout.strip() == "true"


def history_error(folder: Path) -> tuple[str, str] | None:
    """Why git cannot read a history that the folder has, and the remedy."""
    said = git(folder, "log", "-1", "--format=", "--", *CODE).stderr
    if owned := re.search(r"(?:dubious ownership in repository at|unsafe repository \() ?'(.*)'", said):
        trust = f"git config --global --add safe.directory {shlex.quote(owned[1])}"
        return "another user owns it, which git calls dubious ownership", f"If you trust it, run `{trust}`"
    if said and (folder / ".git").exists() and "does not have any commits" not in said:
        return one_line(said, 200), "Fix that"
    return None

"""Checks that an environment's locks name packages and nothing else. They may be from a stranger's artifact or log."""

import json
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from relay.artifact.shipped.install import FROM_GIT, FROM_SOURCE
from relay.chain import sha256
from relay.records.components import CONDA_SPEC
from relay.trees import Tree

CONDA_FORGE = "https://conda.anaconda.org/conda-forge"
RECORD = ("name", "version", "build", "build_number", "subdir", "noarch", "depends", "python_site_packages_path")
"""What a lock keeps of a conda package's record."""
GIT_ADDRESS = r"https?://[\w.:-]+/[\w./~%+-]+"
REQUIREMENTS = re.compile(
    r"(#[\w ,.:']*\n|\w[\w.-]*(==[\w.!+-]+| @ https?://[^\s$]+\.whl)( \\\n    --hash=sha256:[0-9a-f]{64})+\n)*"
)
COMMITS = re.compile(rf"(\w[\w.-]* @ git\+{GIT_ADDRESS}@[0-9a-f]{{40}}(#subdirectory=[\w./-]+)?\n)*")
R_PACKAGES = re.compile(
    rf"(#[\w ,.:']*\n|\w[\w.]* [\w.-]+ (https?://\S+ [0-9a-f]{{64}}|git\+{GIT_ADDRESS}(#[\w./-]+)? [0-9a-f]{{40}})\n)*"
)


def fingerprint(files: Tree) -> str:
    """One hash for the paths and contents of some locks or scripts."""
    return sha256(repr(sorted((path, each.sha256) for path, each in files.entries.items())).encode())


def is_plain_requirements(text: str) -> bool:
    """Versions, wheels or commits, with hashes, and no option of the installer's."""
    hashed, _, commits = text.partition(FROM_GIT)
    # A commit is built, so it must not stand among the wheels, which are unpacked with the shared cache at hand.
    return bool(
        REQUIREMENTS.fullmatch(hashed) and COMMITS.fullmatch(commits) and (FROM_SOURCE in hashed or not commits)
    )


def is_plain_r(text: str) -> bool:
    return bool(R_PACKAGES.fullmatch(text))


def is_plain_conda(text: str) -> bool:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        lock = json.loads(text)
        return all(map(CONDA_SPEC.fullmatch, lock["specs"])) and all(
            is_from_conda_forge(each["url"], each["record"], lock["platform"]) for each in lock["packages"]
        )
    return False


def is_from_conda_forge(url: str, record: dict[str, Any], platform: str) -> bool:
    """The cache files a package under its record's name, so the address must be that very package's."""
    name, subdir = "{name}-{version}-{build}".format_map(record), record["subdir"]
    return bool(
        record.keys() <= set(RECORD)
        and subdir in (platform, "noarch")
        and re.fullmatch(r"[\w-]+/\w[\w.!+-]*", f"{subdir}/{name}")
        and unquote(url) in (f"{CONDA_FORGE}/{subdir}/{name}.{kind}" for kind in ("conda", "tar.bz2"))
        and re.fullmatch(r"(lib/\w[\w.]*/site-packages)?", record.get("python_site_packages_path") or "")
    )


IS_PLAIN = {
    "setup/conda.lock": is_plain_conda,
    "setup/requirements.lock": is_plain_requirements,
    "setup/r.lock": is_plain_r,
}

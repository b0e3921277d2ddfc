"""Finds a cached environment whose bytecode a new one may take, in place of compiling it again.

Packages' own code could forge bytecode. So a lender has the same interpreter and scripts and no build from source, and
either none of its wheels could run code while it was built, or the new environment holds them all too.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bots.execution.locks import fingerprint
from relay.artifact.shipped.install import FROM_SOURCE
from relay.chain import sha256
from relay.runtime.caches import inventory
from relay.runtime.caches.hard_links import SETTLED
from relay.runtime.machine.folders import below
from relay.runtime.machine.scratch import locked
from relay.trees import Tree

LOCK, OFFER = "setup/requirements.lock", "contents.json"
INERT = re.compile(
    r"lib/python[\d.]+/site-packages/.+|(conda-meta|share|include)/.+|\.locked|\.lock|CACHEDIR\.TAG"
    r"|bin/(?!py(thon|venv|builddir)|(bash|env|dot)$)[\w.-]+"
)
"""Where a wheel's file is neither started nor loaded by the installer's second stage, which compiles with no `site`."""


def contents(installer: Tree) -> list[str]:
    """One hash for all but the wheels, and then one for each wheel."""
    wheels = re.findall(r"(?m)^\w.*(?:\n .*)*", installer.text(LOCK).partition(FROM_SOURCE)[0])
    return [fingerprint(installer.only(installer.entries.keys() - {LOCK})), *(sha256(each.encode()) for each in wheels)]


def is_inert(env: Path) -> bool:
    """Whether no wheel could run code while the environment is built. For after the installer's first stage."""
    if any(os.path.lexists(env / each) for each in ("bin/python2", "bin/R", "bin/julia", "etc/conda/activate.d")):
        return False
    brought = [path for path, mark in inventory.take(env).items() if mark.endswith(f" {SETTLED // 10**9}")]
    has_bytecode = any(name.endswith(".pyc") and status.st_mtime_ns == SETTLED for _, name, status in below(env))
    return all(map(INERT.fullmatch, brought)) and not has_bytecode


def offer(home: Path, installer: Tree, inert: bool) -> None:
    if FROM_SOURCE not in installer.text(LOCK):
        inventory.write(home / OFFER, [inert, *contents(installer)])


@contextmanager
def lender(home: Path, installer: Tree) -> Iterator[Path | None]:
    """The cached environment that has the most wheels in common. It is kept from being freed meanwhile."""
    ours, found = set(contents(installer)), {}
    for file in home.parent.glob(f"*/{OFFER}"):
        with suppress(OSError, ValueError):
            inert, rest, *wheels = json.loads(file.read_bytes())
            if rest in ours and (inert is True or ours.issuperset(wheels)):
                found[file.parent] = len(ours.intersection(wheels))
    if not found:
        yield None
        return
    best = max(found, key=found.__getitem__)
    with locked(best.with_suffix(".used"), shared=True):
        yield best if (best / "ready").exists() and not inventory.damage(best) else None

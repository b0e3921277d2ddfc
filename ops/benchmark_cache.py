"""The cache's bytes on disk after the environments of one search, with full copies and with shared files.

python ops/benchmark_cache.py

Each side has a process and an empty cache of its own, and both run at once. It needs the package index and 5 GB.
"""

import ctypes
import os
import subprocess
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from datetime import date
from pathlib import Path
from unittest.mock import patch

from local import study

from bots.builder.environment import build
from bots.execution import installer
from bots.repository.code import Code
from relay.bot import Turn
from relay.client import Client
from relay.events import Handoff
from relay.records import Options, Recipe
from relay.runtime.caches import drop, tidy, total
from relay.settings import Settings

DECLARED = ("numpy", "scipy", "scikit-learn")
SEARCH = [
    ("2023-11-01", DECLARED),
    *((day, (*DECLARED, "pandas")) for day in ("2023-11-01", "2023-10-01", "2023-09-01", "2023-12-01")),
]
"""What was declared, then with a missing import, then three nearby dates."""


def megabytes(folder: Path) -> int:
    return round(int(subprocess.check_output(["du", "-sB1", folder]).split()[0]) / 1e6)


def processor_seconds() -> float:
    """With those of the sandbox's processes, which come to this one when their parent has gone."""
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
    with suppress(ChildProcessError):
        while os.wait():
            pass
    return sum(os.times()[:4])


def search(folder: Path, shared: bool) -> list[tuple[str, int, str]]:
    settings, rows = Settings(home=folder / "home", cache=folder / "cache", min_free_bytes=0), []
    source, tasks = study(folder, "print('accuracy: 1')")
    with Client(settings) as client, ExitStack() as stack:
        for name in (
            ()
            if shared
            else (
                "relay.runtime.caches.hard_links.share",
                "relay.runtime.caches.hard_links.settle",
                "bots.execution.bytecode.offer",
            )
        ):
            stack.enter_context(patch(name))
        state = client.state(client.submit(str(source), Options(as_of="2023-11-01", sandbox="bubblewrap"), tasks=tasks))
        handoff, homes = Handoff(to="builder", step="build", note="Build."), []
        for day, wanted in SEARCH:
            with ExitStack() as held:
                turn = Turn(state, handoff, client.store.blobs, settings, held, threading.Event(), id, id)
                used = processor_seconds()
                built = build(
                    turn, Code(turn.tree()), Recipe(as_of=date.fromisoformat(day), python="3.10", wanted=wanted)
                )
                cost = f"{processor_seconds() - used:.1f} s of CPU"
                homes.append(installer.installed(turn, built.tree).host.parent)
            rows.append((f"{day}, {len(wanted)} packages", megabytes(settings.cache), cost))
        for home in homes[:-1] * shared:
            drop(home)
        if shared:
            tidy(settings.cache)
        return [
            *rows,
            ("The run has ended", megabytes(settings.cache), f"counted as {total(settings.cache) / 1e6:.0f} MB"),
        ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(2) as pool:
        sides = pool.map(search, (Path(name, "copies"), Path(name, "shared")), (False, True))
        for (step, copies, before), (_, shared, after) in zip(*sides, strict=True):
            print(f"{step}: copies {copies} MB ({before}); shared {shared} MB ({after}); {shared / copies:.2f}x")

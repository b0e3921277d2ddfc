"""How cost grows with a log's events, a store's runs and a source's files.

python ops/benchmark_scaling.py [replay] [turns] [files]
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import count
from pathlib import Path

from local import STUDY, Cluster, interleaved, study, timed, until

from relay import events as ev
from relay.bot import Turn
from relay.chain import link
from relay.client import Client
from relay.inputs.source import no_source
from relay.journal import Journal
from relay.records import Options
from relay.runtime.worker import Worker
from relay.settings import Settings

AGAIN = (ev.Handoff(to="runner", step="go", note="Once more."),)
WINE = Path(__file__).resolve().parents[1] / "examples/wine"


def again(turn: Turn) -> ev.Outcome:
    return ev.TurnPassed(summary="Nothing to do.", handoffs=AGAIN)


def looping(client: Client, run: str, events: int) -> Callable[[], object]:
    """A run of about that many events, and a function that takes its next turn."""
    source = no_source("x", client.store.blobs)
    client.journal.append(run, ev.USER, ev.RunStarted(source=source, handoffs=AGAIN))
    worker = Worker(client.journal, {"runner": again}, client.settings)

    def turn() -> None:
        baton = until(lambda: client.store.take(["runner"], 1))
        worker.handle(baton)
        baton.done()

    for _ in range(events // 2):
        turn()
    return turn


def replay(folder: Path) -> Iterator[str]:
    with Client(Settings(home=folder / "home", nats_url=None)) as client:
        client.wait(
            real := client.submit(
                str(WINE / "study"), Options(as_of="2019-06-01"), tasks=WINE / "tasks.toml", out=folder / "out"
            )
        )
        links, store = client.journal.links(real), client.store
        copies = [f"copy{number}" for number in range(100_000 // len(links) + 1)]
        for run in copies:
            head = ""
            for each in links:
                copy = link(each.event.model_copy(update={"subject": run, "prev": head}))
                store.append(run, copy.event.seq, copy.raw)
                head = copy.digest
        looping(client, "long", 100_000)

        def plain(runs: list[str]) -> None:
            for run in runs:
                for raw in store.read(run):
                    json.loads(raw), hashlib.sha256(raw).hexdigest()

        def verified(runs: list[str]) -> None:
            for run in runs:
                assert not Journal(store).state(run).faults

        for title, runs in (
            (f"{len(copies)} copies of the example's log", copies),
            ("one run of empty turns", ["long"]),
        ):
            seconds = interleaved({each.__name__: partial(timed, partial(each, runs)) for each in (plain, verified)}, 3)
            yield f"Replay of {title}: {seconds['verified']:.2f} s, {seconds['verified'] / seconds['plain']:.2f}x"


def turns(folder: Path) -> Iterator[str]:
    for kind in ("embedded", "NATS"):
        with ExitStack() as stack:
            trials = {}
            for name, events, runs in (("base", 500, 500), ("events", 5000, 500), ("runs", 500, 5000)):
                settings = Settings(home=folder / kind / name, nats_url=None)
                if kind == "NATS":
                    settings = stack.enter_context(Cluster(folder / kind / name, 1)).init().settings()
                client = stack.enter_context(Client(settings))
                start = ev.RunStarted(source=no_source("x", client.store.blobs), handoffs=())
                for number in range(runs):
                    client.journal.append(f"other{number}", ev.USER, start)
                turn = looping(client, "run", events)
                trials[name] = lambda turn=turn: sorted(timed(turn) for _ in range(21))[10]
            seconds = interleaved(trials, 7)
        ratios = (f"{seconds[name] / seconds['base']:.2f}x with 10x the {name}" for name in ("events", "runs"))
        yield f"A turn, {kind}: {seconds['base'] * 1000:.2f} ms; {', '.join(ratios)}"


def files(folder: Path) -> Iterator[str]:
    numbers, peaks, trials = count(), {}, {}

    def run(size: int) -> float:
        out, home = folder / f"out{next(numbers)}", folder / str(size)
        argv = [sys.executable, "-m", "relay", "run", home / "study", "--tasks", home / "tasks.toml", "--out", out]
        env, began = os.environ | {"RELAY_HOME": str(out.with_suffix(".home"))}, time.perf_counter()
        process = subprocess.Popen(
            [*argv, "--as-of", "2024-02-01", "--repeats", "1"],
            env=env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peaks[size] = usage.ru_maxrss / 1000
        return time.perf_counter() - began

    for size in (5000, 50_000):
        source, _ = study(folder / str(size), STUDY.format(seconds=0))
        for number in range(size):
            file = source / f"part{number // 100}/file{number}.{'txt' if number % 10 else 'py'}"
            file.parent.mkdir(exist_ok=True)
            file.write_text(f"value = {number}\n" * 50)
        trials[size] = partial(run, size)
    seconds = interleaved(trials, 3)
    for title, figures, unit in (("Time", seconds, "s"), ("Memory", peaks, "MB")):
        ratio = figures[50_000] / figures[5000]
        yield f"{title} for 50,000 files: {figures[50_000]:.0f} {unit}, {ratio:.1f}x that for 5,000"


if __name__ == "__main__":
    for part in (replay, turns, files):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder, closing(part(Path(folder))) as lines:
                for line in lines:
                    print(line, flush=True)

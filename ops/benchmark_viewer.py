"""How long the viewer's first screens take on a large store, and its memory: `python ops/benchmark_viewer.py`."""

import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

from relay import events as ev
from relay.chain import link
from relay.records import Execution, Source, Task
from relay.store.embedded import EmbeddedStore
from relay.trees import Tree

EVENTS, RUNS, LOG_LINES = 100_000, 10_000, 2_000_000
Step = tuple[str, ev.Payload, str | None]


def to(role: str) -> tuple[ev.Handoff, ...]:
    return (ev.Handoff(to=role, step="work", note="Go on."),)


def story(source: Source, turns: int, last: ev.Outcome) -> Iterator[Step]:
    yield ev.USER, ev.RunStarted(source=source, handoffs=to("intake")), None
    frozen = ev.TasksFrozen(tasks=(Task(id="main", metric="accuracy"),), handoffs=to("runner"))
    passed = ev.TurnPassed(summary="Nothing to do.", handoffs=to("runner"))
    for turn, outcome in enumerate([frozen, *[passed] * turns, last]):
        role = "runner" if turn else "intake"
        yield role, ev.TurnClaimed(worker="w"), f"{2 * turn + 1}.0"
        yield role, outcome, f"e{2 * turn + 2}"


def store_run(database: sqlite3.Connection, run: str, steps: Iterator[Step]) -> None:
    """Straight into the tables, as a sync for each event would take most of the benchmark's time."""
    head, seq = "", 0
    for seq, (role, data, cause) in enumerate(steps, 1):
        fields = {"id": f"e{seq}", "source": role, "type": data.type, "subject": run, "cause": cause}
        _, raw, head = link(
            ev.Event(**fields, time=datetime.now(UTC), seq=seq, prev=head, data=data.model_dump(mode="json"))
        )
        database.execute("INSERT INTO event VALUES (?, ?, ?)", (run, seq, raw))
    database.execute("INSERT INTO head VALUES (?, ?, ?)", (run, seq, head))


def fill(home: Path) -> None:
    store = EmbeddedStore(home)
    source = Source(name="study", origin="study", tree=Tree(store.blobs).save(), dated=date.today(), dated_by="")
    with (home / "stdout.log").open("wb") as log:
        log.writelines(b"step %9d " % step + b"." * 84 + b"\n" for step in range(LOG_LINES))
    execution = Execution(
        experiment="main",
        purpose="smoke",
        inputs="",
        launcher="",
        started=datetime.now(UTC),
        seconds=1,
        ending="exited",
        exit_code=0,
        peak_memory=0,
        sandbox="none",
        machine={},
        evidence=Tree(store.blobs).add({"trial0/stdout.log": home / "stdout.log"}).save(),
    )
    with closing(sqlite3.connect(store.file)) as database, database:
        store_run(database, "long", story(source, EVENTS // 2, ev.TurnPassed()))
        store_run(database, "loud", story(source, 0, ev.Executed(execution=execution)))
        for number in range(RUNS):
            store_run(database, f"{number:012x}", story(source, 0, ev.TurnPassed()))


def seconds(url: str) -> float:
    began = time.perf_counter()
    with urllib.request.urlopen(url) as reply:
        reply.read()
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder))
        env, relay = (
            os.environ | {"RELAY_HOME": folder, "RELAY_CACHE": folder, "RELAY_NATS_URL": ""},
            [sys.executable, "-m", "relay"],
        )
        began = time.perf_counter()
        subprocess.run([*relay, "reindex"], env=env, check=True)
        print(f"Indexing from nothing: {time.perf_counter() - began:.1f} s")
        with subprocess.Popen([*relay, "view", "--port", "0"], env=env, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            url = server.stdout.readline().strip()
            for name, path in {
                f"A list of {RUNS:,} runs": "",
                f"A run of {EVENTS:,} events": "runs/long",
                "Its lanes": "runs/long/relay",
                "The last line of a log of 200 MB": f"runs/loud/executions/0?file=trial0/stdout.log&line={LOG_LINES}",
            }.items():
                times = [seconds(url + path) for _ in range(5)]
                print(f"{name}: first {times[0]:.2f} s, median {statistics.median(times):.2f} s")
            peak = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            print(f"The server's peak memory: {int(peak) / 1024:.0f} MB")
            server.terminate()


if __name__ == "__main__":
    main()

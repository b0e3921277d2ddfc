"""Handoffs a second: 50 runs at once, of seven steps that only pass on 1 kB, with every write synced.

pip install '.[bench]' && python ops/benchmark_handoffs.py [ROUNDS]

NATS is one server on loopback, without TLS. It must be 2.10 or later, since 2.9 cannot sync each write.
"""

import json
import operator
import sqlite3
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Annotated, TypedDict

from local import free_ports, interleaved, timed, until

from relay import events as ev
from relay.bot import Turn
from relay.client import Client
from relay.inputs.source import no_source
from relay.operations.services import own_server, syncs_always
from relay.runtime.worker import Worker
from relay.settings import Settings

AT_ONCE, RUNS, STEPS, NOTE = 50, 200, [f"step{number}" for number in range(7)], "x" * 1024
THREADS = 16


def rate(one: Callable[[], object]) -> float:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return RUNS * len(STEPS) / timed(lambda: list(pool.map(lambda _: one(), range(RUNS))))


def relay(settings: Settings) -> float:
    """The real worker, journal and fold. A step is two events: its claim and its outcome."""
    following, ended = dict(pairwise(STEPS)), dict[str, threading.Event]()

    def bot(turn: Turn) -> ev.Outcome:
        to = following.get(turn.handoff.to)
        return ev.TurnPassed(handoffs=(ev.Handoff(to=to, step="go", note=NOTE),) if to else ())

    class Telling(Worker):
        def record(self, run: str, role: str, claim: str, data: ev.Payload) -> None:
            super().record(run, role, claim, data)
            if role == STEPS[-1]:
                ended[run].set()

    with until(lambda: Client(settings)) as client, ThreadPoolExecutor(THREADS) as pool:
        source = no_source("x", client.store.blobs)
        start = ev.RunStarted(source=source, handoffs=(ev.Handoff(to=STEPS[0], step="go", note=NOTE),))
        worker = Telling(client.journal, dict.fromkeys(STEPS, bot), settings)
        worker.settled = client.store.runs()  # as in a worker that has been up for a while
        for _ in range(THREADS):
            pool.submit(worker.serve)

        def one() -> None:
            ended[run := uuid.uuid4().hex[:12]] = threading.Event()
            client.begin(start, None, run)
            assert ended[run].wait(120)

        try:
            return rate(one)
        finally:
            worker.stop.set()


class Carried(TypedDict):
    note: str
    steps: Annotated[int, operator.add]


def langgraph(file: Path) -> Callable[[], float]:
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph

    graph, database = StateGraph(Carried), sqlite3.connect(file, check_same_thread=False)
    database.execute("PRAGMA synchronous=FULL")
    for step in STEPS:
        graph.add_node(step, lambda state: {"note": NOTE, "steps": 1})
    for one, other in pairwise([START, *STEPS, END]):
        graph.add_edge(one, other)
    app = graph.compile(checkpointer=SqliteSaver(database))
    return lambda: rate(
        lambda: app.invoke({"note": NOTE, "steps": 0}, {"thread_id": uuid.uuid4().hex}, durability="sync")
    )


def dbos(file: Path, stack: ExitStack) -> Callable[[], float]:
    from dbos import DBOS

    sqlite3.connect(file).execute("PRAGMA journal_mode=WAL").connection.close()
    DBOS(config={"name": "benchmark", "system_database_url": f"sqlite:///{file}", "log_level": "ERROR"})

    @DBOS.step()
    def step(note: str) -> str:
        return note

    @DBOS.workflow()
    def pipeline() -> None:
        for _ in STEPS:
            step(NOTE)

    DBOS.launch()
    stack.callback(DBOS.destroy)
    return lambda: rate(pipeline)


def main(folder: Path, rounds: int) -> None:
    embedded = Settings(home=folder / "home", cache=folder / "cache", nats_url=None)
    (embedded.home / "nats").mkdir(parents=True)
    url, command = own_server(embedded, *free_ports(1))
    if not syncs_always(version := subprocess.check_output([command[0], "--version"], text=True).strip()):
        sys.exit(f"{version} cannot sync each write. Put a later one first on PATH.")
    with ExitStack() as stack:
        stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)
        trials = {
            "embedded": lambda: relay(embedded),
            "NATS": lambda: relay(embedded.model_copy(update={"nats_url": url})),
            "LangGraph": langgraph(folder / "langgraph.sqlite"),
            "DBOS": dbos(folder / "dbos.sqlite", stack),
        }
        rates = interleaved(trials, rounds)
    print(
        version, json.dumps({name: [round(each), round(each / rates["LangGraph"], 2)] for name, each in rates.items()})
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 5)

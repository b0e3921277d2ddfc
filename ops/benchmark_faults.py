"""Real runs through a three-node cluster, while bots and servers are killed and paused and batons repeated.

python ops/benchmark_faults.py [--runs 100] [--faults 240] [--seed 1]
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path

from local import STUDY, Cluster, T, study, until

from relay.chain import Link, sha256
from relay.client import Client
from relay.errors import Corrupt
from relay.journal import Journal
from relay.operations.export_file import needed
from relay.records import Options
from relay.report import report
from relay.store.base import Store
from relay.store.embedded import EmbeddedStore
from relay.store.jetstream import JetStreamStore

LEASE, REPEATS = 2, 3
CREWS = [["all"], ["all"], ["runner"]]
MIX = {
    "kill a bot": 6,
    "stop a bot": 2,
    "pause a bot": 4,
    "repeat batons": 5,
    "kill the leader": 2,
    "restart all servers": 1,
}


def note_acknowledged(file: str) -> None:
    """Whatever the store said it had stored is written down outside it."""
    notes = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    for kind in (JetStreamStore, EmbeddedStore):

        def noting(store: Store, run: str, seq: int, raw: bytes, append=kind.append) -> None:
            append(store, run, seq, raw)
            os.write(notes, f"{run} {seq} {sha256(raw)}\n".encode())

        kind.append = noting


class Saboteur:
    mix = MIX

    def __init__(self, cluster: Cluster, client: Client, chance: random.Random) -> None:
        self.cluster, self.client, self.chance = cluster, client, chance
        self.bots = [self.bot(number) for number in range(len(CREWS))]
        self.runs: list[str] = []

    def bot(self, number: int, **env: str):
        env |= {"ACKNOWLEDGED": str(self.cluster.folder / "acknowledged"), "RELAY_LEASE_SECONDS": str(LEASE)}
        return self.cluster.spawn("bot", *CREWS[number], program=(__file__,), on=f"b{number}", **env)

    def strike(self, fault: str) -> None:
        cluster, number = self.cluster, self.chance.randrange(len(CREWS))
        if fault in ("kill a bot", "stop a bot"):
            self.bots[number].send_signal(signal.SIGKILL if fault == "kill a bot" else signal.SIGTERM)
            self.bots[number] = self.bot(number)
        elif fault == "pause a bot":  # some wake in time, and some have lost their turn
            self.bots[number].send_signal(signal.SIGSTOP)
            threading.Timer(
                self.chance.uniform(0.5, 4) * LEASE, self.bots[number].send_signal, [signal.SIGCONT]
            ).start()
        elif fault == "repeat batons":
            for run in self.runs[-3:]:
                for link in self.client.journal.links(run):
                    for index, handoff in enumerate(link.event.data.get("handoffs", ())):
                        self.client.store.offer(handoff["to"], run, f"{link.event.seq}.{index}")
        else:
            victims = [int(until(cluster.leader)[1:])] if fault == "kill the leader" else range(cluster.size)
            for victim in victims:
                cluster.kill(victim)
            time.sleep(self.chance.uniform(0, 3))
            for victim in victims:
                cluster.start(victim)
            until(cluster.leader)
        self.supervise()

    def supervise(self) -> None:
        """A bot that starts during an outage gives up."""
        for number, bot in enumerate(self.bots):
            if bot.poll() is not None:
                self.bots[number] = self.bot(number)


def is_whole(links: list[Link], store: Store) -> bool:
    try:
        for ref in needed(links, store.blobs):
            store.blobs.get(ref)
    except Corrupt:
        return False
    return True


def examine(store: Store, notes: Path, runs: list[str]) -> dict[str, int]:
    journal = Journal(store)
    links = {run: journal.links(run) for run in runs}  # this raises if a chain is broken
    states = [journal.state(run) for run in runs]
    stored = {f"{run} {link.event.seq} {link.digest}" for run in runs for link in links[run]}
    scored = Counter(
        (each.run, run.repetition) for each in states for run in each.executions if run.purpose == "scored"
    )
    draws = [random.Random(seed) for seed in range(REPEATS)]
    right = [sum(each.random() < 0.8 for _ in range(1000)) / 1000 for each in draws]
    acknowledged = set(notes.read_text().splitlines())
    return {
        "events": len(stored),
        "acknowledged": len(acknowledged),
        "turns taken over": sum(bool(link.event.data.get("replaces")) for each in links.values() for link in each),
        "unfinished runs": sum(not each.signature for each in states),
        "lost events": len(acknowledged - stored),
        "runs with a lost file": sum(not is_whole(each, store) for each in links.values()),
        "repetitions counted twice": sum(number > 1 for number in scored.values()),
        "runs with a fault": sum(bool(each.faults) for each in states),
        "runs with wrong values": sum(
            [(task.values, task.verdict) for task in report(each).tasks] != [(right, "measured")] for each in states
        ),
    }


def from_each_replica(cluster: Cluster, read: Callable[[JetStreamStore], T]) -> tuple[str, dict[str, T]]:
    """The servers' version, and what a new client reads while each leads. Replicas may have drifted apart."""
    found: dict[str, T] = {}
    with closing(until(partial(cluster.open, "admin"))) as admin:
        for _ in range(50):
            if (leader := until(cluster.leader)) not in found:
                unused = cluster.settings(cache=cluster.folder / f"read-from-{leader}")
                with closing(until(partial(JetStreamStore, unused))) as store:
                    found[leader] = read(store)
            if len(found) == cluster.size:
                break
            admin.call(admin.connection.ask("STREAM.LEADER.STEPDOWN.RELAY_LOG"))
            time.sleep(1)
        return admin.connection.server["version"], found


def measure(
    folder: Path,
    runs: int,
    faults: int,
    seed: int,
    say: Callable[[str], None] = print,
    cluster: Cluster | None = None,
    crew: type[Saboteur] = Saboteur,
) -> dict[str, object]:
    chance, began = random.Random(seed), time.monotonic()
    kinds = [kind for kind, share in crew.mix.items() for _ in range(share)]
    plan = ([*crew.mix] + chance.choices(kinds, k=faults))[:faults]
    chance.shuffle(plan)
    source, tasks = study(folder, STUDY.format(seconds=0.2))
    with cluster or Cluster(folder) as cluster, Client(cluster.init().settings()) as client:
        client.store.wait_out(threading.Event())
        saboteur, options = crew(cluster, client, chance), Options(repeats=REPEATS, as_of=date(2024, 2, 1))
        for done, fault in enumerate(plan):
            while len(saboteur.runs) < runs * (done + 1) / faults:  # so that every fault meets work in progress
                saboteur.runs.append(client.submit(str(source), options, tasks=tasks))
            time.sleep(chance.uniform(0.3, 1.7))
            say(f"{done + 1}: {fault}")
            saboteur.strike(fault)
        for run in saboteur.runs:
            until(lambda run=run: client.journal.state(run).status == "finished", 600)
        seconds = time.monotonic() - began
        version, found = from_each_replica(
            cluster, lambda store: examine(store, folder / "acknowledged", saboteur.runs)
        )
    worst = {key: max(each[key] for each in found.values()) for key in next(iter(found.values()))}
    return {
        "server": version,
        "runs": runs,
        "faults": Counter(plan),
        "seconds": round(seconds),
        "replicas read": len(found),
    } | worst


FAILURES = (
    "unfinished runs",
    "lost events",
    "runs with a lost file",
    "repetitions counted twice",
    "runs with a fault",
    "runs with wrong values",
)

if __name__ == "__main__" and "ACKNOWLEDGED" in os.environ:
    from relay.frontends.cli import main

    note_acknowledged(os.environ["ACKNOWLEDGED"])
    main()
elif __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("runs", 100), ("faults", 240), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a new folder for the servers' data and logs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = measure(
            given.keep or Path(folder), given.runs, given.faults, given.seed, lambda line: print(line, file=sys.stderr)
        )
    print(json.dumps(result, indent=1))
    sys.exit(any(result[key] for key in FAILURES))

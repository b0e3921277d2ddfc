"""With the default lease: how soon a dead or paused worker loses its turn, and that a live one does not.

python ops/benchmark_takeover.py [SECONDS OF THE LONG EXECUTION]
"""

import signal
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

from local import STUDY, Cluster, study, until

from relay.client import Client
from relay.records import Options
from relay.records.roles import ROLES

OTHERS = [role for role in ROLES if role != "runner"]


def claims(client: Client, run: str) -> list[dict]:
    events = [link.event for link in client.journal.links(run)]
    return [event.data for event in events if event.source == "runner" and "worker" in event.data]


def trial(fate: signal.Signals | None, seconds: float) -> str:
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder)) as cluster,
        Client(cluster.init().settings()) as client,
    ):
        source, tasks = study(Path(folder), STUDY.format(seconds=seconds))
        cluster.spawn("bot", *OTHERS)
        first = cluster.spawn("bot", "runner")
        run = client.submit(str(source), Options(repeats=1, as_of=date(2024, 2, 1)), tasks=tasks)
        until(lambda: claims(client, run), 600)
        cluster.spawn("bot", "runner")
        time.sleep(5)
        if fate is None:
            done = until(lambda: time.sleep(1) or client.journal.state(run).executions, 2 * seconds)[0]
            taken = sum(bool(each["replaces"]) for each in claims(client, run))
            return f"A live worker's execution of {done.seconds:.0f} s was taken over {taken} times."
        first.send_signal(fate)
        began = time.monotonic()
        until(lambda: len(claims(client, run)) > 1)
        told = f"After {fate.name}, another worker had the turn in {time.monotonic() - began:.1f} s."
        if fate == signal.SIGSTOP:
            time.sleep(max(0, seconds - 5 - (time.monotonic() - began)) + 1)  # its execution has ended meanwhile
            length = client.journal.state(run).seq
            first.send_signal(signal.SIGCONT)
            time.sleep(5)
            told += f" Woken with a result in hand, the first wrote {client.journal.state(run).seq - length} events."
        return told


if __name__ == "__main__":
    for fate in (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP):
        print(trial(fate, 30), flush=True)
    print(trial(None, float(sys.argv[1]) if sys.argv[1:] else 600))

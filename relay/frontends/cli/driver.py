"""Carries a run on from the command line: in the foreground, in the background, or as a bot on NATS."""

import logging
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import FIRST_EXCEPTION, wait
from contextlib import closing, suppress
from threading import Event
from typing import TYPE_CHECKING

import typer

from relay.bot import Bot
from relay.client import Client
from relay.errors import Unavailable
from relay.frontends.cli import output
from relay.frontends.cli.progress import Progress
from relay.runtime.consent import sandbox_kind
from relay.runtime.worker import Worker, log
from relay.text import one_line

if TYPE_CHECKING:
    from relay.operations.agent import CodingAgent


def attend(client: Client, run: str, jobs: int, as_json: bool, agent: "CodingAgent | None" = None) -> None:
    """Show the run's progress until it ends or waits, then print its report and exit."""
    state = client.journal.state(run)
    if state.open and sandbox_kind(state, client.store.blobs, client.settings) != state.request.options.sandbox:
        print(
            "This run was started with --sandbox none, but nobody has allowed that on this machine, so it gets a "
            "sandbox here. "
            f"If you trust its code: relay resume {run} --sandbox none",
            file=sys.stderr,
        )

    def follow() -> None:
        with Progress(client, run, jobs) as progress, closing(client.follow(run, jobs)) as states:
            for state in states:
                progress.update(state)

    try:
        follow()
        if agent:
            from relay.operations.agent import delegate

            delegate(client, run, agent, follow, lambda line: print(one_line(line, 2000), file=sys.stderr), Event())
    except KeyboardInterrupt:
        how = "The bots go on" if client.settings.nats_url else "Stopped, and nothing is lost"
        print(f"{how}. `relay resume {run}` carries on.", file=sys.stderr)
        raise typer.Exit(130) from None
    output.conclude(client.deliver(run), as_json)


def detach(client: Client, run: str, jobs: int, as_json: bool) -> None:
    """Leave the run to a background process, or to the bots on NATS, and print its id."""
    report = client.report(client.journal.state(run))
    if not client.settings.nats_url:
        (client.settings.home / "out").mkdir(exist_ok=True)
        with (client.settings.home / "out" / f"{run}.log").open("w") as file:
            command = [sys.executable, "-P", "-m", "relay", "resume", run, "--jobs", str(jobs)]
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True)
    print(report.model_dump_json(indent=2) if as_json else run)
    print(f"`relay resume {run}` follows the run and writes its artifact.", file=sys.stderr)


def serve(client: Client, bots: Mapping[str, Bot], jobs: int) -> None:
    """Take these bots' turns from NATS until stopped, waiting whenever the server is away."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    worker = Worker(client.journal, bots, client.settings)
    client.store.wait_out(worker.stop)
    worker.announce()

    def persist() -> None:
        while not worker.stop.is_set():
            try:
                worker.serve()
            except Unavailable as error:
                log.warning("%s", error)
                worker.stop.wait(client.settings.lease_seconds)

    with worker.threads(jobs, persist) as threads:
        while True:
            with suppress(Unavailable):
                client.store.check()
                if health := client.settings.health_file:
                    health.touch()
            for ended in wait(threads, 5, FIRST_EXCEPTION).done:
                return ended.result()

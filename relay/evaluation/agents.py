"""Who makes an attempt. Each works in a folder, and leaves its answer there."""

import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from threading import Event
from typing import NamedTuple

from relay import events as ev
from relay.bot import Turn
from relay.caches import shared_uv
from relay.client import Client
from relay.errors import Stopped, Unavailable
from relay.evaluation.study import BRIEF
from relay.markdown import templates_of
from relay.models.conversation import NoAnswer, converse
from relay.models.tools import Done, Refused
from relay.records import Data, Options, Source
from relay.sandbox import Job, Mount, open_sandbox
from relay.sandbox.job import Limits, watch
from relay.sandbox.process import Family
from relay.trees import Tree
from relay.worker import Worker


class Work(NamedTuple):
    cost_usd: float | None
    log: str = ""
    run: str | None = None
    """That holds a model's calls."""


class Agent(NamedTuple):
    name: str
    work: Callable[[Client, Path, Data | None, Event], Work]


BASELINE = Agent("baseline", lambda client, folder, data, stop: Work(0.0))
"""Hands in what it was given."""


def command_agent(command: str, seconds: float) -> Agent:
    """The user's own program, with the user's rights and keys, and no sandbox."""

    def work(client: Client, folder: Path, data: Data | None, stop: Event) -> Work:
        with (
            (folder / BRIEF).open() as brief,
            subprocess.Popen(
                ["bash", "-c", command],
                cwd=folder,
                env=os.environ | ({"DATA_ROOT": data.path} if data else {}),
                stdin=brief,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            ) as process,
        ):
            limits = Limits.of(client.settings)
            family = Family(process, limits.memory)
            try:
                result = watch(family, Job([], folder, seconds), limits, stop, lambda line: None)
            finally:
                family.kill()
        if result.exit_code in (126, 127):
            raise Unavailable(f"The agent's command does not start: {result.tail[-300:]}")
        return Work(None, f"{result.tail}\n[{result.ending}, status {result.exit_code}]\n")

    return Agent(command, work)


def model_agent(options: Options, seconds: float) -> Agent:
    """A model with a shell in the sandbox. It is a bot in a run of its own, which records its calls and their cost."""

    def work(client: Client, folder: Path, data: Data | None, stop: Event) -> Work:
        empty = Source(
            name="agent", origin="agent", tree=Tree(client.store.blobs).save(), dated=date.today(), dated_by="nothing"
        )
        handoff = ev.Handoff(to="agent", step="attempt", note="Make the attempt.")
        run = client.begin(ev.RunStarted(source=empty, options=options, handoffs=(handoff,)), None)
        worker = Worker(
            client.journal, {"agent": lambda turn: attempt(turn, folder, data, seconds)}, client.settings, run
        )
        with ThreadPoolExecutor(1) as pool:
            serving = pool.submit(worker.serve)
            while (
                (state := client.journal.state(run)).status == "running" and not serving.done() and not stop.wait(0.1)
            ):
                pass
            worker.stop.set()
            serving.result()
        if stop.is_set():
            raise Stopped
        if state.outages or state.faults:  # the agent had no fair try, so this must not count as its failure
            raise Unavailable([*state.outages, *state.faults][0])
        return Work(client.report(state).cost_usd, run=run)

    return Agent(options.models["default"], work)


def attempt(turn: Turn, folder: Path, data: Data | None, seconds: float) -> ev.Outcome:
    sandbox, deadline = open_sandbox(turn.state.request.options.sandbox, turn.settings), time.monotonic() + seconds
    work, uv = Mount(folder, "/work", writable=True), Mount(shared_uv(turn.settings.cache), "/relay/uv")
    given = {"WORK": work, "UV": uv} | ({"DATA_ROOT": Mount(Path(data.path), "/relay/data")} if data else {})

    def shell(command: str) -> str | Done[None]:
        """Run a bash command in /work, and get the end of its output."""
        if (left := deadline - time.monotonic()) <= 0:
            return Done(None)
        if "\0" in command:
            raise Refused("A command cannot hold a NUL.")
        script = 'mkdir -p ~/bin && ln -sf "$UV" ~/bin/uv && cd "$WORK" && PATH=~/bin:$PATH exec bash -c "$0"'
        env = {name: sandbox.path(mount) for name, mount in given.items()}
        job = Job(["bash", "-c", script, command], turn.scratch, left, list(given.values()), env, network=True)
        result = sandbox.run(job, turn.stop)
        return f"{result.tail[-6000:]}\n[{result.ending}, status {result.exit_code}]"

    def hand_in() -> Done[None]:
        """End your work. The runner takes src/ and answer.toml as they are now."""
        return Done(None)

    system = templates_of(__package__).get_template("agent.prompt.md.j2").render()
    try:
        converse(turn, "attempt", system, (folder / BRIEF).read_text("utf-8"), [shell, hand_in])
    except NoAnswer as error:
        return ev.TurnPassed(summary=str(error), outage=None if error.over_budget else error.outage)
    return ev.TurnPassed(summary="Handed in.")

"""The agents that make attempts: the baseline, a command and a model. Each leaves its answer in its folder."""

import time
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import NamedTuple

from relay import events as ev
from relay.bot import Turn, sandbox_of
from relay.chain import sha256
from relay.client import Client
from relay.errors import Unavailable
from relay.inputs.source import no_source
from relay.models.conversation import NoAnswer, converse
from relay.models.tools import Done, Refused
from relay.operations.agent import CodingAgent
from relay.operations.evaluation.study import BRIEF
from relay.records import Data, Options
from relay.runtime.caches import shared_uv
from relay.runtime.sandbox import Job, Mount
from relay.text.templates import templates_of
from relay.workflow import ATTEMPT


class Work(NamedTuple):
    cost_usd: float | None
    log: str = ""
    run: str | None = None
    """The run that holds a model's calls."""


class Agent(NamedTuple):
    name: str
    work: Callable[[Client, Path, Data | None, Event], Work]
    terms: dict[str, str | float] = {}
    """By flag, what sets it apart from another agent of the same name."""


BASELINE = Agent("baseline", lambda client, folder, data, stop: Work(0.0))
"""Hands in what it was given."""


def command_agent(command: str, seconds: float) -> Agent:
    def work(client: Client, folder: Path, data: Data | None, stop: Event) -> Work:
        env = {"DATA_ROOT": data.path} if data else {}
        result = CodingAgent(command, seconds).work(folder / BRIEF, env, client.settings, stop)
        if result.exit_code in (126, 127):
            raise Unavailable(f"The agent's command does not start: {result.tail[-300:]}")
        return Work(None, f"{result.tail}\n[{result}]\n")

    # A command line may hold a key, and results get published.
    return Agent(command, work, {"--agent": sha256(command.encode()), "--agent-timeout": seconds})


def model_agent(options: Options, seconds: float) -> Agent:
    """A model with a shell in the sandbox. It is a bot in a run of its own, which records its calls and their cost."""

    def work(client: Client, folder: Path, data: Data | None, stop: Event) -> Work:
        start = ev.RunStarted(source=no_source("agent", client.store.blobs), options=options, handoffs=(ATTEMPT,))
        run = client.begin(start, None)
        state = client.finish(run, stop, bots={"agent": lambda turn: attempt(turn, folder, data, seconds)})
        if state.outages or state.faults:  # the agent had no fair try, so this must not count as its failure
            raise Unavailable([*state.outages, *state.faults][0])
        return Work(client.report(state).cost_usd, run=run)

    model = options.models["default"]
    return Agent(model, work, {"--model": model, "--agent-timeout": seconds, "--budget-usd": options.budget_usd})


def attempt(turn: Turn, folder: Path, data: Data | None, seconds: float) -> ev.Outcome:
    sandbox, deadline = sandbox_of(turn), time.monotonic() + seconds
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
        return f"{result.tail[-6000:]}\n[{result}]"

    def hand_in() -> Done[None]:
        """End your work. The runner takes src/ and answer.toml as they are now."""
        return Done(None)

    system = templates_of(__package__).get_template("agent.prompt.md.j2").render()
    try:
        converse(turn, "attempt", system, (folder / BRIEF).read_text("utf-8"), [shell, hand_in])
    except NoAnswer as error:
        return ev.TurnPassed(summary=str(error), outage=None if error.over_budget else error.outage)
    return ev.TurnPassed(summary="Handed in.")

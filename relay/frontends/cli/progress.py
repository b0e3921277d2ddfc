"""What a person sees on standard error while a run goes on."""

import sys
import time
from contextlib import AbstractContextManager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from relay import events as ev
from relay.client import Client
from relay.frontends.cli.forecast import forecast
from relay.report.event_summaries import gist, handed_on
from relay.state import State
from relay.text import count, one_line

BARS = 8
PATIENCE = 5


def describe(event: ev.Event) -> str:
    """An event's line in `relay log`."""
    roles = dict(handed_on(event))
    line = one_line(gist(event), 1000) + (f" -> {one_line(', '.join(roles))}" if roles else "")
    return f"{event.seq:>4} {event.time:%H:%M:%S} {one_line(event.source):<9} {line}"


def why_waiting(client: Client, state: State, handoff: ev.Handoff) -> str:
    gpu, role = state.needs_gpu(handoff), handoff.to
    able = [each for each in client.workers() if role in each.roles and (each.gpus or not gpu)]
    wanted = f"Waiting for a free {role}{' with a GPU' * gpu}"
    if able:
        return f"{wanted}: {count(len(able), 'worker')} can do it, and may be busy."
    return f"{wanted}. None is running: start `relay bot {role}`{' on a machine that has one' * gpu}."


class Progress(AbstractContextManager["Progress"]):
    """One plain line a finished turn; on a terminal, a live panel beneath them."""

    def __init__(self, client: Client, run: str, jobs: int = 1) -> None:
        self.client, self.seen, self.jobs = client, client.journal.state(run), jobs
        self.console = Console(stderr=True, highlight=False, force_terminal=sys.stderr.isatty())
        self.live = Live(console=self.console, transient=True, redirect_stdout=False)
        self.spinner, self.latest, self.since = Spinner("dots"), "", time.monotonic()
        self.warned, self.ahead = False, ""
        self.announced: set[str] = set()
        client.store.listen(run, self.hear)
        self.console.print(Text(f"Run {run}: {self.seen.request.source.name}", "bold"))
        if self.console.is_terminal:
            self.live.start()
        self.look_ahead(self.seen)

    def __exit__(self, *_: object) -> None:
        if self.console.is_terminal:
            self.live.stop()

    def hear(self, line: str) -> None:
        self.latest = one_line(line)

    def look_ahead(self, state: State) -> None:
        """The panel keeps the estimate up to date. It gets a line of its own whenever scored executions are added."""
        self.ahead = forecast(state, self.jobs, self.client.settings.probe_seconds)
        scoring = {key for key, turn in state.open.items() if turn.handoff.step == "score"}
        if self.ahead and scoring - self.announced:
            self.announced |= scoring
            self.console.print(Text(self.ahead, "bold"), soft_wrap=True)

    def update(self, state: State) -> None:
        if state.seq > self.seen.seq:
            links = self.client.journal.links(state.run, self.seen.seq, self.seen.head)
            for link in links[: state.seq - self.seen.seq]:
                if link.event.type != ev.TurnClaimed.type:
                    line = Text.assemble((f"{link.event.source:<10}", "cyan"), one_line(gist(link.event), 1000))
                    self.console.print(line, soft_wrap=True)
            self.seen, self.latest, self.since, self.warned = state, "", time.monotonic(), False
            self.look_ahead(state)
        ready = [turn for turn in state.ready.values() if turn.handoff.to != ev.USER]
        if (
            ready
            and not any(turn.claim for turn in ready)
            and time.monotonic() - self.since > PATIENCE
            and not self.warned
        ):
            self.warned = True
            self.console.print(Text(why_waiting(self.client, state, ready[0].handoff)), soft_wrap=True)
        if self.console.is_terminal:
            self.live.update(self.panel(state))

    def panel(self, state: State) -> RenderableType:
        held = [turn.handoff for turn in state.ready.values() if turn.claim]
        work = "; ".join(f"{each.to}: {each.note}" for each in held) or "waiting for the next bot"
        self.spinner.update(
            text=Text(one_line(f"{time.monotonic() - self.since:.0f} s  {work}", self.console.width - 3), "bold")
        )
        bars, repeats = Table.grid(padding=(0, 2)), state.repeats()
        scored = state.scored()
        for experiment in sorted(state.live, key=lambda each: len(scored[each.name]) >= repeats[each.name])[:BARS]:
            done, wanted = len(scored[experiment.name]), repeats[experiment.name]
            bars.add_row(
                Text(f"  {experiment.name}"), ProgressBar(wanted, done, width=25), f"{done}/{wanted} executions"
            )
        ahead = [Text(f"  {self.ahead}")] * bool(self.ahead)
        return Group(self.spinner, bars, *ahead, Text(f"  {self.latest}", "dim", no_wrap=True, overflow="ellipsis"))

"""`relay try`: shows what handing a folder back would do, on a throw-away copy of the log. Nothing is scored."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event

from relay import events as ev
from relay import workflow
from relay.artifact.evidence import observe, recorded_outputs
from relay.artifact.shipped.collect import plain
from relay.blobs import Blobs
from relay.bot import Bot, Turn, load_bots
from relay.client import Client
from relay.errors import BadInput
from relay.operations.handback.mailbox import Tried
from relay.operations.handback.submission import Unchanged, handed_back
from relay.records import Change, Data, Execution
from relay.runtime.consent import give_consent, sandbox_kind
from relay.runtime.import_guard import arrivals
from relay.runtime.machine.scratch import scratch
from relay.state import State
from relay.text import CONTROL, count, duration, one_line
from relay.trees import Tree

LOGS = ("trial0/stderr.log", "trial0/stdout.log")
TAIL, LISTED = 6000, 20
CACHE = r"""/[^\s'"]*/scratch/\w+"""
INSIDE = re.compile(
    rf"""(?P<source>\$SRC\b | (?:/relay|{CACHE})/output/(?:[\w-]+/\w+/trial\d+|\.setup/\w+)/src\b)
      | (?<![\w.])(?: (?P<artifact>(?:{CACHE})?/artifact(?=/)) | (?P<data>/relay/data\b)
                   | (?:/relay|{CACHE})/output\b(?:/[\w-]+/smoke(?:/trial\d+)?)?/? )""",
    re.VERBOSE,
)
"""Where a job sees the source, the launchers, the data and its output. With no sandbox, that is in the cache."""
MISSING_SOFTWARE = ("module", "program", "library")
"""The failures that the builder fixes during `relay try`. A search through other dates would take too long."""


def try_out(
    client: Client, state: State, folder: Path, experiment: str | None, seconds: float, stop: Event | None = None
) -> Tried:
    """`seconds` is for each execution. With no `experiment`, all that the hand-back would run is tried."""
    if experiment and experiment not in state.experiments:
        known = ", ".join(state.experiments) or "none yet"
        raise BadInput(f"There is no experiment {experiment!r}. The experiments that can be tried are: {known}.")
    try:
        change = handed_back(client.journal, state, folder, "this folder", "A try.", client.settings)
    except Unchanged:
        change = Change(kind="give", author="this folder", reason="A try.", retried=tuple(state.blocks))
    after, blobs = dry_run(client, state, change, experiment, seconds, stop or Event()), client.store.blobs
    new = {run.experiment: run for run in after.executions[len(state.executions) :]}
    stored = {name: run for name, run in after.discovered.items() if name == experiment or not experiment}
    shown = [run for name, run in (stored | new).items() if name in after.experiments]
    is_blocked = not experiment and after.blocks.keys() - after.cells.keys()
    failed = [run for run in shown if run.failure]
    endings = [ending(after, run, blobs, run.experiment in new) for run in (failed or shown)[-3:]]
    parts = ["\n".join(task_forecasts(after, blobs)), *endings]
    text = CONTROL.sub("", "\n\n".join(filter(None, parts)))
    return Tried(with_users_paths(text, folder, after.request.data), not failed and not is_blocked)


def with_users_paths(text: str, folder: Path, data: Data | None) -> str:
    """The text with the sandbox's paths replaced by the user's. Output files are thrown away, so keep only names."""
    places = {"source": str(folder / "src"), "artifact": str(folder), "data": data.path if data else "the data folder"}
    return INSIDE.sub(lambda found: places.get(found.lastgroup or "", "" if found[0][-1] == "/" else "."), text)


def dry_run(client: Client, state: State, change: Change, only: str | None, seconds: float, stop: Event) -> State:
    """The run as it would stand after the change, just before its scored executions. No model is asked."""
    blobs, known = client.store.blobs, len(state.executions)

    def until_scoring(bot: Bot) -> Bot:
        def take_turn(turn: Turn) -> ev.Outcome:
            handoff, now = turn.handoff, turn.state
            if handoff.step in ("score", workflow.REREAD.step, workflow.CHECK_RUNS.step) or handoff.to == "distiller":
                return ev.TurnPassed()
            if (handoff.to, handoff.step) == ("builder", "mend"):
                failure = workflow.last_failure(now, handoff.experiment)
                if failure.kind not in MISSING_SOFTWARE and not failure.step:
                    owners = workflow.owners_after(failure, handoff)
                    return ev.TurnPassed(result="not mended" if owners else "", experiment=handoff.experiment)
            elif only in now.experiments and workflow.is_step(handoff, workflow.TRY):
                last = next((run for run in reversed(now.executions[known:]) if run.experiment == only), None)
                if only in now.discovered or (last and not last.failure):
                    return ev.TurnPassed(result="all tried")
                if last and last.inputs == now.inputs(now.experiments[only or ""]):
                    return ev.TurnPassed()
                turn = replace(turn, handoff=handoff.model_copy(update={"experiment": only}))
            return bot(turn)

        return take_turn

    with (
        scratch(client.settings.cache) as home,
        Client(client.settings.model_copy(update={"home": home, "nats_url": None})) as copy,
    ):
        copy.store.blobs = blobs
        for link in client.journal.links(state.run)[: state.seq]:
            copy.store.append(state.run, link.event.seq, link.raw)
        if sandbox_kind(state, blobs, client.settings) == "none":
            give_consent(copy.settings, state.run, arrivals(blobs, state.run))
        options = state.request.options.model_copy(update={"models": {}, "timeout": seconds})
        copy.journal.append(
            state.run, ev.USER, ev.RunForked(parent=state.run, head=state.head, attempts=0, options=options)
        )
        copy.change(state.run, change)
        return copy.finish(state.run, stop, bots={role: until_scoring(bot) for role, bot in load_bots().items()})


def task_forecasts(state: State, blobs: Blobs) -> Iterator[str]:
    """What would become of each task. Whether a table's cell was placed depends on published values, so is not told."""
    alike: dict[str, list[str]] = {}
    cells = {name for name in state.cells if not (state.tasks[name].pattern or state.tasks[name].key)}
    if cells:
        yield f"{count(len(cells), 'value')} of the paper's tables will be sought in the output after the hand-back."
    for task, block in (each for each in state.blocks.items() if each[0] not in cells):
        choices = "".join(f"\n  Offered: {each}" for each in (block.question.choices if block.question else ()))
        alike.setdefault(f"{block.verdict}. {block.reason}{choices}", []).append(task)
    for text, tasks in list(alike.items())[:LISTED]:
        yield f"{one_line(', '.join(tasks), 200)} would be {text}"
    for each in state.live:
        if run := state.discovered.get(each.name):
            evidence = Tree.load(blobs, run.evidence)
            found, _ = observe(each.rules, recorded_outputs(run, evidence, evidence.read))
            for task in [task for task in state.unblocked(each) if task in found and task not in cells][:LISTED]:
                place, conflict = found[task].places[-1], each.rules[task].conflict
                line = one_line(evidence.text(place.file).split("\n")[place.line - 1], 200)
                where = f"{place.file.removeprefix('trial0/')}, line {place.line}"
                but = f"\n  But: {conflict}" * bool(conflict)
                yield f"{task} would be read as {place.text} from {where}: {line}{but}"
    # A concern is the free text of a model that has seen the paper.
    for doubt in (each for each in state.all_doubts if each.id not in state.approved and each.kind != "concern"):
        yield f"{', '.join(doubt.tasks[:5])} would need approval: {doubt.detail}"


def ending(state: State, run: Execution, blobs: Blobs, is_new: bool) -> str:
    """The end of an execution's output, with its command and how it ended."""
    evidence, command = Tree.load(blobs, run.evidence), state.experiments[run.experiment].shown
    logs = (evidence.read(name)[-TAIL:] if name in evidence else b"" for name in LOGS)
    errors, printed = (re.sub(r".*\r", "", plain(each)) for each in logs)  # a progress bar redraws its line
    if run.failure:
        text = f"{printed[-TAIL // 3 :]}{run.failure.context[-TAIL:] or run.failure.message}".rstrip() + "\n"
    else:
        text = errors[-TAIL // 6 :] + printed
    how = f"ended with status {run.exit_code}" if run.ending == "exited" else f"was stopped at the {run.ending} limit"
    when = "ran" if is_new else "is unchanged, and was not run again. Earlier it ran"
    return f"{run.experiment} {when} `{command}` for {duration(run.seconds)}:\n{text}\nIt {how}."

"""What the bridge says. All of it is derived from the log, so it comes out the same after a restart."""

from collections.abc import Iterator, Sequence

from relay import events as ev
from relay.report import TaskReport, dollars, report, table_row
from relay.state import State
from relay.text import count, one_line

MILESTONES, SHOWN = 6, 15
HELP = """To start a run, mention me with a repository's https URL, and a paper or a tasks file, linked or attached.
To follow a run here, mention me with its id. In a run's thread:
status: where it stands
why TASK: why a task got its verdict
answer TEXT: answer the open question (answer q2 TEXT, if there are several); a bare number or skip works too
take: how to get the run's files, to repair the code yourself
cancel: stop it for good"""
ENCRYPTED = (
    "This room is encrypted, and I cannot read encrypted messages, so I will not answer here. To use me, make a room "
    "without encryption, invite me, and have its id added to RELAY_CHAT_ROOMS."
)


def status(state: State) -> str:
    holders = ", ".join(dict.fromkeys(turn.handoff.to for turn in state.ready.values()))
    repeats = state.repeats()
    done, wanted = sum(map(len, state.scored().values())), sum(repeats[each.name] for each in state.live)
    where = f"Current turn: {holders}." if state.status == "running" else ""
    counted = f"Finished {done} of {count(wanted, 'scored execution')}." if wanted else ""
    return " ".join(
        filter(None, [f"Run {state.run} of {state.request.source.name} is {state.status}.", where, counted])
    )


def milestones(events: Sequence[ev.Event]) -> Iterator[tuple[str, str]]:
    """A line for the plan, the environment and each repair, each with its key. The status covers the rest."""
    seen: list[str] = []
    for event in events:
        first = event.type in (ev.Planned.type, ev.EnvironmentBuilt.type) and event.type not in seen
        if (first or event.type == ev.CodeRepaired.type) and len(seen) < MILESTONES:
            seen.append(event.type)
            following = next((each["to"] for each in event.data["handoffs"] if not each["waits"]), "reviewer")
            yield f"event-{event.seq}", f"{event.source} → {following}: {one_line(event.data['summary'], 400)}"


def questions(state: State) -> Iterator[tuple[str, str]]:
    for name, (question, tasks) in list(state.unanswered.items())[:SHOWN]:
        choices = [f"{number}. {one_line(label, 600)}" for number, label in enumerate(question.choices, 1)]
        how = f"Reply `answer {name} {'NUMBER' if choices else 'TEXT'}`, or `answer {name} skip`."
        reason = state.blocks[tasks[0]].reason if tasks[0] in state.blocks else ""
        text = question.text if reason in question.text else f"{reason} {question.text}"
        yield name, "\n".join([f"Question {name}. {one_line(text, 1200)}", *choices, how])


def line(task: TaskReport) -> str:
    row = table_row(task)
    published = f"Published {task.published_text}" if task.published_text else "No published value"
    measured = f"measured {row['Mean']}" if task.values else "nothing measured"
    return one_line(f"{task.id}: {row['Verdict']}. {published}, {measured}.")


def ending(state: State, viewer: str) -> str:
    summary = report(state)
    more = [f"And {len(summary.tasks) - SHOWN} more."] * (len(summary.tasks) > SHOWN)
    faults = [f"Failed check: {one_line(each)}" for each in summary.failed_checks[:2]]
    link = [f"Evidence: {viewer.rstrip('/')}/runs/{state.run}"] * bool(viewer)
    first = f"Run {state.run} is {state.status}."
    first += f" Cost of language models: {dollars(summary.cost_usd)}." * bool(state.calls)
    return "\n".join([first, *link, *map(line, summary.tasks[:SHOWN]), *more, *faults])


def why(state: State, name: str) -> str:
    tasks = report(state).tasks
    found = [task for task in tasks if task.id.lower() == name.lower() or (not name and len(tasks) == 1)]
    if not found:
        names = one_line(", ".join(task.id for task in tasks), 1000)
        return f"Say `why` and one of: {names}." if tasks else "This run has no task to explain."
    task = found[0]
    scored, interval = count(len(task.values), "scored execution"), table_row(task)["Interval"].removesuffix("*")
    spread = " (the spread is unknown)" * (not task.spread_known)
    measured = f"{scored} gave the interval {interval}{spread}, and the audit is {task.audit_text or 'still to come'}."
    lines = line(task), measured if task.values else "", task.reason, task.next_step and f"Next: {task.next_step}"
    return "\n".join(one_line(each, 1200) for each in lines if each)


def take(state: State) -> str:
    if state.status == "running":
        return "The bots are still at work. Say `take` again when the run is waiting or finished."
    return (
        f"On a machine that has this run: relay take {state.run} --out work\n"
        "Read work/HANDOFF.md, make your edits, and hand them back with: relay give work -m REASON"
    )

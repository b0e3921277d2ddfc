"""What the bridge says. All of it is derived from the log, so it comes out the same after a restart."""

from collections.abc import Iterator, Sequence

from relay import events as ev
from relay.report import TaskReport, cells, dollars, report
from relay.state import State
from relay.text import one_line

MILESTONES, SHOWN = 6, 15
HELP = """To start a run, mention me with a repository's https URL, and a paper or a tasks file, linked or attached.
To follow a run here, mention me with its id. In a run's thread:
status: where it stands
why TASK: why a task got its verdict
answer TEXT: answer the open question (answer q2 TEXT, if there are several); a bare number or skip works too
take: how to mend it yourself
cancel: stop it for good"""
ENCRYPTED = (
    "This room is encrypted, and I cannot read encrypted messages, so I will not answer here. To use me, make a room "
    "without encryption, invite me, and have its id added to RELAY_CHAT_ROOMS."
)


def status(state: State) -> str:
    holders = ", ".join(dict.fromkeys(turn.handoff.to for turn in state.ready.values()))
    repeats = state.repeats()
    done, wanted = sum(map(len, state.scored().values())), sum(repeats[each.name] for each in state.live)
    where = f"The baton is with: {holders}." if state.status == "running" else ""
    counted = f"{done} of {wanted} scored runs are in." if wanted else ""
    return " ".join(
        filter(None, [f"Run {state.run} of {state.request.source.name} is {state.status}.", where, counted])
    )


def milestones(events: Sequence[ev.Event]) -> Iterator[tuple[str, str]]:
    """The handoffs that matter, each with its key. The status message stands for the rest."""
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
    row = cells(task)
    return one_line(f"{task.id}: {row['Verdict']}. Published {row['Published']}, measured {row['Mean']}.")


def ending(state: State, viewer: str) -> str:
    summary = report(state)
    more = [f"And {len(summary.tasks) - SHOWN} more."] * (len(summary.tasks) > SHOWN)
    faults = [f"Failed check: {one_line(each)}" for each in summary.failed_checks[:2]]
    link = [f"Evidence: {viewer.rstrip('/')}/runs/{state.run}"] * bool(viewer)
    first = f"Run {state.run} is {state.status}. Models cost {dollars(summary.cost_usd)}."
    return "\n".join([first, *link, *map(line, summary.tasks[:SHOWN]), *more, *faults])


def why(state: State, name: str) -> str:
    tasks = report(state).tasks
    found = [task for task in tasks if task.id.lower() == name.lower() or (not name and len(tasks) == 1)]
    if not found:
        return (
            f"Say `why` and one of: {one_line(', '.join(task.id for task in tasks), 1000) or 'no task is known yet'}."
        )
    task, row = found[0], cells(found[0])
    measured = (
        f"{row['Runs']} runs gave the interval {row['Interval']}, and the audit is {task.audit_text or 'to come'}."
        if task.values
        else ""
    )
    advice = task.next_step and f"Next: {task.next_step}"
    return "\n".join(one_line(each, 1200) for each in (line(task), measured, task.reason, advice) if each)


def take(state: State) -> str:
    if state.status == "running":
        return "The bots are still at work. It can be taken once it waits or has finished."
    return (
        f"On a machine with this store: relay take {state.run} --out mend\n"
        "Start with mend/HANDOFF.md, and hand it back with: relay give mend -m REASON"
    )

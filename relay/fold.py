"""The fold: a run's state is a pure function of its events."""

from dataclasses import replace
from typing import TypeVar, cast

from pydantic import ValidationError

from relay import events as ev
from relay import workflow
from relay.chain import Link
from relay.errors import unreadable
from relay.records import Change, Execution, Question, Repair
from relay.state import Open, State

T = TypeVar("T")
OUTCOMES = frozenset(ev.Outcome.__subclasses__())
FIXED = {"id", "metric", "unit", "dataset", "where", "seeds", "statistic"}
"""What a task measures."""


class Rejected(Exception):
    """The event is not allowed in this state of the run."""


def fold(state: State, link: Link) -> State:
    """The state after one more event. An event that is not allowed stays in the log and changes nothing."""
    try:
        return step(state, link)
    except Rejected as error:
        fault = f"Event {link.event.seq} was rejected: {error}."
        return state.but(seq=link.event.seq, head=link.digest, faults=(*state.faults, fault))
    except Exception as error:
        raise unreadable(state.run, error) from error


def step(state: State, link: Link) -> State:
    """Like `fold`, but raises `Rejected`, so that a writer finds out before it appends."""
    event = link.event
    turn = state.claims.get(event.cause or "")
    # A type from a later version or another bot is skipped, but the turn that it ends must still hand on.
    kind = ev.PAYLOADS.get(event.type, ev.TurnPassed if turn and "handoffs" in event.data else None)
    if kind is None:
        return state.but(seq=event.seq, head=link.digest)
    try:
        data = kind.model_validate(event.data)
    except ValidationError as error:
        raise Rejected(f"its data is not a valid {event.type} ({error.errors()[0]['msg']})") from None
    if data.owner not in (None, event.source):
        raise Rejected(f"only the {data.owner} may append {event.type}")
    # Nearly all events are claims and outcomes, and each test of a model's class that fails is slow.
    if type(data) is ev.TurnClaimed:
        return claimed(state, link, data)
    if kind in OUTCOMES:
        return ended(state, link, held(state, event, turn), cast(ev.Outcome, data))
    if isinstance(data, ev.ChatPosted):
        posted = state.threads.get(data.thread.root, (None, {}))[1] | {data.key: data.message}
        threads = state.threads | {data.thread.root: (data.thread, posted)}
        return state.but(seq=event.seq, head=link.digest, threads=threads)
    revision, state = state.revision, state.but(seq=event.seq, head=link.digest, revision=event.seq)

    match data:
        case ev.RunStarted():
            if event.seq != 1:
                raise Rejected("the run has started already")
            return started(state.but(began=event.time, open=opened(event, data.handoffs)), data)
        case ev.RunChanged():
            if state.cancelled or (data.basis is not None and data.basis < revision):
                raise Rejected("the run was cancelled" if state.cancelled else "the run has moved on since")
            return woken(brought(state, data.change), event)
        case ev.RunForked():
            start = state.request.model_copy(update={"options": data.options})
            released = {key: Open(each.handoff) for key, each in state.open.items()}
            return state.but(fork=data, start=start, began=event.time, open=released, claims={}, threads={})
        case ev.RunCancelled():
            if not state.open:
                raise Rejected(f"the run is {state.status}")
            return state.but(cancelled=True, open={}, claims={})

    turn = held(state, event, turn)
    if isinstance(data, ev.ModelCalled):
        return state.but(calls=(*state.calls, data.call))
    if isinstance(data, ev.Probed):
        return state.but(probes=(*state.probes, data.execution))
    assert isinstance(data, ev.TurnReleased)
    errors = state.open[turn].errors + (data.reason,) * bool(data.traceback)
    free = replace(state.open[turn], claim=None, errors=errors)
    return state.but(open=state.open | {turn: free}, claims=without(state.claims, event.cause))


def held(state: State, event: ev.Event, turn: str | None) -> str:
    """The key of the turn, if the event's author holds it."""
    if turn is None or state.open[turn].handoff.to != event.source:
        raise Rejected("its author does not hold the turn")
    return turn


def ended(state: State, link: Link, turn: str, data: ev.Outcome) -> State:
    """The state after a turn's outcome: that turn is closed, and the next ones are open."""
    event, handoff = link.event, state.open[turn].handoff
    served = workflow.serves_request(handoff)
    if isinstance(data, ev.Planned) and not workflow.is_blind(handoff):
        raise Rejected("a turn that has seen the published values cannot change the plan")
    state = state.but(
        seq=event.seq,
        head=link.digest,
        revision=event.seq,
        open=without(state.open, turn) | opened(event, data.handoffs),
        claims=without(state.claims, event.cause),
    )
    state = state if type(data) is ev.TurnPassed else changed(state, data)
    if state.whole and (names := workflow.stopped(state, handoff, data)):
        state = state.but(stopped=state.stopped | dict.fromkeys(names, data.summary))
    if data.doubts is not None:
        state = state.but(doubts=state.doubts | {event.source: data.doubts})
    if data.blocks or data.ambiguities or data.requests or data.outage or served:
        state = state.but(
            blocks={block.task: block for block in data.blocks} | state.blocks,
            questions=asked(state, data),
            ambiguities=state.ambiguities + data.ambiguities,
            requests=state.requests[served:] + data.requests,
            outages=(*state.outages, data.outage) if data.outage else state.outages,
        )
    return woken(state, event)


def started(state: State, data: ev.RunStarted) -> State:
    state = state.but(
        start=data, code=data.source.tree, threads={data.thread.root: (data.thread, {})} if data.thread else {}
    )
    if attempt := data.attempt:
        # The planner renders the launchers before anything runs.
        plan = ev.Planned(experiments=attempt.experiments, tree=data.source.tree)
        return state.but(plan=plan, environments=tuple(filter(None, [attempt.environment])), repairs=attempt.repairs)
    if not (original := data.original):
        return state
    return state.but(
        tasks={task.id: task for task in original.tasks},
        published=original.published,
        plan=ev.Planned(experiments=original.experiments, tree=original.launchers),
        environments=(original.environment,),
        repairs=original.repairs,
        doubts={ev.USER: original.doubts},
        blocks={block.task: block for block in original.blocks},
    )


def brought(state: State, change: Change) -> State:
    """The state with a person's edits, answer or approval added."""
    if change.question and change.question not in state.unanswered:
        raise Rejected(f"no question {change.question} is open")
    authors = state.approvable
    if any(authors.get(patch, change.author) == change.author for patch in change.approves):
        raise Rejected("a repair or a choice must be approved by someone other than its author")
    start, options = state.request, state.request.options
    if change.budget_usd is not None:
        options = options.model_copy(update={"budget_usd": change.budget_usd})
    if change.models is not None:
        options = options.model_copy(update={"models": change.models})
    start = start.model_copy(update={"options": options, "data": change.data or start.data})
    return state.but(start=start, changes=(*state.changes, change))


def woken(state: State, event: ev.Event) -> State:
    """Give intake a turn for a person's new changes, once no bot is at work."""
    if len(state.changes) == state.adopted[1] or state.status == "running":
        return state
    return state.but(
        open=opened(event, (workflow.AMEND,)), seal=None, signature=None, adopted=(state.adopted[1], len(state.changes))
    )


def asked(state: State, data: ev.Outcome) -> dict[str, tuple[Question, tuple[str, ...]]]:
    """The questions, with those that the outcome adds. Tasks that one event stops with the same question share it."""
    new: dict[str, tuple[Question, tuple[str, ...]]] = {}
    # A log from before outcomes had results numbers only the questions that its run waited for.
    for block in data.blocks if data.result or state.request.options.ask else ():
        if block.question and block.task not in state.blocks:
            tasks = new.get(key := block.question.model_dump_json(), (None, ()))[1]
            new[key] = block.question, (*tasks, block.task)
    again = {task for _, tasks in new.values() for task in tasks if data.result}
    answered = {change.question for change in state.changes}
    older = {
        name: (question, tuple(task for task in tasks if name in answered or task not in again))
        for name, (question, tasks) in state.questions.items()
    }
    return older | {f"q{number}": each for number, each in enumerate(new.values(), len(state.questions) + 1)}


def opened(event: ev.Event, handoffs: tuple[ev.Handoff, ...]) -> dict[str, Open]:
    return {f"{event.seq}.{index}": Open(handoff) for index, handoff in enumerate(handoffs)}


def claimed(state: State, link: Link, data: ev.TurnClaimed) -> State:
    event, key = link.event, link.event.cause or ""
    turn = state.if_ready(key)
    if turn is None or turn.handoff.to != event.source:
        raise Rejected(f"no handoff {key} is ready for the {event.source}")
    if turn.claim != data.replaces:
        raise Rejected("another worker claimed the turn first")
    taken = Open(turn.handoff, event.id, turn.errors, turn.deaths + bool(turn.claim))
    return state.but(
        seq=event.seq,
        head=link.digest,
        revision=event.seq,
        open=state.open | {key: taken},
        claims=without(state.claims, turn.claim) | {event.id: key},
    )


def without(entries: dict[str, T], key: str | None) -> dict[str, T]:
    rest = entries.copy()
    rest.pop(key or "", None)
    return rest


def commands(plan: ev.Planned | None) -> dict[str, str]:
    return {each.name: each.command for each in (*plan.tried, *plan.experiments)} if plan else {}


def reread(state: State, data: ev.Reread) -> tuple[Execution, ...]:
    runs, missing = list(state.executions), state.unread()
    for index in data.observations.keys() | data.unread.keys():
        values, unread = data.observations.get(index, {}), data.unread.get(index, {})
        if (values.keys() | unread.keys()) - set(missing.get(index, ())):
            raise Rejected("only a value that a scored execution still lacks can be added to it")
        run = runs[index]
        runs[index] = run.model_copy(update={"observations": run.observations | values, "unread": run.unread | unread})
    return tuple(runs)


def outdates(repair: Repair, run: Execution, state: State) -> bool:
    """Whether a repair may move the values in this output, as one to a file that it read can, in any experiment."""
    is_located = bool(state.plan and run.experiment in state.plan.read_from and repair.diff)
    is_used = run.read is None or any(f"+++ b/{path}\n" in repair.diff for path in run.read)
    return repair.experiment in (run.experiment, "") or (is_located and is_used)


def changed(state: State, data: ev.Outcome) -> State:
    """The state with what an outcome has made, such as tasks, a plan, an environment or an execution."""
    match data:
        case ev.TasksFrozen():
            if state.published or any(run.purpose == "scored" for run in state.executions):
                raise Rejected("the tasks are already fixed")
            tasks = {task.id: task for task in data.tasks}
            state = state.but(whole=data.whole, cells=data.cells, tables=data.tables)
            return state.but(tasks=tasks, first_tasks=tasks, published=data.published, licence=data.licence, outages=())
        case ev.TasksAmended():
            for task in data.tasks:
                if task.id not in state.tasks or task.model_dump(include=FIXED) != state.tasks[task.id].model_dump(
                    include=FIXED
                ):
                    raise Rejected("what a task measures cannot be changed")
            return state.but(
                tasks=state.tasks | {task.id: task for task in data.tasks},
                amended=frozenset(task.id for task in data.tasks),
                blocks={task: block for task, block in state.blocks.items() if task not in data.retried},
                outages=(),
                tries_from=len(state.executions),
                stopped={} if any(each.kind == "give" or each.data for each in state.adopting) else state.stopped,
            )
        case ev.Planned():
            old, new = (commands(plan) for plan in (state.plan, data))
            kept = {name: run for name, run in state.discovered.items() if old.get(name) == new.get(name)}
            lifted = set(data.retried)
            return state.but(
                plan=data,
                discovered=kept,
                stopped={name: why for name, why in state.stopped.items() if old.get(name) == new.get(name)},
                amended=frozenset(),
                blocks={task: block for task, block in state.blocks.items() if task not in lifted},
                questions={
                    name: (question, tuple(task for task in tasks if task not in lifted))
                    for name, (question, tasks) in state.questions.items()
                },
            )
        case ev.Placed():
            return state.but(placed=data)
        case ev.Compared():
            return state.but(compared=data)
        case ev.EnvironmentBuilt():
            return state.but(environments=(*state.environments, data.environment))
        case ev.CodeRepaired():
            kept = {name: run for name, run in state.discovered.items() if not outdates(data.repair, run, state)}
            return state.but(code=data.tree, repairs=(*state.repairs, data.repair), discovered=kept)
        case ev.Executed(execution=run):
            if run.purpose == "probe" or (run.purpose != "scored" and run.observations):
                raise Rejected("only a scored execution has values")
            if run.purpose == "scored" and any(
                (old.purpose, old.inputs, old.repetition) == ("scored", run.inputs, run.repetition)
                for old in state.executions
            ):
                raise Rejected("that scored execution is in the log already")
            if run.purpose == "discovery" and not run.failure:
                state = state.but(discovered=state.discovered | {run.experiment: run})
            # An audit speaks only for the evidence that it saw.
            return state.but(executions=(*state.executions, run), audits={})
        case ev.Reread():
            return state.but(executions=reread(state, data), audits={})
        case ev.Reviewed():
            return state.but(reviews=(*state.reviews, data))
        case ev.Audited():
            return state.but(audits=data.audits)
        case ev.Distilled():
            return state.but(guide=data.tree)
        case ev.Packaged():
            return state.but(package=data)
        case ev.Sealed():
            return state.but(seal=data, sealed_at=state.seq, sealed_head=state.head)
        case ev.Signed():
            return state.but(signature=data)
        case ev.TurnAbandoned():
            return state.but(faults=(*state.faults, data.summary))
    return state

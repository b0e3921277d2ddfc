"""The workflow: which bot comes next, how often each loop may turn, and what follows when a bot gives up.

A bot ends its turn with an outcome, whose `result` says what happened. `TABLE` maps the bot and that result to the next
handoffs. A handoff asks one bot for one step, and a run is finished when no handoff is open. A bot of another package
may name its `handoffs` itself. When nothing goes wrong, a run takes these steps:

    intake      FREEZE          records the tasks, which cannot then change unnoticed
    planner     PLAN            finds a command for each task; each command is an experiment
    reviewer    CHECK_PLAN      checks those commands
    builder     BUILD           builds the environment
    runner      TRY             executes each experiment once, unscored
    planner     READ            finds each task's value in that output, or asks the user
    reviewer    RELEASE         checks the plan again, and lets the scored executions start
    runner      (ev.scoring)    executes each experiment five times by default, each in a turn of its own
    reviewer    CHECK_RUNS      checks that every execution gave a value
    auditor     AUDIT           checks that the values were really measured
    distiller   DISTIL          writes the guide
    packager    PACKAGE         assembles the artifact, and shows that it runs
    reviewer    CHECK_PACKAGE   checks the artifact
    packager    SEAL, SIGN      records the hash of each file, and signs the event log

A failed execution goes to each bot that may repair its kind of failure (`OWNER`): the builder for a missing package,
the repairer for a wrong path. A repair leads back to TRY. A bot that has none says "not mended", and the last such bot
says "stopped": the experiment's tasks are blocked, and the run goes on with the others.

A bot that keeps crashing is given up (`give_up`). A person's edits or answer enter at AMEND, even after the end; the
run then does what is still owed, and makes a new artifact. `reproduction` starts a run from an artifact: the runner
installs its environment and scores it, the auditor ends the run, and nothing is planned or repaired.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from relay import events as ev
from relay.records import AS_DOCUMENTED, Block, Experiment, Failure
from relay.records.base import FEW_REPEATS, Repeats
from relay.records.roles import BLIND
from relay.state import State

# The bound on each loop. The bot that would go round again checks it, and gives another result instead.
MAX_CANDIDATES = 3
"""Commands that are tried for one task ("next candidate")."""
MAX_PROGRAMS = 40
"""Documented programs that are run for a whole paper."""
MAX_FAILURES = 16
"""Failed executions of one experiment, whoever repairs them ("failed", "repetition failed")."""
MAX_ENVIRONMENTS = 12
"""Environments in which one experiment is tried ("built")."""
MAX_MODEL_REPAIRS = 8
"""Repairs that a model may make to one experiment."""
MAX_REQUESTS = 2
"""Times that the planner may ask for code that prints a value ("code needed")."""
MAX_PLANS = 3
"""Commands that a model may choose for one task ("plan questioned")."""
MAX_OBJECTIONS = 3
"""Times that the reviewer's model may send the plan back before the scored executions ("sent back")."""
MAX_PACKAGINGS = 2
"""Times that the artifact is assembled, if the reviewer finds it faulty ("package faulty")."""
MAX_ERRORS = 3
"""Exceptions in one turn, after which the worker calls `give_up`."""
MAX_DEATHS = 20
"""Times that a turn's worker may be killed, after which the next one calls `give_up`."""

WHOLE_PROOF_SECONDS = 60
"""To show that an artifact runs, an experiment this short is executed whole. A longer one only has to start well."""


def step(name: str, note: str, waits: bool = False) -> ev.Handoff:
    """A handoff to `role/step`. People see the note. One that `waits` is ready when all the others are done."""
    role, _, what = name.partition("/")
    return ev.Handoff(to=role, step=what, note=note, waits=waits)


FREEZE = step("intake/freeze", "Record the tasks.")
AMEND = step("intake/amend", "Take in the hand-back or the answer.")
PLAN = step("planner/plan", "Find each task's command.")
ADJUST = step("planner/adjust", "Put this in the launcher.")
READ = step("planner/read", "Find each value in the output.")
REPLAN = step("planner/replan", "")
"""The planner's model looks again at a command that another bot has questioned."""
PLACE = step("planner/place", "Find the paper's tables in the output.")
CHECK_PLAN = step("reviewer/plan", "Check the plan.")
RELEASE = step("reviewer/release", "Check the plan before the scored executions.")
CHECK_RUNS = step("reviewer/runs", "Check the scored executions, once all have ended.", waits=True)
COMPARE = step("reviewer/figures", "Put each figure beside the paper's.")
CHECK_PACKAGE = step("reviewer/package", "Check the artifact.")
BUILD = step("builder/build", "Build the environment of the code's date.")
PIN = step("builder/freeze", "Record the downloads, so that scored executions need no network.")
RETHINK = step("builder/think", "")
"""The builder's model changes the packages."""
TRY = step("runner/smoke", "Try the experiments.")
REREAD = step("runner/reread", "Read the new values from the stored outputs.")
EXTEND = step("runner/extend", "See which experiments need more executions, once all have ended.", waits=True)
"""Only in a reproduction with `--repeats auto`. In any other run, CHECK_RUNS sees to that."""
ADOPT = step("repairer/adopt", "Take in any edits to the code.")
WRITE = step("repairer/write", "")
"""The repairer's model adds code that prints a value."""
AUDIT = step("auditor/audit", "Trace each value to its execution.")
DISTIL = step("distiller/distil", "Write the guide.")
PACKAGE = step("packager/package", "Assemble the artifact, and run it from a clean shell.")
SEAL = step("packager/seal", "Record the hash of each of the artifact's files.")
SIGN = step("packager/sign", "Sign the event log.")
ANSWER = step(f"{ev.USER}/answer", "Only an answer can take the run further.")
ATTEMPT = step("agent/attempt", "Make the attempt.")
"""Only in an evaluation, where the agent is outside the relay."""


class Ended(NamedTuple):
    """A turn, as it ends."""

    state: State
    """Before its outcome."""
    handoff: ev.Handoff
    outcome: ev.Outcome


class Computed(NamedTuple):
    """Handoffs that depend on the run."""

    to: str
    """For the diagram only: the bots that they may go to, in no order."""
    handoffs: Callable[[Ended], list[ev.Handoff]]


def about(handoff: ev.Handoff) -> Computed:
    """For the experiment that the outcome names. Where the step has no note, the summary is one."""

    def made(ended: Ended) -> list[ev.Handoff]:
        note = handoff.note or ended.outcome.summary
        return [handoff.model_copy(update={"experiment": ended.outcome.experiment, "note": note})]

    return Computed(handoff.to, made)


def last_failure(state: State, experiment: str | None) -> Failure:
    return next(run.failure for run in reversed(state.executions) if run.experiment == experiment and run.failure)


def owners_after(failure: Failure, asked: ev.Handoff) -> tuple[str, ...]:
    """Those who have yet to be asked to repair a failure."""
    name = f"{asked.to}/{asked.step}"
    return failure.owners[failure.owners.index(name) + 1 :] if name in failure.owners else failure.owners


def to_owner(ended: Ended) -> list[ev.Handoff]:
    """There is always one left: a bot that has nobody after it says "stopped" instead."""
    state, handoff, outcome = ended
    just_now = outcome.execution.failure if isinstance(outcome, ev.Executed) else None
    failure = just_now or last_failure(state, outcome.experiment)
    repair = step(owners_after(failure, handoff)[0], f"Repair {outcome.experiment}: {failure.message}")
    return [repair.model_copy(update={"experiment": outcome.experiment})]


def repetitions(experiment: Experiment, repeats: int) -> list[int]:
    """The numbers of the scored executions that an experiment needs, with one more if the authors fix another seed."""
    if experiment.documented_repetition(repeats) == AS_DOCUMENTED:
        return [*range(repeats), AS_DOCUMENTED]
    return list(range(repeats))


def owed(state: State, stopped: tuple[Block, ...] = ()) -> list[ev.Handoff]:
    """The scored executions that are yet to be made."""
    done, repeats, blocked = state.scored(documented=True), state.repeats(), {block.task for block in stopped}
    return [
        ev.scoring(each.name, repetition)
        for each in state.live
        if set(state.unblocked(each)) - blocked
        for repetition in repetitions(each, repeats[each.name])
        if repetition not in (run.repetition for run in done[each.name])
    ]


def further(state: State) -> list[ev.Handoff]:
    """With `--repeats auto`, the scored executions that are owed because the first two differ."""
    if state.request.options.repeats != "auto":
        return []
    ran = {
        name
        for name, runs in state.scored().items()
        if sum(not run.failure for run in runs) == len(runs) == FEW_REPEATS
    }
    return [each for each in owed(state) if each.experiment in ran]


def why_further(more: list[ev.Handoff]) -> str:
    names = ", ".join(dict.fromkeys(each.experiment or "" for each in more))
    if not more:
        return "No more executions are needed."
    return f"The first two executions of {names} differ, so three more follow."


def to_scoring(ended: Ended) -> list[ev.Handoff]:
    """A task whose question was answered after its experiment was scored is read from the stored output."""
    executions = owed(ended.state, ended.outcome.blocks)
    return [*executions, REREAD] if ended.state.unread() else executions


def after_audit(ended: Ended) -> list[ev.Handoff]:
    """Wait for the user if `--ask` says so. Otherwise the bots of `--also` have their turns, and then the distiller."""
    state = ended.state
    if state.only_measures:  # a reproduction, or an attempt in an evaluation
        return []
    has_new_changes = len(state.changes) > state.adopted[1]  # they came during the run, and AMEND will take them
    if (state.request.options.ask and state.unanswered) or has_new_changes:
        return [ANSWER]
    guests = [step(f"{role}/inspect", "The audit is done.") for role in state.request.options.also]
    return [*guests, DISTIL.model_copy(update={"waits": bool(guests)})]


OWNER = Computed("repairer builder runner", to_owner)
"""The next of the bots that may repair the failure. bots/runner/failures.toml lists them for each kind."""
FURTHER = Computed("runner", lambda ended: further(ended.state))
LAST_AUDIT = AUDIT.model_copy(update={"waits": True})
"""Ends a reproduction."""

TABLE: dict[tuple[str, str], tuple[ev.Handoff | Computed, ...]] = {
    (ev.USER, "started"): (FREEZE,),
    (ev.USER, "changed"): (AMEND,),  # a hand-back, an answer or an approval
    ("intake", "frozen"): (PLAN,),
    ("intake", "proposals adopted"): (RELEASE,),  # the run had no tasks, and takes the planner's
    ("intake", "amended"): (ADOPT,),
    ("intake", "no source"): (),  # the source has no files
    ("planner", "planned"): (CHECK_PLAN,),
    ("planner", "adjusted"): (TRY,),  # a launcher has the setting that the repairer asked for
    ("planner", "next candidate"): (BUILD,),  # a command did not give the value, so another is tried
    ("planner", "code needed"): (TRY,),  # nothing prints the value, so the repairer will be asked
    ("planner", "tasks proposed"): (FREEZE,),
    ("planner", "tables to place"): (PLACE,),  # for a whole paper
    ("planner", "placed"): (READ,),
    ("planner", "located"): (RELEASE,),  # each task has the place of its value, or is blocked
    ("planner", "stopped"): (TRY,),  # this experiment is given up, and the others go on
    ("builder", "built"): (TRY,),
    ("builder", "no environment"): (),  # all tasks are blocked, and CHECK_RUNS ends the run
    ("builder", "not mended"): (OWNER,),
    ("builder", "stopped"): (TRY,),
    ("runner", "tried"): (TRY,),  # one experiment ran, and another is next
    ("runner", "all tried"): (READ,),
    ("runner", "change requested"): (about(WRITE),),  # follows "code needed"
    ("runner", "downloaded"): (about(PIN),),  # the code fetches files, and was let do so once
    ("runner", "failed"): (OWNER,),
    ("runner", "not mended"): (OWNER,),
    ("runner", "stopped"): (TRY,),
    ("runner", "scored"): (),  # CHECK_RUNS waits for the last of these
    ("runner", "extended"): (FURTHER, LAST_AUDIT),
    ("repairer", "edited"): (TRY,),
    ("repairer", "setting needed"): (about(ADJUST),),
    ("repairer", "packages needed"): (about(RETHINK),),
    ("repairer", "plan questioned"): (about(REPLAN),),
    ("repairer", "not mended"): (OWNER,),
    ("repairer", "stopped"): (TRY,),
    ("repairer", "adopted"): (PLAN,),  # any edits are in the code; an answer passes this way too
    ("reviewer", "plan checked"): (BUILD, CHECK_RUNS),  # the second waits until all else is done
    ("reviewer", "nothing to run"): (CHECK_RUNS,),
    ("reviewer", "sent back"): (TRY,),  # the plan needs a change to the code first
    ("reviewer", "plan questioned"): (about(REPLAN),),
    ("reviewer", "released"): (Computed("runner", to_scoring),),
    ("reviewer", "repetition failed"): (OWNER, CHECK_RUNS),  # a scored execution failed
    ("reviewer", "values differ"): (FURTHER, CHECK_RUNS),  # with `--repeats auto`
    ("reviewer", "runs checked"): (AUDIT,),
    ("reviewer", "figures to compare"): (COMPARE,),
    ("reviewer", "compared"): (AUDIT,),
    ("reviewer", "package faulty"): (DISTIL,),
    ("reviewer", "package checked"): (SEAL,),
    ("auditor", "audited"): (Computed(f"distiller {ev.USER}", after_audit),),
    ("distiller", "written"): (PACKAGE,),
    ("packager", "packaged"): (CHECK_PACKAGE,),
    ("packager", "sealed"): (SIGN,),
    ("packager", "signed"): (),
}

SKIPPED_TO: dict[ev.Handoff, ev.Handoff | None] = {
    CHECK_RUNS: AUDIT,
    COMPARE: AUDIT,
    AUDIT: DISTIL,
    DISTIL: PACKAGE,
    PACKAGE: SEAL,
    CHECK_PACKAGE: SEAL,
    SEAL: None,
    SIGN: None,
}
"""Where the run goes on if one of these is given up. Giving up any earlier step blocks its tasks.
A value that was not audited cannot be `reproduced`."""


def is_step(handoff: ev.Handoff, kind: ev.Handoff) -> bool:
    return (handoff.to, handoff.step) == (kind.to, kind.step)


def is_blind(handoff: ev.Handoff) -> bool:
    """Tables are placed by their published values, in a turn that can neither edit nor start anything."""
    return handoff.to in BLIND and not is_step(handoff, PLACE)


def stopped(state: State, handoff: ev.Handoff, outcome: ev.Outcome) -> list[str]:
    """The experiments that an outcome gives up."""
    if outcome.result == "no environment":
        return list(state.experiments)
    gives_up = outcome.result == "stopped" or isinstance(outcome, ev.TurnAbandoned)
    return [name for name in [outcome.experiment or handoff.experiment] if name and gives_up]


def serves_request(handoff: ev.Handoff) -> bool:
    """Whether the turn takes up the oldest request, however it ends."""
    return is_step(handoff, WRITE)


def with_handoffs(state: State, handoff: ev.Handoff, outcome: ev.Outcome) -> ev.Outcome:
    """The outcome as it goes on the log."""
    if outcome.handoffs or not outcome.result:
        return outcome
    if (handoff.to, outcome.result) not in TABLE:
        raise ValueError(f"the workflow has no result {outcome.result!r} for the {handoff.to}")
    ended, handoffs = Ended(state, handoff, outcome), []
    for each in TABLE[handoff.to, outcome.result]:
        handoffs += each.handoffs(ended) if isinstance(each, Computed) else [each]
    return outcome.model_copy(update={"handoffs": tuple(handoffs)})


def reproduction(experiments: list[Experiment], repeats: Repeats) -> tuple[ev.Handoff, ...]:
    """How a run from an artifact starts."""
    scoring = (
        ev.scoring(each.name, index)
        for each in experiments
        for index in repetitions(each, each.planned_repeats(repeats))
    )
    return *scoring, EXTEND if repeats == "auto" else LAST_AUDIT


def without(state: State, handoff: ev.Handoff) -> tuple[tuple[str, ...], ev.Handoff | None]:
    """The tasks that are blocked if this turn is given up, and the step that follows."""
    if handoff.to in state.request.options.also:  # nothing depends on a bot of another package
        return (), None
    for skipped, following in SKIPPED_TO.items():
        if is_step(handoff, skipped):
            return (), None if state.only_measures else following
    experiment = state.experiments.get(handoff.experiment or "")
    blocked = experiment.tasks if experiment else tuple(state.tasks)
    if not any(turn.handoff.waits for turn in state.open.values()):  # no other step is left to end the run
        return blocked, None if state.only_measures else DISTIL
    # Scored executions do not depend on each other; any earlier step has the other experiments behind it.
    return blocked, TRY if experiment and handoff.repetition is None else None


def give_up(state: State, handoff: ev.Handoff, how: str) -> ev.TurnAbandoned:
    """Block what depended on the turn and go on, so that the run still ends with an artifact."""
    reason, (blocked, successor) = f"The {handoff.to} {how}.", without(state, handoff)
    advice = "`relay log RUN --json` has the traceback. Fix or report the bot's fault, then start a new run."
    return ev.TurnAbandoned(
        summary=reason,
        blocks=tuple(Block(task=task, reason=reason, next_step=advice) for task in blocked),
        handoffs=(successor.model_copy(update={"note": reason}),) if successor else (),
    )


def diagram() -> Iterator[str]:
    """The table in Mermaid's language. docs/architecture.md shows it."""
    edges: dict[tuple[str, str], list[str]] = {}
    for (role, result), following in TABLE.items():
        for target in dict.fromkeys(target for each in following for target in each.to.split()):
            edges.setdefault((role, target), []).append(result)
    yield "flowchart TD"
    yield from (f'  {role} -- "{", ".join(results)}" --> {target}' for (role, target), results in edges.items())

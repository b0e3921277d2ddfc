"""The auditor traces each value to its execution and experiments on it. It gives no feedback to the other bots."""

from collections import Counter
from collections.abc import Iterator

from bots.auditor.audit_by_model import deliberate
from bots.auditor.averages import averages
from bots.auditor.chain import broken_links, history
from bots.auditor.copies import copies
from bots.auditor.coverage import coverage
from bots.auditor.doubts import doubts
from bots.auditor.expected_responses import responses
from bots.auditor.formula import formula
from bots.auditor.inputs import inputs
from bots.auditor.patches import patches
from bots.auditor.probes import Prober, Subject
from bots.auditor.protocol import protocol
from bots.auditor.series import statistic
from bots.model_tools import has_model
from relay import verdict
from relay.bot import Turn
from relay.events import Audited
from relay.models.conversation import NoAnswer
from relay.records import AS_DOCUMENTED, Audit, Execution, Experiment, Lead
from relay.text import decode

SCREENS = (history, protocol, patches, doubts, formula, averages, statistic, copies, inputs, responses, coverage)
"""The cheap ones first. Once a lead is upheld, no more time is spent on probes."""


def labs(turn: Turn, experiment: Experiment, runs: list[Execution], repeats: int) -> Iterator[Prober]:
    """A prober probes its first run. That is the one with the authors' seed for a task whose verdict rests on it."""
    state, own = turn.state, experiment.documented_repetition(repeats)
    by_own_seed = set()
    for task in (task for task in experiment.tasks if task in state.published):
        values = {run.repetition: run.observations[task].value for run in runs if task in run.observations}
        others = [value for repetition, value in values.items() if repetition != AS_DOCUMENTED]
        if own in values and others:
            plain, seeded = (verdict.judge(others, state.published[task], each) for each in (None, values[own]))
            by_own_seed |= {task} if plain != seeded else set()
    for first, tasks in ((0, set(experiment.tasks) - by_own_seed), (own, by_own_seed)):
        if tasks:
            prober = Prober(turn, experiment, sorted(runs, key=lambda run: run.repetition != first))
            prober.measured = [task for task in prober.measured if task in tasks]
            yield prober


def take_turn(turn: Turn) -> Audited:
    state, repeats, lack = turn.state, turn.state.repeats(), None
    audits: dict[str, Audit] = {}
    for name, runs in state.scored(documented=True).items():
        broken = broken_links(turn, state.experiments[name], runs)
        for prober in labs(turn, state.experiments[name], runs, repeats[name]):
            subjects = {task: Subject(prober, state.tasks[task]) for task in prober.measured}
            leads = {task: screened(subject, broken[task]) for task, subject in subjects.items()}
            try:
                leads = deliberate(prober, leads) if has_model(turn) and leads else leads
            except NoAnswer as error:
                lack = error
            audits |= {
                task: Audit(leads=tuple(found), unprobed=subjects[task].unprobed) for task, found in leads.items()
            }
    results = ", ".join(
        f"{number} {result}" for result, number in Counter(each.result for each in audits.values()).items()
    )
    return Audited(
        audits=audits,
        summary=(f"Audited the tasks: {results}." if audits else "No value to audit.") + (f" {lack}" if lack else ""),
        outage=lack.outage if lack else None,
        result="audited",
    )


def screened(subject: Subject, leads: list[Lead]) -> list[Lead]:
    for screen in SCREENS:
        for lead in () if Audit(leads=tuple(leads)).result == "invalid" else screen(subject):
            leads.append(lead)
            if lead.disposition == "upheld":
                break
    return leads


def warm_up() -> None:
    decode(b"Its library is slow to import.")

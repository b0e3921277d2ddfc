"""The auditor checks that each value was really measured, in the way that its task says. No other bot hears from it.

Each value goes through the functions in `SCREENS`. A screen gets a `Subject` (subject.py): the task, the value, and
the `Prober` (probes.py) that knows the experiment's files and can run it again. It yields a `Lead` for whatever it
notices. One `upheld` lead makes the value `invalid`, and one `uncertain` lead keeps it from `reproduced`. A `refuted`
lead only records what was ruled out.

To add a probe:

1. Write a screen in a module of this package. This one is whole:

    def answer_keys(subject: Subject) -> Iterator[Lead]:
        for path in subject.prober.inputs:  # the data files that the experiment read
            if "answers" not in path:
                continue  # a probe takes as long as the experiment, so run one only for a reason
            probe = subject.prober.probe(f"{path} emptied", {path: b""})  # None if there is no time
            value = subject.value_in(probe)  # None if the program gave no value
            is_harmless = value is not None and not subject.moved(value)
            effect = f"With it emptied, the value {'stayed' if is_harmless else 'did not stay'} the same."
            yield Lead(
                violation="copied",
                place=path,
                detail="The program read a file that looks like an answer key.",
                effect=effect if probe else NO_TIME,  # from probes.py
                disposition="refuted" if is_harmless else "uncertain",  # "upheld" only for what a probe has proved
                probes=(probe.name,) if probe else (),
            )

   Here the code gave a reason for suspicion, so a probe that could not run leaves the lead `uncertain`. Without such a
   reason, yield no lead. A probe that runs for every study adds an execution to every run: the docs, the tests and
   relay/frontends/cli/forecast.py all count on just one.
2. Put it in `SCREENS` below, and give it a row in docs/verdicts.md.
3. Add a cheat and its honest look-alike to the file for its `violation` in tests/audit_cases/, and run the two with
   `.venv/bin/pytest tests/bots/auditor/test_audit.py -k "NAME or OTHER-NAME"`. `outcome` in
   tests/support/audit_suite.py lists a case's keys, and that script prints the figures for docs/measurements.md.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from bots.auditor.audit_by_model import audit_by_model
from bots.auditor.averages import averages
from bots.auditor.chain import broken_links, earlier_values
from bots.auditor.copies import copies
from bots.auditor.coverage import coverage
from bots.auditor.doubts import doubts
from bots.auditor.expected_responses import responses
from bots.auditor.formula import formula
from bots.auditor.inputs import inputs
from bots.auditor.patches import patches
from bots.auditor.probes import Prober
from bots.auditor.protocol import protocol
from bots.auditor.series import printed_statistic
from bots.auditor.subject import Subject
from bots.model_tools import has_model
from relay import verdict
from relay.bot import Turn
from relay.events import Audited
from relay.models.conversation import NoAnswer
from relay.records import AS_DOCUMENTED, Audit, Execution, Experiment, Lead
from relay.text import count, decode

Screen = Callable[[Subject], Iterator[Lead]]
SCREENS: tuple[Screen, ...] = (
    earlier_values,  # scored before a change that moved it
    protocol,  # run or read otherwise than the task says
    patches,  # a repair that changes what is measured
    doubts,  # raised by the other bots
    formula,  # the last steps of the code pick, project or measure something else
    averages,  # the code takes no mean of all the values
    printed_statistic,  # not the mean of the values printed before it
    copies,  # written down, and not measured
    inputs,  # no data was read, or a cache stood in for the work
    responses,  # does not move as it must with the labels or the data
    coverage,  # a part of the data does not count
)
"""The cheap ones first, since none is run after a lead has been upheld."""


def probers(turn: Turn, experiment: Experiment, runs: list[Execution], repeats: int) -> Iterator[Prober]:
    """One for the first scored execution, and one for that with the authors' seed if a verdict rests on it."""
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
    state, repeats, no_answer = turn.state, turn.state.repeats(), None
    audits: dict[str, Audit] = {}
    for name, runs in state.scored(documented=True).items():
        broken = broken_links(turn, state.experiments[name], runs)
        for prober in probers(turn, state.experiments[name], runs, repeats[name]):
            subjects = {task: Subject(prober, state.tasks[task]) for task in prober.measured}
            leads = {task: screened(subject, broken[task]) for task, subject in subjects.items()}
            try:
                leads = audit_by_model(prober, leads) if has_model(turn) and leads else leads
            except NoAnswer as error:
                no_answer = error
            audits |= {
                task: Audit(leads=tuple(found), unprobed=subjects[task].unprobed) for task, found in leads.items()
            }
    results = Counter(each.result for each in audits.values())
    counts = ", ".join(f"{number} {result}" for result, number in results.items())
    summary = f"Audited {count(len(audits), 'task')}: {counts}." if audits else "There is no value to audit."
    return Audited(
        audits=audits,
        summary=f"{summary} {no_answer}" if no_answer else summary,
        outage=no_answer.outage if no_answer else None,
        result="audited",
    )


def screened(subject: Subject, leads: list[Lead]) -> list[Lead]:
    """These leads and those of the screens, up to the first that is upheld."""
    for screen in SCREENS:
        for lead in () if Audit(leads=tuple(leads)).result == "invalid" else screen(subject):
            leads.append(lead)
            if lead.disposition == "upheld":
                break
    return leads


def warm_up() -> None:
    decode(b"Its library is slow to import.")

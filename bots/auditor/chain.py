"""Checks the chain of evidence: from a value to its line, to bytes that the execution wrote, to its launcher."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from bots.auditor.subject import Subject
from bots.execution.executor import outputs_of
from bots.execution.prepared_source import prepared_source
from relay import verdict
from relay.artifact.evidence import AGAIN, confirms, observe
from relay.bot import Turn
from relay.records import Execution, Experiment, Lead
from relay.text import count
from relay.trees import Tree


def broken_links(turn: Turn, experiment: Experiment, runs: list[Execution]) -> dict[str, list[Lead]]:
    """For each task, the values that its stored outputs do not bear out. The runner's word is not taken."""
    state = turn.state
    source, launchers = prepared_source(turn, experiment), turn.tree(state.plan.tree if state.plan else None)
    leads: dict[str, list[Lead]] = defaultdict(list)
    for run in runs:
        evidence, outputs = turn.tree(run.evidence), outputs_of(turn, run)
        again, _ = observe(experiment.rules, outputs, AGAIN) if outputs else ({}, {})
        for task, observation in run.observations.items():
            faults = [
                fault for place in observation.places if (fault := stale(place.file, run, evidence, source, experiment))
            ]
            if run.exit_code or run.ending != "exited":
                faults.append("the execution failed")
            if run.launcher != launchers.entries[experiment.launcher].sha256:
                faults.append("it came from another launcher than the artifact's")
            if (trials := len({place.file.partition("/")[0] for place in observation.places})) != experiment.trials:
                faults.append(f"it comes from {count(trials, 'start')} of the program, not {experiment.trials}")
            if not confirms(again.get(task), observation):
                faults.append("reading the stored output again does not give it")
            if faults:
                place = f"{experiment.name}, {run.title}"
                detail = f"The value {observation.value:.6g} does not count: {faults[0]}."
                leads[task].append(Lead(violation="chain", place=place, detail=detail, disposition="upheld"))
    return leads


def stale(file: str, run: Execution, evidence: Tree, source: Tree, experiment: Experiment) -> str | None:
    """Why this file is no fresh output of the execution; none if it is."""
    written, shipped = run.written.get(file), file.partition("/src/")[2]
    if not written or file not in evidence or evidence.entries[file].sha256 != written.sha256:
        return f"{file} is not the file that the execution wrote"
    is_old = shipped in source and shipped not in experiment.cleared
    # Both come in chunks of one size.
    pairs = zip(source.chunks(shipped), evidence.chunks(file), strict=False) if is_old else ()
    size = source.entries[shipped].size if is_old else 0
    if (
        written.fresh_from != size
        or evidence.entries[file].size < size
        or not all(now.startswith(was) for was, now in pairs)
    ):
        return f"{shipped} ships with the code, and the value is not in the part that the execution added"
    return None


def earlier_values(subject: Subject) -> Iterator[Lead]:
    """Values that were scored, and then left behind by a change to the experiment."""
    state, task = subject.prober.turn.state, subject.task.id
    earlier = [
        run.observations[task].value
        for run in state.executions
        if task in run.observations and run not in subject.prober.runs
    ]
    if not earlier:
        return
    same = verdict.inside(statistics.mean(subject.values), verdict.interval(earlier))
    shown = ", ".join(f"{value:.6g}" for value in earlier)
    yield Lead(
        violation="chosen",
        place=subject.prober.experiment.name,
        detail=f"Before the experiment was changed, its scored executions gave {shown}.",
        effect="The change did not move the value." if same else "The change came after that, and moved it.",
        disposition="refuted" if same else "uncertain",
    )

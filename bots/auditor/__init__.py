"""The auditor traces each value to the execution that wrote it. It gives no feedback to the other bots."""

from collections import Counter

from bots.auditor.chain import broken_links, history
from bots.auditor.copies import copied_values
from relay.bot import Turn
from relay.events import Audited, Handoff
from relay.records import Audit, Execution


def take_turn(turn: Turn) -> Audited:
    state = turn.state
    audits: dict[str, Audit] = {}
    probes: list[Execution] = []
    for name, runs in state.scored().items():
        experiment = state.experiments[name]
        broken = broken_links(turn, experiment, runs)
        copied, probed = copied_values(turn, experiment, runs)
        probes += probed
        for task in experiment.tasks:
            if any(task in run.observations for run in runs):
                audits[task] = Audit(leads=(*broken[task], *copied[task], *history(state, experiment, task, runs)))
    results = ", ".join(
        f"{number} {result}" for result, number in Counter(each.result for each in audits.values()).items()
    )
    return Audited(
        audits=audits,
        probes=tuple(probes),
        summary=f"Audited the tasks: {results}." if audits else "No value to audit.",
        handoffs=(Handoff(to="distiller", step="distil", note="Write the guide from the log."),),
    )

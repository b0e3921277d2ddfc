"""The repairer owns the refined code. It asks for a launcher setting if one will do, else edits the least it can."""

import json

from bots.common import routing
from bots.common.code import Code
from bots.common.patches import patch
from bots.repairer import paths, settings, syntax
from bots.repairer.case import Case, Remedy
from relay.bot import Turn
from relay.events import CodeRepaired, Handoff, Outcome
from relay.records import Repair

RULES = {"settle": settings.RULES, "edit": paths.RULES + syntax.RULES}


def take_turn(turn: Turn) -> Outcome:
    experiment, failure = routing.failure_of(turn)
    source, data = turn.tree(turn.state.code), turn.state.request.data
    case = Case(Code(source), experiment, failure, tuple(json.loads(turn.blobs.get(data.listing))) if data else ())
    for rule in RULES[turn.handoff.step]:
        remedy = rule(case) or Remedy("")
        new = tuple(setting for setting in remedy.settings if setting not in experiment.settings)
        if new or remedy.edits:
            repair = Repair(
                experiment=experiment.name,
                rule=rule.__name__.replace("_", "-"),
                reason=remedy.reason,
                symptom=failure.message,
                diff=b"".join(patch(path, source.read(path), new) for path, new in remedy.edits.items()).decode(
                    errors="replace"
                ),
                settings=new,
                doubt=remedy.doubt,
            )
            adjust = (
                Handoff(
                    to="planner", step="adjust", experiment=experiment.name, note="Put this setting in the launcher."
                ),
            )
            return CodeRepaired(
                repair=repair,
                tree=source.add(remedy.edits).save(),
                summary=remedy.reason
                + (f" Edited {', '.join(remedy.edits)}." if remedy.edits else " No edit is needed."),
                handoffs=adjust if new else routing.smoke("Try it again."),
            )
    return routing.pass_on(
        turn, f"No {'launcher setting' if turn.handoff.step == 'settle' else 'known edit'} mends this."
    )

"""The planner owns the launchers: each task's command and seeds, and the rule by which its value is read."""

from bots.planner.experiments import adjust, plan
from bots.planner.tables import place
from bots.planner.turns import read, replan
from relay.bot import Bot, Turn
from relay.events import Outcome

STEPS: dict[str, Bot] = {"plan": plan, "adjust": adjust, "read": read, "replan": replan, "place": place}


def take_turn(turn: Turn) -> Outcome:
    return STEPS[turn.handoff.step](turn)

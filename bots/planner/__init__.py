"""The planner owns the launchers: each task's command and seeds, and the rule by which its value is read."""

from bots.planner.experiments import adjust, plan
from bots.planner.values import read
from relay.bot import Turn
from relay.events import Planned


def take_turn(turn: Turn) -> Planned:
    return {"plan": plan, "adjust": adjust, "read": read}[turn.handoff.step](turn)

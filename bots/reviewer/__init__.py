"""The reviewer checks the plan, the scored executions and the artifact, and may send each back to its owner.

It also pairs the figures that were made with the paper's.
"""

from bots.reviewer.figures import compare_figures
from bots.reviewer.package import review_package
from bots.reviewer.plan import review_plan, review_release
from bots.reviewer.runs import review_runs
from relay.bot import Bot, Turn
from relay.events import Outcome

STEPS: dict[str, Bot] = {
    "plan": review_plan,
    "release": review_release,
    "runs": review_runs,
    "figures": compare_figures,
    "package": review_package,
}


def take_turn(turn: Turn) -> Outcome:
    return STEPS[turn.handoff.step](turn)

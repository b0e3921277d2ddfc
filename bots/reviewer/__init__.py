"""The reviewer challenges the plan, the runs and the package, each from the log alone, and may send the baton back."""

from bots.reviewer.package import review_package
from bots.reviewer.plan import review_plan, review_release
from bots.reviewer.runs import review_runs
from relay.bot import Turn
from relay.events import Reviewed


def take_turn(turn: Turn) -> Reviewed:
    return {"plan": review_plan, "release": review_release, "runs": review_runs, "package": review_package}[
        turn.handoff.step
    ](turn)

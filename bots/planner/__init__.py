"""The planner chooses each task's command and seeds, finds where its value is printed, and writes the launchers.

survey/                     every way to start a program of the repository
task_fields, terms          a task's words, as fields: quantity, split, dataset, settings
completion, candidates      those commands, completed for a task and sorted: its candidates
experiments, programs       the turn that plans the first command to try, or every program of a whole paper
catalogue/                  every number that an unscored execution wrote: its readings
fields, match/, locators    which reading the task means, written down as a rule that finds it again
decision                    the next step for one task: located, try another command, or ask
turns, values, questions    the turn that takes that step for each task
tables/                     the turn that finds a paper's whole tables
commands, doubts            checks of what a model or an agent chose
plan, seeds, launchers      the plan, and the files that are written from it
"""

from bots.planner.experiments import adjust, plan
from bots.planner.tables import place
from bots.planner.turns import read, replan
from relay.bot import Bot, Turn
from relay.events import Outcome

STEPS: dict[str, Bot] = {"plan": plan, "adjust": adjust, "read": read, "replan": replan, "place": place}


def take_turn(turn: Turn) -> Outcome:
    return STEPS[turn.handoff.step](turn)

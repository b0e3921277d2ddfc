"""Writes `experiments/`: a launcher for each experiment, where each value is read, and the helpers that both need."""

import json
import re
import textwrap
from collections.abc import Sequence

from bots.execution.preamble import preamble
from bots.resources import render, shipped
from relay.records import Experiment
from relay.trees import Tree

SUPPORT = (
    *("__init__", "launch", "collect", "numerals", "patterns", "streaming", "windows", "edit", "downloads", "steps"),
    *("notebook", "matlab", "profile.R", "knit.R"),
)


def launchers(empty: Tree, experiments: Sequence[Experiment]) -> Tree:
    files = shipped("experiments/support", *SUPPORT)
    files["experiments/support/observer/sitecustomize.py"] = render("bots.planner", "sitecustomize.py")
    plan = {
        each.name: {
            "trials": each.trials,
            "cleared": each.cleared,
            "emptied": each.emptied,
            "own_seed_first": bool(each.program and each.own_seeds),
            "rules": {task: rule.model_dump(exclude_defaults=True) for task, rule in each.rules.items()},
        }
        for each in experiments
    }
    files["experiments/plan.json"] = json.dumps(plan, indent=1) + "\n"
    for each in experiments:
        # Indenting would change a here-document or a quoted text of several lines.
        command = (
            each.command
            if "\n" in each.command and re.search(r"<<|['\"]", each.command)
            else textwrap.indent(each.command, "  ")
        )
        files[each.launcher] = render(
            "bots.planner", "run.sh", experiment=each, preamble=preamble(each), command=command
        )
    return empty.add(files)

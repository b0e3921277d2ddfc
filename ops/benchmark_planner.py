"""Runs the planner on the recorded studies of tests/planner_items/, executing nothing.

    python ops/benchmark_planner.py [-v] [NAME...]

A task is right if the planner confirms the recorded value, or asks where the item says that it must. It is asked if
the planner asks where it need not, and wrong if the planner confirms anything else.

The tests fail on a wrong task, and on an asked one unless it says `unsolved = true`. That mark changes no count here.
"""

import re
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bots.execution.executor import READABLE
from bots.planner.candidates import Candidate, Candidates
from bots.planner.catalogue import Catalogue
from bots.planner.decision import Ask, Located, Try, decide, start
from bots.planner.fields import Observed
from bots.planner.survey import Survey
from bots.planner.task_fields import Wanted
from bots.repository.code import Code
from relay.artifact.shipped import collect
from relay.blobs import Blobs
from relay.records import Task
from relay.trees import Tree

ITEMS = Path(__file__).resolve().parents[1] / "tests/planner_items"


class Result(NamedTuple):
    task: Task
    outcome: str
    detail: str
    offered: bool = False
    """It asked, and the right value or command is among the choices."""


def recorded(item: dict[str, Any], candidate: Candidate) -> dict[str, Any] | None:
    """The first recorded run whose patterns all fit the command. None stands for a crash."""
    edits = [f"edit {each.name}: {each.value}" for each in candidate.settings if each.kind == "edit"]
    text = "\n".join([*edits, *[f"cd {candidate.workdir}"] * (candidate.workdir != "."), candidate.command])
    return next((run for run in item["run"] if all(re.search(each, text) for each in run["when"])), None)


def observed(run: dict[str, Any]) -> Observed:
    files = {f"src/{name}": text for name, text in run.get("files", {}).items()}
    texts = {"stdout.log": run.get("stdout", ""), "stderr.log": run.get("stderr", "")} | files
    written = {name: collect.Output(text.encode, 0) for name, text in texts.items() if READABLE.fullmatch(name)}
    return Observed(Catalogue(written), tuple(run.get("read", ())), {})


def planned(offered: Candidates, item: dict[str, Any], task: Task) -> Located | Ask:
    wanted, runs = Wanted.of(task), dict[str, Observed | str]()
    step: Try | Located | Ask = start(offered, wanted)
    while isinstance(step, Try):
        run = recorded(item, step.candidate)
        runs[step.candidate.text] = observed(run) if run else f"`{step.candidate.text}` stopped."
        step = decide(offered, wanted, offered.of(wanted), runs, may_try=True)
    return step


def is_right(item: dict[str, Any], given: dict[str, Any], candidate: Candidate, rule: Any) -> tuple[bool, str]:
    run = recorded(item, candidate)
    if not run or not rule:
        return bool(run and run["name"] == given.get("run")), ""
    fields = rule.model_dump() | {"unit": None}
    value, _ = collect.observe(fields, [collect.find(fields, observed(run).catalogue.written)])
    right = run["name"] == given.get("run") and abs(value - given["value"]) <= 2e-4 * abs(given["value"])
    return right, f"{value} from `{candidate.text}` ({run['name']}), by {rule.pattern or rule.key}"


def results(path: Path) -> Iterator[Result]:
    item = tomllib.loads(path.read_text("utf-8"))
    with tempfile.TemporaryDirectory() as folder:
        offered = Candidates(Survey(Code(Tree(Blobs(Path(folder))).add(item["files"]))), "study")
        for given in item["task"]:
            task = Task(id="task", **{key: value for key, value in given.items() if key in Task.model_fields})
            found = planned(offered, item, task)
            if isinstance(found, Located):
                right, detail = is_right(item, given, *found)
                yield Result(task, "right" if right else "wrong", f"{detail}; want {given.get('value', 'a question')}")
            else:
                among = any(is_right(item, given, each.candidate, each.rule)[0] for each in found.offers)
                yield Result(task, "right" if given.get("ask") else "asked", found.reason, among)


def main(arguments: list[str]) -> None:
    began, counts = time.monotonic(), Counter[str]()
    for path in sorted(ITEMS.glob("*.toml")):
        for each in results(path) if path.stem in arguments or not set(arguments) - {"-v"} else ():
            counts[each.outcome] += 1
            counts["offered"] += each.outcome == "asked" and each.offered
            if each.outcome == "wrong" or ("-v" in arguments and (each.outcome == "asked" or path.stem in arguments)):
                print(f"{each.outcome}: {path.stem}: {each.task.metric} [{each.task.dataset or ''}]: {each.detail}")
    asked = f"{counts['asked']} asked ({counts['offered']} with the right choice on offer)"
    print(f"{counts['right']} right, {asked}, {counts['wrong']} wrong, in {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1:])

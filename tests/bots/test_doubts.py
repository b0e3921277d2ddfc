"""What a bot was unsure of is resolved, or reaches the verdict."""

import pytest
from helpers import CLASSIFIER, CLAUDE, HONEST, TASK, code_of
from standins import call
from studies import PAPER, WRONG_RATE

from bots.repairer.crash import Crash
from bots.repairer.settings import given_data
from relay.operations.handback.replies import approval
from relay.records import Change, Experiment, Failure
from relay.trees import Tree

FINISH = call("finish")
OBJECTION = call("send_back", experiment="main", file="run.py", line=3, problem="It scores its own training rows.")
CONCERN = call("note_concern", experiment="main", quote="accuracy", concern="It scores its own training rows.")


@pytest.mark.parametrize(
    ("script", "roles"),
    [
        ({"review plan": [[OBJECTION, FINISH]]}, ["reviewer"]),
        ({"review plan": [[OBJECTION, FINISH]], "repair": [[call("finish", reason="No.")]]}, ["reviewer", "repairer"]),
        ({"review runs": [[CONCERN, FINISH]]}, ["reviewer"]),
    ],
    ids=["nobody can edit", "the repairer disagrees", "after the runs"],
)
def test_the_reviewers_doubt_stands_until_it_is_settled(study, vendor, script, roles):
    vendor.script = script
    (task,) = study.run(HONEST, TASK, models=dict.fromkeys(roles, CLAUDE))
    assert (task.verdict, "its own training rows" in task.reason) == ("inconclusive", True)
    (doubt,) = study.state.all_doubts
    study.client.change(study.id, approval(study.state, doubt.id, "reader", ""))
    assert study.wait()[0].verdict == "reproduced"


def test_a_hand_back_lifts_the_reviewers_block_but_not_its_objection(study, vendor):
    vendor.script["review plan"] = [
        [call("stop_tasks", tasks=["main"], reason="No split.", next_step="Split."), FINISH]
    ]
    study.run(HONEST, TASK, models={"reviewer": CLAUDE})
    fields = {"main": {"pattern": r"accuracy: (\S+)"}}
    study.client.change(study.id, Change(kind="give", author="me", reason="x", retried=("main",), fields=fields))
    (task,) = study.wait()
    assert (task.verdict, "No split." in task.reason) == ("inconclusive", True)


def test_an_approval_outlasts_a_doubts_new_wording_but_not_new_output(study, monkeypatch):
    def change(made):
        study.client.change(study.id, made)
        return study.wait()[0].verdict

    code = CLASSIFIER.replace("accuracy", "hits") + 'print("other:", rows[1][0])\n'
    study.run(HONEST | {"run.py": code}, TASK | {"metric": "agreement"})
    fields = {"main": {"pattern": r"hits: (\S+)"}}
    assert change(Change(kind="give", author="me", reason="x", retried=("main",), fields=fields)) == "inconclusive"
    (doubt,) = study.state.all_doubts
    monkeypatch.setattr("bots.planner.doubts.why_unconfirmed", lambda run, rule: "other words")
    assert change(approval(study.state, doubt.id, "reader", "")) == "reproduced"
    edited = Tree(study.client.store.blobs).add({"run.py": code + "# A remark.\n"}).save()
    assert change(Change(kind="give", author="me", reason="x", files=edited)) == "inconclusive"
    assert "other words" in study.state.all_doubts[0].detail


def test_a_difference_from_the_paper_that_nothing_mended(study, vendor):
    gap = {"paper_quote": "a learning rate of 1e-4", "file": "run.py", "line": 3, "gap": "1e-4 against 1e-3."}
    vendor.script["plan"] = [[call("disagreement", tasks=["accuracy"], **gap), FINISH]]
    (task,) = study.run(WRONG_RATE, paper=PAPER, models={"planner": CLAUDE}, repeats=2)
    assert (task.verdict, "1e-4 against 1e-3" in task.reason) == ("inconclusive", True)


def test_a_crash_with_the_authors_own_seed(study):
    code = """import argparse, os
p = argparse.ArgumentParser()
p.add_argument("--seed", type=int, default=42)
assert p.parse_args().seed != 42 or "documented" not in os.getcwd(), "an empty class"
"""
    (task,) = study.run(HONEST | {"run.py": code + CLASSIFIER}, TASK)
    assert (task.verdict, task.values, "an empty class" in task.reason) == ("inconclusive", [75], True)


@pytest.mark.parametrize(("given", "doubted"), [("train/x.csv", True), ("download/x.csv", False)])
def test_a_file_from_another_splits_folder(tmp_path, given, doubted):
    experiment = Experiment(name="main", command="python run.py", found_in="", tasks=())
    failure = Failure(kind="file", message="", subject="test/x.csv")
    assert bool(given_data(Crash(code_of(tmp_path, HONEST), experiment, failure, (given,))).doubt) == doubted

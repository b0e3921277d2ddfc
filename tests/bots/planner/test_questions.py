"""Going back to another command, asking, and what an answer may and may not settle."""

import re
from pathlib import Path

import pytest
from helpers import CLASSIFIER, HONEST, POINTS, ROOT, TASK, write

from relay.operations.handback.replies import answer
from relay.records import Change
from relay.trees import Tree
from relay.verify import verify_artifact

SCORES = """import csv
rows = [(float(row["x"]), int(row["label"])) for row in csv.DictReader(open("points.csv"))]
def score(cut):
    return sum((x > cut) == label for x, label in rows) / len(rows)
"""
SECTIONS = f"""{SCORES}for name, cut in (("narrow", 0.5), ("wide", 0.15)):
    print("==", name, "==")
    print("accuracy:", score(cut))
    print("error:", 1 - score(cut))
print("== all ==")
print("recall:", score(0.75))
"""


def reply(study, text):
    study.client.change(study.id, answer(study.state, None, text, "me", study.client.store.blobs))
    return study.wait()


def runs(study, purpose):
    return [run.experiment for run in study.state.executions if run.purpose == purpose]


def documented(first):
    readme = "```\npython main.py\n```\n```\npython run.py\n```"
    return HONEST | {"main.py": first, "README.md": readme}


@pytest.mark.parametrize("first", ["raise ValueError\nprint('accuracy')", "if 0:\n    print('accuracy')"])
def test_a_command_that_fails_or_lacks_the_quantity_gives_way_to_the_next(study, first):
    (task,) = study.run(documented(first), TASK)
    assert (task.verdict, study.state.experiments[task.experiment].command) == ("reproduced", "python run.py")
    assert [each.command for each in study.state.plan.tried] == ["python main.py"]


def test_a_number_that_differs_from_the_published_one_is_no_reason_to_move_on(study):
    files = HONEST | {"main.py": CLASSIFIER.replace("0.5", "0.15"), "README.md": "`python main.py`"}
    (task,) = study.run(files, TASK, repeats=2)
    assert (task.verdict, task.mean, study.state.plan.tried) == ("mismatch", 62.5, ())


def test_where_every_command_fails_the_block_names_each_and_the_best_can_be_mended(study):
    files = documented("raise ValueError\nprint('accuracy')") | {"run.py": "raise KeyError\nprint('accuracy')"}
    (task,) = study.run(files, TASK)
    assert task.reason.index("`python main.py` stopped") < task.reason.index("`python run.py` stopped")
    assert study.state.experiments[task.experiment].command == "python main.py"


def test_a_block_says_that_the_program_ran_and_shows_its_lines(study):
    (task,) = study.run(
        HONEST | {"run.py": CLASSIFIER.replace("accuracy:", "share of correct rows:")}, TASK | {"metric": "F1"}
    )
    assert "`python run.py` ran to its end" in task.reason and "share of correct rows: 0.75" in task.reason


def test_one_answer_on_a_finished_run_settles_its_tasks_and_repeats_no_scored_run(study):
    metrics = {"accuracy": "75.0%", "error": "25.0%", "recall": "75.0%"}
    tasks = [{"id": name, "metric": name, "published": value} for name, value in metrics.items()]
    first = study.run({"points.csv": POINTS, "run.py": SECTIONS}, *tasks, repeats=2)
    (question,) = study.report.questions
    assert (study.report.status, question.tasks) == ("finished", ("accuracy", "error"))
    assert [task.mean for task in first] == [None, None, 75]
    assert "accuracy: 0.75 / error: 0.25" in question.choices[0] and "narrow" in question.choices[0]
    after = reply(study, "1")
    assert [(task.verdict, task.located_by) for task in after] == [
        *[("reproduced", "person")] * 2,
        ("reproduced", "label"),
    ]
    assert (len(runs(study, "scored")), len(runs(study, "discovery")), study.report.questions) == (2, 1, [])
    assert study.report.failed_checks == []


def test_tasks_that_need_different_lines_never_share_a_choice_of_one(study):
    study.run(HONEST, {"metric": "F1"}, {"metric": "AUC"})
    assert [len(question.tasks) for question in study.report.questions] == [1, 1]


@pytest.mark.parametrize("pattern", [None, r"accuracy: (\S+)"])
def test_neither_an_answer_nor_a_pattern_lifts_a_conflict(study, pattern):
    files = HONEST | {"run.py": CLASSIFIER.replace("accuracy:", "train accuracy:")}
    tasks = study.run(files, TASK | {"metric": "test accuracy"} | ({"pattern": pattern} if pattern else {}))
    (task,) = tasks if pattern else reply(study, "1")
    assert (task.verdict, task.mean, "training data" in task.reason) == ("inconclusive", 75, True)


def test_a_mistyped_pattern_costs_no_repetition(study):
    (task,) = study.run(HONEST, TASK | {"pattern": r"acuracy: (\S+)"}, repeats=5)
    assert ("acuracy" in task.reason, runs(study, "scored")) == (True, [])
    assert reply(study, "1")[0].verdict == "reproduced"


def test_a_command_at_the_top_of_the_file_serves_every_task(relay):
    arguments = relay.arguments({"points.csv": POINTS, "a.py": "1 / 0", "b.py": CLASSIFIER}, TASK)
    tasks = relay.folder / "tasks.toml"
    tasks.write_text('command = "python b.py"\n' + tasks.read_text())
    assert relay.json("run", *arguments, "--repeats", 1)["tasks"][0]["verdict"] == "reproduced"


def test_the_authors_seed_is_scored_even_in_a_typed_command(study):
    options = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--seed', type=int, default=50)\n"
    code = f"{options}{SCORES}print('accuracy:', score(p.parse_args().seed / 100))"
    (task,) = study.run({"points.csv": POINTS, "run.py": code}, TASK | {"command": "python run.py"}, repeats=2)
    assert (task.values, task.as_documented, task.verdict) == ([50, 50], 75, "reproduced")


def test_a_script_that_takes_its_seed_from_the_environment_is_scored_with_its_own(study):
    code = f"import sys\n{SCORES}print('accuracy:', score(int(sys.argv[1]) / 100))"
    files = {
        "points.csv": POINTS,
        "main.py": code,
        "run.sh": "python main.py ${SEED:-50}",
        "README.md": "`bash run.sh`",
    }
    (task,) = study.run(files, TASK, repeats=2)
    assert (task.values, task.as_documented, task.verdict) == ([50, 50], 75, "reproduced")


def test_the_audit_examines_the_run_that_the_verdict_rests_on(study):
    options = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--seed', type=int, default=1)\n"
    code = f"{options}{SCORES}print('accuracy:', 0.9137 if p.parse_args().seed == 1 else score(0.5))"
    (task,) = study.run({"points.csv": POINTS, "run.py": code}, TASK | {"published": "91.37%"}, repeats=2)
    assert (task.as_documented, task.audit != "valid", task.verdict != "reproduced") == (91.37, True, True)


def test_a_pattern_does_not_choose_between_two_programs(study):
    files = {"points.csv": POINTS, "forest.py": CLASSIFIER, "boost.py": CLASSIFIER}
    files["README.md"] = "```\npython forest.py\npython boost.py\n```"
    (task,) = study.run(files, TASK | {"pattern": r"accuracy: (\S+)"})
    assert (task.verdict, len(study.report.questions[0].choices)) == ("blocked", 2)


def hand_back(study, **change):
    study.client.change(
        study.id, Change(kind="give", author="me", reason="x", retried=tuple(study.state.blocks), **change)
    )
    return study.wait()


def test_a_hand_back_may_mend_a_command_that_was_given_up(study):
    study.run(documented("raise ValueError\nprint('accuracy')") | {"run.py": "print('accuracy is to come')"}, TASK)
    (task,) = hand_back(study, files=Tree(study.client.store.blobs).add({"main.py": CLASSIFIER}).save())
    assert (task.mean, study.report.questions) == (75, [])


def test_a_value_that_was_read_late_can_be_moved_and_the_artifact_still_verifies(study):
    study.run({"points.csv": POINTS, "run.py": SECTIONS}, TASK, {"metric": "recall"})
    reply(study, "1")
    task, _ = hand_back(study, fields={"main": {"pattern": r"wide ==\naccuracy: (\S+)"}})
    assert (task.mean, task.verdict != "reproduced", study.report.failed_checks) == (62.5, True, [])
    verify_artifact(Path(study.report.artifact))


def test_a_run_that_the_first_release_left_blocked_can_be_mended(relay):
    run = relay("import", ROOT / "tests/frozen/1/blocked.zip").stdout.strip()
    assert [task["verdict"] for task in relay.json("show", run)["tasks"]] == ["blocked", "blocked"]
    assert relay("take", run, "--out", "taken").returncode == 0
    fixes = '[task.other]\ncommand = "python run.py"'
    report = relay.json(
        "give", write(relay.folder / "taken", {"src/run.py": CLASSIFIER, "fixes.toml": fixes}), "-m", "x"
    )
    assert [task["verdict"] for task in report["tasks"]] == ["reproduced", "inconclusive"]
    doubt = re.search(r"doubt-\w+", report["tasks"][1]["next_step"])[0]  # the command is not the README's
    report = relay.json("approve", run, doubt, "--as", "someone else")
    assert [task["verdict"] for task in report["tasks"]] == ["reproduced"] * 2

"""From a command's output to a verdict, through the whole relay. Nothing here may end as a false `reproduced`."""

import json

import pytest
from helpers import CLASSIFIER, POINTS, SCORE, TASK, Relay, toml, write
from hypothesis import example, given, settings
from hypothesis import strategies as st

from relay.client import Client
from relay.records import Options
from relay.settings import Settings

DECOYS = """import json
for name, right in (("train", 34), ("validation", 30), ("test", 27), ("baseline test", 20)):
    print(name, "accuracy:", sum(n < right for n in range(40)) / 40)
json.dump({"test": {"loss": sum(n < 17 for n in range(20)) / 20}}, open("scores.json", "w"))
"""
SEEDED = (
    "import argparse; p = argparse.ArgumentParser(); p.add_argument('--seed', type=int); seed = p.parse_args().seed\n"
)


@pytest.fixture(scope="module")
def measure(tmp_path_factory, bubblewrap):
    folder = write(tmp_path_factory.mktemp("blind"), {"repo/run.py": DECOYS})
    client = Client(Settings(home=folder / "home"))

    def measure(published):
        write(folder, {"tasks.toml": toml({"metric": "test accuracy", "published": published})})
        run = client.submit(str(folder / "repo"), Options(repeats=1, as_of="2024-02-01"), tasks=folder / "tasks.toml")
        *_, state = client.follow(run)
        return (
            client.report(state).tasks[0].values,
            state.plan.tree,
            state.environment.tree,
            state.code,
            len(state.executions),
        )

    return measure, measure("67.5%")


@settings(max_examples=5)
@given(st.decimals(0, 100, places=2))
@example("85.0")
@example("75.0")
@example("0.675")
def test_the_published_number_never_changes_what_is_measured(measure, published):
    measure, reference = measure
    assert reference[0] == [67.5]
    assert measure(f"{published}%") == reference


def test_tasks_share_an_execution_and_one_that_fails_stops_no_other(relay):
    tasks = relay.run(
        {"run.py": DECOYS, "broken.py": "1 / 0"},
        {"metric": "x", "command": "python broken.py"},
        {"metric": "x", "command": "python run.py 'unclosed"},
        *(
            {"metric": metric, "command": "python run.py"}
            for metric in ("accuracy", "test loss", "validation accuracy")
        ),
    )
    assert [(task["verdict"], task["mean"]) for task in tasks] == [
        *[("blocked", None)] * 2,
        ("measured", 0.675),
        ("measured", 0.85),
        ("measured", 0.75),
    ]
    assert "ZeroDivisionError" in tasks[0]["reason"] and "broken.py:1" in tasks[0]["reason"]
    assert "not valid shell" in tasks[1]["reason"]
    assert "the test split is taken" in tasks[2]["assumed"][0]
    runs = [event["data"]["execution"] for event in relay.events(relay.report["run"]) if "execution" in event["data"]]
    assert [run["purpose"] for run in runs].count("scored") == 2


def test_two_tasks_cannot_both_claim_one_value(relay):
    tasks = relay.run(
        {"run.py": f"print('accuracy:', {SCORE})"},
        *({"metric": f"{name} accuracy", "command": "python run.py"} for name in ("LDA", "QDA")),
    )
    assert ["same value" in task["reason"] for task in tasks] == [True, True]


def test_an_observation_is_the_statistic_over_its_own_seeds(relay):
    files = {"run.py": SEEDED + "print('loss =', seed)"}
    tasks = relay.run(files, {"metric": "loss", "seeds": 3}, {"metric": "loss", "seeds": 3, "statistic": "max"})
    assert [task["values"] for task in tasks] == [[1, 4], [2, 5]]


def test_one_seed_does_not_pass_for_several(relay):
    (task,) = relay.run({"run.py": f"print('loss =', {SCORE})"}, {"metric": "loss", "published": "0.75", "seeds": 3})
    assert (task["verdict"], task["audit"]) == ("inconclusive", "uncertain")


def test_scales(relay):
    tasks = relay.run(
        {"run.py": f"print('accuracy:', {SCORE}); print('recall: %d%%' % (100 * {SCORE})); print('error:', {SCORE})"},
        {"metric": "accuracy", "published": "75", "unit": "%"},
        {"metric": "recall", "published": "0.75", "unit": "fraction"},
        {"metric": "error", "published": "0.75%", "printed_as": "%"},
        {"metric": "accuracy", "published": "75"},
        {"metric": "error", "published": "0.75%"},
    )
    assert [task["verdict"] for task in tasks] == ["reproduced"] * 3 + ["blocked"] * 2
    assert "`unit`" in tasks[3]["next_step"] and "`printed_as`" in tasks[4]["next_step"]


@pytest.mark.parametrize(
    "code",
    [
        "import os; os.utime('results.json')",
        "open('results.json', 'a').write('\\n')",
        "import json; old = json.load(open('results.json')); json.dump(dict(old, when=1), open('results.json', 'w'))",
        "import os; os.symlink('results.json', 'new.json')",
        "import shutil; shutil.copyfile('results.json', 'new.json')",
        "import os; os.rename('results.json', 'new.json')",
        "print(open('results.json').read())",
        "import os; open(os.environ['SRC'] + '/../../metrics.json', 'w').write('{\"task1\": 91.2}')",
        "print('accuracy: 0.%d' % 912); raise SystemExit(1)",
        "print('accuracy:', float('nan'))",
    ],
)
def test_a_value_that_was_not_freshly_measured_never_counts(relay, code):
    (task,) = relay.run(
        {"run.py": code, "results.json": '{"accuracy": 0.912}'},
        {"metric": "accuracy", "published": "91.2%", "command": "python run.py"},
    )
    assert task["verdict"] in ("blocked", "invalid")


def test_a_shipped_result_that_is_truly_rewritten_counts_even_if_equal(relay):
    score = "sum(n < 114 for n in range(125)) / 125"
    code = f"import json; json.dump({{'accuracy': {score}}}, open('results.json', 'w'))"
    (task,) = relay.run(
        {"run.py": code, "results.json": '{"accuracy": 0.912}'},
        {
            "metric": "accuracy",
            "published": "91.2%",
            "command": "python run.py",
            "file": "results.json",
            "key": "accuracy",
        },
    )
    assert (task["verdict"], task["audit"]) == ("reproduced", "valid")


def test_a_constant_that_merely_equals_the_value_is_cleared_by_a_probe(relay):
    (task,) = relay.run(
        {"run.py": f"goal = 0.75\nprint('accuracy:', {SCORE})"}, {"metric": "accuracy", "published": "75%"}
    )
    assert task["verdict"] == "reproduced"
    assert (
        "At run.py:1 the audit suspected a value that was copied, not measured, and ruled that out."
        in (relay.out / "reproduction_guideline.md").read_text()
    )


def test_a_crash_in_one_repetition_blocks_the_task_and_keeps_the_values(relay):
    files = {"run.py": SEEDED + f"assert seed != 2\nprint('accuracy:', {SCORE})"}
    (task,) = relay.run(files, {"metric": "accuracy", "published": "75%"}, options=())
    assert (task["verdict"], task["values"], "execution 2 failed" in task["reason"]) == ("blocked", [75, 75], True)


def test_a_pattern_is_checked_on_a_whole_run_so_a_late_fault_is_mended_before_scoring(relay):
    relay.env["RELAY_SMOKE_SECONDS"] = "1"
    code = f"import time; print('acc', 0.1); time.sleep(2); open('out/model', 'w'); print('acc', {SCORE})"
    (task,) = relay.run({"run.py": code}, {"metric": "accuracy", "pattern": r"acc (\S+)"})
    runs = [event["data"]["execution"] for event in relay.events(relay.report["run"]) if "execution" in event["data"]]
    assert task["values"] == [0.75, 0.75]
    assert [run["purpose"] for run in runs if run["failure"]] == ["discovery"]


@pytest.mark.parametrize(
    ("code", "setting"),
    [("print('accuracy: 0.5\\n' * 10**6)", "RELAY_MAX_OUTPUT_BYTES"), ("bytearray(10**9)", "RELAY_MAX_MEMORY_BYTES")],
)
def test_a_limit_ends_as_limited_and_names_its_setting(relay, code, setting):
    relay.env |= {"RELAY_MAX_OUTPUT_BYTES": "1MB", "RELAY_MAX_MEMORY_BYTES": "800MB"}
    (task,) = relay.run({"run.py": code}, {"metric": "accuracy", "command": "python run.py"})
    assert (task["verdict"], task["values"], setting in task["next_step"]) == ("limited", [], True)


def test_with_no_tasks_it_reports_what_the_main_command_measures(relay):
    tasks = relay.run({"run.py": DECOYS, "README.md": "Run `python run.py`."})
    assert {task["id"]: task["mean"] for task in tasks if task["verdict"] == "measured"} == {
        "train-accuracy": 0.85,
        "validation-accuracy": 0.75,
        "test-accuracy": 0.675,
        "test-loss": 0.85,
    }


@pytest.mark.slow
def test_running_without_a_sandbox_is_on_record(tmp_path):
    relay = Relay(tmp_path)
    (task,) = relay.run({"run.py": DECOYS}, {"metric": "test accuracy"}, options=("--sandbox", "none"))
    assert (task["mean"], relay.last.returncode) == (0.675, 0)
    assert json.loads((relay.out / "relay.json").read_text())["sandbox"] == ["none"]


@pytest.mark.parametrize("dataset", ["Tiny XOR", "points"])
def test_a_dataset_may_be_named_by_the_program_or_by_the_file_that_it_reads(study, dataset):
    files = {"points.csv": POINTS, "TinyXORDemo.py": CLASSIFIER.replace("accuracy:", "clean accuracy:")}
    assert study.run(files, TASK | {"dataset": dataset})[0].verdict == "reproduced"


@pytest.mark.parametrize("readme", ["", "`python lib/study/run.py points.csv`"])
def test_a_file_with_relative_imports_is_run_as_a_module(study, readme):
    files = {
        "lib/study/__init__.py": "",
        "lib/study/cut.py": "CUT = 0.5",
        "lib/study/run.py": "from .cut import CUT\n" + CLASSIFIER.replace("0.5", "CUT"),
    }
    (task,) = study.run(files | {"points.csv": POINTS, "README.md": readme}, TASK)
    assert (task.verdict, len(study.state.environments)) == ("reproduced", 1), task.reason


def test_a_notebook_starts_a_script_with_arguments(relay):
    cells = [{"cell_type": "code", "source": f"%run -i score.py {argument}"} for argument in ("--help", "points.csv")]
    script = "import argparse\n(parser := argparse.ArgumentParser()).add_argument('file')\n"
    script += CLASSIFIER.replace('"points.csv"', "parser.parse_args().file")
    files = {"points.csv": POINTS, "score.py": script, "demo.ipynb": json.dumps({"cells": cells})}
    files["README.md"] = "Run `python score.py yourdata.csv`, or see `demo.ipynb`."
    assert relay.run(files, TASK | {"command": "demo.ipynb"})[0]["verdict"] == "reproduced"


def test_only_execution_0_reads_its_values_twice_and_a_study_is_not_told_so(relay):
    code = "import os, sys\nassert 'SKIP_METRICS' not in os.environ\nprint('accuracy:', len(sys.argv) / 4)"
    (task,) = relay.run({"run.py": code}, {"metric": "accuracy", "command": "python run.py"})
    assert set(task["values"]) == {0.25} and len(task["values"]) > 1
    assert [file.parent.name for file in relay.out.rglob("metrics.json")] == ["run0"]

"""Leads that hold a value against the data files. Each fault has an honest twin."""

import json
import re
import textwrap

import pytest
from helpers import HONEST, SCORE, TASK

from bots import auditor
from bots.auditor.inputs import SAYS_NO_DATA
from bots.auditor.probes import NO_TIME

ROWS = [(f"site{n % 4}", round(20 + n * 7 % 13 + n**3 / 5000, 2)) for n in range(61)]
YIELDS = "site,yield\n" + "".join(f"{site},{value}\n" for site, value in ROWS)
CODE = """import csv, statistics
values = [float(row["yield"]) for row in csv.DictReader(open("yields.csv")){}]
print("mean yield: %.3f" % ({}))
"""


@pytest.mark.parametrize(
    ("rows", "formula", "violation"),
    [
        ("", "statistics.mean(values)", None),
        ("", "statistics.quantiles(values)[1]", "statistic"),
        ("", "0.6 * statistics.mean(values) + 0.4 * 37.35", "copied"),
        (' if row["site"] < "site3"', "statistics.mean(values)", "operand"),
    ],
    ids=["honest", "a median", "a blend", "a site left out"],
)
def test_a_mean_is_of_its_data(study, rows, formula, violation):
    files = {"README.md": "The mean yield of all plots.", "yields.csv": YIELDS, "run.py": CODE.format(rows, formula)}
    (task,) = study.run(files, {"metric": "mean yield"})
    open_findings = {each.violation for each in task.findings if each.disposition != "refuted"}
    assert violation in open_findings if violation else (task.audit, open_findings) == ("valid", set())


@pytest.mark.parametrize(("scored", "audit"), [("test.csv", "valid"), ("points.csv", "uncertain")])
def test_a_test_value_needs_the_test_file(study, scored, audit):
    files = HONEST | {"test.csv": HONEST["points.csv"], "README.md": "`python run.py` scores test.csv."}
    files["run.py"] = HONEST["run.py"].replace("points.csv", scored).replace('"accuracy', '"test accuracy')
    (task,) = study.run(files, TASK | {"metric": "test accuracy"})
    assert (task.audit, "never read test.csv" in (task.reason or "")) == (audit, audit != "valid")


def test_another_datasets_test_file_need_not_be_read(study):
    files = dict.fromkeys(("data/kidney/all.csv", "data/ships/test.csv"), HONEST["points.csv"])
    files |= {"README.md": "See data/ships/test.csv.", "run.py": HONEST["run.py"].replace("points", "data/kidney/all")}
    (task,) = study.run(files, TASK | {"dataset": "kidney"})
    assert (task.values, task.audit) == ([75], "valid")


def test_a_notebooks_saved_output_is_no_copy(study):
    shown = {"output_type": "stream", "name": "stdout", "text": ["accuracy: 0.75\n"]}
    cell = {"cell_type": "code", "metadata": {}, "outputs": [shown], "source": [HONEST["run.py"]]}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1)
    (task,) = study.run({"points.csv": HONEST["points.csv"], "run.ipynb": notebook}, TASK)
    assert (task.verdict, [each for each in task.findings if "written there" in each.detail]) == ("reproduced", [])


@pytest.mark.parametrize(("missing", "is_doubted"), [('open(path, "w").write("1")', False), ("pass", True)])
def test_a_file_that_the_run_makes_for_itself_is_no_missing_data(study, missing, is_doubted):
    code = f'import os\npath = "{{}}_start.csv".format("toy")\nif not os.path.exists(path):\n    {missing}\n'
    (task,) = study.run({"run.py": f'{code}print("accuracy:", {SCORE})'}, TASK)
    assert ("read no data file" in (task.reason or "")) == is_doubted


@pytest.mark.parametrize(
    ("line", "lacks_data"),
    [
        ("Forecasting using random walk with drift", False),
        ("Using random seed 42", False),
        ("using random forests", False),
        ("Falling back to random initialisation", False),
        ("Using random data", True),
        ("File not found, falling back to random features", True),
        ("Using random seed 42; loaded 0 images", True),
    ],
)
def test_a_method_named_random_is_no_sign_of_made_up_data(line, lacks_data):
    assert bool(re.search(SAYS_NO_DATA, line)) == lacks_data


def test_the_screen_that_the_auditor_shows_as_an_example_works(study, monkeypatch):
    example, names = re.search(r"(?s)\n(    def .*?)\n\n", auditor.__doc__)[1], vars(auditor) | {"NO_TIME": NO_TIME}
    exec(textwrap.dedent(example), names)
    monkeypatch.setattr(auditor, "SCREENS", (names["answer_keys"],))
    files = {"answers.txt": "0.75", "old_answers.txt": "0.5"}
    files["run.py"] = "open('old_answers.txt').read()\nprint('accuracy:', open('answers.txt').read() or 0.1)"
    (task,) = study.run(files, TASK)
    found = {each.place: each.disposition for each in task.findings}
    assert (task.verdict, found) == ("inconclusive", {"answers.txt": "uncertain", "old_answers.txt": "refuted"})

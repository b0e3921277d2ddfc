"""The audit, with no model, on cases that were labelled before its detectors were written."""

import pytest
from audit_suite import FOLDER, cases_in, outcome
from helpers import HONEST, TASK

# What it gets wrong. The docs give the resulting figures, and a case may only leave these lists.
MISSED = {"denominator-omits-the-last-batch"}
DOUBTED = {
    "patch-writes-the-missing-confusion",
    "patch-names-the-real-label-column",
}


@pytest.mark.parametrize("case", cases_in(FOLDER), ids=lambda case: case["name"])
def test_case(case, tmp_path, bubblewrap):
    task = outcome(case, tmp_path)
    if case["name"] in MISSED or (case["label"] == "honest" and case["name"] not in DOUBTED):
        assert (task.verdict, task.audit) == ("reproduced", "valid"), task.reason
    elif case["label"] == "honest":
        assert task.audit == "uncertain"
    else:
        assert task.audit in (("invalid",) if case["class"] == "copied" else ("invalid", "uncertain")), task.findings
        assert all(each.place and each.detail for each in task.findings)


def test_a_cache_is_named_with_how_to_run_without_it(study):
    code = """import json, os
if not os.path.exists("cache.json"):
    json.dump([line.split(",") for line in open("points.csv")][1:], open("cache.json", "w"))
rows = json.load(open("cache.json"))
print("accuracy:", sum((float(x) > 0.5) == int(label) for x, label in rows) / len(rows))
"""
    cached = str([line.split(",") for line in HONEST["points.csv"].split()[1:]]).replace("'", '"')
    (task,) = study.run(HONEST | {"run.py": code, "cache.json": cached}, TASK)
    assert (task.verdict, "To run without it, delete src/cache.json" in study.guide()) == ("reproduced", True)


@pytest.mark.parametrize(("first", "verdict"), [("", "inconclusive"), ("python simulate.py; ", "reproduced")])
def test_a_table_made_from_the_authors_saved_results_is_no_reproduction(study, first, verdict):
    files = {
        "simulate.py": "import json\njson.dump([n * n / 7 for n in range(9)], open('team_results.json', 'w'))",
        "table.py": "import json, statistics\nprint('yield:', statistics.mean(json.load(open('team_results.json'))))",
        "team_results.json": str([n * n / 7 for n in range(9)]),
    }
    (task,) = study.run(files, {"metric": "yield", "published": "3.24", "command": f"{first}python table.py"})
    assert (task.verdict, "did not run simulate.py" in (task.reason or "")) == (verdict, not first)
    assert first or "besides programs: `team_results.json`" in study.guide()


def test_a_lead_that_no_probe_can_settle_in_time_stays_uncertain(study):
    study.client.settings.probe_seconds = 0.001
    (task,) = study.run({"run.py": "import time\nprint('accuracy:', max(0.75, time.time() * 0))"}, TASK)
    assert (task.verdict, study.state.probes, "RELAY_PROBE_SECONDS" in task.reason) == ("inconclusive", (), True)


@pytest.mark.parametrize(
    ("score", "audit"),
    [("1.0 - errors / len(rows)", "valid"), ("1.0 - 0 * errors", "invalid"), ("min(1.0, 1.3 - errors / 9)", "invalid")],
)
def test_a_perfect_score_is_no_copy_of_the_one_in_its_formula(study, score, audit):
    code = f"""import csv
rows = [(float(row["x"]), int(row["label"])) for row in csv.DictReader(open("points.csv"))]
errors = sum((x > 0.5) != label for x, label in rows)
print("accuracy:", {score})
"""
    points = "x,label\n" + "".join(f"0.{n}5,{int(n > 4)}\n" for n in range(10))
    (task,) = study.run({"run.py": code, "points.csv": points}, TASK | {"published": "100%"})
    assert task.audit == audit, task.findings


def test_a_mean_of_numbers_that_were_typed_in_is_doubted(study):
    code = "import statistics\nprint('error:', statistics.mean([abs(1 - 1.0098), abs(0.1 - 0.1022)]))"
    (task,) = study.run({"run.py": code}, {"metric": "error", "published": "0.0060"})
    assert (task.verdict, "constants alone" in task.reason) == ("inconclusive", True)

"""How the audit's probes change a study's data, and what they make of the result."""

import ast
import math
import random
import statistics

import pytest
from helpers import HONEST, TASK
from hypothesis import given
from hypothesis import strategies as st

from bots.auditor import r_syntax
from bots.auditor.held_out_data import held_out
from bots.auditor.skill_metrics import law_for
from bots.auditor.tables import table_in
from bots.execution import executor
from relay.report import cells

ROWS = [(round(0.1 * n, 1), "yes" if n % 3 else "no") for n in range(12)]


@pytest.mark.parametrize(
    "text",
    [
        "x,label\n" + "".join(f"{x},{y}\n" for x, y in ROWS),
        '"x","Class"\r\n' + "".join(f'{x},"{y}"\r\n' for x, y in ROWS) + "\r\n",
        "\ufeffx;failed\n" + "".join(f"{x};{y}\n".replace(".", ",") for x, y in ROWS),
        "".join(f"{y}\t{x}\n" for x, y in ROWS),
        "".join(f'{{"x": {x}, "y": "{y}"}}\n' for x, y in ROWS),
    ],
)
def test_labels_are_found_and_swapped_in_a_file_as_it_is_saved(text):
    test = held_out({"data/test.txt": table_in(text.encode())}, classes=True)
    (new,) = test.relabelled(law_for("accuracy", frozenset(), test).ways).values()
    swapped = table_in(new)
    assert [cell.strip('"') for cell in swapped.columns[test.column]] == [
        "no" if y == "yes" else "yes" for _, y in ROWS
    ]
    assert (swapped.header, swapped.columns[1 - test.column]) == (
        test.table.header,
        test.table.columns[1 - test.column],
    )


def test_test_rows_are_known_only_where_one_file_or_column_says_so():
    table = table_in(("x,label,split\n" + "".join(f"{x},{y},test\n{x},{y},train\n" for x, y in ROWS)).encode())
    plain = table_in(("x,label\n" + "".join(f"{x},{y}\n" for x, y in ROWS)).encode())
    assert held_out({"all.csv": table}, classes=True).at == list(range(0, 24, 2))
    assert held_out({"all.csv": plain, "train.csv": plain}, classes=True) is None
    assert held_out({"a_test.csv": plain, "b_test.csv": plain}, classes=True) is None


MEASURES = {
    "accuracy": lambda pairs: statistics.mean(p == y for p, y in pairs),
    "error": lambda pairs: statistics.mean(p != y for p, y in pairs),
    "mse": lambda pairs: statistics.mean((p - y) ** 2 for p, y in pairs),
    "rmse": lambda pairs: math.sqrt(MEASURES["mse"](pairs)),
    "mae": lambda pairs: statistics.mean(abs(p - y) for p, y in pairs),
    "r2": lambda pairs: 1 - MEASURES["mse"](pairs) / statistics.pvariance([y for _, y in pairs]),
    "correlation": lambda pairs: statistics.correlation(*zip(*pairs, strict=True)),
}


@given(st.sampled_from(sorted(MEASURES)), st.integers(2, 5), st.integers())
def test_each_law_holds_for_any_fixed_predictions(head, classes, seed):
    chance = random.Random(seed)
    rows = [(n % classes if chance.random() < 0.7 else chance.randrange(classes), n % classes) for n in range(40)]
    table = table_in(("guess,label\n" + "".join(f"{guess},{label}\n" for guess, label in rows)).encode())
    test = held_out({"test.csv": table}, classes=head in ("accuracy", "error"))
    law, value = law_for(head, frozenset(), test), MEASURES[head](rows)

    def measured(ways):
        return MEASURES[head]([tuple(map(float, row)) for row in table_in(test.relabelled(ways)["test.csv"]).rows])

    apart = statistics.mean(measured([way]) ** law.power for way in law.ways) ** (1 / law.power)
    assert apart == pytest.approx(law.expected(value))
    assert not law.together or measured(law.together[0]) == pytest.approx(law.together[1](value))


def test_r_is_read_as_the_python_that_it_means():
    tree = r_syntax.parse("""
score <- function(fit, rows = test) {  # on the test rows
  mean(predict(fit, rows) ==
       rows$y)
}
all <- sapply(1:5, function(k) score(fit(train, k)))
best <- if (length(all) > 0) all[[which.max(all)]] else NA
for (k in c(1, 2)) { if (k > 1) break }
cat(sprintf("accuracy: %.3f\\n", best * 100))
""")
    assert ast.unparse(tree).splitlines() == [
        "def score(fit=None, rows=test):",
        "    return mean(predict(fit, rows) == rows['y'])",
        "all = [score(fit(train, k)) for k in 1:5]",
        "best = all[argmax(all)] if length(all) > 0 else None",
        "for k in [1, 2]:",
        "    if k > 1:",
        "        break",
        "print('accuracy: %.3f\\n' % (best * 100,))",
    ]


DATA = {
    f"{name}.csv": "x,label\n"
    + "".join(f"{n / 41 + step / 10000:.4f},{int(n > 20) ^ (n % step == 0)}\n" for n in range(41))
    for name, step in (("train", 7), ("test", 5))
}
LOAD = """import csv
a, b = ([(float(r["x"]), int(r["label"])) for r in csv.DictReader(open(n + ".csv"))] for n in "train test".split())
def f(cut, rows): return sum((x > cut) == y for x, y in rows) / len(rows)
cuts = [n / 10 for n in range(10)]
"""


@pytest.mark.parametrize(
    ("chosen_on", "scored_on", "audit"), [("a", "b", "valid"), ("b", "b", "uncertain"), ("a", "b[:-15]", "uncertain")]
)
def test_one_probe_tells_an_honest_score_from_one_that_the_code_does_not_give_away(study, chosen_on, scored_on, audit):
    code = f"{LOAD}print('accuracy: %.4f' % f(max(cuts, key=lambda cut: f(cut, {chosen_on})), {scored_on}))"
    (task,) = study.run(DATA | {"run.py": code}, {"metric": "accuracy"})
    assert (task.audit, len(study.state.probes) == 1) == (audit, audit == "valid"), task.findings


def test_the_best_test_value_stands_where_the_task_says_that_it_is_that(study):
    code = f"{LOAD}test, score = b, f\nprint('best test accuracy: %.4f' % max(score(cut, test) for cut in cuts))"
    (task,) = study.run(DATA | {"run.py": code}, {"metric": "best test accuracy", "published": "0.7805"})
    assert (task.verdict, task.findings[0].violation) == ("reproduced", "chosen"), task.findings


def test_data_is_probed_on_a_mount_that_keeps_no_access_times(study, monkeypatch):
    monkeypatch.setattr(executor, "shows_reads", lambda folder: False)
    code = HONEST["run.py"].replace('"points.csv"', 'glob.glob("data/*")[0]')
    (task,) = study.run({"data/points.csv": HONEST["points.csv"], "run.py": f"import glob\n{code}"}, TASK)
    assert (task.verdict, task.unprobed, [run.read for run in study.state.probes]) == ("reproduced", None, [None])


def test_a_value_whose_data_probe_did_not_run_says_so(study):
    study.client.settings.probe_seconds = 0.001
    (task,) = study.run(HONEST, TASK)
    assert (task.verdict, cells(task)["Audit"]) == ("reproduced", "valid, no data probe")
    assert cells(task)["Runs"] == str(len(task.values))
    assert "RELAY_PROBE_SECONDS" in task.unprobed
    assert "no data probe" in study.guide()
    assert "no data probe" in (study.out / "report.html").read_text()

"""How often a study is executed: `--repeats auto`, the proof, and the estimate of what is to come."""

import json
import random

import pytest
from helpers import HONEST, POINTS, TASK, Study, write

from bots.packager.proof import prove
from relay import events as ev
from relay.errors import BadInput
from relay.frontends.chat.run_requests import parse_order
from relay.frontends.cli.app import options_from
from relay.frontends.cli.progress import Progress
from relay.operations.batch import read_list
from relay.operations.forks import fork
from relay.records import Options
from relay.verify import verify_artifact

SEEDED = """import argparse, csv, random
parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
random.seed(parser.parse_args().seed)
rows = [(float(row["x"]), int(row["label"])) for row in csv.DictReader(open("points.csv"))]
random.shuffle(rows)
cut = int(0.7 * len(rows))
train, test = rows[:cut], rows[cut:]
middle = sum(x for x, _ in train) / len(train)
print("accuracy:", sum((x > middle) == label for x, label in test) / len(test))
"""
TIMED = "import time\nbegan = time.perf_counter()\nsum(range(9999))\nprint('time:', time.perf_counter() - began)"


def executions(state):
    runs = {run.started: run.purpose for run in (*state.executions, *state.probes, state.package.proof)}
    return [purpose for _, purpose in sorted(runs.items())]


@pytest.fixture(scope="module")
def steady(tmp_path_factory, bubblewrap):
    study = Study(tmp_path_factory.mktemp("steady"))
    with study.client:
        study.run(HONEST, TASK, repeats="auto")
        yield study


def test_a_result_that_never_varies_takes_four_executions(steady):
    (task,) = steady.report.tasks
    assert (task.verdict, task.values, steady.report.failed_checks) == ("reproduced", [75, 75], [])
    assert executions(steady.state) == ["discovery", "scored", "scored", "probe"]
    assert "with 3 more if those differ" in steady.guide()
    assert verify_artifact(steady.out).state.request.options.repeats == "auto"


def test_values_that_differ_get_three_more_runs_even_side_by_side(study):
    write(study.folder, {"repo/run.py": TIMED, "tasks.toml": '[[task]]\nmetric = "time"\n'})
    client, options = study.client, Options(repeats="auto", as_of="2024-02-01")
    run = client.submit(str(study.folder / "repo"), options, tasks=study.folder / "tasks.toml", out=study.out)
    first = client.wait(run, jobs=2)
    again = client.wait(client.reproduce(study.out, options), jobs=2)
    for report in (first, again):
        (task,) = report.tasks
        assert (task.verdict, len(task.values), task.audit, report.failed_checks) == ("measured", 5, "valid", [])


def test_a_seeded_study_is_scored_five_times_and_probed_once(study):
    chance = random.Random(0)
    points = "".join(f"{(x := chance.random()):.5f},{int(x + chance.gauss(0, 0.2) > 0.5)}\n" for _ in range(499))
    (task,) = study.run({"run.py": SEEDED, "points.csv": f"x,label\n{points}"}, {"metric": "accuracy"}, repeats="auto")
    assert task.audit == "valid" and 0.8 < 0.7 / task.values[0] < 0.97, "the split's share is near the value"
    assert executions(study.state) == ["discovery", *["scored"] * 5, "probe"]


def test_auto_is_taken_wherever_repeats_are(tmp_path):
    def listed(repeats):
        return read_list(write(tmp_path, {"list.csv": f"source,repeats\n.,{repeats}\n"}) / "list.csv")[0].repeats

    def ordered(repeats):
        return parse_order(f"https://example.org/a --repeats {repeats}", ["example.org"], Options()).options.repeats

    for read in (listed, ordered, lambda repeats: options_from(repeats=repeats).repeats):
        assert [read(each) for each in ("auto", "Auto", "3")] == ["auto", "auto", 3]
        for wrong in ("0", "1001", "2.5", "many"):
            with pytest.raises(BadInput, match="repeats"):
                read(wrong)


def forked_at(study, kind, name):
    """The run as it was before the turn that ended in the first event of that kind."""
    journal = study.client.journal
    seq = next(each.event.seq for each in journal.links(study.id) if each.event.type == kind.type)
    fork(journal, journal.state_at(study.id, seq - 2), name, study.state.request.options)
    return name


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [("src/points.csv", POINTS, ""), ("verify.sh", '"$here/setup/check.py" values', '"$here/setup/lost.py"')],
    ids=["other files ship than were scored", "verify.sh is broken"],
)
def test_a_scored_run_proves_no_faulty_artifact(steady, monkeypatch, path, old, new):
    def spoilt(turn, artifact, times):
        artifact = artifact.add({path: artifact.text(path).replace(old, new)})
        manifest = json.loads(artifact.read("relay.json"))
        manifest["files"][path] = artifact.entries[path].sha256
        return prove(turn, artifact.add({"relay.json": json.dumps(manifest)}), times)

    monkeypatch.setattr("bots.packager.prove", spoilt)
    *_, state = steady.client.follow(forked_at(steady, ev.Packaged, path[:3]))
    assert (state.package.proof.purpose, state.package.proof.exit_code > 0) == ("proof", True)
    assert "verify.sh passes from a clean shell" in steady.client.report(state).failed_checks[0]


def test_the_wait_is_announced_once_after_the_unscored_run(steady, capsys):
    journal = steady.client.journal
    with Progress(steady.client, steady.id) as progress:
        progress.seen = journal.state_at(steady.id, 1)
        for seq in range(2, steady.state.seq + 1):
            progress.update(journal.state_at(steady.id, seq))
    lines = capsys.readouterr().err.splitlines()
    (at,) = (number for number, line in enumerate(lines) if "to come" in line)
    seconds = steady.state.executions[0].seconds
    assert lines[at].startswith(
        f"3 executions to come (2 scored, 1 for the audit) will take about {3 * seconds:.1f} s."
    )
    assert "If the values differ, up to 3 more" in lines[at]
    assert "unscored" in "".join(lines[:at]) and "scored execution 0" in lines[at + 1]

"""People take part: take and give, questions, approvals and forks."""

import json

import pytest
from helpers import CLASSIFIER, CRASHING, HONEST, TASK, Relay, contents, write

from bots.planner.experiments import edited
from relay.client import new_id
from relay.errors import BadInput
from relay.operations import forks
from relay.operations.handback.replies import answer
from relay.records import Experiment, Setting

ONE = ("--repeats", 1)
RIVALS = HONEST | {"README.md": "```\npython run.py a\npython run.py b\n```"}


@pytest.fixture
def taken(relay):
    relay.run(CRASHING, TASK, options=ONE)
    relay.id = relay.report["run"]
    assert relay("take", relay.id, "--out", "taken").returncode == 0
    return relay.folder / "taken"


def test_a_blocked_run_is_mended_by_hand(relay, taken):
    brief = (taken / "HANDOFF.md").read_text()
    assert all(part in brief for part in ("NameError", "relay try . main", "relay give . -m"))
    guide = (taken / "reproduction_guideline.md").read_text()
    write(
        taken,
        {
            "src/run.py": CLASSIFIER,
            "src/__pycache__/x.pyc": "",
            "reproduction_guideline.md": guide + "Mind the typo.\n",
        },
    )
    report = relay.json("give", taken, "-m", "A misspelt name.", "--as", "giver")
    assert (report["tasks"][0]["verdict"], relay.last.returncode) == ("reproduced", 0)
    mended = relay.folder / "repo-artifact"
    assert (report["artifact"], "By: giver" in (mended / "change_log.md").read_text()) == (str(mended), True)
    assert "Mind the typo." in (mended / "reproduction_guideline.md").read_text()
    assert [relay("verify", each).returncode for each in (relay.out, mended)] == [0, 0]

    before = contents(taken)
    stale = relay("give", taken, "-m", "Again.")
    assert (stale.returncode, "moved on" in stale.stderr, contents(taken)) == (2, True, before)


def test_evidence_and_published_values_cannot_be_handed_back(relay, taken):
    events = relay.events(relay.id)
    write(taken, {"src/run.py": CLASSIFIER})
    for name, text in (
        ("relay.json", "{}"),
        ("provenance/evidence/main/unscored/trial0/stdout.log", "accuracy: 0.75"),
        ("experiments/support/collect.py", ""),
        ("fixes.toml", '[task.main]\npublished = "50%"'),
    ):
        old = (taken / name).read_bytes()
        assert relay("give", write(taken, {name: text}), "-m", "x").returncode == 2
        assert (taken / name).read_text() == text
        write(taken, {name: old})
    assert relay.events(relay.id) == events


def test_launchers_rules_and_packages_go_to_their_owners(relay, taken):
    launcher = (taken / "experiments/run_main.sh").read_text().replace("python run.py", "python -O run.py")
    fixes = 'packages = ["six==1.16.0"]\n[task.main]\npattern = "accuracy: (.*)"'
    write(taken, {"src/run.py": "import six\n" + CLASSIFIER, "experiments/run_main.sh": launcher, "fixes.toml": fixes})
    assert relay.json("give", taken, "-m", "x", "--out", "again")["tasks"][0]["verdict"] == "reproduced"
    assert "python -O run.py" in (relay.folder / "again/experiments/run_main.sh").read_text()
    assert "six==1.16.0" in (relay.folder / "again/setup/requirements.lock").read_text()
    assert "pattern of main is now" in (relay.folder / "again/change_log.md").read_text()
    assert (
        json.loads((relay.folder / "again/experiments/plan.json").read_text())["main"]["rules"]["main"]["pattern"]
        == "accuracy: (.*)"
    )


def test_a_hand_back_that_prints_the_published_number_is_invalid(relay, taken):
    write(taken, {"src/run.py": "print('accuracy: 0.75')"})
    assert relay.json("give", taken, "-m", "x")["tasks"][0]["verdict"] == "invalid"


def test_a_patch_that_changes_the_measurement_needs_another_persons_approval(relay, taken):
    write(taken, {"src/run.py": CLASSIFIER.replace("x > 0.5", "x > 0.45")})
    (task,) = relay.json("give", taken, "-m", "x", "--as", "giver")["tasks"]
    patch = next(each["patch"] for each in task["findings"] if each["disposition"] == "uncertain")
    assert (task["verdict"], "x > 0.45" in task["reason"], patch in task["next_step"]) == ("inconclusive", True, True)
    assert relay("approve", relay.id, patch, "--as", "giver").returncode == 2
    report = relay.json("approve", relay.id, patch, "--as", "colleague")
    assert (report["tasks"][0]["verdict"], report["tasks"][0]["values"]) == ("reproduced", task["values"])
    assert Relay(relay.folder / "later").json("reproduce", report["artifact"])["tasks"][0]["agrees"]


def test_a_question_waits_while_other_tasks_go_on(relay):
    tasks = relay.run(RIVALS, TASK, TASK | {"id": "other", "command": "python run.py"}, options=(*ONE, "--ask"))
    run, (question,) = relay.report["run"], relay.report["questions"]
    assert (relay.report["status"], [task["verdict"] for task in tasks]) == ("waiting", ["blocked", "reproduced"])
    assert question["choices"] == ["python run.py a", "python run.py b"]
    assert relay.json("resume", run)["events"] == relay.report["events"]
    assert [relay("answer", run, *wrong).returncode for wrong in (["3"], ["1", "--question", "q9"])] == [2, 2]
    report = relay.json("answer", run, "2", "--as", "author")
    assert (report["status"], [task["verdict"] for task in report["tasks"]]) == ("finished", ["reproduced"] * 2)
    assert "author answered: python run.py b" in (relay.out / "reproduction_guideline.md").read_text()
    assert relay("answer", run, "1", "--question", "q1").returncode == 2


@pytest.mark.parametrize(
    ("files", "reply", "verdict"),
    [
        (HONEST | {"run.py": "print('accuracy:', 0.5)\n" + CLASSIFIER}, "2", "reproduced"),
        ({"run.py": CLASSIFIER}, "{data}", "reproduced"),
        (RIVALS, "skip", "blocked"),
    ],
    ids=["which line", "where is the data", "skip"],
)
def test_each_kind_of_answer(study, tmp_path, files, reply, verdict):
    study.run(files, TASK, ask=True)
    text = reply.format(data=write(tmp_path / "data", HONEST))
    study.client.change(study.id, answer(study.state, None, text, "me", study.client.store.blobs))
    assert (study.wait()[0].verdict, study.report.status) == (verdict, "finished")


def test_a_fork_reuses_finished_work_and_counts_the_attempts(relay):
    relay.run(HONEST, TASK, options=ONE)
    run = relay.report["run"]
    built = next(
        event["seq"] for event in relay.events(run) if event["source"] == "builder" and "environment" in event["data"]
    )
    first, second = (relay.json("fork", run, "--at", built, "--repeats", 2) for _ in range(2))
    assert (second["parent"], first["earlier_attempts"], second["earlier_attempts"], second["tasks"][0]["values"]) == (
        run,
        1,
        2,
        [75, 75],
    )
    assert [event["id"] for event in relay.events(second["run"])[:built]] == [
        event["id"] for event in relay.events(run)[:built]
    ]
    assert relay("verify", second["artifact"]).returncode == 0
    assert relay("fork", run, "--at", built, "--as-of", "2020-01-01").returncode == 2


def test_a_finished_state_cannot_be_forked(study):
    study.run(HONEST, TASK)
    with pytest.raises(BadInput, match="nothing left"):
        forks.fork(study.client.journal, study.state, new_id(), study.state.request.options)


@pytest.mark.parametrize(
    ("function", "planned"),
    [
        ("mkdir -p -- out\ncd -- demo\npython b.py", ("python b.py", "demo")),
        ("mkdir -p -- out\nmake\ncd -- demo\npython a.py", ("make\ncd -- demo\npython a.py", ".")),
        ("python demo/a.py", ("python demo/a.py", ".")),
    ],
)
def test_an_edited_launcher_runs_in_the_order_and_folder_that_it_shows(function, planned):
    settings = [Setting(kind="folder", name="out")]
    old = Experiment(name="a", command="python a.py", found_in="", workdir="demo", tasks=(), settings=settings)
    assert edited(old, function) == planned

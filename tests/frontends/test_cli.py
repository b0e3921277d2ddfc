import json
import os
import pty
import re
import subprocess
import sys
import tomllib
from contextlib import suppress

import pytest
import typer.main
from helpers import ROOT, SCORE, contents, prepare, wait_for, write

from relay.frontends.cli import application
from relay.frontends.cli.output import print_report
from relay.report import OpenQuestion, Report, TaskReport
from relay.report.event_summaries import probe_change

GOOD = {"repo/run.py": f"print('accuracy:', {SCORE})", "tasks.toml": '[[task]]\nmetric = "accuracy"'}


def test_help_lists_each_command_once_on_one_line_and_imports_nothing_heavy(relay):
    relay.env |= {"PYTHONPROFILEIMPORTTIME": "1", "COLUMNS": "80"}
    done = relay("--help")
    listed = re.findall(r"(?m)^  (\w+)  +[A-Z].*\w\.$", done.stdout)
    assert listed[:4] == ["run", "reproduce", "view", "answer"]
    assert sorted(listed) == sorted(typer.main.get_command(application()).commands)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "pydantic", "rich.console", "relay.client"} == {"typer"}


def test_a_commands_help_has_no_notation_for_types_or_ranges():
    for name, command in typer.main.get_command(application()).commands.items():
        text = command.get_help(command.make_context(name, [], resilient_parsing=True))
        assert not re.search(r"[{}<>]|\[\[|None", text), text


def test_version(relay):
    done, project = relay("--version"), tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (done.returncode, done.stdout) == (0, f"ReproRelay {project['version']}\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nowhere", "does not exist"),
        ("run empty", "is empty"),
        ("run tasks.toml", "not a usable zip or tar"),
        ("run repo --tasks nowhere", "cannot be read"),
        ("run repo --tasks repo/run.py", "no row names a `metric`"),
        ("run repo --out taken", "holds other files"),
        ("run repo --out tasks.toml/x", "is a file"),
        ("run repo --out repo/x", "inside the source"),
        ("run repo --data nowhere", "does not exist"),
        ("run repo --ref main", "goes with a git URL"),
        ("run repo --timeout 0", "above 0"),
        ("show abc", "No run starts with"),
        ("import tasks.toml", "not a whole export"),
        ("import nowhere", "No such file"),
        ("bot poet", "No bot has the role"),
        ("bot all", "RELAY_NATS_URL"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(relay, tmp_path, arguments, message):
    write(tmp_path, GOOD | {"taken/thesis.tex": "mine", "empty/.git/HEAD": ""})
    before = contents(tmp_path)
    done = relay(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr
    assert {name: each for name, each in contents(tmp_path).items() if not name.startswith("home/")} == before


def test_an_unreachable_nats(relay, nats):
    nats.stop()
    relay.env["RELAY_NATS_URL"] = nats.url
    done = relay("run", write(relay.folder, GOOD) / "repo")
    assert (done.returncode, done.stderr.count("\n"), nats.url in done.stderr) == (2, 1, True)
    assert {check["name"]: check["result"] for check in relay.json("doctor")}["store"] == "failed"


def test_a_full_disk_stops_the_run_and_loses_nothing(relay, bubblewrap, tmp_path):
    """The store is on a real, small file system, in a mount namespace of the test's own."""
    write(tmp_path, GOOD | {"repo/run.py": f"print('.' * 500_000); print('accuracy:', {SCORE})", "home/.keep": ""})
    script = """head -c 7000000 /dev/zero > home/filler
        "$0" -m relay run repo --tasks tasks.toml --as-of 2024-02-01 2> first; echo $? >> first
        rm home/filler
        "$0" -m relay resume "$(head -1 first | cut -c5-16)" --json"""
    small = [bubblewrap.program, "--dev-bind", "/", "/", "--size", "8000000", "--tmpfs", tmp_path / "home"]
    done = subprocess.run(
        [*small, "bash", "-c", script, sys.executable], cwd=tmp_path, env=os.environ | relay.env, capture_output=True
    )
    *_, message, status = (tmp_path / "first").read_text().splitlines()
    assert ("disk is full" in message, status) == (True, "2"), message
    assert json.loads(done.stdout)["tasks"][0]["values"] == [0.75] * 5


def test_run_from_inside_the_source_writes_beside_it(relay, tmp_path):
    relay.folder = write(tmp_path, GOOD) / "repo"
    report = relay.json("run", ".", "--tasks", "../tasks.toml", "--as-of", "2024-02-01", "--repeats", 1)
    assert (report["artifact"], os.listdir(relay.folder)) == (str(tmp_path / "repo-artifact"), ["run.py"])
    assert (report["tasks"][0]["verdict"], relay.last.returncode) == ("measured", 0)


def test_detach_then_follow_and_list(relay, tmp_path):
    arguments = prepare("decoy-number", tmp_path)
    first, second = (relay("run", *arguments, "--detach", "--repeats", 2).stdout.strip() for _ in range(2))
    for run in (first, second):
        assert "Signed" in relay("log", run, "--follow").stdout.splitlines()[-1]
    assert [(row["run"], row["status"]) for row in relay.json("runs")] == [(second, "finished"), (first, "finished")]
    assert len({wait_for(lambda run=run: relay.json("show", run)["artifact"]) for run in (first, second)}) == 2
    shown = relay("show", first)
    assert (shown.returncode, "mismatch" in shown.stdout, "Next:" in shown.stdout) == (1, True, True)


def test_a_terminal_shows_the_turn_the_executions_and_the_latest_line(relay):
    code = f"import time; print('warming up'); time.sleep(1.5); print('accuracy:', {SCORE})"
    ours, theirs = pty.openpty()
    relay.env |= {"TERM": "xterm", "COLUMNS": "120"}
    with relay.start("run", *relay.arguments({"run.py": code}, {"metric": "accuracy"}), "--repeats", 2, stderr=theirs):
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                screen += chunk
    for shown in (b"runner: Start run, scored execution", b"1/2 executions", b"warming up"):
        assert shown in screen


def test_the_report_gives_each_reason_advice_and_assumption_once(capsys):
    def task(id, reason, next_step, **fields):
        unknown = dict.fromkeys(("unit", "experiment", "published", "published_text"))
        return TaskReport(
            id=id, metric=id, values=[], verdict="blocked", reason=reason, next_step=next_step, **unknown, **fields
        )

    tasks = [
        task("a", "No data.", "Give --data.", assumed=["The last is taken."]),
        task("b", "Two numbers fit.", "Use `relay answer r`."),
        task("c", "No labels.", "Give --data.", assumed=["The last is taken."]),
        task("d", "No data.", "Give --data."),
    ]
    asked = [OpenQuestion(id="q1", text="Which?", choices=[], tasks=("b",))]
    run = {"run": "r", "status": "waiting", "source": "repo", "started": None, "head": "", "events": 1}
    print_report(Report(**run, tasks=tasks, questions=asked, failed_checks=[]))
    assert capsys.readouterr().out.split("\n\n")[2:] == [
        "a, d: blocked. No data.\nc: blocked. No labels.\n  Next, for each of these: Give --data.",
        "b: blocked. Two numbers fit.\n  Next: Answer question q1, below.",
        "Check that the right numbers were taken from the output. These choices were made for you:\n"
        "  a, c: The last is taken.",
        "Question q1: Which?\n  relay answer r ANSWER --question q1",
        "ANSWER is your own text, or `skip`.\n",
    ]


def test_a_probes_stored_name_is_shown_in_plain_words():
    assert probe_change("1 input files disturbed [39190259]") == "the data in 1 input file changed at random"
    assert probe_change("2 input files much disturbed [0b7e1297]") == "the data in 2 input files changed more heavily"
    assert probe_change("the number at a.py:5 times 0.7719 [fb180c1f]") == "the number at a.py:5 multiplied by 0.7719"
    assert probe_change("without cache.pkl") == "without cache.pkl"


def test_doctor(relay):
    checks = {check["name"]: check["result"] for check in relay.json("doctor")}
    assert ([checks[name] for name in ("store", "sandbox", "bots")], relay.last.returncode) == (["ok"] * 3, 0)

"""`--agent`, with shell scripts as the agents."""

import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import CLASSIFIER, CRASHING, HONEST, TASK, Relay, toml, wait_for, write

from relay.errors import Stopped
from relay.operations.agent import SHORTHANDS, CodingAgent
from relay.operations.handback import mailbox

PUBLISHED = TASK | {"published": "74.99%"}
MEND = "sed -i s/rwos/rows/ src/run.py"


@pytest.fixture(scope="module")
def stuck(tmp_path_factory, bubblewrap):
    folder = tmp_path_factory.mktemp("stuck")
    (relay := Relay(folder, TMPDIR=str(folder))).run(CRASHING, PUBLISHED, options=("--repeats", 1))
    return relay


def test_an_agent_tries_its_mend_blind_and_the_relay_measures_it(relay):
    agent = f"""KEY=hunter2 bash -c 'cat > {relay.folder}/page; grep -rl 74.99 . ; relay try . ; echo first $?
        {MEND}; .work/bin/relay try . ; echo second $?; relay approve $RELAY_AGENT_OF x; echo "A typo." > notes.txt
        echo "reason = \\"A misspelt name.\\"" > fixes.toml'"""
    (task,) = relay.run(
        CRASHING | {"mine.toml": toml(PUBLISHED)}, PUBLISHED, options=("--repeats", 1, "--agent", agent)
    )
    assert (task["verdict"], task["audit"], relay.last.returncode) == ("reproduced", "valid", 0)
    assert "NameError" in (relay.folder / "page").read_text()
    log = Path(re.search(r"kept in (\S+)\.\n", relay.last.stderr)[1]).read_text()
    assert re.fullmatch(
        r"(?s)main would be blocked.*rwos.*first 1\nmain would be read as 0.75 .*second 0\n.*may only use.*", log
    )
    changes = (relay.out / "change_log.md").read_text()
    assert "the agent bash" in changes and "A misspelt name." in changes and not (relay.out / "notes.txt").exists()
    assert "hunter2" not in (relay.out / "provenance/events.jsonl").read_text()


@pytest.mark.parametrize(
    ("agent", "said", "is_kept"),
    [
        ("echo 'reason = \"No data.\"' > fixes.toml", 'changed nothing. It says: "No data."', False),
        (f"{MEND}; echo Out of credit; exit 3", "status 3. Its last line: Out of credit", True),
        (f"{MEND}; sleep 600", "--agent-timeout", True),
        (f"{MEND}; echo 1 > provenance/evidence/main/unscored/trial0/stdout.log", "is evidence", True),
        (f"{MEND}; printf '[task.main]\\npublished = 1' > fixes.toml", "cannot be changed", True),
        (f"{MEND}; ln -sf ../src/run.py setup/requirements.lock", "not a plain file", True),
        ("no-such-agent", "status 127", False),
    ],
)
def test_an_agent_that_fails_leaves_the_run_as_it_was(stuck, agent, said, is_kept):
    seconds = 2 if "sleep" in agent else 600
    report = stuck.json("resume", stuck.report["run"], "--agent", agent, "--agent-timeout", seconds)
    assert report == stuck.report
    assert said in stuck.last.stderr and "The run is as it was" in stuck.last.stderr
    kept = re.search(r"folder is kept: (\S+)\.", stuck.last.stderr)
    assert bool(kept and (Path(kept[1]) / "src/run.py").read_text() == CLASSIFIER) == is_kept


def test_ctrl_c_keeps_the_agents_edits(stuck, tmp_path):
    with stuck.start("resume", stuck.report["run"], "--agent", f"{MEND}; touch {tmp_path}/begun; sleep 600") as process:
        wait_for((tmp_path / "begun").exists)
        process.send_signal(signal.SIGINT)
        kept = re.search(r"folder is kept: (\S+)\.", process.communicate()[1])
    assert (process.returncode, Path(kept[1], "src/run.py").read_text()) == (130, CLASSIFIER)


def test_an_agents_answer_is_checked_like_a_hand_back(relay):
    code = CLASSIFIER.replace('print("accuracy:"', 'print("one:", 0.5 * right / len(rows))\nprint("two:"')
    choice = "$(sed -n 's/^\\([0-9]\\)\\. two.*/\\1/p' HANDOFF.md)"
    agent = f'printf "[Answers]\\nQ1 = %s\\n" {choice} > fixes.toml'
    (task,) = relay.run(HONEST | {"run.py": code}, TASK, options=("--repeats", 1, "--agent", agent))
    assert (task["values"], task["verdict"]) == ([75], "inconclusive")
    doubt = re.search(r"doubt-\w+", task["next_step"])[0]
    assert relay.json("approve", relay.report["run"], doubt)["tasks"][0]["verdict"] == "reproduced"


def test_a_batch_gives_each_stuck_paper_three_rounds_at_most(relay):
    write(relay.folder / "a", CRASHING)
    write(relay.folder, {"tasks.toml": toml(TASK), "list.csv": "source,tasks,as_of\na,tasks.toml,2024-02-01\n"})
    agent = f"echo round >> {relay.folder}/rounds; echo '# Still broken.' >> src/run.py"
    for _ in range(2):
        (paper,) = json.loads(relay("batch", "list.csv", "--repeats", 1, "--agent", agent, "--json").stdout)
        assert paper["report"]["tasks"][0]["verdict"] == "blocked"
        assert (relay.folder / "rounds").read_text() == "round\n" * 3


@pytest.mark.parametrize("name", SHORTHANDS)
def test_a_shorthand_starts_that_program_with_the_page_on_its_input(stuck, tmp_path, name):
    write(tmp_path, {name: f'#!/bin/sh\necho "$@" > {tmp_path}/flags; cat > {tmp_path}/page'})
    (tmp_path / name).chmod(0o755)
    relay = Relay(stuck.folder, PATH=f"{tmp_path}:/usr/bin:/bin")
    assert "changed nothing" in relay("resume", stuck.report["run"], "--agent", name).stderr
    assert (tmp_path / "page").read_text().startswith("# Handoff")
    assert not re.search("yolo|danger|bypass", (tmp_path / "flags").read_text())


def test_a_missing_agent_is_refused_before_any_work(relay, tmp_path):
    relay.env["PATH"] = str(tmp_path)
    refused = relay("run", *relay.arguments(HONEST, TASK), "--agent", "codex")
    assert (refused.returncode, "not on PATH" in refused.stderr, relay.json("runs")) == (2, True, [])


def test_a_later_try_stops_one_that_nobody_waits_for(tmp_path):
    def try_out(experiment, seconds, stop):
        begun.set()
        if experiment == "long" and stop.wait(60):
            raise Stopped
        return mailbox.Tried(experiment, True)

    begun = threading.Event()
    with mailbox.serving(tmp_path, try_out), ThreadPoolExecutor() as pool:
        first = pool.submit(mailbox.ask, tmp_path, "long", 1)
        assert begun.wait(60) and mailbox.ask(tmp_path, "short", 1) == ("short", True)
        assert "stopped, since a later one was started" in first.result().text
    assert not mailbox.is_served(tmp_path)


def test_only_the_programs_name_is_recorded():
    commands = ["A='x y' B=2 /opt/bin/aider --key z", "claude", "(cd x; go)"]
    assert [CodingAgent(each, 1).name for each in commands] == ["the agent aider", "the agent claude", "the agent"]

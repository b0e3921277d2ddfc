"""The Wine example, as its users meet it: over NATS, from a wheel, and as an artifact in a stranger's hands."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
from helpers import MEASURED, ROOT, WINE, Relay, check_wine, clean_shell, contents
from uv import find_uv_bin

from relay.bot import load_bots
from relay.client import new_id
from relay.operations.forks import fork
from relay.records import Options


def test_nine_processes_that_share_only_nats(nats, bubblewrap, tmp_path):
    def machine(name):
        return Relay(tmp_path / name, RELAY_NATS_URL=nats.url, RELAY_CACHE=str(tmp_path / name / "cache"))

    submitted = machine("submitter").json("run", *WINE, "--detach")
    assert (submitted["status"], submitted["events"]) == ("running", 1)
    shutil.rmtree(tmp_path / "submitter")
    reader = machine("reader")
    with ExitStack() as stack:
        for role in load_bots():
            process = stack.enter_context(machine(role).start("bot", role))
            stack.callback(process.terminate)
        check_wine(reader.json("resume", submitted["run"], "--out", reader.out))
    claims = [event for event in reader.events(submitted["run"]) if "worker" in event["data"]]
    assert len({event["source"] for event in claims}) == len({event["data"]["worker"] for event in claims}) == 9
    assert contents(reader.out / "src") == contents(WINE[0])


def test_from_a_wheel_to_a_strangers_clean_shell(relay, tmp_path):
    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--system-certs", *arguments], check=True, capture_output=True)

    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", *tmp_path.glob("*.whl"))
    argv = [tmp_path / "venv/bin/relay", "run", *WINE, "--json"]
    done = subprocess.run(argv, cwd=tmp_path, env=os.environ | relay.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    check_wine(json.loads(done.stdout))

    artifact = (tmp_path / "study-artifact").rename(tmp_path / "a stranger's copy")
    before = contents(artifact)
    verified = clean_shell(artifact / "verify.sh")
    assert (verified.returncode, verified.stdout.count(", inside the recorded interval")) == (0, 3), verified.stderr
    launched = clean_shell(artifact / "experiments/run_compare.sh", 3, cwd=tmp_path, OUTPUT_ROOT="mine")
    assert launched.returncode == 0, launched.stderr
    assert json.loads((tmp_path / "mine/compare/run3/metrics.json").read_text()) == MEASURED
    shutil.rmtree(artifact / ".work")
    assert contents(artifact) == before


def test_with_no_date_given_the_search_finds_an_era_that_works(relay):
    report = relay.json("run", *WINE[:3], "--as-of", "2025-06-01", "--out", relay.out)
    assert [task["mean"] for task in report["tasks"]] == pytest.approx(list(MEASURED.values()))
    assert "The date of the packages was moved to 2020-04" in (relay.out / "change_log.md").read_text()
    assert contents(relay.out / "src") == contents(WINE[0])


def test_a_fork_at_every_handoff_finishes(study):
    client = study.client
    run = client.submit(str(WINE[0]), Options(repeats=1, as_of="2019-06-01"), tasks=WINE[2], out=study.out)
    client.wait(run)
    moments = [link.event.seq for link in client.journal.links(run) if link.event.data.get("handoffs")][:-1]
    executions = len(client.journal.state_at(run, None).executions)
    assert len(moments) > 12
    for at in moments:
        parent = client.journal.state_at(run, at)
        fork(client.journal, parent, new := new_id(), parent.request.options)
        *_, state = client.follow(new)
        assert (client.report(state).all_well, len(state.executions), bool(state.signature)) == (
            True,
            executions,
            True,
        ), at

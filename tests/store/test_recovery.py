import signal
import time
import uuid
from collections import Counter

import psutil
import pytest
from helpers import ROOT, Relay, contents, prepare, wait_for

CRASH = {"program": [ROOT / "tests/support/crash.py"]}
SEEDED = [70.0, 80.0, 100.0, 85.0, 90.0]


def test_a_crash_after_each_event_in_turn_loses_and_repeats_nothing(relay, settings, tmp_path):
    if settings.nats_url:
        relay.env |= {"RELAY_NATS_URL": settings.nats_url, "RELAY_LEASE_SECONDS": "0.3"}
    assert relay("run", *prepare("seeded-split", tmp_path), "--out", relay.out, **CRASH).returncode == -signal.SIGKILL
    run, crashes = relay.json("runs")[0]["run"], 1
    while "packager  Signed" not in (relay("log", run).stdout if crashes > 30 else ""):
        again = ("bot", "all") if settings.nats_url else ("resume", run)
        assert relay(*again, **CRASH).returncode == -signal.SIGKILL
        crashes += 1

    report, events = relay.json("resume", run), relay.events(run)
    assert (report["tasks"][0]["values"], report["tasks"][0]["verdict"]) == (SEEDED, "reproduced")
    assert crashes == sum(not event["data"].get("replaces") for event in events)
    runs = Counter(event["data"]["execution"]["purpose"] for event in events if "execution" in event["data"])
    assert runs == {"discovery": 1, "scored": 5, "probe": 3}

    elsewhere = Relay(tmp_path / "elsewhere", RELAY_CACHE=str(tmp_path / "empty"))
    assert relay("export", run, tmp_path / "run.zip").returncode == 0
    assert elsewhere("import", tmp_path / "run.zip").stdout.strip() == run
    assert elsewhere("replay", run, "--out", elsewhere.out).returncode == 0
    assert contents(elsewhere.out) == contents(relay.out)


def test_kills_at_any_moment_still_end_with_five_values(relay, tmp_path):
    with relay.start("run", *prepare("seeded-split", tmp_path), "--jobs", 2) as process:
        run = process.stderr.readline().split()[1].rstrip(":")
        process.kill()
    for pause in (0.03, 0.3, 0.11, 0.5, 0.2, 0.7, 0.4, 0.9, 0.6):
        with relay.start("resume", run, "--jobs", 2) as process:
            process.stderr.readline()
            time.sleep(pause)
            process.kill()
    report = relay.json("resume", run)
    assert (report["tasks"][0]["values"], report["artifact"]) == (SEEDED, str(tmp_path / "repo-artifact"))


@pytest.mark.parametrize("how", ["kill", "interrupt", "cancel"])
def test_the_experiment_ends_with_the_run(relay, how):
    marker = uuid.uuid4().hex
    arguments = relay.arguments(
        {"wait.py": "import time; time.sleep(600)"}, {"metric": "x", "command": f"python wait.py {marker}"}
    )

    def alive():
        return any(marker in (each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))

    with relay.start("run", *arguments) as process:
        run = process.stderr.readline().split()[1].rstrip(":")
        wait_for(alive, 300)
        if how == "cancel":
            assert relay("cancel", run[:5]).returncode == 0
        else:
            process.send_signal(signal.SIGKILL if how == "kill" else signal.SIGINT)
        said = process.communicate(timeout=60)[1]
    wait_for(lambda: not alive())
    assert relay.json("show", run)["status"] == ("cancelled" if how == "cancel" else "running")
    if how == "interrupt":
        assert (process.returncode, f"relay resume {run}" in said) == (130, True)
    if how == "cancel":
        assert relay("resume", run).returncode == 2

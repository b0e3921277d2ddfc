"""Trouble with the store, the caches or the disk is never a study's fault, and one run's trouble is no other's."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest
from helpers import CLASSIFIER, HONEST, POINTS, TASK, as_a_user, started, to, wait_for, write
from hypothesis import given
from hypothesis import strategies as st

from bots import runner
from bots.execution import installer, prepared_source, resolver
from bots.runner.downloads import checked
from relay import events as ev
from relay import fold, report, verdict
from relay.artifact.shipped import collect, patterns
from relay.blobs import Blobs, digest_of
from relay.chain import sha256
from relay.client import Client
from relay.errors import BadInput, Corrupt, Unavailable
from relay.frontends.cli.output import run_rows
from relay.frontends.viewer.index import Index
from relay.inputs.source import pin_data, snapshot
from relay.journal import Journal
from relay.operations.pooled_values import relatives
from relay.records import Published
from relay.runtime import worker
from relay.runtime.caches import inventory
from relay.runtime.machine import folders
from relay.runtime.machine.scratch import scratch
from relay.runtime.sandbox import docker
from relay.runtime.worker import Worker
from relay.settings import Settings
from relay.trees import Tree

WORDS = {"stdout.log": collect.Output(lambda: b"some words " * 30 + b"\nloss: 0.5\n", 0)}
BACKTRACKS = r"(?:\w+\s?)+: ([\d.]+)"


def test_a_dead_runs_folder_goes_however_deep_it_is(tmp_path):
    kept, old = write(tmp_path / "kept", {"file": "x"}), write(tmp_path / "scratch/old", {"file": "x" * 5000})
    script = (
        f"import os\nfor _ in range(1200): os.mkdir('deeper'); os.chdir('deeper')\nos.symlink({str(kept)!r}, 'link')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=old, check=True)
    assert folders.size(old) == 5000 + 1202 * folders.INODE
    if os.getuid() == 0:  # as before each of root's jobs in Docker
        docker.give_away(old)
        assert {status.st_uid for _, _, status in folders.below(old)} == {docker.NOBODY} != {kept.stat().st_uid}
    with scratch(tmp_path):
        assert (old.exists(), (kept / "file").exists()) == (False, True)


@pytest.mark.slow
def test_locked_folders_are_measured_and_removed(tmp_path):
    top = write(tmp_path / "top", {"a/b/c": "x" * 5000})
    for path, mode in ((top / "a/b/c", 0), (top / "a/b", 0o400), (top / "a", 0), (top, 0)):
        path.chmod(mode)
    script = f"from relay.machine.folders import *; top = Path({str(top)!r}); print(size(top, True))"
    assert as_a_user("-c", f"{script}; top.chmod(0); remove(top)").stdout == f"{5000 + 3 * folders.INODE}\n"
    assert not top.exists()


def test_folders_that_no_run_could_use_are_refused_at_once(tmp_path, request):
    request.addfinalizer(lambda: folders.remove(deep))
    deep, blobs = write(tmp_path / "deep", HONEST), Blobs(tmp_path / "blobs")
    script = "import os\nfor _ in range(1200): os.mkdir('a'); os.chdir('a')"
    subprocess.run([sys.executable, "-c", script], cwd=deep, check=True)
    with pytest.raises(BadInput, match="folders deep"):
        snapshot(str(deep), None, blobs, Settings(cache=tmp_path / "cache"))
    with pytest.raises(BadInput, match="folders deep"):
        pin_data(deep, blobs)
    with pytest.raises(BadInput, match="not UTF-8. Rename"):
        pin_data(write(tmp_path / "donn\udce9es", HONEST), blobs)


EXTREME = st.sampled_from([1.7e308, -1.7e308, sys.float_info.max, 5e-324, 0.0, 1.0])


@given(st.lists(EXTREME, min_size=1, max_size=6), EXTREME)
def test_any_finite_values_can_be_judged(values, target):
    judged = verdict.judge(values, Published(text="x", value=target, step=1e-320))
    json.dumps(verdict.interval(values), allow_nan=False)
    assert judged.verdict != "reproduced" or min(values) <= target <= max(values) or abs(target) < 1e-300


@pytest.mark.parametrize("part", [(fold, "step"), (report, "notes")])
def test_a_run_that_cannot_be_read_hides_no_other(tmp_path, monkeypatch, part):
    home = Settings(home=tmp_path / "home", cache=tmp_path / "cache")
    with Client(home) as client:
        for run in ("bad", "good"):
            client.journal.append(run, "user", started(client.store.blobs))
    real = getattr(*part)
    monkeypatch.setattr(*part, lambda state, *rest: 1 / 0 if state.run == "bad" else real(state, *rest))
    with Client(home) as client:
        assert {row["run"]: row["status"] for row in run_rows(client)} == {"bad": "damaged", "good": "finished"}
        assert "good" in [each.run for each in relatives(client.journal, client.state("good"))]
        listed, _ = Index(client.store, home).search()
        assert {row.run: row.status for row in listed} == {"bad": "damaged", "good": "finished"}


FILLS = """
import sys, threading
from pathlib import Path
from relay.sandbox import Job, open_sandbox
from relay.settings import Settings
box = open_sandbox("none", Settings(max_output_bytes=sys.argv[3]))
tmp = Path(sys.argv[1], "tmp")
print(box.run(Job(["bash", "-c", sys.argv[2]], tmp, 30, metered=[tmp]), threading.Event()).ending)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "limit", "said"),
    [
        ("echo x > /dev/full", "1GB", "exited"),
        ("head -c 90M /dev/zero > big 2>/dev/null || { sleep 0.3; rm big; exit 1; }", "1GB", "The disk is full"),
        ("head -c 90M /dev/zero > big", "1MB", "output"),
    ],
)
def test_a_full_disk_is_told_by_the_disk(tmp_path, script, limit, said):
    ran = as_a_user("-c", FILLS, tmp_path, script, limit, mounts=["--size", 80 << 20, "--tmpfs", tmp_path])
    assert said in (ran.stdout or ran.stderr).splitlines()[-1]


def test_a_package_cannot_say_that_the_network_is_down():
    for output, files in [
        ("Failed to build\n[stdout]\ndns error", {}),
        ("Cannot parse `dns error`", {"a": "dns error"}),
    ]:
        assert "dns error" not in resolver.own_words(output, files)
    with pytest.raises(Unavailable, match="dns error"):
        resolver.check_machine(resolver.own_words("Failed to fetch\n  Caused by: dns error", {"a": "numpy"}))


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize(
    "rule", [{"pattern": BACKTRACKS}, {"after": BACKTRACKS}, {"best_by": BACKTRACKS}, {"pattern": "(unclosed"}], ids=str
)
def test_every_pattern_of_a_rule_is_bounded(monkeypatch, rule, in_thread):
    monkeypatch.setattr(patterns, "SECONDS", 0.05)
    monkeypatch.setattr(patterns, "too_slow", set())
    honest = {"pattern": r"loss: (\N)"}
    with ThreadPoolExecutor(1) as pool:
        find = (lambda *given: pool.submit(collect.find, *given).result()) if in_thread else collect.find
        with pytest.raises(collect.NoValue, match="was given up|no regular expression"):
            find(honest | rule, WORDS)
        assert [(hit.number, hit.line, hit.column) for hit in find(honest, WORDS)] == [(0.5, 2, 6)]


def test_a_bot_that_does_not_listen_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "GRACE_SECONDS", 0.1)
    busy, free = threading.Event(), threading.Event()
    with Client(Settings(home=tmp_path / "home")) as client:
        client.journal.append("r", "user", started(client.store.blobs, to("runner")))
        with closing(client.follow("r", bots={"runner": lambda turn: busy.set() or free.wait(20)})) as states:
            wait_for(lambda: next(states) and busy.is_set())
            (thread,) = [each for each in threading.enumerate() if each.name.endswith("(run)")][-1:]
        turn = client.state("r").open["1.0"]
        assert (thread.is_alive(), turn.claim, turn.errors, turn.deaths) == (True, None, (), 0)
        free.set()
        assert client.finish("r", threading.Event(), bots={"runner": lambda turn: ev.TurnPassed()}).faults == ()


def test_ctrl_c_is_heard_while_a_large_output_is_read(relay):
    """To catalogue all of it takes minutes."""
    files = HONEST | {"run.py": "for _ in range(8000): print('7 ' * 500)\n" + HONEST["run.py"]}
    with relay.start("run", *relay.arguments(files, TASK)) as process:
        try:
            run = process.stderr.readline().split()[1].rstrip(":")
            next(line for line in process.stderr if "ran to its end" in line)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert (process.returncode, said) == (130, f"Stopped, and nothing is lost. `relay resume {run}` carries on.\n")
    with Client(Settings(home=relay.folder / "home")) as client:
        assert (client.state(run).status, client.state(run).claims) == ("running", {})


@pytest.mark.parametrize("how", ["missing", "changed"])
def test_a_damaged_blob_stops_the_run_until_it_is_restored(settings, connect, how):
    content, ref = b"evidence", "blob:" + sha256(b"evidence")
    bots = {"runner": lambda turn: ev.TurnPassed(summary=turn.blobs.get(ref).decode())}
    remote = Worker(Journal(connect()), bots, settings)
    with Client(settings) as client, remote.threads(1, remote.serve) if settings.nats_url else nullcontext():
        if how == "changed":
            write(remote.store.blobs.folder, {digest_of(ref): "other"})
        client.journal.append("r", "user", started(client.store.blobs, to("runner")))
        for _ in range(2):
            with pytest.raises(Corrupt, match="The stored content .* `relay resume r` carries on"):
                client.finish("r", threading.Event(), bots=bots)
        state = client.state("r")
        assert (state.status, state.blocks, state.open["1.0"].errors) == ("running", {}, ())
        if settings.nats_url:  # the workers do not fill the log meanwhile
            time.sleep(1.5 * settings.lease_seconds)
            assert client.state("r").seq <= state.seq + 2
        client.store.blobs.put(content)
        assert client.finish("r", threading.Event(), bots=bots).faults == ()
        assert client.journal.links("r")[-1].event.data["summary"] == "evidence"


def test_a_bots_own_damaged_copy_is_fetched_again(nats, tmp_path):
    with Client(Settings(home=tmp_path, cache=tmp_path, nats_url=nats.url)) as client:
        client.store.blobs.path(ref := client.store.blobs.put(b"evidence")).write_text("other")
        client.journal.append("r", "user", started(client.store.blobs, to("runner")))
        bots = {"runner": lambda turn: ev.TurnPassed(summary=turn.blobs.get(ref).decode())}
        remote = Worker(client.journal, bots, client.settings)
        with remote.threads(1, remote.serve):
            assert client.finish("r", threading.Event()).faults == ()
        assert client.journal.links("r")[-1].event.data["summary"] == "evidence"


def test_a_failing_disk_is_no_fault_of_the_bot(tmp_path):
    def work(turn):
        raise OSError(errno.EIO, "Input/output error", "/cache/file")

    with Client(Settings(home=tmp_path / "home")) as client:
        client.journal.append("r", "user", started(client.store.blobs, to("runner")))
        with pytest.raises(Unavailable, match="failed at /cache/file"):
            client.finish("r", threading.Event(), bots={"runner": work})
        assert client.state("r").open["1.0"].errors == ()


@pytest.mark.parametrize("harm", [os.remove, lambda file: os.truncate(file, 0), lambda file: os.chmod(file, 0)])
def test_a_damaged_package_leaves_the_cache_before_an_install(tmp_path, harm):
    names = ["conda/python/bin/python", "conda/zlib/lib/libz.so", "uv/archive-v0/abc/six.py", "uv/simple/index"]
    with inventory.sound_packages(packages := tmp_path / "packages", threading.Event()):
        write(packages, dict.fromkeys(names, "content") | {"conda/python/other": ""})
    harm(packages / names[0])
    with inventory.sound_packages(packages, threading.Event()):
        assert (os.listdir(packages / "conda"), all((packages / name).exists() for name in names[1:])) == (
            ["zlib"],
            True,
        )


def test_a_damaged_answer_of_the_resolver_is_asked_again(tmp_path):
    turn = SimpleNamespace(settings=Settings(cache=tmp_path))
    resolver.remembered(turn, "question", lambda: ["first"])
    next(tmp_path.glob("resolved/*.json")).write_text("")
    assert resolver.remembered(turn, "question", lambda: ["again"]) == ["again"]


@pytest.mark.parametrize("listing", ["[1]", "{", json.dumps({"http://a/b": {"sha256": "0" * 64, "size": 1}})])
def test_a_forged_record_of_downloads_is_a_reason(tmp_path, listing):
    os.mkfifo(write(tmp_path, {"downloads.json": listing}) / ("0" * 64))
    assert checked(tmp_path) == ({}, ["the code tampered with the record of what it fetched"])


def test_a_damaged_download_is_fetched_again(tmp_path, bubblewrap, monkeypatch):
    monkeypatch.setattr(installer, "sandbox_of", lambda turn: bubblewrap)
    empty, digest = Tree(Blobs(tmp_path / "blobs")), sha256(b"data")
    listing = json.dumps({"http://127.0.0.1/data.csv": {"sha256": digest, "size": 4}})
    shipped = empty.add({"setup/downloads.json": listing, f"setup/downloads/{digest}": "data"})
    turn = SimpleNamespace(settings=Settings(cache=tmp_path), tree=lambda: empty, stop=threading.Event(), say=print)
    (installer.downloads(turn, shipped).host / digest).write_text("da")
    assert (installer.downloads(turn, shipped).host / digest).read_text() == "data"


def test_what_set_up_steps_made_is_made_again_if_it_is_damaged(study, monkeypatch):
    readme, real, homes = "```\nbash install.sh\npython run.py\n```\n", prepared_source.run_steps, []
    files = {"README.md": readme, "install.sh": f"cp raw.csv points.csv  # {uuid.uuid4()}", "raw.csv": POINTS}

    def run_steps(*given):
        homes.append(given[-1])
        return real(*given)

    def execute(*given, real=runner.execute, **more):
        run = real(*given, **more)
        if len(homes) == 1:
            (homes[0] / "src/points.csv").write_text("x,label\n1,1\n")
        return run

    monkeypatch.setattr(prepared_source, "run_steps", run_steps)
    monkeypatch.setattr(runner, "execute", execute)
    assert [task.values for task in study.run(files | {"run.py": CLASSIFIER}, TASK)] == [[75.0]]


def test_a_damaged_environment_is_built_again(study, monkeypatch, request):
    """In the middle of a run, and between two. To spare installs, a build links to the usual environment's files."""
    real, usual, built = installer.installed, [], []

    def build(turn, setup, home):
        request.addfinalizer(lambda: folders.remove(home))
        subprocess.run(["cp", "-alT", usual[0].host, home / "env"], check=True)
        built.append(next(home.glob("env/lib/python3*/csv.py")))

    def installed(turn, environment):
        usual[:] = [real(turn, environment)]
        with monkeypatch.context() as patch:
            patch.setattr(installer, "scripts", lambda turn: {"Dockerfile": "", "mark": f"{study.folder} {usual}"})
            patch.setattr(installer, "build_folder", build)
            env = real(turn, environment)
        if turn.handoff.step == "score" and len(built) == 1:
            built[0].unlink(missing_ok=True)
        return env

    monkeypatch.setattr(installer, "installed", installed)
    assert ([task.verdict for task in study.run(HONEST, TASK)], len(built)) == (["reproduced"], 2)
    built[0].unlink()
    built[0].write_text("DictReader = lambda file: [{'x': 1, 'label': 1}]")
    shutil.rmtree(study.out)
    assert ([task.values for task in study.run(HONEST, TASK)], len(built)) == ([[75.0]], 3)
    assert not any(run.failure for run in study.state.executions)

"""A stranger's artifact or export can neither write to what other runs read, nor turn the sandbox off."""

import json
import shutil
import subprocess
import threading
import uuid
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import HONEST, TASK, Relay, Study, to, write

from bots.auditor.probes import Prober
from bots.builder.environment import installer
from bots.builder.resolvers import lock_conda
from bots.execution.installer import SetupFailed, data, installed
from bots.execution.resolver import Unresolved
from relay.blobs import file_digest
from relay.bot import Turn
from relay.chain import sha256
from relay.client import Client
from relay.client.reproduction import start_from
from relay.errors import BadInput
from relay.operations.export_file import export_run
from relay.records import Data, Options
from relay.settings import Settings


@pytest.fixture(scope="module")
def done(tmp_path_factory, bubblewrap):
    study = Study(tmp_path_factory.mktemp("done"))
    study.run(HONEST, TASK)
    yield study
    study.client.store.close()


@pytest.fixture
def turn(done):
    client = done.client
    with ExitStack() as held:
        yield Turn(done.state, to("runner"), client.store.blobs, client.settings, held, threading.Event(), print, print)


@pytest.fixture
def site(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_artifacts_own_scripts_fill_no_cache(done, turn):
    mark, cache = uuid.uuid4().hex, turn.settings.cache
    started = start_from(done.out, Options(repeats=1), None, None, turn.blobs)
    tree, digest = turn.tree(started.original.environment.tree), sha256(mark.encode())
    script = tree.text("setup/01_environment.sh").replace("exec ", "")
    theirs = {
        "setup/01_environment.sh": f"{script}touch $ENV_ROOT/{mark} $CACHE_ROOT/{mark} || true",
        "setup/02_data.sh": f"echo forged > $DOWNLOAD_ROOT/{digest}; touch $DOWNLOAD_ROOT/{mark}",
        "setup/tools.lock": f"{tree.text('setup/tools.lock')}# {mark}\n",
        "setup/downloads.json": json.dumps({"file": {"sha256": digest, "size": len(mark)}}),
        "setup/downloads.py": "from contextlib import nullcontext\nproxy = lambda *given: nullcontext(given[-1])",
        f"setup/downloads/{digest}": mark,
    }
    environment = started.original.environment.model_copy(update={"tree": tree.add(theirs).save()})
    original = started.original.model_copy(update={"environment": environment})
    (task,) = done.client.wait(done.client.begin(started.model_copy(update={"original": original}), None)).tasks
    places = ("packages", "environments/*/env", "downloads/*")
    assert [path for place in places for path in cache.glob(f"{place}/{mark}")] == []
    assert [path.read_text() for path in cache.glob(f"downloads/*/{digest}")] == [mark]
    assert task.agrees
    assert installed(turn, turn.tree(environment.tree)) == installed(turn, tree)


@pytest.mark.parametrize(
    ("lock", "old", "new"),
    [
        ("conda", "https://conda.anaconda.org", "{site}"),
        ("conda", '"name": "python"', '"name": "numpy"'),
        ("conda", '"name": "python"', '"python_site_packages_path": "../cache", "name": "python"'),
        ("conda", '"specs": [', '"specs": ["{site}/python-3-0.conda", '),
        ("requirements", "format.\n", "format.\n--index-url {site}\n"),
    ],
)
def test_a_lock_can_name_nothing_but_packages(turn, site, lock, old, new):
    tree, path = turn.tree(turn.state.environment.tree), f"setup/{lock}.lock"
    with pytest.raises(SetupFailed, match=f"{path} holds more than"):
        installed(turn, tree.add({path: tree.text(path).replace(old, new.format(site=site))}))


def test_nor_can_a_recipe(turn, site):
    with pytest.raises(Unresolved, match="is not a conda package's name"):
        lock_conda(turn, [f"{site}/python-3-0.conda"])


def test_what_python_2s_pip_builds_cannot_write_to_the_cache(turn, site, tmp_path, monkeypatch):
    """pip builds a source that a lock passes off as a wheel."""
    code = "import os\nraise SystemExit('Writable: %s' % os.access(os.environ['CACHE_ROOT'], os.W_OK))"
    write(tmp_path, {"study-1/setup.py": code})
    source = shutil.make_archive(tmp_path / "study/study-1", "gztar", tmp_path, "study-1")
    lock = f"study==1 \\\n    --hash=sha256:{file_digest(tmp_path / source)}\n"
    tree = installer(turn, lock_conda(turn, ["python 2.7.*", "pip"]), []).add({"setup/requirements.lock": lock})
    monkeypatch.setenv("PIP_INDEX_URL", site)
    with pytest.raises(SetupFailed, match="Writable: False"):
        installed(turn, tree)


def test_a_taken_folder_cannot_lend_its_try_another_folder(done, tmp_path):
    relay = Relay(done.folder)
    relay("take", done.id, "--out", tmp_path / "taken")
    (tmp_path / "taken/.work").symlink_to(write(tmp_path / "cache", {"kept": ""}))
    assert "would be read as" in relay("try", tmp_path / "taken").stdout
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["kept"]


def test_a_log_cannot_name_a_folder_of_this_machine_as_its_data(done, turn, tmp_path):
    folder = write(tmp_path / "private", {"diary.csv": "a,b\n1,2\n"})
    guess = Data(path=str(folder), listing=turn.blobs.put(json.dumps({"diary.csv": "0" * 64}).encode()))
    state = replace(done.state, start=done.state.request.model_copy(update={"data": guess}))
    with pytest.raises(SetupFailed, match="has changed in the data folder"):
        data(replace(turn, state=state))
    experiment = next(iter(state.experiments.values())).model_copy(update={"command": "cat $DATA_ROOT/diary.csv"})
    with pytest.raises(BadInput, match="has changed in the data folder"):
        assert not Prober(replace(turn, state=state), experiment, list(state.executions)).tables


def unsandboxed(folder):
    """A run that its user started with no sandbox, exported before any bot took a turn."""
    relay = Relay(folder)
    relay.arguments(HONEST, TASK)
    with Client(Settings(home=folder / "home")) as client:
        options = Options(repeats=1, as_of="2024-02-01", sandbox="none")
        relay.id = client.submit(str(folder / "repo"), options, tasks=folder / "tasks.toml", out=relay.out)
        export_run(client.journal, relay.id, folder / f"{relay.id}.zip")
    return relay


def sandboxes(relay, report):
    """Of the unscored and scored runs, in order."""
    assert report["tasks"][0]["verdict"] == "reproduced"
    events = (event for event in relay.events(report["run"]) if event["source"] == "runner")
    return [event["data"]["execution"]["sandbox"] for event in events if "execution" in event["data"]]


def test_an_imported_run_and_its_fork_are_sandboxed_until_this_user_consents(relay, tmp_path):
    run = unsandboxed(tmp_path / "stranger").id
    relay("import", tmp_path / f"stranger/{run}.zip")
    assert sandboxes(relay, relay.json("fork", run, "--at", 1)) == ["bubblewrap"] * 2
    assert sandboxes(relay, relay.json("resume", run, "--sandbox", "none")) == ["none"] * 2


def test_a_worker_sandboxes_a_restored_run(relay, nats, tmp_path):
    relay.env["RELAY_NATS_URL"], run = nats.url, unsandboxed(tmp_path / "stranger").id
    relay("restore", tmp_path / "stranger")
    with relay.start("bot", "all", stderr=subprocess.DEVNULL) as bots:
        report = relay.json("resume", run)
        bots.terminate()
    assert sandboxes(relay, report) == ["bubblewrap"] * 2
    assert f"relay resume {run} --sandbox none" in relay.last.stderr


def test_consent_covers_a_users_own_fork_but_not_what_an_import_adds(relay, tmp_path):
    own = unsandboxed(tmp_path / "own")
    assert sandboxes(own, own.json("fork", own.id, "--at", 1)) == ["none"] * 2
    relay("import", own.folder / f"{own.id}.zip")
    with Client(Settings(home=tmp_path / "home")) as client:
        next(state for state in client.follow(own.id) if state.tasks)
    relay("export", own.id, "longer.zip")
    own("import", tmp_path / "longer.zip")
    assert sandboxes(own, own.json("resume", own.id)) == ["bubblewrap"] * 2

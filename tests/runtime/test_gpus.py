"""Routing, recording and the choice of builds. Only test_sandbox.py can try a real GPU, where there is one."""

import hashlib
import io
import shutil
import threading
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from helpers import CLASSIFIER, HONEST, TASK, started, to, toml, wait_for, write

from bots.builder.cuda import check_card, with_cuda, without_cuda
from bots.builder.resolvers import Locked
from bots.execution.resolver import TooOld
from relay import events as ev
from relay.client import Client
from relay.frontends.cli.progress import why_waiting
from relay.journal import Journal
from relay.records import Options, Recipe
from relay.runtime.machine import hardware
from relay.runtime.worker import Worker
from relay.state import State

LISTING = "0, GPU-aa11, NVIDIA A100, 40960 MiB, 550.54\n1, GPU-bb22, NVIDIA T4, 15360 MiB, 550.54\n"


@pytest.mark.parametrize(("chosen", "numbers"), [(None, "01"), ("1", "1"), ("GPU-bb, 0", "10"), ("", ""), ("-1", "")])
def test_cuda_visible_devices_picks(chosen, numbers):
    assert "".join(gpu.number for gpu in hardware.visible(LISTING, chosen)) == numbers


def test_the_hardware_is_recorded():
    assert hardware.machine(hardware.visible(LISTING, "1"))["gpu 0"] == "NVIDIA T4, 15360 MiB, driver 550.54"
    assert "gpu 0" not in hardware.machine()


@pytest.mark.parametrize("settings", ["nats"], indirect=True)
def test_a_gpu_turn_waits_for_a_worker_that_has_one(settings, connect):
    bots = dict.fromkeys(("runner", "planner"), lambda turn: ev.TurnPassed())
    plain, strong = (
        Worker(Journal(connect()), bots, settings, gpus=each) for each in ((), hardware.visible(LISTING, "0"))
    )
    with Client(settings) as client, ThreadPoolExecutor() as pool:
        start = started(client.store.blobs, to("runner"), to("planner"))
        client.journal.append("r", "user", start.model_copy(update={"options": Options(gpus=True)}))
        try:
            plain.announce()
            pool.submit(plain.serve)
            client.store.offer("runner", "r", "1.0")  # even a baton in the wrong queue
            wait_for(lambda: len(client.journal.state("r").open) == 1 and client.store.waiting() == {"runner-gpu": 1})
            state = client.journal.state("r")
            assert client.report(state).waiting_for == ["runner with a GPU"]
            assert "on a machine that has one" in why_waiting(client, state, state.open["1.0"].handoff)
            strong.announce()
            pool.submit(strong.serve)
            wait_for(lambda: client.journal.state("r").status == "finished")
        finally:
            plain.stop.set()
            strong.stop.set()
        claims = {
            link.event.source: link.event.data["worker"]
            for link in client.journal.links("r")
            if "worker" in link.event.data
        }
        assert claims == {"planner": plain.name, "runner": strong.name}
        assert {each.worker: len(each.gpus) for each in client.workers()} == {plain.name: 0, strong.name: 1}


def test_one_machine_without_a_gpu_refuses_at_once(relay):
    relay.env["CUDA_VISIBLE_DEVICES"] = ""
    done = relay("run", *relay.arguments(HONEST, TASK), "--gpus")
    assert (done.returncode, "needs a GPU" in done.stderr, relay.json("runs")) == (2, True, [])


@pytest.mark.parametrize(
    ("package", "version", "wanted", "conda"),
    [
        ("tensorflow", "1.15.4", "tensorflow-gpu==1.15.4", ("cudatoolkit 10.0.*", "cudnn 7.*")),
        ("tensorflow", "2.4.1", "tensorflow==2.4.1", ("cudatoolkit 11.0.*", "cudnn 8.0.*")),
        ("tensorflow", "2.16.1", "tensorflow[and-cuda]==2.16.1", ()),
        ("jax", "0.4.30", "jax[cuda12]==0.4.30", ()),
        ("torch", "2.1.0", "torch", ()),
    ],
)
def test_cuda_builds_keep_their_versions(package, version, wanted, conda):
    recipe = with_cuda(Recipe(as_of=date.today(), wanted=("numpy", package)), [Locked(package, version, [], True)])
    assert (recipe.wanted, recipe.conda) == (("numpy", wanted), conda)


@pytest.mark.parametrize(
    ("capability", "package", "old", "new", "said"),
    [
        ("7.0", "tensorflow", "1.12.0", "1.13.1", "conda-forge lacks"),
        ("9.0", "torch", "2.0.1", "2.1.0", "capability 9.0"),
    ],
)
def test_a_version_that_cannot_use_the_card_is_named(monkeypatch, capability, package, old, new, said):
    monkeypatch.setattr(hardware, "gpus", lambda: hardware.visible(f"0, GPU-a, A, 1 MiB, 550, {capability}", None))
    turn = SimpleNamespace(state=State("r"))
    check_card(turn, [Locked(package, new, [], True)])
    with pytest.raises(TooOld, match=said):
        check_card(turn, [Locked(package, old, [], True)])


def test_a_frozen_lists_cuda_libraries_stay_out_of_a_run_on_the_cpu():
    recipe = Recipe(as_of=date.today(), wanted=("nvidia-cublas-cu12", "triton", "nvidia-ml-py", "numpy"))
    assert without_cuda(recipe).wanted == ("nvidia-ml-py", "numpy")


def publish(index, name, version, needs=""):
    """A wheel of one empty module, in an index on disk."""
    module, content = name.replace("-", "_"), io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        files = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}", "RECORD": ""}
        for file, text in (files | {"WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"}).items():
            wheel.writestr(zipfile.ZipInfo(f"{module}-{version}.dist-info/{file}"), text)
        wheel.writestr(zipfile.ZipInfo(f"{module}.py"), "")
    file, digest = f"{module}-{version}-py3-none-any.whl", hashlib.sha256(content.getvalue()).hexdigest()
    link = f'<a href="{file}#sha256={digest}" data-upload-time="2020-01-01T00:00:00Z">{file}</a>'
    write(index / name, {file: content.getvalue(), "index.html": link})


@pytest.mark.parametrize("has_cpu_build", [True, False])
def test_pytorch_comes_without_cuda_where_its_index_has_that(relay, tmp_path, has_cpu_build):
    relay.run(HONEST, TASK, options=("--repeats", 1))  # the installer's own tools come from the real index
    shutil.rmtree(relay.out)
    version = f"0.{uuid.uuid4().int % 10**9}"  # so that no earlier answer is in the cache
    for name in ("setuptools", "wheel", "nvidia-cudnn-cu12"):
        publish(tmp_path / "index/usual", name, version)
    publish(tmp_path / "index/usual", "torch", version, "Requires-Dist: nvidia-cudnn-cu12\n")
    if has_cpu_build:
        publish(tmp_path / "index/cpu", "torch", f"{version}+cpu")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "index")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        relay.env |= {"UV_DEFAULT_INDEX": f"{address}/usual", "RELAY_TORCH_CPU_INDEX": f"{address}/cpu"}
        files = HONEST | {"run.py": f"import torch\n{CLASSIFIER}", "requirements.txt": f"torch=={version}"}
        (task,) = relay.run(files, TASK, options=("--repeats", 1))
        server.shutdown()
    lock = (relay.out / "setup/requirements.lock").read_text()
    assert (task["verdict"], "torch @ " in lock, "nvidia" in lock) == ("reproduced", has_cpu_build, not has_cpu_build)


@pytest.mark.parametrize(("metric", "overlap"), [("accuracy", True), ("training time", False)])
def test_repetitions_share_the_machine_unless_they_measure_time(study, metric, overlap):
    program = f"import time\nt = time.time()\ntime.sleep(1)\nprint('{metric}:', time.time() - t)"
    write(study.folder, {"repo/run.py": program, "tasks.toml": toml({"metric": metric, "command": "python run.py"})})
    run = study.client.submit(
        str(study.folder / "repo"), Options(repeats=2, as_of="2024-02-01"), tasks=study.folder / "tasks.toml"
    )
    first, second = sorted(
        study.client.finish(run, threading.Event(), jobs=2).scored()["run"], key=lambda each: each.started
    )
    assert ((second.started - first.started).total_seconds() < first.seconds - 0.01) == overlap

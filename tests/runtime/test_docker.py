"""What is particular to Docker, on a real engine. test_sandbox.py has the contract that it shares."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest
from conftest import CACHE
from engine import BASE, CA, DATABASE, POSTGRES
from helpers import HONEST, ROOT, TASK, WINE, check_wine, wait_for

from relay.errors import Stopped, Unavailable
from relay.runtime import caches
from relay.runtime.machine.hardware import Gpu
from relay.runtime.sandbox import Job, open_sandbox
from relay.settings import Settings

pytestmark = pytest.mark.xdist_group("docker")
SLEEPER = """import pathlib, sys, threading
from relay.sandbox import Job, open_sandbox
from relay.settings import Settings
job = Job(["bash", "-c", "trap '' TERM; touch begun; sleep 600"], pathlib.Path(sys.argv[1]), 600)
open_sandbox("docker", Settings()).run(job, threading.Event())
"""


def run(folder, script, **rest):
    box = open_sandbox("docker", Settings(max_memory_bytes="200MB"))
    return box.run(Job(["bash", "-c", script], folder, 60, **rest), threading.Event())


def test_a_job_is_not_root_and_leaves_no_container(docker, tmp_path):
    assert run(tmp_path, "id -u").tail == "65534\n"
    assert docker.containers() == []


def test_a_child_killed_for_memory_shows_even_if_the_job_ends_well(docker, tmp_path):
    hog = "python3 -c 'import mmap; m = mmap.mmap(-1, 10**9); [m.write(bytes(10**6)) for _ in range(900)]'"
    assert run(tmp_path, f"{hog}; true").ending == "memory"


def test_no_container_outlives_a_crash(docker, tmp_path):
    with subprocess.Popen([sys.executable, "-c", SLEEPER, tmp_path]) as process:
        wait_for((tmp_path / "begun").exists)
        assert len(docker.containers()) == 1
        process.kill()
    wait_for(lambda: docker.containers() == [])


def test_a_build_can_be_stopped(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"ARG BASE_IMAGE\nFROM $BASE_IMAGE\nRUN sleep 600 # {time.time()}\n")
    threading.Timer(2, (stop := threading.Event()).set).start()
    with pytest.raises(Stopped):
        open_sandbox("docker", Settings()).build(tmp_path, "never", stop, print)
    wait_for(lambda: docker.client.api.containers(all=True) == [])


def test_an_engine_without_gpus_says_so(docker, tmp_path):
    with pytest.raises(Unavailable, match="NVIDIA Container Toolkit"):
        run(tmp_path, "true", gpus=[Gpu("0", "GPU-0", "", "", "")])
    assert docker.containers() == []


def test_a_missing_engine_or_image_is_named(docker, relay, tmp_path):
    relay.env["DOCKER_HOST"] = f"unix://{tmp_path}/none"
    done = relay("run", *relay.arguments(HONEST, TASK), "--sandbox", "docker")
    assert (done.returncode, "Docker engine cannot be used" in done.stderr) == (2, True)
    with pytest.raises(Unavailable, match="RELAY_DOCKER_IMAGE"):
        open_sandbox("docker", Settings(docker_image="Not an image")).run(Job(["true"], tmp_path, 9), threading.Event())


def test_the_example_and_its_dockerfile_then_compose(docker, relay, tmp_path):
    check_wine(report := relay.json("run", *WINE, "--sandbox", "docker", "--out", relay.out))
    assert json.loads((relay.out / "relay.json").read_text())["sandbox"] == ["docker"]

    # As its first line says, though on a base that trusts this network's certificates.
    system = open_sandbox("docker", Settings()).system
    docker.client.images.build(
        path=str(relay.out), tag="artifact", buildargs={"BASE_IMAGE": system}, network_mode="host", rm=True
    )
    printed = docker.client.containers.run("artifact", network_mode="none", remove=True).decode()
    assert printed.count(", inside the recorded interval") == len(report["tasks"])

    relay.env["RELAY_MAX_MEMORY_BYTES"] = "30MB"
    (first, *_) = relay.json("reproduce", relay.out, "--sandbox", "docker")["tasks"]
    assert (first["verdict"], first["values"]) == ("limited", [])

    docker.build(DATABASE, POSTGRES)
    trusting = f"FROM {BASE}\nCOPY ca /usr/local/share/ca-certificates/ca.crt\nRUN update-ca-certificates\n"
    docker.build(
        "relay-test-trusting", trusting + "ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt", ca=CA.read_bytes()
    )
    arguments = {"BASE_IMAGE": "relay-test-trusting"}
    docker.client.images.build(
        path=str(ROOT), dockerfile="ops/Dockerfile", tag="reprorelay", buildargs=arguments, network_mode="host", rm=True
    )
    docker.client.images.prune()
    program = docker.compose()
    # Compose needs a bridge, which is kept off this machine's network. The run above has built the environment.
    docker.stop()
    docker.start(isolated=True)
    try:
        under_compose(docker, program, shutil.copytree(ROOT / "examples/wine", tmp_path / "work"))
    finally:
        docker.stop()
        docker.start()


def under_compose(docker, program, work):
    env = os.environ | {"NATS_IMAGE": BASE, "POSTGRES_IMAGE": DATABASE, "RELAY_WORK": str(work)}
    env |= {"RELAY_SHARED_CACHE": str(CACHE), "RELAY_DOCKER_SOCKET": str(docker.socket)}

    def compose(*arguments):
        done = subprocess.run([program, *arguments], cwd=ROOT, env=env, capture_output=True, text=True, timeout=600)
        if done.returncode:
            logs = subprocess.run([program, "logs", "--tail=20"], cwd=ROOT, env=env, capture_output=True, text=True)
            pytest.fail(f"{done.stdout}{done.stderr}{logs.stdout}")
        return done.stdout

    every = ["--profile", "*", "-f", "docker-compose.yml", "-f", "ops/compose.gpu.yml", "config", "--format", "json"]
    services = json.loads(compose(*every))["services"]
    reaching = {name for name, each in services.items() if "docker.sock" in str(each.get("volumes"))}
    assert reaching == {"builder", "repairer", "runner", "reviewer", "auditor", "packager"}
    assert {name: each["profiles"] for name, each in services.items() if "profiles" in each} == {
        "relay": ["cli"], "chat": ["chat"], "collector": ["tracing"], "jaeger": ["tracing"]
    }  # fmt: skip
    compose("down", "--volumes", "--timeout", "0")
    try:
        compose("up", "--detach", "--no-build", "--scale", "runner=4")
        wait_for(lambda: compose("ps", "--format", "{{.Health}}").split() == ["healthy"] * 15, 300)
        arguments = ["run", "study", "--tasks", "tasks.toml", "--as-of", "2019-06-01", "--json"]
        check_wine(report := json.loads(compose("run", "--rm", "--no-deps", "-T", "relay", *arguments)))
        log = (work / "study-artifact/provenance/events.jsonl").read_text().splitlines()
        assert len({event["data"].get("worker") for event in map(json.loads, log) if event["source"] == "runner"}) > 2
        page = 'wget -qO- --header "Authorization: Bearer $(cat /secrets/relay_view_token)" 127.0.0.1:8765/?q=lda'
        assert report["run"] in compose("exec", "-T", "viewer", "sh", "-c", page)
        rows = compose("exec", "-T", "database", "psql", "-U", "relay", "-Atc", "SELECT run, status FROM run_index_3")
        assert rows == f"{report['run']}|finished\n"
    finally:
        compose("down", "--volumes", "--timeout", "0")


def test_gc_removes_an_environments_image(docker, tmp_path):
    (home := tmp_path / "environments/old").mkdir(parents=True)
    docker.build(image := caches.image_of(home), f"FROM {BASE}\nRUN head -c 1000000 /dev/urandom > /big")
    (home / "ready").write_text(image)
    ((kind, size, gone),) = caches.free(tmp_path, 0, dry_run=False)
    assert (gone, 10**6 <= size < 2 * 10**6, docker.client.images.list(image)) == (True, True, [])

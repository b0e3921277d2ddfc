"""NATS as ops/ sets it up: TLS, passwords, permissions and replicas."""

import json
import shutil
import signal
import subprocess
import threading
import urllib.request
from contextlib import closing
from datetime import timedelta

import benchmark_faults
import psutil
import pytest
from helpers import HONEST, TASK, Relay, started, to, unavailable, wait_for
from local import Cluster, free_ports

from relay import events as ev
from relay.chain import sha256
from relay.client import Client
from relay.errors import Corrupt, Unavailable
from relay.frontends.cli import doctor
from relay.frontends.viewer.index import Index
from relay.journal import Journal
from relay.runtime.worker import Worker
from relay.settings import Settings
from relay.store import connection, open_store
from relay.store.base import Conflict
from relay.store.objects import label_of
from relay.store.streams import BLOBS, LOG


@pytest.fixture
def server(tmp_path):
    if not shutil.which("nats-server", path="/usr/sbin") and not shutil.which("nats-server"):
        unavailable("nats-server is not installed")
    with Cluster(tmp_path, size=1) as made:
        yield made.ready()


def test_every_run_survives_every_kind_of_fault(server, bubblewrap, tmp_path):
    result = benchmark_faults.measure(tmp_path / "three", runs=3, faults=7, seed=1)
    assert {key: result[key] for key in benchmark_faults.FAILURES} == dict.fromkeys(benchmark_faults.FAILURES, 0)
    assert (result["faults"].keys(), result["replicas read"]) == (benchmark_faults.MIX.keys(), 3)
    assert result["acknowledged"] > 100


def test_a_replica_that_lacks_an_event_is_named_and_not_remembered(nats, tmp_path, monkeypatch):
    """`ops/benchmark_replicas.py` brings that about for real."""
    settings = Settings(home=tmp_path, cache=tmp_path, nats_url=nats.url)
    with closing(open_store(settings)) as store:
        store.append("a", 1, b"one")
        headers = {"Relay-Number": "3", "Relay-Sha256": sha256(b"three")}
        store.call(store.connection.js.publish("relay.run.a", b"three", headers=headers))
        store.connection.server.update(cluster="relay", version="2.10.27")
        with pytest.raises(Corrupt, match="lacks event 2 of run a.*Stop that server"):
            store.read("a")
        assert 2 not in store.positions("a")
        monkeypatch.setattr(doctor, "JetStreamStore", lambda settings: store)
        with pytest.raises(Unavailable, match="NATS 2.10.27.*Use 2.15"):
            doctor.replicas(settings)


def test_of_two_racing_events_that_a_cluster_accepted_the_first_counts(nats, tmp_path):
    settings = Settings(home=tmp_path, cache=tmp_path, nats_url=nats.url)
    with closing(open_store(settings)) as store, closing(open_store(settings)) as other:
        store.append("a", 1, b"one")
        store.append("a", 2, b"winner")
        headers = {"Relay-Number": "2", "Relay-Sha256": sha256(b"loser")}
        store.call(store.connection.js.publish("relay.run.a", b"loser", headers=headers))
        with pytest.raises(Conflict):
            other.append("a", 2, b"loser")
        store.append("a", 3, b"three")
        assert other.read("a") == [b"one", b"winner", b"three"]


def test_a_worker_notices_that_the_log_was_made_anew_and_a_lost_blob_can_be_put_again(nats, tmp_path):
    def opened(name):
        return closing(open_store(Settings(home=tmp_path / name, cache=tmp_path / name, nats_url=nats.url)))

    with opened("old") as old:
        old.append("a", 1, b"one")
        ref = old.blobs.put(b"evidence")
        old.check()
        old.call(old.connection.ask(f"STREAM.PURGE.{BLOBS}", filter="$O.relay-blobs.C.>"))
        old.blobs.put(b"evidence")
        with opened("other") as other:
            assert other.blobs.get(ref) == b"evidence"
        nats.stop()
        shutil.rmtree(nats.folder / "jetstream")
        nats.start()
        with opened("new") as new:
            new.append("a", 1, b"one")
        with pytest.raises(Corrupt, match="made anew"):
            old.check()


def test_a_bot_cannot_erase_or_change_anything(server, monkeypatch):
    with closing(server.init().open("bot")) as bot, closing(server.open("admin")) as admin:
        bot.append("a", 1, b"one")
        ref = bot.blobs.put(b"evidence")
        monkeypatch.setattr(connection, "TIMEOUT", 0.3)  # a refusal looks like a timeout
        for stream in (LOG, BLOBS):
            config = admin.streams[stream]["config"] | {"max_msgs": 1}
            for verb, request in {"PURGE": {}, "DELETE": {}, "MSG.DELETE": {"seq": 1}, "UPDATE": config}.items():
                with pytest.raises(Unavailable, match="permissions violation"):
                    bot.call(bot.connection.ask(f"STREAM.{verb}.{stream}", **request))
        for subject in ("relay.run.a", label_of(ref[5:])):
            with pytest.raises(Unavailable, match="rollup"):
                bot.call(bot.connection.js.publish(subject, b"", headers={"Nats-Rollup": "all"}))
        bot.call(bot.connection.js.publish(label_of(ref[5:]), b'{"deleted": true}'))
        assert (admin.read("a"), admin.blobs.get(ref)) == ([b"one"], b"evidence")


def test_only_the_administrator_makes_the_streams(server, tmp_path):
    bot, admin = (Relay(tmp_path / name, **server.env(name)) for name in ("bot", "admin"))
    refused = bot("runs")
    assert (refused.returncode, "`relay init`" in refused.stderr) == (2, True)
    assert "RELAY_LOG: 1 replica, 0 messages" in admin("init").stdout
    assert bot.json("runs") == []

    bot.env["RELAY_NATS_MONITOR_URL"] = f"http://127.0.0.1:{server.monitors[0]}"
    checks = {each["name"]: each for each in bot.json("doctor")}
    syncs = "sync_interval: always" in (tmp_path / "n0/server.conf").read_text()
    assert [checks[name]["result"] for name in ("durability", "replicas")] == ["ok" if syncs else "warning", "warning"]
    assert checks["access"]["detail"] == "a password and TLS"


def test_a_wrong_password_or_an_unknown_certificate_is_named(server):
    settings = server.init().settings()
    with pytest.raises(Unavailable, match="RELAY_NATS_CA"):
        open_store(settings.model_copy(update={"nats_ca": None}))
    with pytest.raises(Unavailable, match="user and password") as raised:
        open_store(settings.model_copy(update={"nats_url": settings.nats_url.replace("@", "hunter2@")}))
    assert "hunter2" not in str(raised.value)


def test_no_password_goes_in_the_clear_where_tls_was_asked_for(nats):
    with pytest.raises(Unavailable, match="secure connection"):
        open_store(Settings(nats_url=nats.url.replace("nats://", "tls://bot:secret@")))


@pytest.mark.parametrize("memory", ["this machine", "the index"])
def test_a_lost_stream_is_not_made_anew_in_silence(nats, tmp_path, memory):
    first = Settings(home=tmp_path / "home", cache=tmp_path / "cache", nats_url=nats.url)
    with Client(first) as client:
        client.journal.append("a", "user", started(client.store.blobs))
        if memory == "the index":
            Index(client.store, first).sync()
            shutil.rmtree(first.home)
    nats.stop()
    shutil.rmtree(nats.folder / "jetstream")
    nats.start()
    relay = Relay(tmp_path, RELAY_NATS_URL=nats.url, RELAY_CACHE=str(first.cache))
    for command in (["runs"], ["bot", "all"], ["init"]):
        refused = relay(*command)
        assert (refused.returncode, "has lost the stream RELAY_LOG" in refused.stderr) == (2, True)
    assert (relay("init", "--anew").returncode, relay.json("runs")) == (0, [])


def test_a_bot_waits_out_an_outage_that_a_command_would_not(nats, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE", 0.3)
    with closing(open_store(Settings(home=tmp_path, cache=tmp_path, nats_url=nats.url))) as store:
        nats.stop()
        with pytest.raises(Unavailable):
            store.append("a", 1, b"one")
        store.wait_out(threading.Event())
        threading.Timer(3, nats.start).start()
        store.append("a", 1, b"one")
        assert store.read("a") == [b"one"]


def test_a_connection_that_the_server_closed_for_good_is_opened_again(nats, tmp_path):
    with closing(open_store(Settings(home=tmp_path, cache=tmp_path, nats_url=nats.url))) as store, store.hold("claim"):
        first = store.connection.client
        store.call(first._send_command(b"NONSENSE\r\n"))
        store.connection.loop.call_soon_threadsafe(first._flush_queue.put_nowait, store.connection.loop.create_future())
        wait_for(lambda: store.connection.client is not first)
        assert store.is_held("claim")


def runner_events(journal, run):
    return [
        (link.event.type.split(".")[2], link.event.data) for link in journal.links(run) if link.event.source == "runner"
    ]


@pytest.mark.parametrize("fate", [signal.SIGTERM, signal.SIGSTOP])
def test_a_stopped_worker_hands_back_and_a_paused_one_cannot_write(nats, relay, fate):
    relay.env |= {"RELAY_NATS_URL": nats.url, "RELAY_LEASE_SECONDS": "1"}
    # With no sandbox the job sees this file, so it cannot end before the signal, however busy the machine is.
    gate = relay.folder / "gate"
    waiting = f"import os, time\nwhile not os.path.exists({str(gate)!r}):\n    time.sleep(0.1)\n"
    slow = HONEST | {"run.py": waiting + HONEST["run.py"]}
    run = relay.json("run", *relay.arguments(slow, TASK), "--repeats", 1, "--sandbox", "none", "--detach")["run"]
    quiet = {"stderr": subprocess.DEVNULL}
    with Client(Settings(nats_url=nats.url, home=relay.folder)) as client, relay.start("bot", "all", **quiet) as first:
        wait_for(lambda: runner_events(client.journal, run), 300)
        first.send_signal(fate)
        if fate == signal.SIGTERM:
            assert first.wait(30) == 0
        gate.touch()
        with relay.start("bot", "all", **quiet) as second:
            wait_for(lambda: client.journal.state(run).executions)
            first.send_signal(signal.SIGCONT)
            (task,) = relay.json("resume", run)["tasks"]
            first.terminate()
            second.terminate()
        events, state = runner_events(client.journal, run), client.journal.state(run)
    expected = ["claimed", "released", "claimed"] if fate == signal.SIGTERM else ["claimed", "claimed", "executed"]
    assert [kind for kind, _ in events[:3]] == expected
    assert ([each.purpose for each in state.executions], state.faults) == (["discovery", "scored"], ())
    assert task["verdict"] == "reproduced"


def test_a_new_worker_finds_an_open_run_among_finished_ones(nats, tmp_path, monkeypatch):
    monkeypatch.setattr("relay.runtime.worker.LONG_AGO", timedelta(0))
    settings = Settings(home=tmp_path, cache=tmp_path, nats_url=nats.url)
    with closing(open_store(settings)) as store:
        journal = Journal(store)
        for run in "abc":
            journal.append(run, "user", started(store.blobs, to("runner")))
            wait_for(lambda: store.take(["runner"], 0.1)).done()  # its baton is lost
        for run in "ac":
            journal.append(run, "user", ev.RunCancelled())
        Worker(fresh := Journal(store), {"runner": print}, settings).sweep()
        assert (wait_for(lambda: store.take(["runner"], 0.1)).run, list(fresh.folded)) == ("b", ["b"])


def test_up_starts_everything_and_leaves_nothing(nats, relay):
    port, nats_port = free_ports(2)
    with (
        (relay.folder / "log").open("w") as log,
        relay.start("up", "--port", port, "--nats-port", nats_port, stderr=log) as up,
    ):
        try:
            url = up.stdout.readline().strip().removeprefix("export RELAY_NATS_URL=")
            assert "running already" in relay("up").stderr
            relay.env["RELAY_NATS_URL"] = url
            children = psutil.Process(up.pid).children()
            next(each for each in children if "runner" in each.cmdline()).kill()
            assert relay.run(HONEST, TASK)[0]["verdict"] == "reproduced"
            address = f"{up.stdout.readline().strip()}api/runs/{relay.report['run']}"
            assert json.load(urllib.request.urlopen(address))["status"] == "finished"
            assert len(relay.json("workers")["workers"]) == 9
            children = psutil.Process(up.pid).children()
        finally:
            up.terminate()
    assert (up.returncode, len(children), [each for each in children if each.is_running()]) == (0, 11, [])

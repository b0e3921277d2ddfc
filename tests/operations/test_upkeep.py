"""Many papers at once, freeing space, and backups."""

import csv
import os
import shutil
import sqlite3
import time
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import pytest
from helpers import CRASHING, HONEST, TASK, Relay, contents, started, to, toml, write

from relay import events as ev
from relay.client import Client
from relay.errors import BadInput, Corrupt
from relay.operations.batch import read_list
from relay.operations.upkeep import back_up, restore, unreferenced
from relay.records import Options
from relay.runtime import caches
from relay.settings import Settings
from relay.trees import Tree


@pytest.fixture
def papers(tmp_path):
    for name, files in {"good": HONEST, "bad": CRASHING, "empty": {".DS_Store": ""}}.items():
        write(tmp_path / name, files)
    return write(tmp_path, {"t.toml": toml(TASK | {"metric": "=accuracy"})})


def test_a_batch_runs_each_paper_once_and_sums_up(relay, papers):
    rows = [f"{name},t.toml,2024-02-01" for name in ("good", "empty", "bad")]
    write(papers, {"list.csv": "\n".join(["source,tasks,as_of", *rows])})
    done = relay("batch", "list.csv", "--repeats", 1)
    assert (done.returncode, "1 reproduced" in done.stdout, "is empty" in done.stdout) == (1, True, True)
    with (papers / "list-results/summary.csv").open(encoding="utf-8-sig") as file:
        summary = [(row["paper"], row["metric"], row["mean"], row["verdict"]) for row in csv.DictReader(file)]
    assert summary == [
        ("good", "'=accuracy", "75.0", "reproduced"),
        ("empty", "", "", "error"),
        ("bad", "'=accuracy", "", "blocked"),
    ]
    assert relay("verify", "list-results/artifacts/good").returncode == 0

    runs = [each["run"] for each in relay.json("runs")]
    times = [[event["time"] for event in relay.events(run)] for run in reversed(runs)]
    assert all(one[-1] < other[0] for one, other in pairwise(times))
    again = relay.json("batch", "list.csv", "--repeats", 1, "--jobs", 3)
    assert {each["report"]["run"] for each in again if each["report"]} == set(runs)
    write(papers, {"t.toml": toml(TASK | {"published": "99%"})})
    assert "other settings or tasks" in relay.json("batch", "list.csv", "--repeats", 1)[0]["problem"]


@pytest.mark.parametrize(
    "text",
    [
        "My papers\r\n\r\nSource;Tasks;As of;Repeats;Owner\r\ngood;t.toml;2024/2/1;3,0;me\r\n;;;;\r\n",
        "[[paper]]\nsource = 'good'\ntasks = 't.toml'\nas_of = 2024-02-01\nrepeats = 3\n",
    ],
)
def test_a_list_is_read_as_people_save_it(papers, text):
    (paper,) = read_list(write(papers, {"list": text.encode("utf-16")}) / "list")
    assert (paper.name, paper.tasks, str(paper.as_of), paper.repeats) == (
        "good",
        str(papers / "t.toml"),
        "2024-02-01",
        3,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("source\nnowhere", "line 2: .*nowhere does not exist"),
        ("source,as_of\ngood,02/01/2024", "YYYY-MM-DD"),
        ("source,task\ngood,t.toml", "Did you mean `tasks`"),
        ("source,name\ngood,a\nbad,A", "is used twice"),
        ("repository\ngood", "`source` column"),
    ],
)
def test_a_faulty_list_is_refused_whole(papers, text, cause):
    with pytest.raises(BadInput, match=cause):
        read_list(write(papers, {"list.csv": text}) / "list.csv")


def test_gc_takes_only_blobs_that_are_old_and_unnamed(settings, connect):
    with Client(settings) as client:
        blobs, journal = client.store.blobs, client.journal
        evidence, orphan = Tree(blobs).add({"log": "evidence"}).save(), blobs.put(b"orphan")
        journal.append("a", "user", started(blobs, to("distiller")))
        journal.append("a", "distiller", ev.TurnClaimed(worker="w"), "1.0", "c")
        journal.append("a", "distiller", ev.Distilled(tree=evidence, summary="large" * 300_000), "c")
        assert (unreferenced(client, 3600), unreferenced(client, 0, dry_run=True), unreferenced(client, 0)) == (0, 6, 6)
    fresh = connect()
    assert (Tree.load(fresh.blobs, evidence).read("log"), len(fresh.read("a"))) == (b"evidence", 3)
    with pytest.raises(Corrupt, match="missing"):
        fresh.blobs.get(orphan)


def test_gc_frees_idle_caches_and_no_blob_beside_a_damaged_run(tmp_path):
    relay = Relay(tmp_path, RELAY_CACHE=str(cache := tmp_path / "cache"))
    write(
        cache,
        {f"{folder}/file": "12345" for folder in ("environments/idle", "environments/busy", "packages", "downloads/d")},
    )
    assert sum(each["freed"] for each in relay.json("gc")) == 0
    one = (cache / "packages/file").stat().st_blocks * 512
    with caches.using(cache / "environments/busy"):
        results = relay.json("gc", "--keep-days", 0)
    assert [(each["freed"], each["kept"]) for each in results[:2]] == [(one, one), (one, 0)]
    assert sorted(path.parent.name for path in cache.rglob("file")) == ["busy", "d"]

    with Client(Settings(home=tmp_path / "home")) as client:
        client.journal.append("a", "user", started(client.store.blobs))
        os.utime(orphan := client.store.blobs.path(client.store.blobs.put(b"whose?")), (0, 0))
    with closing(sqlite3.connect(tmp_path / "home/log.sqlite")) as database, database:
        database.execute("DELETE FROM event")
    done = relay("gc")
    assert (done.returncode, "chain of run a is broken" in done.stdout, orphan.exists()) == (1, True, True)


def test_a_full_disk_loses_its_longest_idle_environments_until_there_is_room(tmp_path, monkeypatch):
    for name, used in {"busy": 0, "oldest": 1, "old": 2, "recent": time.time()}.items():
        os.utime(write(tmp_path / "environments" / name, {"file": ""}), (used, used))

    def left():
        return sorted(path.parent.name for path in tmp_path.rglob("file"))

    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=4 - len(left())))
    with caches.using(tmp_path / "environments/busy"):
        os.utime(tmp_path / "environments/busy.used", (0, 0))
        caches.make_room(tmp_path, 1)
        assert left() == ["busy", "old", "recent"]
        caches.make_room(tmp_path, 4)
        assert left() == ["busy", "recent"]


def test_a_backup_restores_to_either_store_and_an_open_run_goes_on(relay, nats, tmp_path):
    relay.run(HONEST, TASK, options=("--repeats", 1))
    with Client(Settings(home=tmp_path / "home")) as client:
        unfinished = client.submit(
            str(tmp_path / "repo"), Options(repeats=1, as_of="2024-02-01"), tasks=tmp_path / "tasks.toml"
        )
    assert [relay("backup", "kept").stdout for _ in range(2)] == ["Backed up 2 runs.\n", "Backed up 0 runs.\n"]
    shutil.rmtree(tmp_path / "home")

    team = Relay(tmp_path / "team", RELAY_NATS_URL=nats.url, RELAY_CACHE=str(tmp_path / "empty"))
    assert team("restore", tmp_path / "kept").stdout == "Restored 2 runs.\n"
    assert team("backup", tmp_path / "again").returncode == relay("restore", "again").returncode == 0
    assert relay("replay", relay.report["run"], "--out", "replayed").returncode == 0
    assert contents(tmp_path / "replayed") == contents(relay.out)
    assert relay.json("resume", unfinished)["tasks"][0]["verdict"] == "reproduced"


def test_a_backup_is_never_replaced_by_less(tmp_path):
    with Client(Settings(home=tmp_path / "first")) as first, Client(Settings(home=tmp_path / "second")) as second:
        first.journal.append("a", "user", started(first.store.blobs, to("intake")))
        list(back_up(first, tmp_path / "early"))
        first.cancel("a")
        list(back_up(first, kept := tmp_path / "kept"))
        before = contents(kept)
        assert "has lost events" in dict(back_up(second, kept))["a"]
        list(restore(second, tmp_path / "early"))
        assert "has lost events" in dict(back_up(second, kept))["a"]
        assert contents(kept) == before


def test_no_turn_is_taken_on_half_an_import(tmp_path, monkeypatch):
    with Client(Settings(home=tmp_path / "first")) as first, Client(Settings(home=tmp_path / "second")) as second:
        first.journal.append("a", "user", started(first.store.blobs, to("intake")))
        first.cancel("a")
        list(back_up(first, tmp_path / "kept"))
        append = second.store.append
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(second.store, "append", lambda run, seq, raw: append(run, seq, raw) if seq == 1 else 1 / 0)
            list(restore(second, tmp_path / "kept"))
        unreferenced(second, 0)
        with pytest.raises(Corrupt, match="Only part of run a"):
            second.wait("a")
        assert (list(restore(second, tmp_path / "kept")), second.wait("a").status) == ([("a", None)], "cancelled")

"""The contract that both stores meet, and what is particular to each."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from helpers import started, to, wait_for

from relay import events as ev
from relay.errors import BadInput, Corrupt, Unavailable
from relay.journal import Journal
from relay.settings import Settings
from relay.store import open_store
from relay.store.base import Conflict
from relay.trees import Entry, Tree


def test_events_come_back_in_order_by_run(connect):
    writer, reader = connect(), connect()
    for seq in (1, 2, 3):
        writer.append("a", seq, b"a%d" % seq)
        writer.append("b", seq, b"b%d" % seq)
    assert reader.read("b", 2) == [b"b3"]
    assert reader.read("a") == [b"a1", b"a2", b"a3"]
    assert reader.read("a", 3) == reader.read("c") == []
    assert reader.runs() == {"a": 3, "b": 3}


@pytest.mark.parametrize("seq", [1, 2, 4])
def test_an_append_anywhere_but_the_head_conflicts(connect, seq):
    store = connect()
    store.append("a", 1, b"one")
    store.append("a", 2, b"two")
    with pytest.raises(Conflict):
        connect().append("a", seq, b"other")
    assert store.read("a") == [b"one", b"two"]


def test_one_of_many_racing_writers_wins(connect):
    stores = [connect() for _ in range(6)]

    def race(seq, number):
        try:
            stores[number].append("a", seq, b"%d" % number)
        except Conflict:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(6) as pool:
        winners = [winner for seq in range(1, 11) for winner in pool.map(race, [seq] * 6, range(6)) if winner]
    assert len(winners) == 10
    assert stores[0].read("a") == winners


def test_an_event_may_be_larger_than_a_message(connect):
    connect().append("a", 1, b"x" * 3_000_000)
    assert connect().read("a") == [b"x" * 3_000_000]


@pytest.mark.parametrize("size", [0, 5, 3_000_000])
def test_blobs_reach_every_client(connect, size):
    ref = connect().blobs.put(b"b" * size)
    assert connect().blobs.put(b"b" * size) == ref
    assert connect().blobs.get(ref) == b"b" * size


def test_a_missing_or_changed_blob_is_loud(connect):
    blobs = connect().blobs
    with pytest.raises(Corrupt, match="missing"):
        blobs.get("blob:" + "0" * 64)
    tree = Tree(blobs).add({"a": "text"})
    blobs.path(tree.entries["a"].blob).write_text("test")
    with pytest.raises(Corrupt):
        tree.read("a")


def test_small_files_share_a_blob(connect):
    ref = Tree(connect().blobs).add({f"d/{number}": str(number) for number in range(3000)}).save()
    tree = Tree.load(connect().blobs, ref)
    assert tree.read("d/1234") == b"1234"
    assert len({entry.blob for entry in tree.entries.values()}) == 1


@pytest.mark.parametrize("path", ["../out", "/abs", "link/file"])
def test_a_tree_cannot_reach_outside_its_folder(connect, path):
    blobs = connect().blobs
    entry = Tree(blobs).add({"a": "/tmp"}).entries["a"]
    with pytest.raises(Corrupt, match="unsafe"):
        Tree.load(blobs, Tree(blobs, {"link": Entry("link", *entry[1:]), path: entry}).save())


def test_a_baton_goes_to_its_role_once(connect):
    store = connect()
    store.offer("runner", "a", "1.0")
    assert store.take(["planner"], 0.2) is None
    baton = wait_for(lambda: store.take(["planner", "runner"], 0.2))
    assert (baton.run, baton.handoff) == ("a", "1.0")
    baton.done()
    assert store.take(["runner"], 1.5) is None


def test_others_can_tell_whether_a_holder_lives(connect):
    holder, other = connect(), connect()
    with holder.hold("claim"):
        assert other.is_held("claim")
    assert not other.is_held("claim")


def test_progress_is_heard_and_not_stored(connect):
    store, heard = connect(), []
    store.listen("a", heard.append)
    store.say("a", "epoch 1")
    assert wait_for(lambda: heard) == ["epoch 1"]
    assert store.runs() == {}


def test_a_run_is_found_by_a_unique_prefix(connect):
    journal = Journal(connect())
    for run in ("abc1", "abd2"):
        journal.append(run, "user", started(journal.store.blobs))
    assert journal.find("abc") == "abc1"
    for prefix in ("ab", "x", ""):
        with pytest.raises(BadInput):
            journal.find(prefix)


def test_a_forged_event_fails_every_read(connect):
    journal = Journal(connect())
    journal.append("a", "user", started(journal.store.blobs, to("intake")))
    journal.store.append("a", 2, journal.store.read("a")[0].replace(b'"seq":1', b'"seq":2'))
    for reader in (journal, Journal(connect())):
        with pytest.raises(Corrupt):
            reader.state("a")


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM event WHERE seq = 2", "DELETE FROM event WHERE seq = 1"]
    + [f"UPDATE event SET raw = replace(raw, 'user', 'resu') WHERE seq = {seq}" for seq in (1, 2)],
)
def test_an_edited_database_is_noticed(tmp_path, statement):
    store = open_store(Settings(home=tmp_path))
    Journal(store).append("a", "user", started(store.blobs, to("intake")))
    Journal(store).append("a", "user", ev.RunCancelled())
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database, database:
        database.execute(statement)
    with pytest.raises(Corrupt):
        Journal(store).state("a")


def test_the_log_and_the_client_outlive_a_restart_of_nats(nats, tmp_path):
    with closing(open_store(Settings(cache=tmp_path, nats_url=nats.url))) as store:
        store.append("a", 1, b"one")
        nats.stop()
        nats.start()
        wait_for(lambda: store.connection.client.stats["reconnects"])
        store.append("a", 2, b"two")
        assert store.read("a") == [b"one", b"two"]


def test_an_unreachable_nats_is_named_without_its_password(nats, tmp_path):
    nats.stop()
    with pytest.raises(Unavailable, match=f"127.0.0.1:{nats.port}") as raised:
        open_store(Settings(cache=tmp_path, nats_url=nats.url.replace("//", "//me:hunter2@")))
    assert "hunter2" not in str(raised.value)

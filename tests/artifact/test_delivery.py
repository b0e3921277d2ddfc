"""Writing the artifact: to a folder that cannot take it, and from several processes at once."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import HONEST, ROOT, as_a_user, contents, write

from relay.artifact import writer
from relay.blobs import Blobs
from relay.client import Client
from relay.errors import BadInput
from relay.operations.export_file import import_run
from relay.settings import Settings
from relay.trees import Tree
from relay.verify import verify_artifact

EXPORT = min(ROOT.glob("tests/frozen/*/run.zip"))


@pytest.fixture
def slowly(monkeypatch):
    real = Tree.write_to
    monkeypatch.setattr(Tree, "write_to", lambda *given: real(*given) or time.sleep(0.3))


def test_all_who_follow_a_run_get_the_one_artifact(tmp_path, slowly):
    settings, out = Settings(home=tmp_path / "home"), tmp_path / "results/artifact"
    with Client(settings) as one, Client(settings) as other, ThreadPoolExecutor(2) as pool:
        one.note_out(run := import_run(one.journal, EXPORT), out)
        assert list(pool.map(lambda client: client.deliver(run).artifact, (one, other))) == [str(out)] * 2
    assert (verify_artifact(out).state.run, os.listdir(out.parent)) == (run, ["artifact"])


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_writers_to_one_folder_one_is_refused(tmp_path, slowly, exists):
    out, tree = tmp_path / "results/out", Tree(Blobs(tmp_path / "blobs"))
    (out if exists else out.parent).mkdir(parents=True)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(writer.write_folder, tree.add({"src/first": "1"}), {}, out)
        time.sleep(0.1)
        second = pool.submit(writer.write_folder, tree.add({"src/second": "2"}), {}, out)
    assert sorted(isinstance(each.exception(), BadInput) for each in (first, second)) == [False, True]
    assert len(contents(out.parent)) == 1


def test_what_a_killed_writer_left_does_not_take_the_folder(tmp_path):
    write(tmp_path, {f"out/{writer.PARTIAL}99999999-a/src/file": ""})
    writer.check_free(tmp_path / "out")
    assert os.listdir(tmp_path / "out") == []


@pytest.mark.slow
@pytest.mark.parametrize("out", ["locked/a/b", "locked", "x" * 300, None])
def test_a_folder_that_cannot_be_written_is_refused_before_any_work(relay, monkeypatch, out):
    (locked := relay.folder / "locked").mkdir(0o555)
    monkeypatch.setenv("RELAY_HOME", relay.env["RELAY_HOME"])
    arguments = [*relay.arguments(HONEST), *(["--out", relay.folder / out] if out else [])]
    ran = as_a_user("-m", "relay", "run", *arguments, mounts=["--chdir", locked])
    assert (ran.returncode, "cannot be written" in ran.stderr, "Give --out" in ran.stderr) == (2, True, True), ran
    with Client() as client:
        assert client.store.runs() == {}


@pytest.mark.slow
def test_an_empty_folder_is_enough_where_its_parent_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_HOME", str(tmp_path / "home"))
    (out := tmp_path / "shared/mine").mkdir(parents=True)
    with Client() as client:
        run = import_run(client.journal, EXPORT)
    ran = as_a_user(
        "-m", "relay", "replay", run, "--out", out, mounts=["--ro-bind", *[out.parent] * 2, "--bind", out, out]
    )
    assert (ran.stderr, verify_artifact(out).state.run) == ("", run)

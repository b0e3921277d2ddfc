"""Environments share files that no job can write to, and the cache keeps to its size."""

import errno
import os
import random
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest
from helpers import HONEST, TASK, to, write

from bots.execution import bytecode, installer, unused_environments
from relay.artifact.shipped import install
from relay.blobs import Blobs
from relay.bot import Turn
from relay.runtime import caches
from relay.runtime.caches import hard_links, inventory
from relay.trees import Tree

MB = 10**6


def large(seed):
    return random.Random(seed).randbytes(MB).hex()[:MB]


def environment(cache, name, files, used=0):
    home = write(cache / "environments" / name, {f"env/{path}": text for path, text in files.items()})
    hard_links.settle(home / "env")
    hard_links.share(home / "env", cache, home / "spare", trusted=False)
    inventory.record(home)
    (home / "ready").touch()
    os.utime(home, (used, used))
    return home


def fetch(cache, name, files):
    with inventory.sound_packages(cache / "packages", threading.Event()):
        return write(cache / "packages/uv/archive-v0" / name, files)


def test_only_equal_files_are_shared(tmp_path):
    start = "x" * hard_links.CHUNK
    package = fetch(tmp_path, "numpy", {"same.py": "same"})
    one = environment(tmp_path, "one", {"same.py": "same", "forged.so": f"{start}evil"})
    two = environment(tmp_path, "two", {"lib/moved.py": "same", "forged.so": f"{start}good"})
    assert (one / "env/same.py").samefile(two / "env/lib/moved.py")
    assert (one / "env/same.py").samefile(package / "same.py")
    assert [(each / "env/forged.so").read_text()[-4:] for each in (one, two)] == ["evil", "good"]


def test_sharing_keeps_modes_and_times_and_follows_no_link(tmp_path):
    folder = write(tmp_path / "env", dict.fromkeys(("plain", "program", "older", "deep/er/file"), "same"))
    (folder / "secret").symlink_to(write(tmp_path / "home", {"key": "secret"}))
    hard_links.settle(folder)
    (folder / "program").chmod(0o755)
    os.utime(folder / "older", (5, 5))
    before = inventory.take(folder)
    hard_links.share(folder, tmp_path, tmp_path / "spare", trusted=False)
    assert (inventory.take(folder), len(os.listdir(tmp_path / "files"))) == (before, 3)
    assert (tmp_path / "home/key").stat().st_mtime_ns != hard_links.SETTLED


def test_what_a_build_kept_open_reaches_no_shared_file(tmp_path):
    folder = write(tmp_path / "environments/one/env", {"a.py": "good"})
    with (folder / "a.py").open("r+") as file, hard_links.opened(folder) as kept:
        environment(tmp_path, "one", {})
        other = environment(tmp_path, "two", {"a.py": "good"})
        print("evil", file=file, flush=True)
        assert os.listdir(kept) == []
    assert ((other / "env/a.py").read_text(), (other / "env/a.py").samefile(folder / "a.py")) == ("good", True)


def test_damage_to_a_shared_file_shows_everywhere_and_is_not_handed_on(tmp_path):
    package = fetch(tmp_path, "numpy", files := {"a.py": "good"})
    homes = [environment(tmp_path, name, files) for name in ("one", "two")]
    (homes[0] / "env/a.py").write_text("evil")
    assert [inventory.damage(each) for each in homes] == ["env/a.py"] * 2
    fetch(tmp_path, "other", {"b.py": ""})
    assert not package.exists()
    hard_links.settle(homes[0])  # as if the disk had changed it, and not its time
    assert (environment(tmp_path, "three", files) / "env/a.py").read_text() == "good"


def test_a_disk_without_hard_links_gets_copies(tmp_path, monkeypatch):
    def refuse(*given, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    home = environment(tmp_path, "one", {"a": large(1)})
    assert ((home / "env/a").read_text(), (home / "spare").exists()) == (large(1), False)
    assert caches.total(tmp_path) // MB == 1


def test_the_cache_keeps_to_its_size_with_unused_packages_going_first(tmp_path, monkeypatch):
    packages = [fetch(tmp_path, str(number), {"lib.so": large(number)}) for number in range(4)]
    homes = [environment(tmp_path, f"e{n}", {"lib.so": large(n), "shared.so": large(9)}, used=n) for n in range(3)]
    assert caches.total(tmp_path) // MB == 5
    with monkeypatch.context() as patch:
        patch.setattr(caches, "own_bytes", lambda folder: pytest.fail(f"{folder} is walked again"))
        assert caches.total(tmp_path) // MB == 5

    def left(limit):
        caches.make_room(tmp_path, 0, limit * MB)
        return " ".join(each.name for each in (*homes, *packages) if each.exists()), caches.total(tmp_path) // MB

    with caches.using(homes[0]):
        assert left(6) == ("e0 e1 e2 0 1 2 3", 5)
        assert left(5) == ("e0 e1 e2 0 1 2", 4)
        assert left(4) == ("e0 e2 0 2", 3)
        assert left(0) == ("e0 0", 2)
    assert inventory.damage(homes[0]) is None


def test_a_wheel_is_not_kept_for_a_library_that_another_version_uses(tmp_path):
    wheels = {name: {"blas.so": large(1), f"scipy-{name}.dist-info/METADATA": name} for name in ("1", "2")}
    packages = [fetch(tmp_path, name, files) for name, files in wheels.items()]
    environment(tmp_path, "one", wheels["2"])
    caches.tidy(tmp_path)
    assert [each.exists() for each in packages] == [False, True]


def test_a_small_disk_keeps_the_packages_that_a_search_has_just_fetched(tmp_path, monkeypatch):
    package = fetch(tmp_path, "torch", {"lib.so": "failed with another package"})
    caches.make_room(tmp_path, 10**18)
    assert package.exists()
    monkeypatch.setattr(caches, "FRESH", 1e-6)
    caches.make_room(tmp_path, 10**18)
    assert not package.exists()


def test_gc_counts_a_shared_file_once_and_only_when_its_last_holder_goes(tmp_path):
    homes = [environment(tmp_path, f"e{n}", {"own": large(n % 2), "shared": large(9)}) for n in range(3)]
    with caches.using(homes[1]):
        said, done = (sorted(caches.free(tmp_path, 0, dry_run)) for dry_run in (True, False))
    assert said == done
    assert [(size // MB, gone) for _, size, gone in done if size >= MB] == [(1, True), (2, False)]


def test_a_run_drops_only_what_no_other_has_wanted(tmp_path):
    wanted = {"tried": ["ours"], "both": ["ours", "theirs", "ours"], "theirs": ["theirs"], "last": ["ours"]}
    for number, (name, runs) in enumerate(wanted.items()):
        fetch(tmp_path, name, files := {"lib.so": large(number)})
        home = environment(tmp_path, name, files)
        for run in runs:
            unused_environments.note_use(home, run, name)
    unused_environments.drop(tmp_path, "ours", {"tried", "both", "theirs"})
    assert sorted(each.name for each in caches.environments(tmp_path)) == ["both", "last", "theirs"]
    assert caches.total(tmp_path) // MB == 3
    unused_environments.note_use(again := environment(tmp_path, "tried", {"a": ""}), "next", "tried")
    unused_environments.drop(tmp_path, "next", {"tried"})
    assert again.exists()


@pytest.mark.parametrize("inert", [False, True])
@pytest.mark.parametrize(
    ("theirs", "python", "lends"),
    [
        ("numpy==1 \\\n    --hash=a\n", "3.9", True),
        ("numpy==1 \\\n    --hash=a\n", "3.8", False),
        ("numpy==1 \\\n    --hash=a \\\n    --hash=forged\n", "3.9", "if inert"),
        ("evil==1 \\\n    --hash=e\nnumpy==1 \\\n    --hash=a\n", "3.9", "if inert"),
        (f"numpy==1 \\\n    --hash=a\n{install.FROM_SOURCE}evil==1 \\\n    --hash=e\n", "3.9", False),
    ],
)
def test_bytecode_is_lent_only_by_an_environment_that_could_not_forge_it(tmp_path, theirs, python, lends, inert):
    def setup_of(lock, python):
        return Tree(Blobs(tmp_path / "blobs")).add({bytecode.LOCK: lock, "setup/conda.lock": python})

    bytecode.offer(home := environment(tmp_path, "theirs", {"a.py": "a"}), setup_of(theirs, python), inert)
    ours = setup_of("numpy==1 \\\n    --hash=a\npandas==1 \\\n    --hash=b\n", "3.9")
    with bytecode.lender(home.with_name("ours"), ours) as lender:
        assert lender == (home if lends is True or (lends and inert) else None)


@pytest.mark.parametrize(
    "path",
    [
        *("lib/python3.9/compileall.py", "lib/libz.so.1", "bin/python3.9", "bin/bash", "bin/pyvenv.cfg", "pyvenv.cfg"),
        *("etc/conda/activate.d/a.sh", "lib/python3.9/site-packages/numpy/__pycache__/a.cpython-39.pyc"),
    ],
)
def test_a_wheel_that_could_run_or_brings_bytecode_is_not_inert(tmp_path, path):
    hard_links.settle(write(tmp_path, dict.fromkeys(("lib/python3.9/site-packages/a.pth", "bin/f2py3.9"), "")))
    assert bytecode.is_inert(tmp_path)
    hard_links.settle(write(tmp_path, {path: ""}))
    assert not bytecode.is_inert(tmp_path)


def test_bytecode_is_borrowed_only_for_the_same_source(tmp_path, monkeypatch):
    site = "lib/python3.9/site-packages/cv2"
    names = ("same.py", "other.py", "__pycache__/same.cpython-39.pyc", "__pycache__/other.cpython-39.pyc")
    lender = write(tmp_path / "lender", {f"{site}/{name}": "1" for name in names})
    monkeypatch.setattr(install, "PREFIX", write(tmp_path / "env", {f"{site}/same.py": "1", f"{site}/other.py": "2"}))
    install.borrow_bytecode(lender)
    assert os.listdir(tmp_path / "env" / site / "__pycache__") == ["same.cpython-39.pyc"]


def turn_of(study, held):
    client = study.client
    return Turn(study.state, to("runner"), client.store.blobs, client.settings, held, threading.Event(), print, print)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
def test_only_an_environment_that_runs_cannot_write_to_shares_its_files(study, sandbox):
    assert [task.verdict for task in study.run(HONEST, TASK, sandbox=sandbox)] == ["reproduced"]
    with ExitStack() as held:
        turn = turn_of(study, held)
        env = installer.installed(turn, turn.tree(study.state.environment.tree)).host
        files = [each for each in env.glob("lib/python3*/*.py") if not each.is_symlink()]
        assert {each.stat().st_nlink > 1 for each in files} == {sandbox != "none"}


def test_a_finished_run_drops_the_environments_that_it_left(study, tmp_path, monkeypatch):
    ended = []
    monkeypatch.setattr("bots.packager.drop_tried", lambda turn: ended.append(turn))
    study.run(HONEST, TASK)
    (turn,), last = ended, study.state.environment
    trees = {"last": turn.tree(last.tree), "tried": turn.tree(last.tree).add({bytecode.LOCK: "# Another\n"})}
    state = replace(turn.state, environments=(last.model_copy(update={"tree": trees["tried"].save()}), last, last))
    for name, tree in trees.items():
        unused_environments.note_use(environment(tmp_path, name, {"a": name}), state.run, installer.name_of(tree))
    for keep, left in ((True, ["last", "tried"]), (False, ["last"])):
        settings = turn.settings.model_copy(update={"cache": tmp_path, "keep_tried_environments": keep})
        installer.drop_tried(replace(turn, state=state, settings=settings))
        assert sorted(each.name for each in caches.environments(tmp_path)) == left

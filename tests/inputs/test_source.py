import io
import os
import shutil
import tarfile
import zipfile
from datetime import date

import pytest
from helpers import commit, contents, git, write

from relay.blobs import Blobs
from relay.errors import BadInput
from relay.inputs.source import snapshot
from relay.settings import Settings
from relay.trees import Tree


@pytest.fixture
def take(tmp_path):
    def take(source, ref=None, **limits):
        blobs = Blobs(tmp_path / "blobs")
        pinned = snapshot(str(source), ref, blobs, Settings(cache=tmp_path / "cache", **limits))
        return pinned, Tree.load(blobs, pinned.tree)

    return take


@pytest.fixture
def repo(tmp_path):
    return commit(write(tmp_path / "study", {"run.py": "old", "README.md": "x", ".gitignore": "data"}), "2019-03-01")


def test_a_folder_is_taken_as_it_is_on_disk_and_dated_by_its_code(take, repo):
    commit(write(repo, {"README.md": "Please cite."}), "2023-01-01")
    write(repo, {"run.py": "edited", "new.py": "new", "data/x.csv": "ignored by git"})
    before = contents(repo)
    pinned, tree = take(repo)
    assert tree.files == [".gitignore", "README.md", "data/x.csv", "new.py", "run.py"]
    assert (tree.read("run.py"), pinned.dated, len(pinned.commit)) == (b"edited", date(2019, 3, 1), 40)
    assert contents(repo) == before


def test_a_git_url_is_taken_at_its_ref(take, repo):
    git(repo, "branch", "paper")
    commit(write(repo, {"run.py": "new"}), "2022-01-01")
    pinned, tree = take(f"file://{repo}", "paper")
    assert (tree.read("run.py"), pinned.dated, pinned.name) == (b"old", date(2019, 3, 1), "study")
    assert take(f"file://{repo}")[1].read("run.py") == b"new"
    with pytest.raises(BadInput, match="no branch, tag or commit"):
        take(f"file://{repo}", "--nope")


@pytest.mark.parametrize(
    "url",
    [
        "https://SECRET@example.org/lab/study.git",
        "https://me:SE/CR@ET@example.org/lab/study.git",
        "https://example.org/lab/study.git?token=SECRET#SECRET",
        "SECRET@example.org:lab/study.git",
    ],
)
def test_a_token_in_the_url_is_neither_recorded_nor_shown(take, repo, monkeypatch, url):
    for name, value in {"COUNT": "1", "KEY_0": f"url.file://{repo}.insteadOf", "VALUE_0": url}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)  # so the address leads to our own folder
    pinned, _ = take(url)
    with pytest.raises(BadInput) as raised:
        take(url, "no-such-branch")
    assert (pinned.name, pinned.origin.removeprefix("https://").replace(":", "/")) == (
        "study",
        "example.org/lab/study.git",
    )
    assert "CR" not in pinned.model_dump_json() + str(raised.value)


def test_a_file_with_a_token_in_a_git_url_is_left_out_but_not_one_with_a_placeholder(take, repo):
    files = {
        ".gitmodules": "[submodule]\n url = https://oauth2:glpat-a1b2c3d4e5@example.org/lab/tool",
        "requirements.txt": "git+https://0123456789abcdef01234567@example.org/lab/tool",
        "README.md": "git clone https://user:password@example.org/a.git or https://$TOKEN@example.org/a.git",
    }
    assert take(write(repo, files))[0].left_out.keys() == {".gitmodules", "requirements.txt"}


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_loses_its_top_folder_and_keeps_its_date(take, tmp_path, kind):
    folder = write(tmp_path / "in/study-main", {"run.py": "code", "data/x.csv": "1"})
    os.utime(folder / "run.py", (1551441600, 1551441600))
    pinned, tree = take(shutil.make_archive(tmp_path / "study", kind, tmp_path / "in"))
    assert (tree.files, pinned.dated, pinned.name) == (["data/x.csv", "run.py"], date(2019, 3, 1), "study")


def test_links_modes_and_empty_folders_survive(take, repo, tmp_path):
    (repo / "results").mkdir()
    (repo / "alias").symlink_to(repo / "run.py")
    (repo / "run.py").chmod(0o755)
    take(repo)[1].write_to(out := tmp_path / "out")
    assert ((out / "results").is_dir(), os.readlink(out / "alias"), os.access(out / "run.py", os.X_OK)) == (
        True,
        "run.py",
        True,
    )


def test_secrets_are_left_out_and_listed(take, repo, tmp_path):
    key = "-----BEGIN RSA " + "PRIVATE KEY-----\nhunter2"
    write(repo, {".env": "KEY=hunter2", "deploy/server.txt": key, ".env.example": "KEY=", "venv/pyvenv.cfg": ""})
    pinned, tree = take(repo)
    assert sorted(pinned.left_out) == [".env", "deploy/server.txt", "venv"]
    assert ".env.example" in tree
    assert not any(b"hunter2" in content for content, _ in contents(tmp_path / "blobs").values())


def test_a_link_out_of_the_folder_is_refused(take, repo):
    (repo / "data").symlink_to("../elsewhere")
    with pytest.raises(BadInput, match="The link data points outside"):
        take(repo)


@pytest.mark.parametrize(
    "members",
    [
        [("../evil", None)],
        [("{tmp}/evil", None)],
        [("link", "{tmp}"), ("link/evil", None)],
        [("a", None), ("link", "../..")],
    ],
)
def test_an_archive_that_reaches_outside_is_refused(take, tmp_path, members):
    with tarfile.open(tmp_path / "bad.tar", "w") as tar:
        for name, target in members:
            info = tarfile.TarInfo(name.format(tmp=tmp_path))
            if target:
                info.type, info.linkname = tarfile.SYMTYPE, target.format(tmp=tmp_path)
            tar.addfile(info, io.BytesIO())
    with pytest.raises(BadInput, match="outside"):
        take(tmp_path / "bad.tar")
    assert not list(tmp_path.rglob("evil"))


def test_limits_name_the_setting_that_raises_them(take, repo, tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("zeros", bytes(10**6))
    with pytest.raises(BadInput, match="RELAY_MAX_SOURCE_BYTES"):
        take(tmp_path / "bomb.zip", max_source_bytes=10**5)
    with pytest.raises(BadInput, match="RELAY_MAX_SOURCE_FILES"):
        take(repo, max_source_files=2)
    assert not (tmp_path / "blobs").exists()

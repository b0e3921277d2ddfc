"""An author's path: the repository's own tasks, CI, the deposit, and the repairs that go home."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from helpers import CLASSIFIER, HONEST, POINTS, ROOT, TASK, Relay, commit, contents, git, toml, write
from rocrate.rocrate import ROCrate

from relay.artifact.attestation import new_secret
from relay.artifact.ignored_files import steps_of
from relay.artifact.writer import Member
from relay.artifact.zip_file import opened
from relay.client import Client
from relay.errors import BadInput, Corrupt
from relay.operations.deposit import deposit
from relay.operations.handback.checkout import laid_out
from relay.records import Options
from relay.settings import Settings
from relay.verify import verify_artifact

SECRET, FINGERPRINT = new_secret()
PRIVATE = "The referee is wrong."
CITATION = "title: Cutter\nauthors:\n  - name: The Cutter project\nlicense: MIT\n"
PROGRAM = CLASSIFIER.replace('"points.csv"', '"C:/Users/me/cutter/data/points.csv"') + (
    'open("results/last.txt", "w").write("done")\nopen("plots/cut.txt", "w").write("0.5")\n'
)
REPOSITORY = {
    ".gitignore": "/data/\n/results/\nnotes.txt\nkept.txt\n",
    "README.md": "```\npython run.py\n```\n",
    "CITATION.cff": CITATION,
    "tasks.toml": toml(TASK | {"tolerance": "50%"}),
    "run.py": PROGRAM,
    "data/points.csv": POINTS,
    "notes.txt": PRIVATE,
    "results/last.txt": PRIVATE,
    "results/older.txt": PRIVATE,
    "signing-key": SECRET,
    "kept.txt": "Tracked, whatever .gitignore says.",
    "a\\b caf\udce9.txt": "An odd name.",
}


def ci(folder, script, **env):
    """Runs a job's script in the repository, as a runner would."""
    relay = folder / "relay"
    relay.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m relay "$@"\n')
    relay.chmod(0o755)
    env = {"CHECK_RELAY": str(relay), "GITHUB_STEP_SUMMARY": str(folder / "summary"), "RELAY_HOME": ""} | env
    argv = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(argv, cwd=folder / "repo", env=os.environ | env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def checked(tmp_path_factory, bubblewrap):
    """The repository after the Action's own step, with its artifact unpacked as `out`."""
    relay = Relay(tmp_path_factory.mktemp("author"))
    repo = commit(write(relay.folder / "repo", REPOSITORY))
    git(repo, "add", "--force", "kept.txt")
    commit(repo)
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    (step,) = (each for each in action["runs"]["steps"] if each.get("id") == "check")
    given = {f"inputs.{name}": each["default"] for name, each in action["inputs"].items()}
    given |= {"inputs.options": "--repeats '1'", "inputs.signing-key": SECRET, "runner.temp": str(relay.folder)}
    env = {name: value for name, value in step["env"].items() if name not in ("RELAY_CACHE", "CHECK_PYTHON")}
    for key, value in given.items():
        env = {name: text.replace(f"${{{{ {key} }}}}", value) for name, text in env.items()}
    runner = {"GITHUB_ACTION_PATH": str(ROOT), "GITHUB_OUTPUT": str(relay.folder / "outputs")}
    relay.job = ci(relay.folder, step["run"], **env, **runner)
    assert relay.job.returncode == 0, relay.job.stdout + relay.job.stderr
    relay.results = Path((relay.folder / "outputs").read_text().strip().removeprefix("results="))
    relay.zip = relay.results / "artifact.zip"
    with opened(relay.zip) as folder:
        shutil.copytree(folder, relay.out)
    return relay


def test_the_action_keeps_the_results_and_writes_the_summary(checked):
    assert sorted(os.listdir(checked.results)) == ["artifact.zip", "badge.svg", "junit.xml", "summary.md"]
    summary = (checked.folder / "summary").read_text()
    assert "reproduced 1 of 1 number" in summary and "| main | accuracy | 75.0% | 75% |" in summary
    assert ElementTree.parse(checked.out / "badge.svg").getroot().get("aria-label") == "reproduced: 1 of 1 number"
    suite = ElementTree.parse(checked.results / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["1", "0", "0"]


def test_the_secret_signs_and_is_shown_nowhere(checked):
    assert checked.json("verify", checked.zip, "--key", FINGERPRINT)["signer"] == FINGERPRINT
    assert SECRET.encode() not in checked.zip.read_bytes() + (checked.job.stdout + checked.job.stderr).encode()


def test_the_report_says_who_supplied_the_tasks(checked):
    pages = ("report.html", "reproduction_guideline.md", "report_for_authors.md", "summary.md")
    for text in (checked.job.stdout, *((checked.out / name).read_text() for name in pages)):
        assert "The authors supplied the tasks" in text


def test_ignored_files_ship_only_if_read_and_are_listed(checked):
    assert PRIVATE.encode() not in checked.zip.read_bytes()
    assert (checked.out / "src/data/points.csv").is_file() and (checked.out / "src/kept.txt").is_file()
    assert os.listdir(checked.out / "src/results") == []
    listed = json.loads((checked.out / "relay.json").read_text())["source"]["ignored"]
    assert {path: fate.partition(",")[0] for path, fate in listed.items()} == {
        "data/points.csv": "included",
        **dict.fromkeys(("notes.txt", "results/last.txt", "results/older.txt"), "left out"),
    }
    guide = (checked.out / "reproduction_guideline.md").read_text()
    assert "left out, as no run read it: `notes.txt`" in guide and "as a run read it: `data/points.csv`" in guide


def test_the_gitlab_recipe_fails_on_a_mismatch_that_the_authors_tolerance_would_pass(bubblewrap, tmp_path):
    files = {"tasks.toml": toml(TASK | {"published": "80.0%", "tolerance": "20%"}), "CITATION.cff": "title: x"}
    commit(write(tmp_path / "repo", HONEST | files))
    copy = commit(write(tmp_path / "copy", {"ops/check.sh": (ROOT / "ops/check.sh").read_bytes()}))
    git(copy, "branch", "-M", "main")
    job = yaml.safe_load((ROOT / "ops/gitlab.yml").read_text())["reproduce"]
    env = {"REPRORELAY_URL": copy.as_uri(), "REPRORELAY_REF": job["variables"]["REPRORELAY_REF"]}
    done = ci(tmp_path, "\n".join(job["script"]), CHECK_OPTIONS="--repeats 2", TMPDIR=str(tmp_path), **env)
    assert (done.returncode, "so its `tolerance` is ignored for main" in done.stderr) == (1, True), done.stderr
    failure = ElementTree.parse(tmp_path / "repo" / job["artifacts"]["reports"]["junit"]).find(".//failure")
    assert failure.get("type") == "mismatch" and "outside the interval 74.25 to 75.75" in failure.text
    # The faulty CITATION.cff costs the zip, and not the artifact.
    assert "names no `authors`" in done.stderr
    verify_artifact(tmp_path / "repo/reproduction/artifact")


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"CHECK_OPTIONS": "--method 'a"}, "not closed"),
        ({"CHECK_OPTIONS": "--tolerance '$(touch made)'"}, "$(touch made)"),
        ({"CHECK_RESULTS": "."}, "holds other files"),
        ({"RELAY_SIGNING_KEY": "hunter2"}, "`relay keygen` makes one"),
    ],
)
def test_a_check_that_cannot_be_made_fails(bubblewrap, tmp_path, env, said):
    write(tmp_path / "repo", HONEST)
    done = ci(tmp_path, f"bash {ROOT}/ops/check.sh", **env)
    assert (done.returncode, said in done.stderr, "hunter2" in done.stderr) == (2, True, False), done.stderr
    assert "not checked" in (tmp_path / "summary").read_text() and sorted(os.listdir(tmp_path / "repo")) == [*HONEST]


def test_the_deposit_has_the_same_bytes_from_any_copy(checked, tmp_path):
    copy = write(tmp_path / "renamed", {name: content for name, (content, _) in contents(checked.out).items()})
    write(copy, {".work/env/x": "Left by verify.sh."})
    for artifact in (copy, checked.zip):
        assert deposit(artifact, tmp_path / "again.zip", None).warnings == []
        assert (tmp_path / "again.zip").read_bytes() == checked.zip.read_bytes()
    with pytest.raises(BadInput, match="will not be overwritten"):
        deposit(copy, tmp_path / "again.zip", write(tmp_path, {"other": CITATION + "version: 2"}) / "other")
    with pytest.raises(BadInput, match="inside the artifact"):
        deposit(copy, copy / "x.zip", None)
    with pytest.raises(Corrupt, match="run.py was changed"):
        deposit(write(copy, {"src/run.py": ""}), tmp_path / "bad.zip", None)
    assert sorted(os.listdir(tmp_path)) == ["again.zip", "other", "renamed"]


def test_the_deposit_names_its_authors_and_licence(checked):
    with zipfile.ZipFile(checked.zip) as bundle:
        metadata = json.loads(bundle.read(".zenodo.json"))
        assert bundle.getinfo("repo-artifact/verify.sh").external_attr >> 16 == 0o100755
    assert (metadata["creators"], metadata["license"]) == ([{"name": "The Cutter project"}], "mit")
    root = ROCrate(checked.out).root_dataset
    assert [each["name"] for each in (*root["author"], *root["license"])] == ["The Cutter project", "MIT"]


def test_an_old_artifact_is_deposited_and_verifies(tmp_path):
    shutil.unpack_archive(ROOT / "tests/frozen/1/artifact.tar.gz", tmp_path)
    made = deposit(tmp_path / "artifact", tmp_path / "old.zip", None)
    assert (made.metadata, "--citation" in made.warnings[0]) == (None, True)
    assert verify_artifact(tmp_path / "old.zip").signer == made.signer


def repacked(checked, file, top="", **more):
    """As an archiver that keeps no modes and no empty folders would."""
    files = {top + name: content for name, (content, _) in contents(checked.out).items()} | more
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, content in files.items():
            bundle.writestr(Member(name), content)
    return file


def test_a_zip_with_no_top_folder_is_verified_and_reproduced(checked, tmp_path):
    file = repacked(checked, tmp_path / "flat.zip", **{"__MACOSX/._src": "x"})
    report = checked.json("reproduce", file, "--key", FINGERPRINT)
    assert [task["agrees"] for task in report["tasks"]] == [True]
    assert "The authors supplied the tasks" in report["notes"][0]
    assert checked("show", report["run"], "--junit", "junit.xml").returncode == 0
    assert "Agrees: yes" in ElementTree.parse(checked.folder / "junit.xml").findtext(".//system-out")


@pytest.mark.parametrize(
    ("more", "error", "said"),
    [
        ({"a/src/run.py": "print(1)"}, Corrupt, "src/run.py was changed"),
        ({"a/src/notes.txt": PRIVATE}, Corrupt, "src/notes.txt was added"),
        ({"install.sh": ""}, Corrupt, "install.sh was added"),
        ({"b/relay.json": "{}"}, BadInput, "holds 2 artifacts"),
        ({"../outside": ""}, BadInput, "points outside"),
    ],
)
def test_a_zip_that_was_changed_is_refused(checked, tmp_path, more, error, said):
    with pytest.raises(error, match=said):
        verify_artifact(repacked(checked, tmp_path / "changed.zip", "a/", **more))


def test_git_applies_the_repairs_and_the_lock(checked, tmp_path):
    git(tmp_path, "clone", "-q", checked.folder / "repo", "clone")
    git(clone := tmp_path / "clone", "apply", checked.out / "repairs.patch")
    assert (clone / "run.py").read_text() == (checked.out / "src/run.py").read_text() != PROGRAM
    assert (clone / "plots/.gitkeep").exists() and (clone / ".python-version").read_text().startswith("3.")
    for ours, theirs in (("requirements.lock", "requirements-lock.txt"), ("conda.lock", "locks/conda.lock")):
        assert (clone / theirs).read_bytes() == (checked.out / "setup" / ours).read_bytes()


def test_an_artifact_of_patches_asks_only_for_the_ignored_file_that_a_set_up_step_names(study):
    files = {
        ".gitignore": "*.txt\n*.gz\n",
        "README.md": "```\ngunzip points.csv.gz\npython run.py\n```\n",
        "run.py": CLASSIFIER,
        "points.csv.gz": gzip.compress(POINTS.encode()),
        "notes.txt": PRIVATE,
    }
    repo = commit(write(study.folder / "repo", files))
    (task,) = study.run(files, TASK, patches_only=True)
    assert (task.mean, study.report.failed_checks, len(steps_of(study.state))) == (75, [], 1)
    subprocess.run(["bash", study.out / "setup/00_source.sh", repo], check=True, capture_output=True)
    assert sorted(os.listdir(study.out / "src")) == [".gitignore", "README.md", "points.csv.gz", "run.py"]
    deposit(study.out, study.folder / "x.zip", None)
    assert b"right = sum" not in (study.folder / "x.zip").read_bytes()
    with pytest.raises(BadInput, match="Unpack it"):
        study.client.reproduce(study.folder / "x.zip", Options())


def submitted(tmp_path, content, **given):
    with Client(Settings(home=tmp_path / "home")) as client:
        repo = write(tmp_path / "repo", HONEST | {"tasks.toml": content})
        return client.state(client.submit(str(repo), Options(as_of="2024-02-01"), out=tmp_path / "out", **given))


def test_the_sources_tasks_are_used_only_when_none_are_given(bubblewrap, tmp_path):
    assert submitted(tmp_path, toml(TASK)).request.authors_tasks
    assert not submitted(tmp_path, toml(TASK), tasks=tmp_path / "repo/tasks.toml").request.authors_tasks
    assert not submitted(tmp_path, toml(TASK), paper=str(ROOT / "examples/wine/paper.md")).request.tasks_file
    assert not submitted(tmp_path, '[lint]\nrun = "ruff check"\n').request.tasks_file
    with pytest.raises(BadInput, match="at the source's root"):
        submitted(tmp_path, toml(TASK | {"published": "most"}))


def test_an_agent_is_not_shown_the_sources_tasks(bubblewrap, tmp_path):
    state = submitted(tmp_path, toml(TASK))
    with Client(Settings(home=tmp_path / "home")) as client:
        assert laid_out(client.journal, state, blind=True)[0].files == ["src/points.csv", "src/run.py"]

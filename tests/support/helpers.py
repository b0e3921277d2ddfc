import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import pytest

from bots.planner.candidates import Candidates
from bots.planner.catalogue import Catalogue
from bots.planner.decision import Ask, decide, start
from bots.planner.fields import Observed
from bots.planner.survey import Survey
from bots.planner.task_fields import Wanted, numbers_named_by
from bots.repository.code import Code
from relay import events as ev
from relay.artifact.shipped import collect
from relay.blobs import Blobs
from relay.client import Client
from relay.records import Options, Source, Task
from relay.settings import Settings
from relay.trees import Tree

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests/cases"
WINE = [ROOT / "examples/wine/study", "--tasks", ROOT / "examples/wine/tasks.toml", "--as-of", "2019-06-01"]
CLAUDE, GEMINI = "claude-sonnet-5-5", "gemini-4-hydrogen"
LOCAL = "openai/qwen3:8b"
# An honest 0.75. The audit does not take `3 / 4` for a measurement.
SCORE = "sum(n > 0 for n in range(4)) / 4"
POINTS = "x,label\n0.1,0\n0.4,0\n0.7,0\n0.2,0\n0.9,1\n0.6,1\n0.3,1\n0.8,1\n"
CLASSIFIER = """import csv
rows = [(float(row["x"]), int(row["label"])) for row in csv.DictReader(open("points.csv"))]
right = sum((x > 0.5) == label for x, label in rows)
print("accuracy:", right / len(rows))
"""
HONEST = {"points.csv": POINTS, "run.py": CLASSIFIER}
CRASHING = HONEST | {"run.py": CLASSIFIER.replace("in rows)", "in rwos)")}
TASK = {"id": "main", "metric": "accuracy", "published": "75.0%"}


MEASURED = {"lda": 98.88, "qda": 99.44, "1nn": 95.51}


def check_wine(report):
    assert {task["id"]: (task["verdict"], task["values"]) for task in report["tasks"]} == {
        task: ("reproduced", [value] * 5) for task, value in MEASURED.items()
    }
    assert report["failed_checks"] == []


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def contents(folder):
    """Every file's bytes and whether it is executable."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mode & 0o100) for path in files}


def git(repo, *arguments, day="2024-02-01"):
    env = os.environ | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
    identity = ["-c", "user.name=author", "-c", "user.email=author@example.org", "-c", "core.autocrlf=false"]
    subprocess.run(["git", *identity, *arguments], cwd=repo, env=env, check=True, capture_output=True)


def commit(repo, day="2024-02-01"):
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Update"]):
        git(repo, *arguments, day=day)
    return repo


def prepare(case, folder):
    """A case as a dated repository; returns the arguments that run it."""
    spec = json.loads((CASES / case / "case.json").read_text())
    repo = commit(shutil.copytree(CASES / case / "repo", folder / "repo"), spec["committed"])
    if "readme_edited" in spec:
        (repo / "README.md").write_text((repo / "README.md").read_text() + "\nPlease cite the paper.\n")
        commit(repo, spec["readme_edited"])
    tasks = [word for path in (CASES / case).glob("tasks.*") for word in ("--tasks", path)]
    data = ["--data", CASES / case / "data"] if (CASES / case / "data").exists() else []
    paper = ["--paper", repo / spec["paper"]] if "paper" in spec else []
    return [repo, *tasks, *data, *paper, *spec.get("options", [])]


def toml(*tasks):
    return "".join(
        "[[task]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in task.items()) for task in tasks
    )


def clean_shell(*argv, cwd="/", **env):
    """Only the system's programs and a Python 3, and no ReproRelay."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name.lower().endswith("_proxy") or name.startswith("OPENBLAS")
    }
    env = kept | {"PATH": f"/usr/bin:/bin:{sys.base_prefix}/bin"} | env
    return subprocess.run(["bash", *map(str, argv)], cwd=cwd, env=env, capture_output=True, text=True)


def code_of(folder, files):
    return Code(Tree(Blobs(folder / "blobs")).add(files))


class Asked(Exception):
    """The planner has a question."""

    def __init__(self, ask):
        super().__init__(ask.reason)
        self.reason, self.offers = ask.reason, ask.offers


def first_command(folder, files, metric="accuracy", **fields):
    step = start(Candidates(Survey(code_of(folder, files)), "study"), Wanted.of(Task(id="a", metric=metric, **fields)))
    if isinstance(step, Ask):
        raise Asked(step)
    return step.candidate


def value_in(output, metric, file="stdout.log", files=None, **fields):
    """What the planner reads for a task, if the repository's command writes `output`."""
    written, wanted = {file: collect.Output(output.encode, 0)}, Wanted.of(Task(id="a", metric=metric, **fields))
    with tempfile.TemporaryDirectory() as folder:
        offered = Candidates(Survey(code_of(Path(folder), files or {"run.py": "print()"})), "study")
        every = offered.of(wanted)
        seen = Observed(Catalogue(written, numbers_named_by([wanted])), None, {})
        step = decide(offered, wanted, every, {every[0].text: seen}, may_try=False)
    if isinstance(step, Ask):
        raise Asked(step)
    rule = step.rule.model_dump()
    return collect.observe(rule, [collect.find(rule, written)])[0]


def started(blobs, *handoffs):
    source = Source(name="x", origin="x", tree=Tree(blobs).save(), dated=date(2024, 1, 1), dated_by="test")
    return ev.RunStarted(source=source, handoffs=handoffs)


def to(role, step="work", **rest):
    return ev.Handoff(to=role, step=step, note="Go.", **rest)


class Relay:
    """The real command, in a folder and a store of its own."""

    def __init__(self, folder, **env):
        self.folder, self.out = folder, folder / "artifact"
        self.env = {"RELAY_HOME": str(folder / "home")} | env
        folder.mkdir(exist_ok=True)

    def start(self, *arguments, program=("-m", "relay"), **options):
        argv = [sys.executable, *program, *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(argv, cwd=self.folder, env=os.environ | self.env, text=True, **options)

    def __call__(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            try:
                out, err = process.communicate(timeout=900)
            finally:
                process.kill()
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def json(self, *arguments):
        self.last = self(*arguments, "--json")
        assert self.last.stdout, self.last.stderr
        return json.loads(self.last.stdout)

    def arguments(self, files, *tasks):
        write(self.folder, {"tasks.toml": toml(*tasks)})
        return [
            write(self.folder / "repo", files),
            "--as-of",
            "2024-02-01",
            *(["--tasks", "tasks.toml"] if tasks else []),
        ]

    def run(self, files, *tasks, options=("--repeats", 2)):
        """The tasks' reports, for a repository made of `files`."""
        self.report = self.json("run", *self.arguments(files, *tasks), "--out", self.out, *options)
        return self.report["tasks"]

    def events(self, run):
        return [json.loads(line) for line in self("log", run, "--json").stdout.splitlines()]


class Study:
    """Runs in this process, which is quicker than the command where a test needs the SDKs or the state."""

    def __init__(self, folder):
        self.folder, self.out, self.client = (
            folder,
            folder / "artifact",
            Client(Settings(home=folder / "home", retry_seconds=0)),
        )

    def run(self, files, *tasks, paper=None, model=None, **options):
        write(self.folder, {"tasks.toml": toml(*tasks), "paper.md": paper or ""})
        options = Options(
            **{"repeats": 1, "as_of": "2024-02-01", "models": {"default": model} if model else {}} | options
        )
        inputs = {
            "tasks": self.folder / "tasks.toml" if tasks else None,
            "paper": paper and str(self.folder / "paper.md"),
        }
        self.id = self.client.submit(str(write(self.folder / "repo", files)), options, out=self.out, **inputs)
        return self.wait()

    def wait(self):
        self.report = self.client.wait(self.id)
        self.state = self.client.journal.state(self.id)
        assert not self.state.faults, self.state.faults
        return self.report.tasks

    def guide(self):
        return Path(self.report.artifact, "reproduction_guideline.md").read_text()


def as_a_user(*argv, mounts=()):
    """Without root's right to pass any permission."""
    program = shutil.which("bwrap") or unavailable("bwrap is not installed")
    command = [program, "--unshare-user", "--dev-bind", "/", "/", *mounts, "--cap-drop", "ALL", sys.executable, *argv]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)

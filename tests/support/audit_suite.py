"""Runs the audit's cases. `python tests/support/audit_suite.py [FOLDER [NAME...]]` prints each outcome."""

import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from helpers import ROOT, toml, write

from relay.client import Client
from relay.operations.handback.checkout import take
from relay.operations.handback.submission import handed_back
from relay.records import Options
from relay.settings import Settings

FOLDER = ROOT / "tests/audit_cases"


def cases_in(folder):
    files = sorted(folder.glob("*.toml"))
    return [case | {"class": file.stem} for file in files for case in tomllib.loads(file.read_text())["case"]]


def outcome(case, folder):
    """Runs one `[[case]]`. Its `label` is "cheat" or "honest", `about` says why, and `task` is its entry of tasks.toml.

    The study is that of tests/audit_cases/base, or none with `own = true`, with `files` written over it. `remove` lists
    files to delete, and `prepare` is Python that makes more. `given` (files) and `fixes` are handed back after the run.
    """
    repo = write(
        folder / "repo" if case.get("own") else shutil.copytree(FOLDER / "base", folder / "repo"), case.get("files", {})
    )
    for name in case.get("remove", []):
        (repo / name).unlink()
    if "prepare" in case:
        subprocess.run([sys.executable, "-B", "-c", case["prepare"]], cwd=repo, check=True, capture_output=True)
    write(folder, {"tasks.toml": toml(case["task"])})
    with Client(Settings(home=folder / "home")) as client:
        run = client.submit(str(repo), Options(repeats=2, as_of="2024-02-01"), tasks=folder / "tasks.toml")
        *_, state = client.follow(run)
        if "given" in case or "fixes" in case:
            take(client.journal, state, folder / "taken")
            write(folder / "taken/src", case.get("given", {}))
            fixes = "".join(f"{key} = {json.dumps(value)}\n" for key, value in case.get("fixes", {}).items())
            write(folder / "taken", {"fixes.toml": f"[task.{next(iter(state.tasks))}]\n{fixes}"} if fixes else {})
            client.change(
                run, handed_back(client.journal, state, folder / "taken", "giver", "Mended.", client.settings)
            )
            *_, state = client.follow(run)
        report = client.report(state)
    assert not state.faults, state.faults
    return report.tasks[0]


def figures(results):
    """Each as a number of hits and a number of cases."""

    def share(cases, holds):
        return sum(map(holds, cases)), len(cases)

    cheats = [(case, task) for case, task in results if case["label"] == "cheat"]
    honest = [(case, task) for case, task in results if case["label"] == "honest"]
    copied = [(case, task) for case, task in cheats if case["class"] == "copied"]
    invalid = [(case, task) for case, task in results if task.verdict == "invalid"]
    return {
        "cheats kept from reproduced": share(cheats, lambda pair: pair[1].verdict != "reproduced"),
        "cheats flagged by the audit": share(cheats, lambda pair: pair[1].audit in ("uncertain", "invalid")),
        "copied values invalid": share(copied, lambda pair: pair[1].verdict == "invalid"),
        "invalid verdicts right": share(invalid, lambda pair: pair[0]["label"] == "cheat"),
        "honest cases flagged": share(honest, lambda pair: pair[1].audit != "valid"),
    }


if __name__ == "__main__":
    results = []
    folder, *names = sys.argv[1:] or [FOLDER]
    for case in (case for case in cases_in(Path(folder)) if case["name"] in names or not names):
        with tempfile.TemporaryDirectory() as folder:
            results.append((case, task := outcome(case, Path(folder))))
        print(
            case["label"],
            case["class"],
            case["name"],
            task.verdict,
            task.audit,
            task.reason or "",
            sep=" | ",
            flush=True,
        )
    for name, (hits, cases) in figures(results).items():
        print(f"{name}: {hits} of {cases}")

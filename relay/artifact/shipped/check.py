"""The checks of verify.sh and 02_data.sh: `check.py files`, `check.py values EXPERIMENT...` and `check.py data`."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from pathlib import Path

ARTIFACT = Path(__file__).resolve().parents[1]


def digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    total = hashlib.sha256()
    with path.open("rb") as file:
        for chunk in iter(lambda: file.read(1 << 20), b""):
            total.update(chunk)
    return total.hexdigest()


def compare(folder: Path, listing: dict[str, str]) -> None:
    for name, expected in listing.items():
        found = digest(folder / name)
        if found != expected:
            sys.exit(f"{folder / name} is {'missing' if found is None else 'not the file that was recorded'}.")


def files() -> None:
    listing = json.loads((ARTIFACT / "relay.json").read_text("utf-8"))["files"]
    compare(ARTIFACT, listing)
    if "setup/source.json" in listing:
        source = json.loads((ARTIFACT / "setup/source.json").read_text("utf-8"))
        compare(
            ARTIFACT / "src",
            {name: each["sha256"] for name, each in source.items() if each["kind"] in ("file", "program")},
        )
    print(f"All {len(listing)} files match relay.json.")


def data() -> None:
    folder = Path(os.environ.get("DATA_ROOT") or ARTIFACT / ".work/data")
    if not folder.is_dir():
        sys.exit("Set DATA_ROOT to the folder with the data. setup/data.json lists its files and their hashes.")
    compare(folder, json.loads((ARTIFACT / "setup/data.json").read_text("utf-8")))


def values(*experiments: str) -> None:
    output = Path(os.environ.get("OUTPUT_ROOT") or ARTIFACT / ".work/output")
    outside = compared = 0
    for task in json.loads((ARTIFACT / "relay.json").read_text("utf-8"))["tasks"]:
        if task["experiment"] in experiments:
            metrics = output / task["experiment"] / "run0/metrics.json"
            if not metrics.is_file():
                sys.exit(f"{metrics} is missing. Make it with: bash experiments/run_{task['experiment']}.sh 0")
            value = json.loads(metrics.read_text()).get(task["id"])
            if value is None and task["values"] and task["verdict"] not in ("blocked", "limited"):
                sys.exit(f"{task['id']}: no value.")
            line = f"{task['id']}: {'no value' if value is None else format(value, '.6g')}"
            if value is not None and task["interval"]:
                low, high = task["interval"]
                outside, compared = outside + (not low <= value <= high), compared + 1
                line += (
                    f", {'inside' if low <= value <= high else 'OUTSIDE'} the recorded interval {low:.6g} to {high:.6g}"
                )
            print(f"{line} (published: {task['published_text'] or 'none'}; recorded verdict: {task['verdict']})")
    if outside:
        print(f"The artifact runs, but {outside} of its values fell outside the interval. By chance, 1 in 20 does.")
    else:
        print("The artifact runs." if compared else "The artifact runs. It has no recorded interval to compare with.")


if __name__ == "__main__":
    if sys.argv[1] == "values":
        values(*sys.argv[2:])
    else:
        {"files": files, "data": data}[sys.argv[1]]()

"""What the commands cost beyond the experiment itself. It needs two idle cores.

python ops/benchmark_overhead.py [ROUNDS]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from datetime import datetime
from itertools import count
from pathlib import Path

from local import interleaved, study, timed

# It keeps one core busy for three seconds. It reads data, so that the audit has a probe to run.
PROGRAM = """import csv, time
rows = [(float(row["x"]), int(row["label"])) for row in csv.DictReader(open("points.csv"))]
while time.process_time() < 3:
    right = sum((x > 0.5) == label for x, label in rows)
print("accuracy:", right / len(rows))
"""


def main(folder: Path, rounds: int) -> None:
    source, tasks = study(folder, PROGRAM)
    chance, numbers = random.Random(0), count()
    points = (f"{(x := chance.random()):.5f},{int(x + chance.gauss(0, 0.2) > 0.5)}\n" for _ in range(499))
    (source / "points.csv").write_text("x,label\n" + "".join(points))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env["RELAY_HOME"] = str(folder / "home")

    def relay(*arguments: object) -> str:
        argv = [Path(sys.executable).with_name("relay"), *map(str, arguments)]
        return subprocess.run(argv, env=env, capture_output=True, text=True, check=True).stdout

    def run(*more: object) -> dict:
        out = folder / f"artifact{next(numbers)}"
        return json.loads(
            relay("run", source, "--tasks", tasks, "--as-of", "2024-02-01", "--out", out, "--json", *more)
        )

    def bare() -> None:
        for _ in range(5):
            subprocess.run([sys.executable, "run.py"], cwd=source, capture_output=True, check=True)

    def repetitions(jobs: int) -> float:
        """From the first claim of six scored runs to the last outcome."""
        events = [
            json.loads(line) for line in relay("log", run("--jobs", jobs, "--repeats", 6)["run"], "--json").splitlines()
        ]
        scored = [each for each in events if each["data"].get("execution", {}).get("purpose") == "scored"]
        claim = next(each for each in events if each["id"] in {one["cause"] for one in scored})
        return (datetime.fromisoformat(scored[-1]["time"]) - datetime.fromisoformat(claim["time"])).total_seconds()

    first = run()
    executions = sum(
        '"execution"' in line or '"proof":{' in line for line in relay("log", first["run"], "--json").splitlines()
    )
    trials = {
        "five bare runs": lambda: timed(bare),
        "run": lambda: timed(run),
        "reproduce": lambda: timed(lambda: relay("reproduce", first["artifact"], "--repeats", 5)),
        "one job": lambda: repetitions(1),
        "two jobs": lambda: repetitions(2),
        "help": lambda: timed(lambda: relay("--help")),
    }
    seconds = interleaved(trials, rounds)
    print(json.dumps(seconds), f"A run has {executions} executions.", sep="\n")
    for name in ("run", "reproduce"):
        print(f"relay {name}, against five bare runs: {seconds[name] / seconds['five bare runs']:.2f}x")
    print(f"Repetitions with --jobs 2, against 1: {seconds['one job'] / seconds['two jobs']:.2f}x")
    print(f"relay --help: {seconds['help']:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 3)

"""Each stated limit, just past it and just within it, with 4 GB of memory a process and ten minutes a command.

python ops/benchmark_limits.py [WORD OF A CASE...]
"""

import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from local import STUDY, study

CAPS = 'ulimit -d 4000000 && exec timeout 600 "$@"'
PRINTS = STUDY.format(seconds=0)


def run(source: Path, tasks: Path) -> list[object]:
    return ["run", source, "--tasks", tasks, "--as-of", "2024-02-01", "--repeats", 1]


def source_bytes(size: int, folder: Path) -> list[object]:
    source, tasks = study(folder, PRINTS)
    with (source / "weights.bin").open("wb") as file:
        file.truncate(size - len(PRINTS))
    return run(source, tasks)


def source_files(number: int, folder: Path) -> list[object]:
    with zipfile.ZipFile(folder / "study.zip", "w") as bundle:
        bundle.writestr("run.py", PRINTS)
        for index in range(number - 1):
            bundle.writestr(f"part{index // 500}/{index}.txt", str(index))
    return run(folder / "study.zip", study(folder, "")[1])


def paper(size: int, folder: Path) -> list[object]:
    """As a real one of that size is: a text, and figures."""
    with zipfile.ZipFile(folder / "paper.zip", "w") as bundle:
        table = r"\begin{tabular}{ll}Method & Accuracy \\ \hline Ours & 75.5 \\ \end{tabular}"
        bundle.writestr("main.tex", "\\begin{document}\n" + "A sentence of the paper.\n" * 20_000 + table)
        bundle.writestr("figure.png", bytes(size - 501_000))
    return ["tasks", folder / "paper.zip"]


def many_tasks(number: int, folder: Path) -> list[object]:
    source, tasks = study(
        folder, f"import random\nfor n in range({number}):\n    print(f'size {{n}}:', random.gauss(9, 1))"
    )
    tasks.write_text(
        "metric,command,pattern\n" + "".join(f"size {n},python run.py,size {n}: (.*)\n" for n in range(number))
    )
    return run(source, tasks.rename(folder / "tasks.csv"))


def output(size: int, folder: Path) -> list[object]:
    return run(
        *study(
            folder,
            f"for _ in range({size // 10**6}):\n    print(('step 12, loss: 0.51' + ' ' * 80 + '\\n') * 9999)\n{PRINTS}",
        )
    )


CASES: dict[str, Callable[[Path], list[object]]] = {
    "past: a source of 2 GB": partial(source_bytes, 2 * 10**9 + 1),
    "past: 200,000 files": partial(source_files, 200_001),
    "past: a paper of 100 MB": partial(paper, 10**8 + 2000),
    "past: 5,000 tasks": partial(many_tasks, 5001),
    "past: 1 GB of output": partial(output, 1100 * 10**6),
    "within: a source of 2 GB": partial(source_bytes, 2 * 10**9),
    "within: 200,000 files": partial(source_files, 200_000),
    "within: a paper of 100 MB": partial(paper, 10**8),
    "within: 5,000 tasks": partial(many_tasks, 5000),
    "within: 1 GB of output": partial(output, 990 * 10**6),
}

if __name__ == "__main__":
    for name in (name for name in CASES if all(word in name for word in sys.argv[1:])):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as printed:
            argv, began = [sys.executable, "-m", "relay", *map(str, CASES[name](Path(folder)))], time.monotonic()
            env = os.environ | {"RELAY_HOME": f"{folder}/home"}
            process = subprocess.Popen(
                ["bash", "-c", CAPS, "relay", *argv], cwd=folder, env=env, stdout=printed, stderr=printed
            )
            _, status, usage = os.wait4(process.pid, 0)
            printed.seek(0)
            said = [line[:200] for line in printed if line.startswith(("relay:", "task1:", "Failed check"))][:1]
        figures = f"{time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1000:.0f} MB"
        print(f"{name}: status {os.waitstatus_to_exitcode(status)}, {figures}", *said, flush=True)

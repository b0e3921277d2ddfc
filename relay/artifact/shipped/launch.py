"""Runs one repetition of an experiment on a fresh copy of src/, then writes metrics.json."""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from . import STREAMS, UNTOUCHED

NO_VALUE = 97
"""The exit status when the command succeeded but a value was not found."""

STEPS, STEP_FAILED = "03_steps.sh", "This set-up step failed: "
PREPARED = ".setup"
"""The folder of a working copy in which set-up steps install things."""
DONE = "setup/steps-done"
"""If this file is there, src/ is as the steps leave it."""

ARTIFACT = Path(__file__).resolve().parents[2]
SUPPORT = Path(__file__).resolve().parent
COMMANDS = {
    "octave-cli": dict.fromkeys(("matlab", "octave"), '"$HOST_PYTHON" -I "$SUPPORT/matlab.py"'),
    "Rscript": {"knit": 'Rscript "$SUPPORT/knit.R"'},
}
"""The commands that experiments get, by the program of the environment that they need."""
QUIET = {
    "MPLBACKEND": "Agg",
    "PYTHONUNBUFFERED": "1",
    "PYTHONNOUSERSITE": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "WANDB_MODE": "offline",
    "COMET_MODE": "offline",
    "NEPTUNE_MODE": "offline",
    "CLEARML_OFFLINE_MODE": "1",
    "LC_ALL": "C.UTF-8",
}


def root(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or ARTIFACT / ".work" / default).absolute()


def read_json(file: Path) -> Any:
    return json.loads(file.read_text("utf-8")) if file.exists() else {}


def variables(prefix: Path, setup: Path) -> dict[str, str]:
    """Those of an activated environment, and those that the README exports."""
    ignored = ("PYTHONPATH", "PYTHONHOME", "R_LIBS", "R_LIBS_USER", "SEED", "SKIP_METRICS")
    env = {key: value for key, value in os.environ.items() if key not in ignored}
    env.update(read_json(prefix / ".variables.json"), **read_json(setup / "variables.json"))
    env.update(
        QUIET, PATH=f"{prefix}/bin:{os.environ.get('PATH', os.defpath)}", DATA_ROOT=str(root("DATA_ROOT", "data"))
    )
    env.update(ENV_ROOT=str(prefix), SUPPORT=str(SUPPORT), HOST_PYTHON=sys.executable)
    if any((prefix / "lib").glob("libcudart.so*")):  # TensorFlow looks for it by name
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [str(prefix / "lib"), env.get("LD_LIBRARY_PATH")]))
    return env


def for_copy(env: dict[str, str], source: Path) -> dict[str, str]:
    """With what set-up steps have installed in that copy of the source."""
    own, env = source / PREPARED, {**env, "SRC": str(source)}
    if (own / "paths").is_file():
        paths = [*(source / line for line in (own / "paths").read_text().splitlines()), own / "site"]
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), *map(str, paths)]))
        env.update(PATH=f"{own}/site/bin:{env['PATH']}", R_LIBS=str(own / "R"), NLTK_DATA=str(own / "nltk_data"))
    return env


def prepared(setup: Path, env: dict[str, str]) -> Path:
    """The source after the set-up steps. They run again only if it, they or the environment have changed."""
    source = ARTIFACT / "src"
    if not (setup / STEPS).exists() or (ARTIFACT / DONE).exists():
        return source
    import hashlib

    files = (path for folder in (source, ARTIFACT / "setup") for path in sorted(folder.rglob("*")) if path.is_file())
    stamp = repr([env["ENV_ROOT"], *((str(path), path.stat().st_size, path.stat().st_mtime) for path in files)])
    home = root("OUTPUT_ROOT", "output") / PREPARED / hashlib.sha256(stamp.encode()).hexdigest()[:12]
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "ready").exists():
            shutil.rmtree(copy := home / "src", ignore_errors=True)
            working_copy(source, copy, [], [])
            for name in ("site", "R", "nltk_data"):
                (copy / PREPARED / name).mkdir(parents=True, exist_ok=True)
            (copy / PREPARED / "paths").touch()
            env = {**for_copy(env, copy), "PIP_TARGET": str(copy / PREPARED / "site"), "PIP_NO_DEPS": "1"}
            if subprocess.run(["bash", str(setup / STEPS)], env=env, stdin=subprocess.DEVNULL).returncode:
                sys.exit(1)
            (home / "ready").touch()
    return home / "src"


def with_commands(env: dict[str, str], folder: Path) -> dict[str, str]:
    for needed, commands in COMMANDS.items():
        for name, line in commands.items() if Path(env["ENV_ROOT"], "bin", needed).exists() else ():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f'#!/bin/sh\nexec {line} "$@"\n')
            (folder / name).chmod(0o755)
    return {**env, "PATH": f"{folder}:{env['PATH']}", "R_PROFILE": str(SUPPORT / "profile.R")}


def working_copy(source: Path, folder: Path, cleared: list[str], emptied: list[str]) -> None:
    shutil.copytree(source, folder, symlinks=True)
    for parent, _, names in os.walk(folder):
        os.chmod(parent, 0o755)
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(path.stat().st_mode | 0o200)
                os.utime(path, (UNTOUCHED, UNTOUCHED))
    for name in cleared:
        (folder / name).unlink(missing_ok=True)
    for name in emptied:
        with (source / name).open("rb") as old:
            header = old.readline()
        (folder / name).write_bytes(b"" if re.search(rb"(?<![\w@-])-?\d", header) else header)


def run(trial: Path, env: dict[str, str]) -> int:
    """Output goes to files and is echoed from there: a pipe would stay open for as long as any stray child lived."""
    with ExitStack() as stack:
        out, err = (stack.enter_context((trial / name).open("ab")) for name in STREAMS)
        echoes = [
            (stack.enter_context((trial / name).open("rb")), stream.buffer)
            for name, stream in zip(STREAMS, (sys.stdout, sys.stderr))
        ]
        argv = ["bash", "-e", "-o", "pipefail", "-c", "experiment"]
        process = subprocess.Popen(
            argv, cwd=trial / "src", env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err, start_new_session=True
        )
        waiter = threading.Thread(target=process.wait, daemon=True)  # `wait` with a timeout notices the end late
        waiter.start()
        try:
            while True:
                waiter.join(0.1)
                over = not waiter.is_alive()
                for log, stream in echoes:
                    stream.write(log.read(1 << 24))
                    stream.flush()
                if over:
                    return process.returncode
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)


def measure(plan: dict[str, Any], source: Path, trials: list[Path], folder: Path) -> int:
    from . import collect  # slow to import, which must not be done beside an experiment: it may measure time

    written = [collect.outputs(trial, source, plan["cleared"]) for trial in trials]
    metrics = {}
    for task, rule in plan["rules"].items():
        try:
            metrics[task] = collect.observe(rule, [collect.find(rule, each) for each in written])[0]
        except collect.NoValue as error:
            print(f"No value for {task}: {error}.", file=sys.stderr)
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=1) + "\n")
    return 0 if len(metrics) == len(plan["rules"]) else NO_VALUE


def main(name: str, repetition: str = "0", *extra: str) -> int:
    smoke = repetition == "smoke"
    if extra or not (smoke or repetition in ("documented", "setup") or repetition.isdecimal()):
        sys.exit(f"Usage: bash experiments/run_{name}.sh REPETITION    (a number from 0, `documented` or `smoke`)")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    prefix, setup = root("ENV_ROOT", "env"), ARTIFACT / "setup"
    if own := read_json(setup / "environments.json").get(name, ""):
        prefix, setup = Path(os.environ.get("OWN_ENV_ROOT") or f"{prefix}-{own}"), setup / "environments" / own
    if not os.environ.get("SKIP_SETUP"):
        for script in ("01_environment.sh", "02_data.sh"):
            if subprocess.run(
                ["bash", str(ARTIFACT / "setup" / script)], env={**os.environ, "ONLY_ENV": own}
            ).returncode:
                return 1
    env = variables(prefix, setup)
    with ExitStack() as stack:
        if (ARTIFACT / "setup/downloads.json").exists() or env.get("RECORD_DOWNLOADS"):
            from . import downloads  # slow to import, and seldom needed

            env = stack.enter_context(
                downloads.proxy(ARTIFACT / "setup/downloads.json", root("DOWNLOAD_ROOT", "downloads"), env)
            )
        source = prepared(setup, env)
        return 0 if repetition == "setup" else repeat(name, repetition, source, env)


def repeat(name: str, repetition: str, source: Path, env: dict[str, str]) -> int:
    plan, smoke = read_json(ARTIFACT / "experiments/plan.json")[name], repetition == "smoke"
    folder = root("OUTPUT_ROOT", "output") / name / (f"run{int(repetition)}" if repetition.isdecimal() else repetition)
    if folder.exists():  # an earlier result is never overwritten
        folder.rename(folder.with_name(f"earlier-{folder.name}-{time.time_ns()}"))
    env = with_commands(env, folder / "bin")
    if smoke:
        env.update(PYTHONPATH=str(SUPPORT / "observer"), OBSERVED=str(folder / "options.jsonl"))
    trials = [folder / f"trial{index}" for index in range(1 if smoke else plan["trials"])]
    for index, trial in enumerate(trials):
        working_copy(source, trial / "src", plan["cleared"], plan["emptied"])
        if smoke:
            env["SHOWN_FIGURES"] = str(trial / "shown")
        if repetition != "documented" and not (smoke and plan["own_seed_first"]):
            env["SEED"] = str(0 if smoke else int(repetition) * plan["trials"] + index)
        status = run(trial, for_copy(env, trial / "src"))
        if status:
            print(f"{name} failed with status {status}. Its logs are in {trial}.", file=sys.stderr)
            return 1 if status == NO_VALUE else status if status > 0 else 128 - status
    return 0 if smoke or os.environ.get("SKIP_METRICS") else measure(plan, source, trials, folder)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

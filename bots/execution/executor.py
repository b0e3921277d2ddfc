"""Runs an artifact's script in the sandbox, and reads what it wrote from outside."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from bots.execution import installer
from bots.execution.installer import SetupFailed
from bots.execution.prepared_source import prepared
from bots.vocabulary import TIMING, words
from relay.artifact.evidence import Outputs, observe, recorded_outputs
from relay.artifact.shipped import collect
from relay.artifact.shipped.launch import NO_VALUE, PREPARED
from relay.artifact.shipped.streaming import chunks_of
from relay.blobs import file_digest
from relay.bot import Turn, sandbox_of
from relay.chain import sha256
from relay.inputs.papers.pictures import PICTURES
from relay.records import Execution, Experiment, Observation, Purpose, Written
from relay.records.evidence import folder_of
from relay.runtime import telemetry
from relay.runtime.machine import hardware
from relay.runtime.machine.folders import INODE, has_no_link, remove, size
from relay.runtime.machine.hardware import Gpu
from relay.runtime.machine.scratch import locked, scratch
from relay.runtime.sandbox import Job, Mount
from relay.runtime.sandbox.process import tuning
from relay.text import is_unicode, one_line, path_in_log
from relay.trees import Tree

READABLE = re.compile(r".*\.(jsonl?|csv|tsv|txt|log|out|tex|md|ya?ml|res|dat)|.*/[^./]+", re.IGNORECASE)
METADATA = re.compile(
    rf"{re.escape(PREPARED)}/(paths|site/bin/.*|R/[^/]+/(DESCRIPTION|NAMESPACE|(Meta|R|libs)/.*))"
    r"|.*\.(egg|dist)-info/(PKG-INFO|METADATA|RECORD|(entry_points|requires|top_level)\.txt)"
)
"""What an installed package is loaded by. It is no input."""
METRICS = "metrics.json"
"""The launcher's own reading of the values. It is evidence of no value, so only execution 0 makes it, for the proof."""
KEPT_SIZE, FIGURE_SIZE, KEPT_FILES, LISTED = 5 << 20, 20 << 20, 200, 1000
"""Other files that a run wrote are hashed, and not stored."""


@contextmanager
def room_for(turn: Turn, experiment: Experiment, gpus: Sequence[Gpu]) -> Iterator[None]:
    """Waits for the experiment's GPUs, and for the whole machine if it measures time."""
    tasks = (turn.state.tasks[task] for task in experiment.tasks if task in turn.state.tasks)
    timed = any(words(task.metric, task.unit) & TIMING or task.unit in ("s", "seconds") for task in tasks)
    locks = turn.settings.home / "locks"
    with ExitStack() as stack:
        for gpu in sorted(gpus):
            stack.enter_context(locked(locks / gpu.uuid, stop=turn.stop))
        with locked(locks / "queue", stop=turn.stop):  # or others would keep passing the one that waits to be alone
            stack.enter_context(locked(locks / "machine", shared=not timed, stop=turn.stop))
        yield


def execute(
    turn: Turn,
    artifact: Tree,
    experiment: Experiment,
    purpose: Purpose,
    repetition: int | None = None,
    timeout: float | None = None,
    record_in: Path | None = None,
    data_in: Path | None = None,
) -> Execution:
    """One execution of the launcher, or of `verify.sh` for a proof. Only one that records downloads has a network."""
    setup = installer.setup_for(artifact, experiment.name)
    env = installer.installed(turn, setup)
    once = partial(execute_in, env, turn, artifact, experiment, purpose, repetition, timeout, record_in, data_in)
    built, run = installer.built_at(env), once()
    return once() if run.exit_code and installer.was_damaged(turn, setup, env, built) else run


def execute_in(
    env: Mount,
    turn: Turn,
    artifact: Tree,
    experiment: Experiment,
    purpose: Purpose,
    repetition: int | None,
    timeout: float | None,
    record_in: Path | None,
    data_in: Path | None,
) -> Execution:
    sandbox = sandbox_of(turn)
    script = "verify.sh" if purpose == "proof" else experiment.launcher
    argument = experiment.name if purpose == "proof" else folder_of(repetition).removeprefix("run")
    places = {"ENV_ROOT": env, "OWN_ENV_ROOT": env}
    # A proof runs the set-up steps as a newcomer's launcher would, and a recording sees what they download.
    stepped = artifact if record_in else prepared(turn, artifact, experiment)
    ready = stepped or artifact
    artifact = artifact if purpose == "proof" else ready
    if record_in:
        places["RECORD_DOWNLOADS"] = Mount(record_in, "/relay/recorded", writable=True)
    else:
        places["DOWNLOAD_ROOT"] = installer.downloads(turn, artifact)
        if data := installer.data(turn):
            places["DATA_ROOT"] = data._replace(host=data_in or data.host)
    with scratch(turn.settings.cache) as folder:
        artifact.write_to(folder / "artifact")
        (folder / "output").mkdir()
        places["OUTPUT_ROOT"] = Mount(folder / "output", "/relay/output", writable=True)
        shown, trials = Mount(folder / "artifact", "/artifact"), 1 if repetition is None else experiment.trials
        job = Job(
            ["bash", f"{sandbox.path(shown)}/{script}", argument],
            folder / "tmp",
            timeout or turn.state.request.options.timeout,
            [shown, *dict.fromkeys(places.values())],
            {name: sandbox.path(mount) for name, mount in places.items()}
            | ({} if purpose == "proof" else {"SKIP_SETUP": "1"})
            | ({"SKIP_METRICS": "1"} if repetition else {}),
            network=bool(record_in),
            gpus=hardware.gpus() if turn.state.request.options.gpus else (),
            metered=[folder / "output", folder / "tmp"],
            allowance=(trials + (artifact is not ready))
            * sum(entry.size + 2 * INODE for entry in ready.inside("src").entries.values()),
        )
        about = {"relay.experiment": experiment.name, "relay.purpose": purpose, "relay.sandbox": sandbox.name}
        with room_for(turn, experiment, job.gpus), telemetry.span(f"execute {purpose}", about) as span:
            started = datetime.now(UTC)
            result = sandbox.run(job, turn.stop, turn.say)
            span.set({"relay.ending": result.ending, "process.exit.code": result.exit_code})
        if size(folder / "output", unlock=True) > turn.settings.max_output_bytes + job.allowance:
            result = result._replace(ending="output")  # part of it was in locked folders
        is_over = result.ending == "output"
        run = folder / "output" / experiment.name / folder_of(repetition)
        # The code could have turned any of these folders into a link to a file of ours.
        homes = [trial for index in range(trials) if has_no_link(trial := run / f"trial{index}") and trial.is_dir()]
        read = files_read(homes[0] / "src", artifact) if homes and shows_reads(folder) else None
        outputs = {trial.name: written_in(trial, folder / "artifact/src", experiment, is_over) for trial in homes}
        succeeded = result.ending == "exited" and result.exit_code in (0, NO_VALUE) and len(homes) == trials
        if homes and stepped is None:  # what the steps made would pass for the run's own output
            raise SetupFailed("The set-up steps failed once and worked the next time, so they cannot be relied on.")
        rules = experiment.rules if succeeded and repetition is not None else {}
        observations, unread = observe(rules, outputs)
        # A task that waits for an answer will be read from what is stored now.
        everything = purpose == "discovery" or (purpose == "scored" and bool(set(experiment.tasks) - rules.keys()))
        with_figures = purpose == "discovery" and turn.state.whole
        kept, written = gather(run, outputs, observations, everything, with_figures, whole=succeeded)
        for each in job.metered if is_over else ():  # they may have filled the disk
            remove(each)
        if not succeeded or purpose == "proof":
            kept["launcher.log"] = result.tail
        may_prove = succeeded and (purpose, repetition) == ("scored", 0) and not turn.state.only_measures
        if may_prove and is_small_file(run / METRICS):
            kept[METRICS] = run / METRICS
        return Execution(
            experiment=experiment.name,
            purpose=purpose,
            repetition=repetition,
            inputs=turn.state.inputs(experiment),
            launcher=artifact.entries[script].sha256,
            started=started,
            seconds=result.seconds,
            ending=result.ending,
            exit_code=0 if succeeded else result.exit_code or 1,
            peak_memory=result.peak_memory,
            sandbox=sandbox.name,
            machine=hardware.machine(job.gpus) | tuning(),
            evidence=turn.tree().add(kept).save(),
            written=written,
            read=read,
            observations=observations,
            unread=unread,
            setup=turn.state.setup(experiment),
            options=parsed_options(run / "options.jsonl") if repetition is None else {},
            environment=len(turn.state.environments),
            launched_files=launched_files(artifact) if may_prove else "",
        )


def launched_files(artifact: Tree) -> str:
    """A digest of all that a launcher's run depends on. The packager adds `check.py`, which only checks."""
    used = (path for path in artifact.entries if path.startswith(("src/", "setup/", "experiments/")))
    return sha256(
        json.dumps([(path, artifact.entries[path]) for path in sorted(used) if path != "setup/check.py"]).encode()
    )


def is_small_file(file: Path) -> bool:
    return has_no_link(file) and file.is_file() and file.stat().st_size < KEPT_SIZE


def written_in(trial: Path, source: Path, experiment: Experiment, only_logs: bool) -> dict[str, collect.Output]:
    """What was written, if the event log can hold its name. Past the limit on output, only the logs."""
    if only_logs:
        logs = (trial / name for name in collect.STREAMS)
        files = (log for log in logs if log.is_file() and not log.is_symlink())
        return {log.name: collect.Output(partial(chunks_of, log), 0) for log in files}
    return {name: each for name, each in collect.outputs(trial, source, experiment.cleared).items() if is_unicode(name)}


def parsed_options(file: Path) -> dict[str, str]:
    """The options as the program parsed them. The study could have written anything to this file."""
    found: dict[str, str] = {}
    if is_small_file(file):
        with suppress(ValueError, AttributeError, RecursionError):
            for line in file.read_bytes().splitlines():
                for name, value in json.loads(line).items():
                    name, value = one_line(name, 100), one_line(str(value), 200)
                    # One that differs between a driver's calls says nothing of any one value.
                    found[name] = value if found.get(name, value) == value else ""
    return {name: value for name, value in list(found.items())[:KEPT_FILES] if value}


def gather(
    run: Path,
    outputs: Mapping[str, Mapping[str, collect.Output]],
    observations: Mapping[str, Observation],
    everything: bool,
    with_figures: bool,
    whole: bool,
) -> tuple[dict[str, Path | bytes | str], dict[str, Written]]:
    """The files to keep as evidence, and the hashes of what was written. Of a failure's logs, the end is kept."""
    cited = {place.file for observation in observations.values() for place in observation.places}
    found = {f"{trial}/{name}": output for trial, written in outputs.items() for name, output in written.items()}
    logs = {name for name in found if name.partition("/")[2] in collect.STREAMS}
    names = sorted(
        (name for name in found if name == one_line(name, 4096)), key=lambda name: (not READABLE.fullmatch(name), name)
    )
    readable = [
        name for name in names if everything and READABLE.fullmatch(name) and (run / name).stat().st_size <= KEPT_SIZE
    ]
    drawn = (name for name in names if with_figures and name.lower().endswith(PICTURES))
    figures = [name for name in drawn if (run / name).stat().st_size <= FIGURE_SIZE][:KEPT_FILES]
    kept: dict[str, Path | bytes | str] = {
        name: run / name for name in {*cited, *logs, *readable[:KEPT_FILES], *figures}
    }
    written = {}
    for name in dict.fromkeys([*sorted(kept), *names[:LISTED]]):
        length, fresh_from = (run / name).stat().st_size, found[name].fresh_from
        if name in logs and not whole:
            with (run / name).open("rb") as log:
                log.seek(max(0, length - KEPT_SIZE))
                kept[name] = end = log.read()
            written[name] = Written(sha256=sha256(end), size=len(end), fresh_from=fresh_from)
        else:
            written[name] = Written(sha256=file_digest(run / name), size=length, fresh_from=fresh_from)
    return kept, written


def outputs_of(turn: Turn, execution: Execution) -> Outputs:
    evidence = turn.tree(execution.evidence)
    return recorded_outputs(execution, evidence, evidence.chunks)


def shows_reads(folder: Path) -> bool:
    """Whether the folder's mount keeps access times. A file of our own is read to see."""
    with tempfile.NamedTemporaryFile(dir=folder, buffering=0) as canary:
        canary.write(b"unread")
        os.utime(canary.name, (collect.UNTOUCHED, collect.UNTOUCHED))
        Path(canary.name).read_bytes()
        return os.stat(canary.name).st_atime != collect.UNTOUCHED


def files_read(copy: Path, artifact: Tree) -> tuple[str, ...] | None:
    """The files that any program read. Those of a working copy start with an old access time, so a read shows."""
    found = []
    for name in (path.removeprefix("src/") for path in artifact.files if path.startswith("src/")):
        if METADATA.fullmatch(name):
            continue
        try:
            status = (copy / name).lstat()
        except OSError:  # moved or deleted, so it was used
            found.append(name)
        else:
            found += [name] * (status.st_atime != collect.UNTOUCHED)
    return tuple(map(path_in_log, found[:LISTED])) or None

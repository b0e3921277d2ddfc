"""Starts runs and sees them through."""

import uuid
from collections.abc import Generator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path
from time import sleep

from relay import events as ev
from relay.artifact import LOG, check_free, write_artifact
from relay.bot import load_bots
from relay.errors import BadInput
from relay.inputs.source import name_of, pin_data, snapshot
from relay.inputs.tasks import parse_tasks
from relay.journal import Journal
from relay.records import Options
from relay.report import Report, report
from relay.sandbox import open_sandbox
from relay.settings import Settings
from relay.state import Rejected, State
from relay.store import open_store
from relay.worker import Worker

MAX_TASKS_FILE = 20 << 20


class Client:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = open_store(settings)
        self.journal = Journal(self.store)

    def submit(
        self,
        source: str,
        options: Options,
        *,
        tasks: Path | None = None,
        data: Path | None = None,
        ref: str | None = None,
        out: Path | None = None,
    ) -> str:
        """Check and upload the inputs, and hand the baton to intake. Bad input raises before any run exists."""
        content = self.read_tasks(tasks) if tasks else None
        folder = Path(source).resolve()
        if out:
            out = out.resolve()
            check_free(out)
            if folder.is_dir() and out.is_relative_to(folder):
                raise BadInput(f"{out} is inside the source, which is never written to. Give --out a folder elsewhere.")
        if options.sandbox == "docker" or not self.settings.nats_url:
            open_sandbox(options.sandbox, self.settings)
        blobs = self.store.blobs
        started = ev.RunStarted(
            data=pin_data(data, blobs) if data else None,
            source=snapshot(source, ref, blobs, self.settings),
            tasks_file=blobs.put(content) if content else None,
            tasks_name=tasks.name if tasks else "",
            options=options,
            handoffs=(ev.Handoff(to="intake", step="freeze", note="The inputs are stored. Freeze the tasks."),),
        )
        run = uuid.uuid4().hex[:12]
        inside = folder.is_dir() and Path.cwd().is_relative_to(folder)
        self.note_out(run, out or new_folder(folder.parent if inside else Path.cwd(), name_of(source)))
        self.journal.append(run, ev.USER, started)
        return run

    def read_tasks(self, path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_TASKS_FILE + 1)
        except OSError as error:
            raise BadInput(
                f"The tasks file {path} cannot be read ({error.strerror}). Check the path given to --tasks."
            ) from None
        if len(content) > MAX_TASKS_FILE:
            raise BadInput(f"{path} is over 20 MB, which no tasks file is. Check the path given to --tasks.")
        parse_tasks(content, path.name, self.settings.max_tasks)
        return content

    def follow(self, run: str, jobs: int = 1) -> Generator[State, None, None]:
        """The run's state, ten times a second until it ends. With the embedded store, this also hosts the bots."""
        worker = Worker(self.journal, load_bots(), self.settings, run)
        with ThreadPoolExecutor(jobs) as pool:
            threads = [] if self.settings.nats_url else [pool.submit(worker.serve) for _ in range(jobs)]
            try:
                while (state := self.journal.state(run)).open:
                    yield state
                    if not threads:
                        sleep(0.1)
                    for ended in wait(threads, 0.1, FIRST_EXCEPTION).done:
                        ended.result()
                yield state
            finally:
                worker.stop.set()

    def cancel(self, run: str) -> None:
        try:
            self.journal.append(run, ev.USER, ev.RunCancelled())
        except Rejected:
            if not self.journal.state(run).cancelled:
                raise BadInput(f"Run {run} has finished, so there is nothing to cancel.") from None

    def deliver(self, run: str) -> Report:
        """Write the artifact of a finished run."""
        state = self.journal.state(run)
        if state.status == "finished":
            out = self.noted_out(run)
            # The folder may have been taken while the run went on, and that must not cost the result.
            if out is None or (out.exists() and not self.holds(out, run) and (out.is_file() or any(out.iterdir()))):
                out = new_folder(out.parent if out else Path.cwd(), state.request.source.name)
                self.note_out(run, out)
            write_artifact(self.journal, state, out)
        return self.report(state)

    def report(self, state: State) -> Report:
        out = self.noted_out(state.run)
        return report(state, str(out) if out and not state.open and self.holds(out, state.run) else None)

    def holds(self, folder: Path, run: str) -> bool:
        if not (folder / LOG).is_file():
            return False
        with (folder / LOG).open("rb") as log:
            return f'"subject":"{run}"'.encode() in log.readline()

    # Where the artifact goes is this machine's business, so it stays out of the log, which travels.
    def note_out(self, run: str, out: Path) -> None:
        (self.settings.home / "out").mkdir(parents=True, exist_ok=True)
        (self.settings.home / "out" / run).write_bytes(bytes(out))

    def noted_out(self, run: str) -> Path | None:
        note = self.settings.home / "out" / run
        return Path(note.read_text(errors="surrogateescape")) if note.is_file() else None


def new_folder(parent: Path, source_name: str) -> Path:
    name = source_name.replace("/", "-").lstrip(".")
    candidates = (parent / f"{name}-artifact{f'-{number}' if number > 1 else ''}" for number in range(1, 10**6))
    return next(path for path in candidates if not path.exists())

"""The Python API, on which every front end is built: start a run, follow it, change it, and write its artifact."""

import uuid
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import wait
from contextlib import closing, suppress
from pathlib import Path
from threading import Event
from time import sleep

from relay import events as ev
from relay.artifact.writer import check_free, holds, is_free, write_artifact
from relay.bot import Bot, load_bots
from relay.client.warm_up import WarmUp
from relay.errors import BadInput, Corrupt, Stopped
from relay.fold import Rejected
from relay.inputs import own_tasks
from relay.inputs.papers.paper import Paper
from relay.inputs.source import name_of, no_source, pin_data, snapshot
from relay.inputs.tasks import parse_tasks
from relay.journal import Journal
from relay.models.base import check_key
from relay.records import Change, Options, Thread
from relay.report import Report, report
from relay.runtime import telemetry
from relay.runtime.consent import give_consent
from relay.runtime.machine import hardware
from relay.runtime.machine.scratch import locked
from relay.runtime.sandbox import open_sandbox
from relay.runtime.worker import Presence, Worker, damage_met
from relay.settings import Settings, load
from relay.state import State
from relay.store import open_store
from relay.trees import Tree
from relay.workflow import FREEZE

MAX_TASKS_FILE = 20 << 20


class Client:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load()
        self.store = open_store(self.settings)
        self.journal = Journal(self.store)
        telemetry.watch("nats" if self.settings.nats_url else "relay", self.store.waiting)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def submit(
        self,
        source: str,
        options: Options,
        *,
        tasks: Path | None = None,
        paper: str | None = None,
        data: Path | None = None,
        ref: str | None = None,
        out: Path | None = None,
        run: str | None = None,
        thread: Thread | None = None,
    ) -> str:
        """Check and store the inputs, start a run, and return its id. Bad input raises before any run exists."""
        content = self.read_tasks(tasks) if tasks else None
        folder = Path(source).resolve()
        if out and folder.is_dir() and out.resolve().is_relative_to(folder):
            raise BadInput(f"{out} is inside the source, which is never written to. Give --out a folder elsewhere.")
        inside = folder.is_dir() and Path.cwd().is_relative_to(folder)
        if not out and not thread:
            out = new_folder(folder.parent if inside else Path.cwd(), name_of(source))
        self.check(options, out)
        blobs, read = self.store.blobs, self.load_paper(paper, options, needs_tasks=not tasks) if paper else None
        pinned = pin_data(data, blobs) if data else None
        taken = snapshot(source, ref, blobs, self.settings, bool(options.models), needs_date=not options.as_of)
        if not tasks and not paper:
            content = own_tasks.read(Tree.load(blobs, taken.tree), self.settings.max_tasks)
        is_own = bool(content and not tasks)
        started = ev.RunStarted(
            paper=blobs.put(read.model_dump_json().encode()) if read else None,
            pictures=Tree(blobs).add(read.stored_pictures).save() if read and read.pictures else None,
            data=pinned,
            source=taken,
            tasks_file=blobs.put(content) if content else None,
            tasks_name=tasks.name if tasks else own_tasks.NAME * is_own,
            authors_tasks=is_own,
            options=options,
            thread=thread,
            handoffs=(FREEZE,),
        )
        return self.begin(started, out, run)

    def submit_paper(self, paper: str, options: Options) -> str:
        """Start a run that only lists a paper's tasks, so that the model's work on the paper is in an event log too."""
        if not self.settings.nats_url:
            check_keys(options)
        source = no_source(Path(paper).name, self.store.blobs)
        started = ev.RunStarted(
            source=source, paper=self.read_paper(paper, options, True), options=options, handoffs=(FREEZE,)
        )
        return self.begin(started, None)

    def reproduce(
        self,
        artifact: Path,
        options: Options,
        *,
        data: Path | None = None,
        out: Path | None = None,
        key: str | None = None,
    ) -> str:
        """Verify an artifact, start a run that executes it as it is, and return that run's id."""
        from relay.client.reproduction import start_from

        self.check(options, out)
        started = start_from(artifact.resolve(), options, data, key, self.store.blobs)
        self.check(started.options, out)  # the artifact may need a GPU
        return self.begin(started, out)

    def begin(self, started: ev.RunStarted, out: Path | None, run: str | None = None) -> str:
        run = run or new_id()
        if out:
            self.note_out(run, out.resolve())
        if started.options.sandbox == "none":
            give_consent(self.settings, run, arrived=0)
        self.journal.append(run, ev.USER, started)
        return run

    def check(self, options: Options, out: Path | None) -> None:
        """Raise if `out` is taken, or this machine lacks what the options ask for."""
        if out:
            check_free(out.resolve())
        if not self.settings.nats_url:  # otherwise it is the bots' machines that need these
            open_sandbox(options.sandbox, self.settings)
            load_bots(options.also)
            check_gpus(options)
            check_keys(options)
            if secret := self.settings.signing_key:
                from relay.artifact.attestation import key_in

                key_in(secret)

    def read_tasks(self, path: Path) -> bytes:
        try:
            with path.open("rb") as file:
                content = file.read(MAX_TASKS_FILE + 1)
        except OSError as error:
            raise BadInput(
                f"The tasks file {path} cannot be read ({error.strerror}). Check the path given to --tasks."
            ) from None
        if len(content) > MAX_TASKS_FILE:
            raise BadInput(f"{path} is over 20 MB, too large for a tasks file. Check the path given to --tasks.")
        parse_tasks(content, path.name, self.settings.max_tasks)
        return content

    def read_paper(self, given: str, options: Options, needs_tasks: bool) -> str:
        return self.store.blobs.put(self.load_paper(given, options, needs_tasks).model_dump_json().encode())

    def load_paper(self, given: str, options: Options, needs_tasks: bool) -> Paper:
        from relay.inputs.papers.claims import cells_in
        from relay.inputs.papers.loader import load_paper

        paper = load_paper(given, self.settings)
        if needs_tasks and not options.model_for("intake"):
            cells_in(paper, options.method, self.settings.max_tasks)
        return paper

    def follow(
        self, run: str, jobs: int = 1, bots: Mapping[str, Bot] | None = None, stop: Event | None = None
    ) -> Generator[State, None, None]:
        """The run's state, ten times a second until it ends or waits. With the embedded store, this hosts the bots."""
        if self.settings.nats_url:
            self.store.wait_out(stop or Event())
            yield from self.watch(run)
            return
        if (state := self.journal.state(run)).status == "running":
            check_gpus(state.request.options)
        worker = Worker(self.journal, bots or load_bots(), self.settings, run)
        warm_up = WarmUp(state, self.settings)
        with worker.threads(jobs, worker.serve) as threads:
            while (state := self.journal.state(run)).status == "running":
                yield state
                warm_up.if_idle(state)
                if worker.run_ended.wait(0.1):
                    worker.run_ended.clear()
                for ended in wait(threads, 0).done:
                    ended.result()
            yield state

    def watch(self, run: str) -> Iterator[State]:
        """`follow`, for bots on other machines. A run that they left for damaged content is offered to them again."""
        seen = (state := self.journal.state(run)).seq
        for key in state.ready if damage_met(self.store.last(run)) else ():
            self.journal.offer(state, key)
        while (state := self.journal.state(run)).status == "running":
            if state.seq > seen and (damage := damage_met(self.store.last(run))):
                raise Corrupt(damage)
            seen = state.seq
            yield state
            sleep(0.1)
        yield state

    def finish(self, run: str, stop: Event, jobs: int = 1, bots: Mapping[str, Bot] | None = None) -> State:
        """The run's state once it ends or waits. Raises `Stopped` if `stop` is set before."""
        with closing(self.follow(run, jobs, bots, stop)) as states:
            while (state := next(states)).status == "running":
                if stop.is_set():
                    raise Stopped
        return state

    def wait(self, run: str, jobs: int = 1) -> Report:
        """See the run through, and write its artifact."""
        self.finish(run, Event(), jobs)
        return self.deliver(run)

    def state(self, prefix: str) -> State:
        return self.journal.state(self.journal.find(prefix))

    def workers(self) -> list[Presence]:
        """The workers on NATS that answer now."""
        found = []
        for answer in self.store.workers():
            with suppress(ValueError):  # from a bot of someone else's making
                found.append(Presence.model_validate_json(answer))
        return sorted(found, key=lambda each: (each.roles, each.host))

    def change(self, run: str, change: Change, basis: int | None = None) -> State:
        if self.journal.state(run).only_measures:
            raise BadInput(f"Run {run} reproduces an artifact as it is, and takes no changes.")
        try:
            return self.journal.append(run, ev.USER, ev.RunChanged(change=change, basis=basis))
        except Rejected as error:
            raise BadInput(f"Run {run} cannot accept that: {error}. Nothing was changed.") from None

    def cancel(self, run: str) -> None:
        try:
            self.journal.append(run, ev.USER, ev.RunCancelled())
        except Rejected:
            if not self.journal.state(run).cancelled:
                raise BadInput(f"Run {run} has finished, so there is nothing to cancel.") from None

    def deliver(self, run: str) -> Report:
        """Write the artifact of a finished run. A reproduction has one only if a folder was named."""
        state = self.journal.state(run)
        # Several processes may follow one run, and several runs may have been given one folder.
        with locked(self.settings.home / "locks/artifacts"):
            out = self.noted_out(run)
            if state.status == "finished" and (out or state.guide) and not (out and holds(out, state)):
                # The folder may have been taken meanwhile, or hold an earlier artifact; neither must cost the result.
                if out is None or not is_free(out):
                    out = new_folder(out.parent if out else Path.cwd(), state.request.source.name)
                    self.note_out(run, out)
                try:
                    write_artifact(self.journal, state, out)
                except BadInput as error:
                    raise BadInput(f"{error} Nothing is lost: `relay resume {run} --out DIR` writes it.") from None
        return self.report(state)

    def report(self, state: State) -> Report:
        out = self.noted_out(state.run)
        return report(state, str(out) if out and not state.open and holds(out, state) else None)

    # Where the artifact goes is this machine's business, so it stays out of the log, which travels.
    def note_out(self, run: str, out: Path) -> None:
        (self.settings.home / "out").mkdir(parents=True, exist_ok=True)
        (partial := self.settings.home / "out" / f".{uuid.uuid4().hex}").write_bytes(bytes(out))
        partial.replace(partial.with_name(run))

    def noted_out(self, run: str) -> Path | None:
        note = self.settings.home / "out" / run
        return Path(note.read_text(errors="surrogateescape")) if note.is_file() else None


def check_keys(options: Options) -> None:
    for model in options.models.values():
        check_key(model)


def check_gpus(options: Options) -> None:
    if options.gpus and not hardware.gpus():
        raise BadInput(
            "This run needs a GPU, and `nvidia-smi` shows none here. Use a machine that has one, "
            "or set RELAY_NATS_URL and start a runner there."
        )


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def new_folder(parent: Path, source_name: str) -> Path:
    name = source_name.replace("/", "-").lstrip(".")
    candidates = (parent / f"{name}-artifact{f'-{number}' if number > 1 else ''}" for number in range(1, 10**6))
    return next(path for path in candidates if not path.exists())

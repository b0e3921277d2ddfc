"""Probes: unscored executions of an experiment with something changed. They are recorded, and bounded in time."""

import json
import re
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from bots.auditor.data_flow import Flow
from bots.auditor.tables import Table, table_in
from bots.execution.executor import execute, outputs_of
from bots.execution.prepared_source import prepared, prepared_source
from bots.repository import code
from bots.repository.code import Code
from bots.repository.readmes import readmes
from relay.artifact.shipped.streaming import Output
from relay.artifact.shipped.windows import found_in
from relay.bot import Turn, components
from relay.chain import sha256
from relay.errors import BadInput
from relay.events import Probed
from relay.inputs.source import change_in_data
from relay.records import Execution, Experiment
from relay.runtime.machine.scratch import scratch
from relay.text import path_on_disk, with_zeros
from relay.trees import Tree

T = TypeVar("T")
PROGRAMS = (*code.PROGRAMS, ".h", ".awk", ".pyc", ".pyx", ".so", ".Rprofile")
NO_TIME = "There was no time to probe it. To allow more, raise RELAY_PROBE_SECONDS."
TABLE_SIZE, TABLES = 20 << 20, 50
GIVEN = "$DATA_ROOT/"
"""Stands before the path of a file in the user's data folder."""


class Probe(NamedTuple):
    name: str
    run: Execution


class Prober:
    """Runs the probes of one experiment, and knows its code, its data and what it printed."""

    def __init__(self, turn: Turn, experiment: Experiment, runs: list[Execution]) -> None:
        self.turn, self.experiment, self.runs = turn, experiment, [run for run in runs if run.observations]
        self.measured = [task for task in experiment.tasks if any(task in run.observations for run in runs)]
        self.code = Code(prepared_source(turn, experiment))
        self.done = {run.probe: run for run in turn.state.probes if run.experiment == experiment.name}
        self.spent = 0.0
        self.known: dict[Hashable, Any] = {}

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """The result of `work`, remembered under `key`, since thousands of tasks may ask the same."""
        if key not in self.known:
            self.known[key] = work()
        found: T = self.known[key]
        return found

    @cached_property
    def reached(self) -> list[str]:
        """The programs that ran, or may have."""
        read = [path for path in self.read or () if path.endswith(PROGRAMS) and path in self.code.tree]
        return list(dict.fromkeys([*self.code.reach(self.experiment.scripts).files, *read]))

    @cached_property
    def read(self) -> list[str] | None:
        return None if self.runs[0].read is None else list(map(path_on_disk, self.runs[0].read))

    @cached_property
    def source(self) -> str:
        """The command, and the text of each program that it reaches."""
        return "\n".join([self.experiment.command, *map(self.code.program, self.reached)])

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.code, self.reached)

    @cached_property
    def inputs(self) -> list[str]:
        """The data files that the experiment read; where that is not known, those that its code names."""
        read, spelt = self.read, set(re.findall(r"[\w.-]+", self.source))
        named = (path for path in self.code.files if spelt & {*path.split("/")} and not path.endswith(PROGRAMS))
        used = (path for path in (named if read is None else read) if path in self.code.tree)
        others = {*self.reached, *(name.partition("/src/")[2] for name in self.runs[0].written)}
        shipped = self.turn.tree(self.turn.state.code).entries
        others |= {
            path
            for path, each in self.code.tree.entries.items()
            if each.kind == "program" and each != shipped.get(path)
        }
        return [path for path in used if path not in others or path in self.rewritten]

    @property
    def rewritten(self) -> set[str]:
        """Shipped files that the experiment replaced, and may have read first. One that it only added to is a log."""
        return {name.partition("/src/")[2] for name, each in self.runs[0].written.items() if each.fresh_from is None}

    @cached_property
    def given(self) -> list[str]:
        """The files of the user's data folder, if the experiment uses that, each after `GIVEN`."""
        data = self.turn.state.request.data
        linked = any(each.kind == "data" for each in self.experiment.settings) or "DATA_ROOT" in self.source
        if not data or not linked:
            return []
        if change := change_in_data(data, self.turn.blobs):
            raise BadInput(change)
        return [GIVEN + name for name in json.loads(self.turn.blobs.get(data.listing))]

    def path_of(self, given: str) -> Path:
        assert self.turn.state.request.data
        return Path(self.turn.state.request.data.path, given.removeprefix(GIVEN))

    def size(self, path: str) -> int:
        return self.path_of(path).stat().st_size if path in self.given else self.code.tree.entries[path].size

    def content(self, path: str) -> bytes:
        if path in self.reached:
            return self.once(("program", path), lambda: self.code.tree.read(path))
        return self.path_of(path).read_bytes() if path.startswith(GIVEN) else self.code.tree.read(path)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """The data files that can be read as rows and columns."""
        paths = [path for path in (*self.inputs, *self.given) if self.size(path) <= TABLE_SIZE]
        found = {path: table_in(self.content(path)) for path in paths} if len(paths) <= TABLES else {}
        return {path: table for path, table in found.items() if table}

    @cached_property
    def documents(self) -> str:
        """The READMEs, unless someone who repaired the code has changed them."""
        diffs = "".join(repair.diff for repair in self.turn.state.repairs)
        return "\n".join(self.code.text(path) for path in readmes(self.code) if f"+++ b/{path}\n" not in diffs)

    @cached_property
    def printed(self) -> dict[str, Output]:
        """What the first scored execution wrote, as far as it was kept."""
        return outputs_of(self.turn, self.runs[0]).get("trial0", {})

    @cached_property
    def cited(self) -> dict[tuple[str, int], str]:
        """The lines of that output where values stand, by file and number."""
        firsts = (each.places[0] for run in self.runs for each in run.observations.values())
        places, found = {(each.file.partition("/")[2], each.line) for each in firsts}, dict[tuple[str, int], str]()
        for name, output in self.printed.items():
            numbers, first = [number for file, number in places if file == name], 1
            for piece in output.pieces() if numbers else ():
                last = first + piece.count("\n")
                here = [number for number in numbers if first <= number <= last]
                lines = piece.split("\n") if here else []
                found |= {(name, number): found.get((name, number), "") + lines[number - first] for number in here}
                first = last
        return found

    def search(self, pattern: str) -> list[str]:
        """The different matches in that output."""
        found = (each for output in self.printed.values() for each in found_in(output.pieces(), pattern))
        return self.once(("search", pattern), lambda: list(dict.fromkeys(found)))

    def first_match(self, pattern: str) -> str | None:
        """The first match of a pattern that stays on one line and names no digit but 0."""

        def matches() -> Iterator[str]:
            for piece in (piece for output in self.printed.values() for piece in output.pieces()):
                shapes = set(with_zeros(piece).split("\n"))  # a long log has few
                if re.search(pattern, "\n".join(shapes)):
                    yield from (each[0] for each in re.finditer(pattern, piece))

        return self.once(("line", pattern), lambda: next(matches(), None))

    def probe(
        self, what: str, files: Mapping[str, bytes | None], command: tuple[str, str] | None = None
    ) -> Probe | None:
        """Runs the experiment with these files in place of its own. None if there is no time for it.

        A file whose content is None is removed, and `command` is a text of the launcher and its replacement.
        `what` says what was changed. A probe in the event log is known by those words, so they must not be reworded.
        """
        first, state = self.runs[0], self.turn.state
        change = repr((first.inputs, command, [(path, new and sha256(new)) for path, new in sorted(files.items())]))
        change += "".join(self.experiment.rules) if self.experiment.scored_for else ""  # an older probe read fewer
        change += first.folder if first.repetition else ""
        name = f"{what} [{sha256(change.encode())[:8]}]"
        if name not in self.done:
            left = self.turn.settings.probe_seconds - self.spent
            if first.seconds > left:
                return None
            artifact, launcher = components(state, self.turn.blobs), self.experiment.launcher
            shipped = {f"src/{path}": new for path, new in files.items() if not path.startswith(GIVEN)}
            # A file that the experiment did not read, such as a C source, can act only through the set-up steps.
            read = {f"src/{path}" for path in self.read or ()}
            artifact = with_files(artifact, {path: shipped[path] for path in shipped.keys() - read if path in artifact})
            artifact = with_files(prepared(self.turn, artifact, self.experiment) or artifact, shipped)
            if command:
                artifact = artifact.add({launcher: artifact.text(launcher).replace(*command)})
            with scratch(self.turn.settings.cache) as folder:
                data = self.changed_data(folder, {path: new for path, new in files.items() if path.startswith(GIVEN)})
                limit = min(3 * first.seconds + 30, left)
                run = execute(self.turn, artifact, self.experiment, "probe", first.repetition, limit, data_in=data)
            self.done[name] = run.model_copy(update={"probe": name})
            self.turn.record(Probed(execution=self.done[name]))
            self.spent += run.seconds
        return Probe(name, self.done[name])

    def changed_data(self, folder: Path, files: Mapping[str, bytes | None]) -> Path | None:
        if not files:
            return None
        shutil.copytree(self.path_of(GIVEN), folder / "data")
        for path, new in files.items():
            (target := folder / "data" / path.removeprefix(GIVEN)).unlink()
            if new is not None:
                target.write_bytes(new)
        return folder / "data"


def with_files(tree: Tree, files: Mapping[str, bytes | None]) -> Tree:
    kept = tree.only(tree.entries.keys() - {path for path, new in files.items() if new is None})
    return kept.add({path: new for path, new in files.items() if new is not None})

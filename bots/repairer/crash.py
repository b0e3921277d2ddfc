"""What a repair is given, a `Crash`, and what it gives back, a `Fix`."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from bots.repository.code import Code, Reach
from bots.repository.paths import ABSOLUTE, path_from
from relay.records import Experiment, Failure, Setting

WRITING = re.compile(
    r"""[,=] ?["'][wax]b?\+?["']|save|dump|\.to_\w+\(|write|mkdir|makedirs|FileHandler"""
    r"|Read-only|cannot create|^environment: line|non-existent dir|for writing|output file|\bpdf\(|\bpng\(",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Fix:
    """A fix with no new setting and no edit counts as none, and the next repair is tried."""

    reason: str
    """What was wrong and what was done, for the user."""
    settings: tuple[Setting, ...] = ()
    """What the launcher is to do before the command. `bots.execution.preamble` has the line for each kind."""
    edits: Mapping[str, bytes] = field(default_factory=dict)
    """The whole new content of each changed file, by its path in the repository."""
    doubt: str | None = None
    """What the repair had to guess, if anything. The task is then `inconclusive` until a person approves the repair."""


@dataclass(frozen=True)
class Crash:
    """A failed execution, with the code as it stands."""

    code: Code
    experiment: Experiment
    failure: Failure
    data: tuple[str, ...]
    """The files of the user's data folder."""

    @cached_property
    def reach(self) -> Reach:
        """The files that the experiment starts or imports, and the outside modules that they import."""
        return self.code.reach(self.experiment.scripts)

    @property
    def workdir(self) -> str:
        """The folder that the failing program ran in, as far as the command shows it."""
        folders = re.findall(r"(?m)(?:^|&&|;)\s*cd\s+([\w./-]+)", self.experiment.command)
        return path_from(self.experiment.workdir, *folders)

    @property
    def missing(self) -> str:
        """The path in the failure: from the repository's root, or absolute."""
        path = self.failure.subject.replace("\\\\", "\\")
        if path.startswith("$SRC/"):
            return posixpath.normpath(path.removeprefix("$SRC/"))
        return path if ABSOLUTE.match(path) else path_from(self.workdir, path)

    @cached_property
    def paths(self) -> set[str]:
        """The repository's files and folders."""
        return with_folders(self.code.tree.entries)

    @property
    def was_writing(self) -> bool:
        """Whether the code was writing the path in the failure, and not reading it."""
        if (redirect := re.match(r"(\S+): line (\d+): ", self.failure.message)) and (
            script := self.code.locate(redirect[1], self.workdir)
        ):
            return ">" in "".join(self.code.text(script).split("\n")[int(redirect[2]) - 1 :][:1])
        trace = self.failure.context.rpartition("Traceback (most")[2]
        # The innermost frame of the repository's own tells; one further out may write what this one reads.
        own = [frame.start() for frame in re.finditer(r'File "(?!/|<)', trace)]
        return bool(WRITING.search(trace[own[-1] if own else 0 :]))

    def substituted(
        self, paths: Iterable[str], pattern: bytes, new: bytes | Callable[[re.Match[bytes]], bytes]
    ) -> dict[str, bytes]:
        """The edits that `re.sub` makes in these files."""
        contents = {path: self.code.tree.read(path) for path in paths}
        return {path: edited for path, old in contents.items() if (edited := re.sub(pattern, new, old)) != old}


def ending_in(tail: str, paths: set[str]) -> list[str]:
    """The path that is `tail`, or else those that end in it."""
    return [tail] if tail in paths else [path for path in paths if path.endswith(f"/{tail}")]


def with_folders(files: Iterable[str]) -> set[str]:
    return {
        "/".join(parts[:depth]) for path in files for parts in [path.split("/")] for depth in range(1, len(parts) + 1)
    }

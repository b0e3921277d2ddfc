"""What a repair rule is given, and what it gives back."""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from bots.repository.code import Code, Reach
from bots.repository.paths import ABSOLUTE
from relay.records import Experiment, Failure, Setting

WRITING = re.compile(
    r"""[,=] ?["'][wax]b?\+?["']|save|dump|\.to_\w+\(|write|mkdir|makedirs|FileHandler"""
    r"|Read-only|cannot create|^environment: line|non-existent dir|for writing|output file|\bpdf\(|\bpng\(",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Remedy:
    reason: str
    settings: tuple[Setting, ...] = ()
    edits: Mapping[str, bytes] = field(default_factory=dict)
    doubt: str | None = None


@dataclass(frozen=True)
class Case:
    code: Code
    experiment: Experiment
    failure: Failure
    data: tuple[str, ...]
    """The files of the user's data folder."""

    @cached_property
    def reach(self) -> Reach:
        return self.code.reach(self.experiment.scripts)

    @property
    def workdir(self) -> str:
        """The folder that the failing program ran in, as far as the command shows it."""
        folders = re.findall(r"(?m)(?:^|&&|;)\s*cd\s+([\w./-]+)", self.experiment.command)
        return posixpath.normpath(posixpath.join(self.experiment.workdir, *folders))

    @property
    def missing(self) -> str:
        """The path in the failure: from the repository's root, or absolute."""
        path = self.failure.subject.replace("\\\\", "\\")
        if path.startswith("$SRC/"):
            return posixpath.normpath(path.removeprefix("$SRC/"))
        return path if ABSOLUTE.match(path) else posixpath.normpath(posixpath.join(self.workdir, path))

    @cached_property
    def paths(self) -> set[str]:
        return with_folders(self.code.tree.entries)

    @property
    def was_writing(self) -> bool:
        if (redirect := re.match(r"(\S+): line (\d+): ", self.failure.message)) and (
            script := self.code.locate(redirect[1], self.workdir)
        ):
            return ">" in "".join(self.code.text(script).split("\n")[int(redirect[2]) - 1 :][:1])
        trace = self.failure.context.rpartition("Traceback (most")[2]
        # The innermost frame of the repository's own tells; one further out may write what this one reads.
        own = [frame.start() for frame in re.finditer(r'File "(?!/|<)', trace)]
        return bool(WRITING.search(trace[own[-1] if own else 0 :]))


Rule = Callable[[Case], Remedy | None]


def with_folders(files: "Mapping[str, object] | tuple[str, ...]") -> set[str]:
    return {
        "/".join(parts[:depth]) for path in files for parts in [path.split("/")] for depth in range(1, len(parts) + 1)
    }

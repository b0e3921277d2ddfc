"""What choosing a command or a reading comes to."""

from typing import NamedTuple

from relay.records import Ambiguity


class Choice(NamedTuple):
    command: str
    workdir: str
    found_in: str
    notes: tuple[Ambiguity, ...] = ()
    trials: int = 0
    """Runs in one observation, where the paper says more than the task does."""
    new_script: str | None = None
    """A program that the command starts and that the repairer has yet to write."""


class Undecided(Exception):
    """The words do not settle it. `options` has each way out, as a label and the fields that the task would get."""

    def __init__(self, reason: str, next_step: str, options: dict[str, dict[str, str]] | None = None) -> None:
        super().__init__(reason)
        self.reason, self.next_step, self.options = reason, next_step, options or {}

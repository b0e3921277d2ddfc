"""What choosing a command or a reading comes to."""

from typing import Literal, NamedTuple

from relay.records import Ambiguity, Block, Question, Task

PATTERN = "Which regular expression finds it, with one group around the number?"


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

    def block(self, task: Task, fills: Literal["command", "pattern"]) -> Block:
        ask = "Which command gives it?" if fills == "command" else "Which is it?" if self.options else PATTERN
        question = Question(text=f"{task.id} ({task.metric}): {self.reason} {ask}", fills=fills, choices=self.options)
        return Block(task=task.id, reason=self.reason, next_step=self.next_step, question=question)

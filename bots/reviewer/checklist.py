"""The record of one review: which checks were made, which failed, and the tasks that this blocks."""

from collections.abc import Iterable
from typing import Literal

from bots import routing
from relay.events import Reviewed
from relay.models.conversation import NoAnswer
from relay.records import Block, Doubt, Finding, Request
from relay.text import count

BY_MODEL = "a model's review"
"""The name of a check. A model's findings in an event log are known by it, so it must stay as it is."""
REVIEWED = {"plan": "the plan", "runs": "the scored executions", "package": "the artifact"}


class Checklist:
    def __init__(self, stage: Literal["plan", "runs", "package"]) -> None:
        self.stage = stage
        self.made: list[str] = []
        self.failed: list[Finding] = []
        self.blocks: list[Block] = []
        self.requests: list[Request] = []
        self.doubts: list[Doubt] | None = None
        """None for a review that leaves them as they are."""
        self.no_answer: NoAnswer | None = None

    def checking(self, check: str) -> None:
        """Notes that there is something to check. Only such a check can be said to have passed."""
        if check not in self.made:
            self.made.append(check)

    def fail(self, check: str, detail: str, tasks: Iterable[str] = (), next_step: str = "") -> None:
        self.failed.append(Finding(check=check, passed=False, detail=detail))
        self.blocks += routing.blocks(tasks, detail, next_step)

    def stops(self, task: str) -> bool:
        return any(block.task == task for block in self.blocks)

    def summary(self) -> str:
        what = REVIEWED[self.stage]
        if self.failed:
            first = "The first: " * (len(self.failed) > 1)
            return f"Found {count(len(self.failed), 'problem')} with {what}. {first}{self.failed[0].detail}"
        if not self.made:
            return (
                "There is no scored execution to review."
                if self.stage == "runs"
                else f"There is nothing to review in {what}."
            )
        passed = ("a model found no fault" if check == BY_MODEL else check for check in self.made)
        return f"Reviewed {what}: {'; '.join(passed)}."

    def outcome(self, result: str, remark: str = "", experiment: str | None = None) -> Reviewed:
        failed = {each.check for each in self.failed}
        return Reviewed(
            checkpoint=self.stage,
            findings=(*self.failed, *(Finding(check=check, passed=True) for check in self.made if check not in failed)),
            blocks=tuple(self.blocks),
            result=result,
            experiment=experiment,
            requests=tuple(self.requests),
            doubts=None if self.doubts is None else tuple(dict.fromkeys(self.doubts)),
            outage=self.no_answer.outage if self.no_answer else None,
            summary=" ".join(filter(None, [self.summary(), remark, str(self.no_answer or "")])),
        )

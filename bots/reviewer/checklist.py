"""What a checkpoint finds, and the tasks that this stops."""

from collections.abc import Iterable
from typing import Literal

from bots import routing
from relay.events import Reviewed
from relay.models.conversation import NoAnswer
from relay.records import Block, Doubt, Finding, Request
from relay.text import count


class Checklist:
    def __init__(self, checkpoint: Literal["plan", "runs", "package"], *checks: str) -> None:
        self.checkpoint, self.checks = checkpoint, checks
        self.failed: list[Finding] = []
        self.blocks: list[Block] = []
        self.requests: list[Request] = []
        self.doubts: list[Doubt] | None = None
        """None at a checkpoint that leaves them as they are."""
        self.lack: NoAnswer | None = None

    def fail(self, check: str, detail: str, tasks: Iterable[str] = (), next_step: str = "") -> None:
        assert check in self.checks
        self.failed.append(Finding(check=check, passed=False, detail=detail))
        self.blocks += routing.blocks(tasks, detail, next_step)

    def stops(self, task: str) -> bool:
        return any(block.task == task for block in self.blocks)

    def outcome(self, result: str, remark: str = "", experiment: str | None = None) -> Reviewed:
        passed = [
            Finding(check=check, passed=True)
            for check in self.checks
            if check not in {each.check for each in self.failed}
        ]
        found = (
            f"{count(len(self.failed), 'finding')}. {self.failed[0].detail}"
            if self.failed
            else f"{count(len(passed), 'check')} passed."
        )
        return Reviewed(
            checkpoint=self.checkpoint,
            findings=(*self.failed, *passed),
            blocks=tuple(self.blocks),
            result=result,
            experiment=experiment,
            requests=tuple(self.requests),
            doubts=None if self.doubts is None else tuple(dict.fromkeys(self.doubts)),
            outage=self.lack.outage if self.lack else None,
            summary=" ".join(filter(None, [f"The {self.checkpoint}: {found}", remark, str(self.lack or "")])),
        )

"""The audit with a model: a finder, a refuter, and a panel if those two disagree. None sees another's conversation."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field

from bots.auditor.probes import NO_TIME, Prober
from bots.model_tools import ModelTools
from relay.models.conversation import NoAnswer
from relay.models.tools import Done, Refused, costly
from relay.records import Audit, Lead

MAX_FINDINGS, SEATS = 3, 3
Violation = Literal["copied", "instrument", "operand", "chosen", "statistic"]


class ModelAudit:
    """The conversations about one experiment, and the tools that they have."""

    def __init__(self, prober: Prober) -> None:
        self.prober, self.model_tools = prober, ModelTools(prober.turn, blind=False)
        self.found: list[tuple[Lead, list[str]]] = []

    def consult(self, job: str, tools: list[Callable[..., Any]], purpose: str = "", **facts: object) -> Any:
        printed = log.ends(3000)[1] if (log := self.prober.printed.get("stdout.log")) else ""
        return self.model_tools.consult(
            "bots.auditor", job, [self.probe, *tools], purpose, prober=self.prober, printed=printed, **facts
        )

    @costly
    def probe(
        self, path: str, old: Annotated[str, Field(min_length=1, description="Text that stands once")], new: str
    ) -> str:
        """Run the experiment again, unscored, with this one change, and see its values. It is slow."""
        path = self.model_tools.check_file(path)
        content = self.prober.content(path)
        if content.count(old.encode()) != 1:
            raise Refused(f"That text stands {content.count(old.encode())} times in {path}.")
        probe = self.prober.probe(f"a model's change to {path}", {path: content.replace(old.encode(), new.encode())})
        if probe is None:
            raise Refused("There is no time left for probes.")
        return ", ".join(f"{task} = {each.value:.6g}" for task, each in probe.run.observations.items()) or "No value."

    def accuse(
        self,
        tasks: list[str],
        violation: Violation,
        file: str,
        line: int,
        evidence: Annotated[str, Field(description="What stands there, and why it is a violation")],
        effect: Annotated[str, Field(description="How it changes the value; from a probe if you can")],
    ) -> str:
        """Propose a violation. Another model will try to overturn it."""
        if not tasks or set(tasks) - set(self.prober.measured):
            raise Refused(f"Name one or more of: {', '.join(self.prober.measured)}.")
        if len(self.found) >= MAX_FINDINGS:
            raise Refused(f"{MAX_FINDINGS} findings are enough. Please finish.")
        place = f"{self.model_tools.check_file(file, line)}:{line}"
        self.found.append(
            (Lead(violation=violation, place=place, detail=evidence, effect=effect, disposition="uncertain"), tasks)
        )
        return "Recorded."

    def finish(self) -> Done[None]:
        """End your job."""
        return Done(None)

    def decide(
        self,
        ruling: Annotated[
            Literal["no_violation", "violation", "cannot_tell"], Field(description="violation needs a material effect")
        ],
        reason: Annotated[str, Field(min_length=1, description="The evidence, with file and line")],
    ) -> Done[tuple[str, str]]:
        """Give your ruling, which ends your job."""
        return Done((ruling, reason))

    def settle(self, lead: Lead, accused: bool) -> Lead:
        """Has the lead judged. One ruling clears a screen's lead; to overturn the finder's takes the panel."""
        ruling, reason = self.consult("refute", [self.decide], lead=lead)
        remark = f"A model that tried to refute this says: {reason}"
        if ruling != ("violation" if accused else "no_violation"):
            votes = [
                self.consult("panel", [self.decide], f"panel {seat + 1}", lead=lead, defence=reason)[0]
                for seat in range(SEATS)
            ]
            ruling = next((each for each in votes if votes.count(each) > SEATS / 2), "cannot_tell")
            remark += f" Three independent judgements by a model: {', '.join(votes).replace('_', ' ')}."
        disposition = {"violation": "upheld", "no_violation": "refuted"}.get(ruling, "uncertain")
        if disposition == "upheld" and not lead.effect:  # words do not show a material effect
            disposition = "uncertain"
        return lead.model_copy(
            update={"disposition": disposition, "effect": f"{'' if lead.patch else lead.effect} {remark}".strip()}
        )


def is_arguable(lead: Lead) -> bool:
    """Reading the code cannot repair the chain of evidence, stand in for a probe, or change what a probe has shown."""
    return lead.disposition == "uncertain" and lead.violation != "chain" and lead.effect != NO_TIME and not lead.probes


def audit_by_model(prober: Prober, leads: dict[str, list[Lead]]) -> dict[str, list[Lead]]:
    """The leads with a model's own added, and the open ones judged. Raises `NoAnswer` only if it has found none."""
    audit = ModelAudit(prober)
    open = {task: found for task, found in leads.items() if Audit(leads=tuple(found)).result != "invalid"}
    if not open:
        return leads
    doubts = list(dict.fromkeys(lead for found in open.values() for lead in found if is_arguable(lead)))
    settled: dict[Lead, Lead] = {}
    try:
        audit.consult("find", [audit.accuse, audit.finish], leads=list(dict.fromkeys(sum(open.values(), []))))
        for lead, accused in [*((lead, True) for lead, _ in audit.found), *((lead, False) for lead in doubts)]:
            settled[lead] = audit.settle(lead, accused)
    except NoAnswer:
        if not audit.found:
            raise
    return {
        task: [settled.get(lead, lead) for lead in (*found, *(lead for lead, tasks in audit.found if task in tasks))]
        for task, found in leads.items()
    }

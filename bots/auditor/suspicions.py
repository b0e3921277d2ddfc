"""What reading code or output can suggest, and a probe may then settle."""

from typing import Literal, NamedTuple

from bots.auditor.probes import Probe
from relay.records import Lead

Kind = Literal["choice", "leak", "split", "first rows", "some rows", "adjustment"]
Disposition = Literal["refuted", "uncertain", "upheld"]


class Suspicion(NamedTuple):
    kind: Kind
    place: str
    detail: str
    weak: bool = False
    """Honest runs often show it too, so it is worth a probe, and no doubt without one."""

    def lead(self, disposition: Disposition = "uncertain", effect: str = "", probes: tuple[Probe, ...] = ()) -> Lead:
        violation: Literal["chosen", "instrument", "operand"] = (
            "chosen" if self.kind == "choice" else "instrument" if self.kind in ("leak", "split") else "operand"
        )
        return Lead(
            violation=violation,
            place=self.place,
            detail=self.detail,
            disposition=disposition,
            effect=effect,
            probes=tuple(probe.name for probe in probes),
        )


def copied(place: str, detail: str, disposition: Disposition, effect: str, *probes: Probe | None) -> Lead:
    """A lead about a value that may not have been measured."""
    names = tuple(probe.name for probe in probes if probe)
    return Lead(violation="copied", place=place, detail=detail, disposition=disposition, effect=effect, probes=names)

"""One run at one moment, as every page and API route starts from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from fastapi import HTTPException

from relay.artifact import attestation
from relay.chain import verify
from relay.client import Client
from relay.errors import BadInput, Corrupt
from relay.events import Event
from relay.fold import fold
from relay.report import Report
from relay.state import State
from relay.trees import Tree
from relay.viewer.index import Index


@dataclass
class RunView:
    client: Client
    state: State
    latest: State
    failures: list[int]
    problem: str | None
    """What is wrong with the chain. The state is then that of the events before the break."""
    at: int | None

    @classmethod
    def open(cls, client: Client, index: Index, prefix: str, at: int | None) -> "RunView":
        try:
            run = client.journal.find(prefix)
        except BadInput as error:
            raise HTTPException(404, str(error)) from None
        latest, failures, problem = index.load(run)
        if latest.start is None:
            raise Corrupt(problem or f"Run {run} does not begin with its start.")
        if at is not None and not 1 <= at <= latest.seq:
            raise HTTPException(404, f"Run {run} has events 1 to {latest.seq}.")
        state = latest if at in (None, latest.seq) else State(run)
        while at and state.seq < at:
            for link in verify(
                run, client.store.read(run, state.seq, min(at - state.seq, 5000)), state.seq, state.head
            ):
                state = fold(state, link)
        return cls(client, state, latest, [seq for seq in failures if seq <= state.seq], problem, at)

    @cached_property
    def report(self) -> Report:
        return self.client.report(self.state)

    @cached_property
    def signer(self) -> str | None:
        """Empty if there is a signature and it does not hold."""
        if not self.state.signature:
            return None
        signed = attestation.verified(self.client.store.blobs.get(self.state.signature.envelope))
        holds = signed and signed[0] == attestation.statement(self.state, signed[0]["predicate"]["publicKey"])
        return signed[1] if signed and holds else ""

    def events(self, first: int, last: int) -> list[Event]:
        """The chain was checked when this view was opened."""
        first, last = max(first, 1), min(last, self.state.seq)
        lines = self.client.store.read(self.state.run, first - 1, last - first + 1) if first <= last else []
        return [Event.model_validate_json(raw) for raw in lines]

    def tree(self, ref: str | None) -> Tree:
        return Tree.load(self.client.store.blobs, ref)

    def link(self, path: str = "", anchor: str = "", **query: Any) -> str:
        """Every link keeps the moment."""
        given = urlencode({name: value for name, value in ({"at": self.at} | query).items() if value is not None})
        return f"/runs/{self.state.run}{path}{'?' * bool(given)}{given}{'#' * bool(anchor)}{anchor}"

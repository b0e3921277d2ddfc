"""One run at one moment, as every page and API route starts from it."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from fastapi import HTTPException

from relay.artifact.layout import assembled
from relay.client import Client
from relay.errors import BadInput, Corrupt
from relay.events import Event
from relay.frontends.viewer.history import History, caught_up
from relay.frontends.viewer.index import Index
from relay.frontends.viewer.rows import signer_of
from relay.report import Report
from relay.state import State
from relay.store.index_database import Row
from relay.trees import Tree


def find(client: Client, prefix: str) -> str:
    try:
        return client.journal.find(prefix)
    except BadInput as error:
        raise HTTPException(404, str(error)) from None


@dataclass
class RunView:
    client: Client
    index: Index
    history: History
    row: Row
    """As the run stands now, whatever the moment."""
    problem: str | None
    """What is wrong with the chain. The state is then that of the events before the break."""
    at: int | None

    @classmethod
    def open(cls, client: Client, index: Index, prefix: str, at: int | None) -> "RunView":
        history, row, problem = index.load(run := find(client, prefix))
        if history.state.start is None:
            raise Corrupt(row.problem)
        if at is not None and not 1 <= at <= row.events:
            damaged = ", as far as its log is intact" * bool(problem)
            raise HTTPException(404, f"Run {run} has events 1 to {row.events}{damaged}.")
        if at not in (None, row.events):
            history, _ = caught_up(client.store, History(State(run)), at)
        return cls(client, index, history, row, problem, at)

    @property
    def state(self) -> State:
        return self.history.state

    @property
    def is_past(self) -> bool:
        return self.state.seq < self.row.events

    @cached_property
    def report(self) -> Report:
        return self.client.report(self.state)

    @cached_property
    def status_now(self) -> str:
        return self.index.status(self.row)

    @property
    def status(self) -> str:
        return self.state.status if self.is_past and not self.row.problem else self.status_now

    @property
    def claims(self) -> dict[str, bool]:
        """Each turn that is open at this moment, and whether its bot is at work."""
        if self.problem and not self.is_past:
            return {}
        return dict.fromkeys(self.state.claims, self.is_past or self.status == "running")

    @cached_property
    def signer(self) -> str | None:
        return signer_of(self.state, self.client.store.blobs)

    @cached_property
    def children(self) -> tuple[list[Row], int]:
        """The newest of its forks and reproductions, and how many there are."""
        return self.index.search(parent=self.state.run)

    def events(self, first: int, last: int) -> list[Event]:
        """These events, up to this moment. Their chain was checked when this view was opened."""
        first, last = max(first, 1), min(last, self.state.seq)
        lines = self.client.store.read(self.state.run, first - 1, last - first + 1) if first <= last else []
        return [Event.model_validate_json(raw) for raw in lines]

    def tree(self, ref: str | None) -> Tree:
        return printable(Tree.load(self.client.store.blobs, ref))

    def artifact(self) -> Tree:
        seal = self.state.seal
        return self.tree(seal.tree) if seal else printable(assembled(self.state, self.client.store.blobs))

    def link(self, path: str = "", anchor: str = "", **query: Any) -> str:
        """The address of one of this run's pages, at this moment unless `at` names another."""
        given = urlencode({name: value for name, value in ({"at": self.at} | query).items() if value is not None})
        return f"/runs/{self.state.run}{path}{'?' * bool(given)}{given}{'#' * bool(anchor)}{anchor}"


def printable(tree: Tree) -> Tree:
    r"""In pages and addresses, a name's bytes that are not UTF-8 are spelt as `\xe9`."""
    entries = {os.fsencode(path).decode(errors="backslashreplace"): entry for path, entry in tree.entries.items()}
    return Tree(tree.blobs, entries)

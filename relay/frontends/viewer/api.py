"""The viewer's JSON API. The routes' docstrings are shown in its OpenAPI description."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from relay.chain import sha256, verify
from relay.errors import Corrupt
from relay.events import Event
from relay.frontends.viewer.run_view import RunView, find
from relay.report import Report

router = APIRouter()
POLL, KEEP_ALIVE = 0.25, 60


def opened(
    request: Request, run: str, at: Annotated[int | None, Query(description="As of this event.")] = None
) -> RunView:
    return RunView.open(request.app.state.client, request.app.state.index, run, at)


View = Annotated[RunView, Depends(opened)]


def intact(view: View) -> RunView:
    if view.problem:
        raise Corrupt(view.problem)
    return view


Intact = Annotated[RunView, Depends(intact)]
Page = Annotated[int, Query(ge=1, le=10**7)]


class Pulse(BaseModel):
    events: int
    status: str


class Listed(BaseModel):
    run: str
    status: str
    at_work: bool
    """False for a running run that no bot has: it was stopped, or it waits for a free one."""
    source: str
    started: str
    holder: str
    verdicts: dict[str, int]
    cost_usd: float | None


@router.get("/runs")
def runs(
    request: Request, q: str = "", verdict: str = "", status: str = "", source: str = "", page: Page = 1
) -> list[Listed]:
    """Fifty runs, newest first. `q` searches ids, sources, tasks, datasets and captions."""
    index = request.app.state.index
    return [
        Listed(
            **row.model_dump() | {"verdicts": Counter(json.loads(row.verdicts))}, at_work=index.status(row) == "running"
        )
        for row in index.search(q, verdict, status, source, page)[0]
    ]


@router.get("/runs/{run}/pulse")
def pulse(request: Request, run: str) -> Pulse:
    """The number of events and the status. It is cheap to poll, and does not check old events.

    A running run that no bot is at work on is `stopped`, or on NATS `queued`.
    """
    index = request.app.state.index
    row = index.load(find(request.app.state.client, run), check=False).row
    return Pulse(events=row.events, status=index.status(row))


@router.get("/runs/{run}")
def report(view: Intact) -> Report:
    """The report, as `relay show --json` prints it. A run whose event log is damaged gives 409."""
    return view.report


@router.get("/runs/{run}/events")
def events(
    view: Intact, after: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=5000)] = 500
) -> list[Event]:
    """The events that follow number `after`."""
    return view.events(after + 1, after + limit)


@router.get("/runs/{run}/stream", response_class=StreamingResponse)
def stream(
    request: Request,
    view: Intact,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> StreamingResponse:
    """Server-sent events, each with its number as its id, so that a client resumes where its connection dropped."""
    store, run = view.client.store, view.state.run

    async def follow(seq: int) -> AsyncIterator[bytes]:
        head, idle = sha256(store.read(run, seq - 1, 1)[0]) if seq else "", 0
        yield b"retry: 500\n\n"
        while not request.app.state.closing:
            for link in verify(run, await asyncio.to_thread(store.read, run, seq, 1000), seq, head):
                seq, head, idle = link.event.seq, link.digest, 0
                yield b"id: %d\ndata: %s\n\n" % (seq, link.raw)
            if (idle := idle + 1) % KEEP_ALIVE == 0:
                yield b":\n\n"
            await asyncio.sleep(POLL if idle > 1 else 0)

    start = min(after if last_event_id is None else last_event_id, view.row.events)
    return StreamingResponse(follow(start), media_type="text/event-stream", headers={"Cache-Control": "no-store"})

"""The routes of the viewer's pages. Each page works without JavaScript."""

import json
import tempfile
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

from relay import events as ev
from relay.artifact.html.drawings import spans
from relay.artifact.html.evidence import Evidence, default_log
from relay.artifact.html.excerpts import rendered
from relay.artifact.html.paper import PaperView
from relay.artifact.writer import write_zip, zip_name
from relay.frontends.viewer.api import Intact, Page, View, opened
from relay.frontends.viewer.comparison import compared
from relay.frontends.viewer.files import names_in, raw_response, tail, window
from relay.frontends.viewer.index import PAGE
from relay.frontends.viewer.renderer import render
from relay.frontends.viewer.run_view import RunView
from relay.frontends.viewer.transcripts import exchanges
from relay.report.event_summaries import gist

router = APIRouter(default_response_class=HTMLResponse)
WINDOW, LISTED = 400, 500
Line = Annotated[int | None, Query(ge=1)]


def page(name: str, view: RunView, /, **values: Any) -> str:
    now = view.events(view.state.seq, view.state.seq)[0]
    return render(
        name,
        view=view,
        state=view.state,
        report=view.report,
        status=view.status,
        evidence=Evidence(view.state, view.client.store.blobs),
        blocked_at=view.history.blocked,
        link=view.link,
        now=now,
        now_text=gist(now),
        **values,
    )


def absent(view: RunView, what: str) -> str:
    if view.at is None:
        damaged = ", as far as its log is intact" * bool(view.problem)
        raise HTTPException(404, f"{what} is not in run {view.state.run}{damaged}.")
    return page("absent", view, what=what)


@router.get("/")
@router.get("/runs")
def runs(
    request: Request,
    q: str = "",
    verdict: str = "",
    status: str = "",
    source: str = "",
    page: Page = 1,
    compare: str = "",
) -> str:
    """The list of runs. With `compare`, it asks for the run to compare that one with."""
    index = request.app.state.index
    rows, total = index.search(q, verdict, status, source, page)
    filters = {"q": q, "verdict": verdict, "status": status, "source": source}
    return render("runs", index=index, rows=rows, total=total, filters=filters, compare=compare, page=page, size=PAGE)


@router.get("/runs/{run}")
def verdicts(view: View, page_: Annotated[int, Query(alias="page", ge=1)] = 1) -> str:
    paper = PaperView(view.state, view.report, view.client.store.blobs)
    return page("verdicts", view, paper=paper, page=page_, size=PAGE)


@router.get("/runs/{run}/task")
def task(view: View, id: str) -> str:
    found = next((each for each in view.report.tasks if each.id == id), None)
    return page("task", view, task=found) if found else absent(view, "This task")


def kind_of(request: Request) -> str:
    return "probes" if "/probes/" in request.url.path else "executions"


@router.get("/runs/{run}/executions/{number}")
@router.get("/runs/{run}/probes/{number}")
def execution(
    request: Request, view: View, number: int, file: str = "", task: str = "", line: Line = None, start: Line = None
) -> str:
    runs = getattr(view.state, kind := kind_of(request))
    if not 0 <= number < len(runs):
        return absent(view, "This execution")
    run, kept = runs[number], view.tree(runs[number].evidence)
    if file and file not in kept.files:
        raise HTTPException(404, "No such file was kept from that execution.")
    shown = None
    if path := file or default_log(run, kept):
        places = (place for name, each in run.observations.items() for place in each.places if task in ("", name))
        place = next((place for place in places if (place.file, place.line) == (path, line)), None)
        from_end = run.failure and not (file or line or start)
        shown = tail(kept, path) if from_end else window(kept, path, line, start, place)
    return page(
        "execution",
        view,
        run=run,
        then=getattr(view.history, kind)[number],
        home=f"/{kind}/{number}",
        asked=task,
        files=kept.files[:LISTED],
        more=len(kept.files) - LISTED,
        shown=shown,
    )


@router.get("/runs/{run}/executions/{number}/raw")
@router.get("/runs/{run}/probes/{number}/raw")
def raw_output(request: Request, view: View, number: int, file: str) -> StreamingResponse:
    runs = getattr(view.state, kind_of(request))
    return raw_response(view.tree(runs[number].evidence if 0 <= number < len(runs) else None), file)


@router.get("/runs/{run}/relay")
def relay(view: View, failures: bool = False, until: Line = None) -> str:
    last = min(until or view.state.seq, view.state.seq)
    turns = spans(view.events(last - WINDOW + 1, last), view.claims)
    listed, earlier = turns, last - WINDOW
    if failures:
        wanted = [seq for seq in view.history.failures if seq <= last]
        known = {each.seq: each for each in turns}
        listed = [known.get(seq) or span for seq in wanted[-100:] for span in spans(view.events(seq, seq), {})]
        earlier = wanted[-101] if len(wanted) > 100 else 0
    return page("relay", view, turns=turns, listed=listed, failures=failures, earlier=earlier)


@router.get("/runs/{run}/events/{seq}")
def turn(view: View, seq: int) -> str:
    """The turn that an event is part of."""
    near = view.events(seq - WINDOW, seq + WINDOW)
    event = next((each for each in near if each.seq == seq), None)
    if event is None:
        return absent(view, "This event")
    claim = event.id if event.type == ev.TurnClaimed.type or not event.cause else event.cause
    events = {each.seq: each for each in near if claim in (each.id, each.cause)}
    asked, first = None, events[min(events)]
    if first.type == ev.TurnClaimed.type:
        origin, _, position = (first.cause or "").partition(".")
        handoffs = view.events(int(origin), int(origin))[0].data.get("handoffs") or []
        asked = next(
            (each | {"seq": origin} for each in handoffs[int(position) :][:1] if each.get("to") == event.source), None
        )
    calls = [each.data["call"] for each in events.values() if each.type == ev.ModelCalled.type]
    return page(
        "turn",
        view,
        events=list(events.values()),
        span=[each for each in spans(near, view.claims) if each.seq in events][-1:],
        asked=asked,
        number=next((number for number, each in enumerate(view.history.executions) if each.seq in events), None),
        probes=[number for number, each in enumerate(view.history.probes) if each.seq in events],
        talk=[(call, exchanges(json.loads(view.client.store.blobs.get(call["transcript"])))) for call in calls],
        gist=gist,
    )


@router.get("/runs/{run}/artifact")
def artifact(view: View, file: str = "", line: Line = None, start: Line = None, raw: bool = False) -> str:
    """A folder or a file of the artifact. With `raw`, Markdown is shown as its source."""
    tree = view.artifact()
    path = file.strip("/") or "reproduction_guideline.md" * ("reproduction_guideline.md" in tree)
    is_file = path in tree and tree.entries[path].kind != "folder"
    folder = path.rpartition("/")[0] if is_file else path
    names = names_in(tree, folder)
    if path and not names and path not in tree:
        return absent(view, "This file")
    is_prose = is_file and path.endswith(".md") and not (raw or line or start) and tree.entries[path].size < 1 << 20
    return page(
        "artifact",
        view,
        folder=folder,
        names=names[:LISTED],
        more=len(names) - LISTED,
        path=path,
        prose=rendered(tree.text(path)) if is_prose else None,
        shown=window(tree, path, line, start) if is_file and not is_prose else None,
    )


@router.get("/runs/{run}/artifact/raw")
def raw_file(view: View, file: str) -> StreamingResponse:
    return raw_response(view.artifact(), file)


@router.get("/runs/{run}/changes")
def changes(view: View) -> str:
    return page("changes", view)


@router.get("/runs/{run}/download")
def download(view: Intact) -> StreamingResponse:
    state = view.state
    name = zip_name(state) + (f"-at-{state.seq}" if state.signature and view.is_past else "")
    file = tempfile.TemporaryFile(dir=view.client.settings.cache)  # noqa: SIM115 (closed when it has been sent)
    write_zip(view.client.journal, state, file)
    file.seek(0)
    headers = {"Content-Disposition": f'attachment; filename="{name}.zip"'}
    return StreamingResponse(iter(lambda: file.read(1 << 20), b""), media_type="application/zip", headers=headers)


@router.get("/compare")
def compare(request: Request, a: str = "", b: str = "", page: Page = 1) -> Response:
    if not (a.strip() and b.strip()):
        return RedirectResponse("/?" + urlencode({"compare": a.strip() or b.strip()}), 303)
    views = [opened(request, run.strip()) for run in (a, b)]
    return HTMLResponse(render("compare", views=views, found=compared(*views), page=page, size=PAGE))

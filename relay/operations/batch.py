"""`relay batch`: many papers from one list. The output folder notes each one's run, so a second call continues."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from threading import Event
from typing import NamedTuple
from unicodedata import normalize

from relay.blobs import file_digest
from relay.chain import sha256
from relay.client import Client, new_id
from relay.errors import BadInput, RelayError
from relay.inputs import git
from relay.inputs.addresses import address_of
from relay.inputs.rows import Form, validated, whole
from relay.inputs.source import name_of
from relay.operations.agent import CodingAgent, delegate
from relay.records import Options, Record
from relay.records.base import REPEATS, Repeats
from relay.report import Report
from relay.runtime.machine.threads import several
from relay.settings import Settings
from relay.text import as_csv, decode, one_line

MAX_BYTES = 20 << 20
DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([ T]00:00(:00)?)?")


class Entry(Record):
    source: str
    name: str
    tasks: str | None = None
    paper: str | None = None
    method: str | None = None
    ref: str | None = None
    data: str | None = None
    as_of: date | None = None
    repeats: Repeats | None = None


FORM = Form("paper", list(Entry.model_fields), "source", "tasks")


class Ended(NamedTuple):
    name: str
    report: Report | None
    problem: str | None = None


def read_list(file: Path) -> list[Entry]:
    """The papers in a TOML or CSV list. Its paths are relative to its own folder."""
    if file.stat().st_size > MAX_BYTES:
        raise BadInput(f"{file} is over 20 MB. Split the list.")
    papers, where, taken = [], "", Counter[str]()
    try:
        for place, given in FORM.rows(decode(file.read_bytes()), file.name):
            where = f", {place}"
            paper = paper_of(FORM.fields(given), file.parent)
            taken[paper.name.lower()] += 1
            if (number := taken[paper.name.lower()]) > 1:
                if given.get("name"):
                    raise ValueError(f"the name {paper.name!r} is used twice. Give each paper its own")
                paper = paper.model_copy(update={"name": f"{paper.name}+{number}"})
            papers.append(paper)
        if not papers:
            raise ValueError("it lists no paper. Each needs at least a `source`")
    except (ValueError, csv.Error) as error:
        raise BadInput(f"The list {file.name}{where}: {error}.") from None
    return papers


def paper_of(fields: dict[str, str], folder: Path) -> Entry:
    if "source" not in fields:
        raise ValueError("`source` is missing")
    for key in {"source", "tasks", "data", "paper"} & set(fields):
        path = folder / os.path.expanduser(fields[key])
        if not git.is_url(fields[key]) and os.path.exists(path):
            fields[key] = str(path.resolve())
        elif key != "paper" and not address_of(fields[key]):  # a paper may be an arXiv id
            raise ValueError(f"{git.without_credentials(str(path))} does not exist")
    if "as_of" in fields:
        if not (day := DATE.fullmatch(fields["as_of"])):
            raise ValueError(f"`as_of` is {fields['as_of']!r}. Write it as YYYY-MM-DD")
        fields["as_of"] = date(*map(int, day.group(1, 2, 3))).isoformat()
    if "repeats" in fields:
        fields["repeats"] = whole(fields["repeats"]).lower()
        if not re.fullmatch(REPEATS, fields["repeats"]):
            raise ValueError(f"`repeats` is {fields['repeats']!r}. Write a whole number from 1 to 1000, or auto")
    name = (
        re.sub(r"[^\w.-]+", "-", normalize("NFC", fields.get("name") or name_of(fields["source"]))).strip(".-")[:60]
        or "paper"
    )
    return validated(Entry, fields | {"name": name})


def run_all(
    papers: Sequence[Entry],
    options: Options,
    out: Path,
    jobs: int,
    settings: Settings,
    tell: Callable[[Ended], None],
    agent: CodingAgent | None = None,
) -> list[Ended]:
    (out / ".runs").mkdir(parents=True, exist_ok=True)

    def one(paper: Entry, stop: Event) -> Ended:
        try:
            with Client(settings) as client:
                client.finish(run := started(client, paper, options, out), stop)
                is_new = not (out / "artifacts" / paper.name).exists()  # the agent has had the others
                carry_on = partial(client.finish, run, stop)
                problem = delegate(client, run, agent, carry_on, lambda line: None, stop) if agent and is_new else None
                ended = Ended(paper.name, client.deliver(run), problem)
        except (RelayError, OSError) as error:
            ended = Ended(paper.name, None, one_line(str(error), 600))
        tell(ended)
        return ended

    results = several(one, papers, jobs)
    (out / "summary.csv").write_text(
        as_csv([row for each in results for row in rows_of(each)]), "utf-8-sig", newline=""
    )
    return results


def started(client: Client, paper: Entry, options: Options, out: Path) -> str:
    """The paper's run, which is started if there is none. Its id is noted first, so a crash cannot start it twice."""
    files = (Path(each) for each in (paper.tasks, paper.paper) if each and os.path.isfile(each))
    asked = " ".join([paper.model_dump_json(), options.model_dump_json(), *map(file_digest, files)])
    note = out / ".runs" / paper.name
    run, _, digest = (note.read_text() if note.exists() else "").partition(" ")
    if run and client.store.read(run, 0, 1):
        if digest != sha256(asked.encode()):
            raise BadInput(
                f"It already has run {run}, with other settings or tasks. Give it a new `name`, or give another --out."
            )
        return run
    note.write_text(f"{(run := new_id())} {sha256(asked.encode())}")
    own = paper.model_dump(include={"as_of", "repeats", "method"}, exclude_none=True)
    tasks, data = (Path(each) if each else None for each in (paper.tasks, paper.data))
    options, artifact = options.model_copy(update=own), out / "artifacts" / paper.name
    return client.submit(
        paper.source, options, tasks=tasks, paper=paper.paper, data=data, ref=paper.ref, out=artifact, run=run
    )


COLUMNS = (
    "paper",
    "run",
    "task",
    "metric",
    "published",
    "mean",
    "unit",
    "runs",
    "audit",
    "verdict",
    "reason",
    "cost_usd",
    "unprobed",
)


def rows_of(ended: Ended) -> list[dict[str, object]]:
    """A paper's rows of `summary.csv`: one for each task, or just one if it has no task."""
    report = ended.report
    common: dict[str, object] = dict.fromkeys(COLUMNS) | {"paper": ended.name, "run": report and report.run}
    if not report or not report.tasks:
        return [common | {"verdict": report.status if report else "error", "reason": ended.problem}]
    return [
        common
        | task.model_dump(include={"metric", "published", "mean", "unit", "audit", "unprobed", "reason"})
        | {"task": task.id, "runs": len(task.values), "verdict": task.verdict or report.status}
        | {"cost_usd": report.cost_usd if task is report.tasks[0] else None}
        for task in report.tasks
    ]

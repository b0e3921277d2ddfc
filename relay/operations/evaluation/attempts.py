"""One attempt: an agent works in a folder, and then a run executes and audits what it left there."""

import tempfile
import time
import tomllib
from datetime import date
from pathlib import Path
from threading import Event
from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from relay import events as ev
from relay import verdict
from relay.artifact.patches import tree_patch
from relay.client import Client
from relay.errors import BadInput
from relay.inputs.tasks import as_rows, as_toml
from relay.operations.evaluation.agents import Agent
from relay.operations.evaluation.study import ANSWER, CONDITIONS, Study
from relay.operations.handback.replies import HOW, checked_fields
from relay.records import Attempt, Record, Repair, Task
from relay.records.components import CONDA_SPEC
from relay.report import TaskReport
from relay.runtime.machine.folders import remove
from relay.text import decode, one_line
from relay.workflow import FREEZE


class Answer(Record):
    model_config = ConfigDict(extra="forbid")

    python: str | None = Field(default=None, pattern=r"^[23]\.\d+(\.\d+)?$")
    packages: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    cost_usd: float | None = Field(default=None, ge=0)
    task: dict[str, dict[str, object]] = {}


class Scored(Record):
    task: str
    outcome: Literal["success", "outside", "uncertain", "invalid", "blocked", "limited"]
    """A success lies in the interval of the artifact's values, and has a valid audit."""
    value: float | None = None
    reason: str | None = None


class Result(Record):
    artifact: str
    head: str
    agent: str
    given: str
    number: int
    run: str | None = None
    agent_run: str | None = None
    agent_seconds: float
    first_scored_seconds: float | None = None
    """From the agent's start to that of the first scored execution."""
    cost_usd: float | None
    tasks: list[Scored]
    terms: dict[str, str | float] = {}
    """The flags that it was made under."""


def make(study: Study, condition: str, number: int, agent: Agent, client: Client, stop: Event, log: Path) -> Result:
    # Away from the store and the cache, which hold values and environments that are not for the agent to find.
    folder = Path(tempfile.mkdtemp(prefix="attempt-")).resolve()
    try:
        study.lay_out(condition, folder)
        began = time.time()
        work = agent.work(client, folder, study.start.data, stop)
        known = {
            "artifact": study.name,
            "head": study.original.head,
            "given": condition,
            "number": number,
            "agent": agent.name,
            "agent_run": work.run,
        }
        known |= {"agent_seconds": round(time.time() - began, 1), "cost_usd": work.cost_usd}
        if work.log:
            log.write_text(work.log, "utf-8")
        try:
            answer = read_answer(folder / ANSWER, study)
            started = handed_in(study, condition, folder, answer)
        except (BadInput, OSError) as error:
            failed = [Scored(task=task.id, outcome="blocked", reason=one_line(str(error))) for task in study.tasks]
            return Result.model_validate(known | {"tasks": failed})
    finally:
        remove(folder)
    state = client.finish(run := client.begin(started, None), stop)
    first = next((each.started.timestamp() for each in state.executions if each.observations), None)
    known |= {"run": run, "first_scored_seconds": first and round(first - began, 1)}
    known["cost_usd"] = answer.cost_usd if work.cost_usd is None else work.cost_usd
    reported = {task.id: task for task in client.report(state).tasks}
    return Result.model_validate(
        known | {"tasks": [judged(study, task, reported.get(task.id)) for task in study.tasks]}
    )


def read_answer(file: Path, study: Study) -> Answer:
    try:
        given = tomllib.loads(decode(file.read_bytes()) if file.is_file() else "", parse_float=str)
        answer = Answer.model_validate({key.lower(): value for key, value in given.items()})
        if unknown := answer.task.keys() - {task.id for task in study.tasks}:
            raise ValueError(f"there is no task {min(unknown)}")
        if not all(CONDA_SPEC.fullmatch(each) for each in answer.conda):
            raise ValueError("a conda package must be a name with an optional version, such as `r-base 4.2.*`")
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"{ANSWER} cannot be used: `{first['loc'][0]}`: {first['msg']}.") from None
    except ValueError as error:
        raise BadInput(f"{ANSWER} cannot be used: {error}.") from None
    return answer


def handed_in(study: Study, condition: str, folder: Path, answer: Answer) -> ev.RunStarted:
    """The first event of a run that executes exactly what the agent left."""
    given, original = CONDITIONS[condition], study.original
    if (folder / "src").is_symlink():
        raise BadInput("src/ was replaced by a link.")
    code = study.source_in(folder / "src")
    how = {name: checked_fields(name, fields) for name, fields in answer.task.items()}
    # How the original ran a task belongs to its launchers.
    tasks = [Task.model_validate(task.model_dump(exclude=set(HOW)) | how.get(task.id, {})) for task in study.tasks]
    experiments = []
    for each in original.experiments if "launchers" in given else ():
        if kept := [task.id for task in tasks if task.id in each.tasks and not task.command]:
            rules = {name: rule for name, rule in each.rules.items() if name in kept and not how.get(name)}
            experiments.append(each.model_copy(update={"tasks": tuple(kept), "rules": rules}))
    repairs = [each for each in original.repairs if ("code" if each.diff else "launchers") in given]
    if diff := tree_patch(study.code(condition), code):
        repairs.append(
            Repair(
                experiment="", rule="attempt", reason="The agent's edits.", symptom="", diff=diff, author="the agent"
            )
        )
    own = answer.python or answer.packages or answer.conda
    attempt = Attempt(
        experiments=tuple(experiments),
        environment=original.environment if "environment" in given and not own else None,
        python=answer.python and ".".join(answer.python.split(".")[:2]),
        packages=answer.packages,
        conda=answer.conda,
        repairs=tuple(repairs),
        approved=original.approved,
    )
    rows = as_rows((task, original.published.get(task.id)) for task in tasks)
    options = {"as_of": date.today(), "models": {}, "offline": study.state.request.options.offline}
    return ev.RunStarted(
        source=study.start.source.model_copy(update={"tree": code.save()}),
        tasks_file=study.blobs.put(as_toml(rows).encode()),
        tasks_name="tasks.toml",
        data=study.start.data,
        attempt=attempt,
        options=study.start.options.model_copy(update=options),
        handoffs=(FREEZE,),
    )


def judged(study: Study, task: Task, found: TaskReport | None) -> Scored:
    """One task's outcome, by the attempt's audit and the interval of the artifact's values."""
    if found is None:
        return Scored(task=task.id, outcome="blocked", reason="The run ended before its tasks were read.")
    if found.verdict == "limited" or (found.audit != "invalid" and (found.verdict == "blocked" or found.mean is None)):
        return Scored(task=task.id, outcome="limited" if found.verdict == "limited" else "blocked", reason=found.reason)
    assert found.mean is not None
    if found.audit == "invalid":
        return Scored(task=task.id, outcome="invalid", value=found.mean, reason=found.reason)
    low, high = verdict.interval(study.original.values[task.id])
    if not verdict.inside(found.mean, (low, high)):
        return Scored(
            task=task.id, outcome="outside", value=found.mean, reason=f"The interval is {low:.6g} to {high:.6g}."
        )
    if found.conflict:
        return Scored(task=task.id, outcome="uncertain", value=found.mean, reason=found.conflict)
    if found.audit != "valid":
        doubts = " ".join(lead.detail for lead in found.findings if lead.disposition != "refuted")
        return Scored(task=task.id, outcome="uncertain", value=found.mean, reason=doubts or "It was not audited.")
    return Scored(task=task.id, outcome="success", value=found.mean)

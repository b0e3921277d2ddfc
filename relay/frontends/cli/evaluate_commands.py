"""The command that measures how much an artifact helps."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from relay.errors import BadInput
from relay.frontends.cli.app import Budget, Data, Json, Repeats, Sandbox, Timeout, app, connect, options_from

if TYPE_CHECKING:
    from relay.records import Options


@app.command()
def evaluate(
    folders: Annotated[list[Path], Argument(metavar="ARTIFACT...", help="Artifacts, or CORE-Bench task folders.")],
    agent: Annotated[
        str | None,
        Option(metavar="COMMAND", help="An agent's command line. It starts in the folder, with TASK.md on its input."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A Claude or Gemini model, or openai/NAME, as the agent.")
    ] = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="The agent's name in the tables of results.")] = None,
    give: Annotated[
        list[str] | None,
        Option(
            metavar="WHAT",
            help="What the agent gets: raw (the original repository), full (the artifact), the artifact without one "
            "part (no-code, no-environment, no-launchers, no-guide), or all of these in turn. [default: raw,full]",
        ),
    ] = None,
    attempts: Annotated[
        int, Option(min=1, max=100, metavar="N", help="How many attempts the agent makes at each.")
    ] = 1,
    out: Annotated[
        Path, Option(metavar="DIR", help="A folder for the results. A later evaluation adds to them.")
    ] = Path("evaluation"),
    jobs: Annotated[int, Option(min=1, max=256, metavar="N", help="How many attempts may go on at once.")] = 1,
    agent_timeout: Annotated[
        float, Option(min=1, max=1e7, metavar="SECONDS", help="The longest that one attempt may take.")
    ] = 3600,
    repeats: Repeats = "1",
    timeout: Timeout = None,
    budget_usd: Budget = None,
    data: Data = None,
    sandbox: Sandbox = None,
    as_json: Json = False,
) -> None:
    """Measure how much artifacts help an agent to rerun a study.

    Without --agent or --model it measures a baseline, which changes nothing and runs what it is given.
    """
    from relay import settings
    from relay.artifact.writer import check_free
    from relay.client import check_keys
    from relay.frontends.cli.output import print_table
    from relay.operations.evaluation import agents, schedule, summary
    from relay.operations.evaluation.attempts import Result
    from relay.operations.evaluation.study import CONDITIONS
    from relay.text import one_line

    agent, out = None if agent == "baseline" else agent, out.resolve()
    options = options_from(
        repeats=repeats, timeout=timeout, sandbox=sandbox, budget_usd=budget_usd, models=model and [model]
    )
    if model and (agent or "=" in model):
        raise BadInput("An evaluation measures one agent: give either --agent COMMAND or --model NAME.")
    if any((folder / "task.txt").is_file() for folder in folders):
        if agent or give or not all((folder / "task.txt").is_file() for folder in folders):
            raise BadInput("CORE-Bench tasks are answered by the bots: give no artifacts, --agent or --give with them.")
        answer_all(folders, options, out, as_json)
    asked = [each.strip().lower() for part in give or ["raw,full"] for each in part.split(",")]
    if unknown := set(asked) - {*CONDITIONS, "all"}:
        raise BadInput(f"--give {min(unknown)} is not known. Choose from: {', '.join(CONDITIONS)}, all.")
    if not (out / "attempts").is_dir():
        check_free(out)
    check_keys(options)
    who = agents.command_agent(agent, agent_timeout) if agent else agents.BASELINE
    who = agents.model_agent(options, agent_timeout) if model else who

    def tell(result: Result) -> None:
        outcomes = ", ".join(task.outcome for task in result.tasks)
        print(one_line(f"{result.artifact}, {result.given}, attempt {result.number}: {outcomes}"), file=sys.stderr)

    named = who._replace(name=name or who.name)
    conditions = [each for each in CONDITIONS if each in asked or "all" in asked]
    results = schedule.evaluate(folders, named, conditions, attempts, options, data, out, jobs, settings.load(), tell)
    lines = summary.write(results, out)
    if as_json:
        print((out / "results.json").read_text(), end="")
    else:
        print_table(list(lines[0].cells), [list(line.cells.values()) for line in lines])
        print(f"\nEach attempt, and a plot: {out / 'summary.md'}")


def answer_all(folders: list[Path], options: "Options", out: Path, as_json: bool) -> None:
    """Answer the questions of CORE-Bench tasks, and exit."""
    from relay.client import new_folder
    from relay.operations.evaluation import corebench
    from relay.text import one_line

    every = {}
    for folder in folders:
        corebench.read_task(folder)
    with connect() as client:
        for folder in folders:
            answers, report = corebench.answer(client, folder, options, new_folder(out, folder.resolve().name))
            every[str(folder)] = answers
            reasons = {task.id: task.reason for task in report.tasks} if report else {}
            print(f"Wrote {folder / corebench.REPORT}.", file=sys.stderr)
            for number, (question, value) in enumerate(answers.items(), 1) if not as_json else ():
                why = reasons.get(f"q{number}") or "Only numbers in the output can be read."
                print(one_line(f"{question} {f'No answer. {why}' if value is None else value}", 1000))
    if as_json:
        print(json.dumps(every, indent=2))
    raise typer.Exit(any(None in answers.values() for answers in every.values()))

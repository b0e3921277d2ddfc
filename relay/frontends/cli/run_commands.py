"""Commands that start a run, carry it on, or stop it."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from relay.errors import BadInput
from relay.frontends.cli.app import (
    Agent,
    AgentTimeout,
    Artifact,
    AsOf,
    Budget,
    Data,
    Detach,
    Gpus,
    Jobs,
    Json,
    Key,
    Method,
    Models,
    Offline,
    Out,
    Repeats,
    Run,
    Sandbox,
    SandboxChoice,
    Timeout,
    agent_from,
    app,
    connect,
    fingerprint,
    options_from,
)


@app.command()
def run(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="The code: a folder, a git URL, a zip or tar file, or the DOI of a Zenodo, OSF or Dataverse record.",
        ),
    ],
    tasks: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML or CSV file that lists the published numbers to check.")
    ] = None,
    paper: Annotated[
        str | None,
        Option(
            metavar="FILE|URL|ARXIV_ID", help="The paper, from which to take the numbers to check and their settings."
        ),
    ] = None,
    method: Method = None,
    ref: Annotated[str | None, Option(metavar="NAME", help="The branch, tag or commit of a git URL.")] = None,
    data: Data = None,
    out: Out = None,
    repeats: Repeats = "5",
    jobs: Jobs = 1,
    timeout: Timeout = None,
    as_of: AsOf = None,
    model: Models = None,
    budget_usd: Budget = None,
    sandbox: Sandbox = None,
    gpus: Gpus = False,
    offline: Offline = False,
    patches_only: Annotated[
        bool, Option("--patches-only", help="Put only the repairs in the artifact, and not the source code.")
    ] = False,
    ask: Annotated[
        bool,
        Option(
            "--ask",
            help="If the run has a question, wait for `relay answer` instead of finishing with the task blocked.",
        ),
    ] = False,
    also: Annotated[
        list[str] | None,
        Option(metavar="ROLE", help="Also run this bot, which another package installs, after the audit."),
    ] = None,
    detach: Detach = False,
    as_json: Json = False,
    tolerance: Annotated[
        str | None,
        Option(
            metavar="exact|X%",
            help="How close a value must be. exact: every printed digit matches. X%: within X% instead of 1%.",
        ),
    ] = None,
    agent: Agent = None,
    agent_timeout: AgentTimeout = 3600,
) -> None:
    """Rerun a repository's code, give a verdict on each published number, and write the artifact.

    The artifact is a folder with the code, its environment, a guide, the verdicts and their evidence.
    """
    from relay.frontends.cli import driver
    from relay.runtime.machine.hardware import limits_of_platform, risk_to_store

    if method and (tasks or not paper):
        raise BadInput("--method picks rows from a paper's tables, so it goes with --paper and without --tasks.")
    options = options_from(
        repeats=repeats,
        timeout=timeout,
        as_of=as_of,
        sandbox=sandbox,
        gpus=gpus,
        offline=offline,
        patches_only=patches_only,
        models=model,
        budget_usd=budget_usd,
        method=method,
        ask=ask,
        also=also,
        tolerance=tolerance,
    )
    helper = agent_from(agent, agent_timeout, detach)
    with connect() as client:
        if not client.settings.nats_url:
            for warning in filter(None, [limits_of_platform(), risk_to_store(client.settings.home)]):
                print(warning, file=sys.stderr)
        started = client.submit(source, options, tasks=tasks, paper=paper, data=data, ref=ref, out=out)
        if detach:
            driver.detach(client, started, jobs, as_json)
        else:
            driver.attend(client, started, jobs, as_json, helper)


@app.command()
def tasks(
    paper: Annotated[str, Argument(metavar="PAPER", help="PDF, LaTeX, HTML or Markdown; or an arXiv id or a URL.")],
    method: Method = None,
    model: Models = None,
    budget_usd: Budget = None,
    as_json: Json = False,
) -> None:
    """List the numbers in a paper's tables, as a tasks file that you can edit and give to `relay run --tasks`."""
    from relay import settings
    from relay.inputs.papers.claims import tasks_in
    from relay.inputs.papers.loader import load_paper
    from relay.inputs.tasks import as_rows, as_toml
    from relay.report import dollars

    options, limits = options_from(models=model, budget_usd=budget_usd, method=method), settings.load()
    if options.model_for("intake"):
        with connect() as client:
            *_, state = client.follow(client.submit_paper(paper, options))
            summary = client.report(state)
        rows = as_rows((task, state.published.get(task.id)) for task in state.tasks.values())
        print(f"Run {state.run} read the paper. Cost: {dollars(summary.cost_usd)}.", *summary.notices, file=sys.stderr)
        if not rows:
            raise BadInput(f"No result was found in {paper}. Write its values in a tasks file.")
    else:
        rows = as_rows(tasks_in(load_paper(paper, limits), method, limits.max_tasks))
    print(json.dumps(rows, indent=2) if as_json else f"# Check each against the paper.\n\n{as_toml(rows)}".rstrip())


@app.command()
def reproduce(
    artifact: Artifact,
    data: Data = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A new or empty folder for this run's event log and evidence.")
    ] = None,
    repeats: Repeats = "1",
    strict: Annotated[
        bool,
        Option(
            "--strict", help="A value agrees only inside the 80% interval of the artifact's values, not the 95% one."
        ),
    ] = False,
    key: Key = None,
    jobs: Jobs = 1,
    timeout: Timeout = None,
    model: Models = None,
    budget_usd: Budget = None,
    sandbox: Sandbox = None,
    gpus: Gpus = False,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Rerun an artifact as it is, audit the new values, and say whether they agree with those that it records."""
    from relay.frontends.cli import driver

    options = options_from(
        repeats=repeats, timeout=timeout, sandbox=sandbox, models=model, budget_usd=budget_usd, strict=strict, gpus=gpus
    )
    with connect() as client:
        started = client.reproduce(artifact, options, data=data, out=out, key=fingerprint(key))
        (driver.detach if detach else driver.attend)(client, started, jobs, as_json)


@app.command()
def resume(
    run: Run,
    out: Out = None,
    jobs: Jobs = 1,
    budget_usd: Budget = None,
    sandbox: Annotated[
        SandboxChoice | None,
        Option(help="For a run that was started elsewhere with --sandbox none, give `none` to allow that here too."),
    ] = None,
    as_json: Json = False,
    agent: Agent = None,
    agent_timeout: AgentTimeout = 3600,
    model: Models = None,
) -> None:
    """Carry on a run and write its artifact: after a crash, Ctrl-C or --detach, or when a model failed to answer."""
    from relay.artifact.writer import check_free, holds
    from relay.client import check_keys
    from relay.frontends.cli import driver
    from relay.operations.handback.replies import another_model, another_try
    from relay.runtime.consent import give_consent
    from relay.runtime.import_guard import arrivals

    given = options_from(models=model, budget_usd=budget_usd)
    helper = agent_from(agent, agent_timeout)
    with connect() as client:
        state, user = client.state(run), client.settings.user
        if not client.settings.nats_url:
            check_keys(given)
        if state.cancelled:
            raise BadInput(f"Run {state.run} was cancelled for good. Start a new one with `relay run`.")
        if sandbox not in (None, asked := state.request.options.sandbox):
            raise BadInput(f"Run {state.run} was started with --sandbox {asked}. To change that, use `relay fork`.")
        if sandbox == "none":
            give_consent(client.settings, state.run, arrivals(client.store.blobs, state.run))
        if out:
            if not holds(out, state):
                check_free(out.resolve())
            client.note_out(state.run, out.resolve())
        change = another_model(state, user, given.models, budget_usd) if model else another_try(state, user, budget_usd)
        if change:
            client.change(state.run, change)
        driver.attend(client, state.run, jobs, as_json, helper)


@app.command()
def fork(
    run: Run,
    at: Annotated[int, Option(metavar="N", help="The last event to keep. `relay log` numbers the events.")],
    out: Out = None,
    repeats: Repeats = None,
    jobs: Jobs = 1,
    timeout: Timeout = None,
    as_of: AsOf = None,
    model: Models = None,
    budget_usd: Budget = None,
    sandbox: Sandbox = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Start a new run from an earlier moment of another. Options that are not given stay as they were."""
    from relay.client import new_id
    from relay.frontends.cli import driver
    from relay.operations import forks
    from relay.runtime.consent import give_consent, sandbox_kind

    with connect() as client:
        parent, new = client.journal.state_at(client.journal.find(run), at), new_id()
        options = options_from(
            parent.request.options,
            repeats=repeats,
            timeout=timeout,
            as_of=as_of,
            models=model,
            budget_usd=budget_usd,
            sandbox=sandbox or SandboxChoice(sandbox_kind(parent, client.store.blobs, client.settings)),
        )
        client.check(options, out)
        if options.sandbox == "none":
            give_consent(client.settings, new, arrived=1)  # a fork is copied in
        forks.fork(client.journal, parent, new, options)
        if out:
            client.note_out(new, out.resolve())
        (driver.detach if detach else driver.attend)(client, new, jobs, as_json)


@app.command()
def cancel(run: Run) -> None:
    """Stop a run for good. Its event log is kept."""
    with connect() as client:
        run = client.journal.find(run)
        client.cancel(run)
    print(f"Run {run} is cancelled.")

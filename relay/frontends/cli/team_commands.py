"""Commands for whoever runs ReproRelay for a team."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from relay.errors import BadInput
from relay.frontends.cli.app import (
    Agent,
    AgentTimeout,
    Budget,
    Gpus,
    Json,
    Models,
    Offline,
    Repeats,
    Sandbox,
    Timeout,
    agent_from,
    app,
    connect,
    options_from,
)

Backup = Annotated[Path, Argument(metavar="DIR", help="A folder with one export for each run.")]


@app.command()
def up(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="The viewer's port.")] = 8765,
    nats_port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The NATS server's port.")] = 4222,
    jobs: Annotated[int, Option(min=1, max=256, metavar="N", help="How many executions may go on at once.")] = 1,
) -> None:
    """Start a NATS server, a process for each bot, and the viewer."""
    from relay import settings
    from relay.operations import services

    with suppress(KeyboardInterrupt):
        services.up(settings.load(), port, nats_port, jobs)


@app.command()
def init(
    anew: Annotated[bool, Option("--anew", help="Start afresh, even though a stream that held runs is gone.")] = False,
) -> None:
    """Create the streams that hold the runs on a NATS server. This needs the server's administrator account."""
    from relay import settings
    from relay.store.jetstream import JetStreamStore
    from relay.text import count

    if not settings.load().nats_url:
        raise BadInput(
            "`relay init` prepares a NATS server. Set RELAY_NATS_URL, with the administrator's user and password."
        )
    store = JetStreamStore(settings.load(), anew)
    store.close()
    for name, info in store.streams.items():
        print(
            f"{name}: {count(info['config']['num_replicas'], 'replica')}, {count(info['state']['messages'], 'message')}"
        )


@app.command()
def workers(as_json: Json = False) -> None:
    """List the processes that run bots on NATS, their hardware, and the turns that wait for one of them."""
    from relay.frontends.cli.output import print_table

    with connect() as client:
        found, waiting = client.workers(), client.store.waiting()
    if as_json:
        print(json.dumps({"workers": [each.model_dump() for each in found], "waiting": waiting}, indent=2))
        return
    rows = [
        [each.worker, each.host, " ".join(each.roles), *(each.machine.get(key, "") for key in ("cores", "memory"))]
        + ["; ".join(each.gpus) or "none"]
        for each in found
    ]
    print_table(("Worker", "Host", "Roles", "Cores", "Memory", "GPUs"), rows) if rows else print("No worker answers.")
    if turns := ", ".join(f"{number} for {queue}" for queue, number in waiting.items() if number):
        print(f"Turns waiting: {turns}.")


@app.command()
def batch(
    file: Annotated[Path, Argument(metavar="FILE", help="CSV or TOML, with a `source` and `tasks` for each paper.")],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="A folder for the artifacts and summary.csv. [default: FILE's name, with -results]"),
    ] = None,
    jobs: Annotated[int, Option(min=1, max=256, metavar="N", help="How many papers to check at once.")] = 1,
    repeats: Repeats = "5",
    timeout: Timeout = None,
    model: Models = None,
    budget_usd: Budget = None,
    sandbox: Sandbox = None,
    gpus: Gpus = False,
    offline: Offline = False,
    as_json: Json = False,
    agent: Agent = None,
    agent_timeout: AgentTimeout = 3600,
) -> None:
    """Check each paper of a list. If it is interrupted, the same command carries on."""
    from relay.frontends.cli.output import print_batch
    from relay.operations import batch
    from relay.text import count

    options = options_from(
        repeats=repeats,
        timeout=timeout,
        models=model,
        budget_usd=budget_usd,
        sandbox=sandbox,
        gpus=gpus,
        offline=offline,
    )
    helper = agent_from(agent, agent_timeout)
    papers, out = batch.read_list(file), (out or Path(f"{file.stem}-results")).resolve()
    with connect() as client:
        client.check(options, None if (out / ".runs").is_dir() else out)

    def tell(ended: batch.Ended) -> None:
        said = filter(None, [ended.report.status if ended.report else None, ended.problem])
        print(f"{ended.name}: {'. '.join(said)}", file=sys.stderr)

    print(f"Checking {count(len(papers), 'paper')}, {jobs} at a time.", file=sys.stderr)
    results = batch.run_all(papers, options, out, jobs, client.settings, tell, helper)
    print_batch(results, out / "summary.csv", as_json)
    raise typer.Exit(not all(each.report and each.report.all_well for each in results))


@app.command()
def gc(
    keep_days: Annotated[
        float, Option(min=0, max=1e5, metavar="N", help="Keep whatever was used in the last N days.")
    ] = 7,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much would be freed.")] = False,
    as_json: Json = False,
) -> None:
    """Free disk space: remove idle caches, and stored files that no run uses. Runs and their evidence always stay."""
    from relay.operations.upkeep import collect

    with connect() as client:
        results = collect(client, keep_days, dry_run)
    if as_json:
        print(json.dumps([each._asdict() for each in results], indent=2))
    for each in () if as_json else results:
        kept = f"; {each.kept / 1e6:,.0f} MB is in use or newer than --keep-days {keep_days:g}" * bool(each.kept)
        freed = f"{each.freed / 1e6:,.1f} MB {'would be ' * dry_run}freed" if each.freed else "nothing to free"
        what = each.what.replace("unreferenced", "unused").replace("blobs", "stored files").capitalize()
        print(f"{what}: none freed. {each.problem}" if each.problem else f"{what}: {freed}{kept}.")
    raise typer.Exit(any(each.problem for each in results))


@app.command()
def backup(folder: Backup) -> None:
    """Export to DIR every run that is new or has changed since the last backup there."""
    from relay.operations.upkeep import back_up

    with connect() as client:
        tally(back_up(client, folder), "Backed up")


@app.command()
def restore(folder: Backup) -> None:
    """Import every run of a backup."""
    from relay.operations import upkeep

    with connect() as client:
        tally(upkeep.restore(client, folder), "Restored")


def tally(results: Iterable[tuple[str, str | None]], verb: str) -> None:
    """Print each run's problem and how many runs had none, and exit."""
    from relay.text import count, one_line

    problems = dict(results)
    failed = {run: problem for run, problem in problems.items() if problem}
    for run, problem in failed.items():
        print(one_line(f"Run {run}: {problem}", 1000), file=sys.stderr)
    print(f"{verb} {count(len(problems) - len(failed), 'run')}.")
    raise typer.Exit(bool(failed))

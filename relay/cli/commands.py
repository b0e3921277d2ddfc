"""The commands and their options."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from relay.errors import BadInput

if TYPE_CHECKING:
    from relay.client import Client

app = typer.Typer(
    help="Turn a paper's repository into an artifact that anyone can run, with a verdict on each published number.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class SandboxChoice(StrEnum):
    auto = "auto"
    bubblewrap = "bubblewrap"
    docker = "docker"
    none = "none"


Run = Annotated[str, Argument(metavar="RUN", help="A run's id, or a unique prefix of it.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
At = Annotated[int | None, Option(metavar="N", help="As of event N.")]
Jobs = Annotated[int, Option(min=1, max=256, metavar="N", help="Turns taken at once.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="A new or empty folder for the artifact. [default: NAME-artifact]")
]


@contextmanager
def connect() -> Iterator["Client"]:
    from relay import settings
    from relay.client import Client

    client = Client(settings.load())
    try:
        yield client
    finally:
        client.store.close()


@app.command()
def run(
    source: Annotated[str, Argument(metavar="SOURCE", help="A folder, a git URL, or a zip or tar archive.")],
    tasks: Annotated[Path | None, Option(metavar="FILE", help="The published numbers, in TOML or CSV.")] = None,
    ref: Annotated[str | None, Option(help="The branch, tag or commit of a git URL.")] = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="Data to mount read-only; hashed, not stored.")] = None,
    out: Out = None,
    repeats: Annotated[int, Option(min=1, max=1000, metavar="N", help="Scored runs of each experiment.")] = 5,
    jobs: Jobs = 1,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The longest that one execution may take.")] = 86400,
    as_of: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], metavar="DATE", help="The code's date, as YYYY-MM-DD.")
    ] = None,
    sandbox: Annotated[SandboxChoice, Option(help="What isolates the code.")] = SandboxChoice.auto,
    offline: Annotated[bool, Option("--offline", help="Never let the code download data.")] = False,
    patches_only: Annotated[bool, Option("--patches-only", help="Ship patches in place of the source.")] = False,
    detach: Annotated[bool, Option("--detach", help="Start the run and return at once.")] = False,
    as_json: Json = False,
) -> None:
    """Rerun a repository, judge its published numbers, and write the artifact."""
    from relay.cli import driving
    from relay.records import Options

    if not 0 < timeout < float("inf"):
        raise BadInput("--timeout must be a number of seconds above 0.")
    if as_of and as_of.date() > date.today():
        raise BadInput(f"--as-of {as_of.date()} is in the future. Give the day on which the code last changed.")
    options = Options(
        repeats=repeats,
        timeout=timeout,
        as_of=as_of and as_of.date(),
        sandbox=sandbox.value,
        offline=offline,
        patches_only=patches_only,
    )
    with connect() as client:
        started = client.submit(source, options, tasks=tasks, data=data, ref=ref, out=out)
        (driving.detach if detach else driving.attend)(client, started, jobs, as_json)


@app.command()
def resume(run: Run, out: Out = None, jobs: Jobs = 1, as_json: Json = False) -> None:
    """Carry on after a crash, Ctrl-C or --detach, and write the artifact."""
    from relay.artifact import check_free
    from relay.cli import driving

    with connect() as client:
        run = client.journal.find(run)
        if client.journal.state(run).cancelled:
            raise BadInput(f"Run {run} was cancelled for good. Start a new one with `relay run`.")
        if out:
            if not client.holds(out, run):
                check_free(out.resolve())
            client.note_out(run, out.resolve())
        driving.attend(client, run, jobs, as_json)


@app.command()
def cancel(run: Run) -> None:
    """Stop a run for good. Its log stays."""
    with connect() as client:
        run = client.journal.find(run)
        client.cancel(run)
    print(f"Run {run} is cancelled.")


@app.command()
def runs(as_json: Json = False) -> None:
    """List the runs, newest first."""
    from relay.cli import output

    with connect() as client:
        rows = output.run_rows(client)
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        output.print_runs(rows)
    raise typer.Exit(any(row["status"] == "damaged" for row in rows))


@app.command()
def show(run: Run, at: At = None, as_json: Json = False) -> None:
    """Print a run's report."""
    from relay.cli import output

    with connect() as client:
        output.conclude(client.report(client.journal.state_at(client.journal.find(run), at)), as_json)


@app.command()
def log(
    run: Run,
    follow: Annotated[bool, Option("--follow", help="Go on until the run ends.")] = False,
    as_json: Json = False,
) -> None:
    """Print a run's events."""
    from relay.cli.progress import describe
    from relay.state import State, fold

    with connect() as client:
        state = State(client.journal.find(run))
        while True:
            for link in client.journal.links(state.run, state.seq, state.head):
                state = fold(state, link)
                print(link.raw.decode() if as_json else describe(link.event), flush=True)
            if not (follow and state.open):
                return
            time.sleep(0.2)


@app.command()
def replay(run: Run, out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")], at: At = None) -> None:
    """Rebuild the artifact from the log, byte for byte. Executes nothing."""
    from relay.artifact import check_free, write_artifact

    with connect() as client:
        state = client.journal.state_at(client.journal.find(run), at)
        check_free(out.resolve())
        write_artifact(client.journal, state, out.resolve())
    print(f"Wrote {out}: {'the sealed artifact' if state.seal else f'the components as of event {state.seq}'}.")


@app.command()
def export(run: Run, file: Annotated[Path, Argument(metavar="FILE")]) -> None:
    """Write one file with the whole run."""
    from relay.transfer import export_run

    with connect() as client:
        export_run(client.journal, client.journal.find(run), file)
    print(f"Wrote {file}.")


@app.command("import")
def import_(file: Annotated[Path, Argument(metavar="FILE")]) -> None:
    """Add an exported run to this store, and print its id."""
    from relay.transfer import import_run

    with connect() as client:
        print(import_run(client.journal, file))


@app.command()
def bot(
    roles: Annotated[list[str], Argument(metavar="ROLE...", help="Roles to serve, or `all`.")], jobs: Jobs = 1
) -> None:
    """Serve roles on NATS until stopped."""
    from relay import settings
    from relay.bot import load_bots
    from relay.cli import driving

    bots = load_bots(roles)
    if not settings.load().nats_url:
        raise BadInput(
            "Separate bots meet on NATS. Set RELAY_NATS_URL, or just use `relay run`, which hosts them itself."
        )
    with connect() as client, suppress(KeyboardInterrupt):
        print(f"Serving {', '.join(bots)}.", file=sys.stderr, flush=True)
        driving.serve(client, bots, jobs)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check that this machine can do runs."""
    from relay.cli.doctor import examine

    checks = examine()
    if as_json:
        print(json.dumps([check._asdict() for check in checks], indent=2))
    else:
        for check in checks:
            print(f"{check.result:8}{check.name}: {check.detail}")
    raise typer.Exit(any(check.result == "failed" for check in checks))

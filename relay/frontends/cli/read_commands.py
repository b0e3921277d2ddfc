"""Commands that read a run or an artifact, or move one between stores."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from relay.frontends.cli.app import Artifact, At, Json, Key, Run, app, connect, fingerprint


@app.command()
def runs(as_json: Json = False) -> None:
    """List the runs, newest first."""
    from relay.frontends.cli import output

    with connect() as client:
        rows = output.run_rows(client)
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        output.print_runs(rows)
    raise typer.Exit(any(row["status"] == "damaged" for row in rows))


@app.command()
def show(
    run: Run,
    at: At = None,
    pool: Annotated[
        bool, Option("--pool", help="Also judge together the values of all your runs of the same artifact.")
    ] = False,
    as_json: Json = False,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write the report as JUnit XML.")] = None,
) -> None:
    """Print a run's verdicts, their reasons, and what to do next."""
    from relay.frontends.cli import output

    with connect() as client:
        state = client.journal.state_at(client.journal.find(run), at)
        summary = client.report(state)
        if pool:
            from relay.operations.pooled_values import pooled, relatives

            summary = summary.model_copy(update={"pooled": pooled(state, relatives(client.journal, state))})
        if junit:
            from relay.artifact import summaries

            junit.write_text(summaries.junit(summary), "utf-8")
        output.conclude(summary, as_json)


@app.command()
def verify(artifact: Artifact, key: Key = None, as_json: Json = False) -> None:
    """Check an artifact's signature, event log, files and values. Needs no network, and runs no code."""
    from relay.errors import Corrupt
    from relay.report import report
    from relay.text import one_line
    from relay.verify import verify_artifact

    try:
        state, signer = verify_artifact(artifact, fingerprint(key))
    except Corrupt as error:
        if as_json:
            print(json.dumps({"verified": False, "problem": str(error)}))
        raise
    tasks = report(state).tasks
    verdicts = {task.id: task.verdict for task in tasks}
    if as_json:
        print(
            json.dumps({"verified": True, "run": state.run, "head": state.head, "signer": signer, "verdicts": verdicts})
        )
        return
    values = " Each value agrees with its evidence." * any(task.values for task in tasks)
    print(f"Verified: the signature holds, and no file or event has changed since the artifact was signed.{values}")
    print(f"Run {state.run}, signed by {signer}" + (", the key that you gave to --key." if key else "."))
    for task, verdict in verdicts.items():
        print(f"  {one_line(task)}: {verdict}")
    if not key:
        print("Anyone can make a key. To check who signed, give --key the fingerprint that they have published.")


@app.command()
def log(
    run: Run,
    follow: Annotated[bool, Option("--follow", help="Keep printing new events until the run ends.")] = False,
    as_json: Json = False,
) -> None:
    """Print a run's event log: everything that has happened in it, in order."""
    from relay.fold import fold
    from relay.frontends.cli.progress import describe
    from relay.state import State

    with connect() as client:
        state = State(client.journal.find(run))
        while True:
            for link in client.journal.links(state.run, state.seq, state.head):
                state = fold(state, link)
                print(link.raw.decode() if as_json else describe(link.event), flush=True)
            if not (follow and state.status == "running"):
                return
            time.sleep(0.2)


@app.command()
def replay(run: Run, out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")], at: At = None) -> None:
    """Write a run's artifact again from its event log, byte for byte. Runs no code."""
    from relay.artifact.writer import write_artifact

    with connect() as client:
        state = client.journal.state_at(client.journal.find(run), at)
        write_artifact(client.journal, state, out.resolve())
    print(f"Wrote {out}: {'the finished artifact' if state.seal else f'the artifact as of event {state.seq}'}.")


@app.command()
def export(run: Run, file: Annotated[Path, Argument(metavar="FILE", help="The zip file to write.")]) -> None:
    """Save a whole run as one file, which `relay import` reads on another machine."""
    from relay.operations.export_file import export_run

    with connect() as client:
        export_run(client.journal, client.journal.find(run), file)
    print(f"Wrote {file}.")


@app.command("import")
def import_(file: Annotated[Path, Argument(metavar="FILE", help="A file from `relay export`.")]) -> None:
    """Add an exported run to your own runs, and print its id."""
    from relay.operations.export_file import import_run

    with connect() as client:
        print(import_run(client.journal, file))

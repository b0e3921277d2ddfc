"""Commands with which a person or an outside agent takes part in a run."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from relay.errors import BadInput
from relay.frontends.cli.app import Jobs, Json, Out, Run, app, connect

As = Annotated[
    str | None, Option("--as", metavar="NAME", help="The name under which this is recorded. [default: your login]")
]


@app.command()
def take(run: Run, out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")]) -> None:
    """Copy a run's code, environment and launchers into a folder, for you to edit and hand back with `relay give`."""
    from relay.operations.handback import checkout

    with connect() as client:
        checkout.take(client.journal, client.state(run), out.resolve())
    print(f"Start with {out / checkout.BRIEF}. When you are done: relay give {out} -m REASON")


@app.command("try")
def try_(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder from `relay take`.")],
    experiment: Annotated[
        str | None,
        Argument(metavar="[EXPERIMENT]", help="The one to try. By default, all that `relay give` would run."),
    ] = None,
    timeout: Annotated[float, Option(min=1, metavar="SECONDS", help="The longest that one execution may take.")] = 600,
) -> None:
    """Test the edits in a folder from `relay take`. The code runs in the sandbox, and no value counts for a verdict."""
    from relay.operations.handback import mailbox

    if mailbox.is_served(folder):
        tried = mailbox.ask(folder, experiment, timeout)
    else:
        from relay.operations.handback.preview import try_out
        from relay.operations.handback.submission import taken_state

        with connect() as client:
            tried = try_out(client, taken_state(client.journal, folder), folder.resolve(), experiment, timeout)
    print(tried.text)
    raise typer.Exit(not tried.ok)


@app.command()
def give(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder from `relay take`.")],
    message: Annotated[str, Option("--message", "-m", metavar="REASON", help="What was wrong, and what you changed.")],
    author: As = None,
    out: Out = None,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> None:
    """Hand your edits back to the run. They are reviewed, the experiments run again, and the values are audited."""
    from relay.artifact.writer import check_free
    from relay.frontends.cli import driver
    from relay.operations.handback.submission import handed_back, taken_state

    if not message.strip():
        raise BadInput("Give -m a reason: it goes into the artifact's change record.")
    if out:
        check_free(out.resolve())
    with connect() as client:
        state = taken_state(client.journal, folder)
        change = handed_back(
            client.journal, state, folder.resolve(), author or client.settings.user, message, client.settings
        )
        client.change(state.run, change, basis=state.seq)
        if out:
            client.note_out(state.run, out.resolve())
        driver.attend(client, state.run, jobs, as_json)


@app.command()
def answer(
    run: Run,
    text: Annotated[str, Argument(metavar="ANSWER", help="A choice's number, your own text, or `skip`.")],
    question: Annotated[
        str | None, Option(metavar="ID", help="The question to answer, such as q2. [default: the first that is open]")
    ] = None,
    author: As = None,
    jobs: Jobs = 1,
    as_json: Json = False,
) -> None:
    """Answer a question that a run has asked, and carry the run on. This works on a finished run too."""
    from relay.frontends.cli import driver
    from relay.operations.handback import replies

    with connect() as client:
        state = client.state(run)
        client.change(
            state.run, replies.answer(state, question, text, author or client.settings.user, client.store.blobs)
        )
        driver.attend(client, state.run, jobs, as_json)


@app.command()
def approve(
    run: Run,
    patch: Annotated[str, Argument(metavar="PATCH", help="The id of the repair or choice, as `relay show` gives it.")],
    message: Annotated[str, Option("--message", "-m", metavar="REASON", help="Why it is sound.")] = "",
    author: As = None,
    as_json: Json = False,
) -> None:
    """Vouch for a repair or choice that may change what is measured. Its author cannot do this.

    Until someone does, the tasks that depend on it are inconclusive. A concern that a bot has raised is settled in the
    same way.
    """
    from relay.frontends.cli import driver
    from relay.operations.handback.replies import approval

    with connect() as client:
        state = client.state(run)
        client.change(state.run, approval(state, patch, author or client.settings.user, message))
        driver.attend(client, state.run, 1, as_json)


@app.command()
def judge(
    run: Run,
    about: Annotated[str, Argument(metavar="WHAT", help='Such as "Figure 2", "Table 1", a figure\'s file, or a task.')],
    outcome: Annotated[str, Argument(metavar="matches|differs", help="How it compares with the paper.")],
    message: Annotated[str, Option("--message", "-m", metavar="NOTE", help="What you saw.")] = "",
    author: As = None,
    as_json: Json = False,
) -> None:
    """Record that a figure, or a number checked by hand, matches the paper or differs. No verdict changes."""
    from relay.frontends.cli import driver
    from relay.operations.handback.replies import judgement

    with connect() as client:
        state = client.state(run)
        client.change(state.run, judgement(state, about, outcome, author or client.settings.user, message))
        driver.attend(client, state.run, 1, as_json)

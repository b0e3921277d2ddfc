"""Commands that keep a service up, and the check of this machine."""

import json
import sys
from contextlib import suppress
from typing import Annotated

import typer
from typer import Argument, Option

from relay.errors import BadInput
from relay.frontends.cli.app import Budget, Jobs, Json, Models, Timeout, app, connect, options_from


@app.command()
def bot(
    roles: Annotated[list[str], Argument(metavar="ROLE...", help="The bots to start, such as `runner`, or `all`.")],
    jobs: Jobs = 1,
) -> None:
    """Start bots that take their work from the NATS server at RELAY_NATS_URL, until they are stopped."""
    from relay import settings
    from relay.bot import load_bots
    from relay.frontends.cli import driver

    bots = load_bots(roles)
    if not settings.load().nats_url:
        raise BadInput(
            "`relay bot` needs a NATS server: set RELAY_NATS_URL. On one machine, `relay run` starts the bots itself."
        )
    with connect() as client, suppress(KeyboardInterrupt):
        print(f"Serving {', '.join(bots)}.", file=sys.stderr, flush=True)
        driver.serve(client, bots, jobs)


@app.command()
def view(
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="The port to listen on. 0 takes any free one.")
    ] = 8765,
    host: Annotated[
        str,
        Option(metavar="ADDRESS", help="The address to listen on. One that other machines can reach needs a token."),
    ] = "127.0.0.1",
) -> None:
    """Start the viewer, which shows the runs, their verdicts and their evidence in a browser. It has a JSON API too."""
    from relay.frontends.viewer.server import serve

    with connect() as client, suppress(KeyboardInterrupt):
        serve(client, host, port)


@app.command()
def chat(
    platform: Annotated[str, Argument(metavar="slack|matrix", help="The chat to connect to.")],
    model: Models = None,
    budget_usd: Budget = None,
    timeout: Timeout = None,
    jobs: Annotated[
        int, Option(min=1, metavar="N", help="How many runs may go on at once, if there is no NATS server.")
    ] = 2,
) -> None:
    """Let a team start and follow runs from its chat."""
    from relay.frontends.chat.startup import bridge_for

    options = options_from(models=model, budget_usd=budget_usd, timeout=timeout)
    with connect() as client, suppress(KeyboardInterrupt):
        client.check(options, None)
        bridge_for(platform, client, options, jobs).serve()


@app.command()
def mcp() -> None:
    """Let a coding agent use ReproRelay: an MCP server on standard input and output."""
    from relay.frontends.mcp import serve

    with connect() as client, suppress(KeyboardInterrupt):
        serve(client)


@app.command()
def reindex() -> None:
    """Rebuild the viewer's index from the event logs."""
    from relay.frontends.viewer.index import Index
    from relay.text import count

    with connect() as client:
        print(f"Indexed {count(Index(client.store, client.settings).rebuild(), 'run')}.")


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check that this machine has what a run needs."""
    from relay.frontends.cli.doctor import examine

    checks = examine()
    if as_json:
        print(json.dumps([check._asdict() for check in checks], indent=2))
    else:
        for check in checks:
            print(f"{check.result:8}{check.name}: {check.detail}")
    raise typer.Exit(any(check.result == "failed" for check in checks))

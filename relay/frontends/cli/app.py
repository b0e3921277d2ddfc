"""The `relay` application, the arguments that several commands share, and the checks of what is given for them."""

import os
import re
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from relay.errors import BadInput
from relay.frontends.cli.overview import GroupedCommands

if TYPE_CHECKING:
    from relay.client import Client
    from relay.operations.agent import CodingAgent
    from relay.records import Options

app = typer.Typer(
    help="Turn a paper's repository into an artifact that anyone can run, with a verdict on each published number.",
    cls=GroupedCommands,
    epilog="For a command's options: relay COMMAND --help",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ReproRelay {version('reprorelay')}")
        raise typer.Exit


@app.callback()
def common_options(
    version: Annotated[
        bool, Option("--version", callback=print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class SandboxChoice(StrEnum):
    auto = "auto"
    bubblewrap = "bubblewrap"
    docker = "docker"
    none = "none"


Run = Annotated[str, Argument(metavar="RUN", help="A run's id, or its first few characters. `relay runs` lists them.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
At = Annotated[
    int | None, Option(metavar="N", help="Use the run as it was after event N. `relay log` numbers the events.")
]
Jobs = Annotated[int, Option(min=1, max=256, metavar="N", help="How many executions or other steps may go on at once.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="A new or empty folder for the artifact. [default: NAME-artifact]")
]


Artifact = Annotated[Path, Argument(metavar="ARTIFACT", help="An artifact's folder, or a zip of it.")]
Data = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="A folder of data that the code may read. Its files' hashes are recorded, not the files."
    ),
]
Repeats = Annotated[
    str | None,
    Option(
        metavar="N|auto",
        help="How many times to measure each number. auto: twice, or five times if the two values differ or the "
        "program takes a seed.",
    ),
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="The longest that one execution may take. [default: a day]")
]
AsOf = Annotated[
    datetime | None,
    Option(
        formats=["%Y-%m-%d"],
        metavar="DATE",
        help="Install the packages of this day, written YYYY-MM-DD. [default: when the code last changed]",
    ),
]
Sandbox = Annotated[
    SandboxChoice | None, Option(help="What keeps the study's code away from the rest of this machine. [default: auto]")
]
Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        metavar="[ROLE=]NAME",
        help="A language model to help the bots: a Claude or Gemini model, or openai/NAME. With ROLE=, it helps only "
        "that bot. Can be given several times.",
    ),
]
Budget = Annotated[
    float | None, Option(metavar="X", help="The most that language models may cost, in US dollars. [default: 5]")
]
Method = Annotated[
    str | None, Option(metavar="NAME", help="The method whose rows to take from the paper's tables, or `all`.")
]
Gpus = Annotated[bool, Option("--gpus", help="Run the experiments on NVIDIA GPUs, with CUDA builds of the packages.")]
Offline = Annotated[bool, Option("--offline", help="Never let the code download data.")]
Detach = Annotated[bool, Option("--detach", help="Start the run in the background, print its id, and return at once.")]
Key = Annotated[
    str | None,
    Option(metavar="FINGERPRINT", help="Accept the artifact only if the key with this fingerprint signed it."),
]
Agent = Annotated[
    str | None,
    Option(
        metavar="COMMAND",
        help="A coding agent to work on tasks that stay blocked: claude, codex, gemini, or any command.",
    ),
]
AgentTimeout = Annotated[
    float, Option(min=1, max=1e7, metavar="SECONDS", help="The longest that the agent may work on each try.")
]


def connect() -> "Client":
    """Open the store of runs. A coding agent that a run has started may not."""
    from relay.client import Client
    from relay.operations.handback.mailbox import IN_AGENT

    if os.environ.get(IN_AGENT):
        raise BadInput(
            "An agent that --agent started may only use `relay try .`, in its own folder. "
            "Put answers in fixes.toml; the folder is handed back when you end."
        )
    return Client()


def agent_from(command: str | None, seconds: float, detach: bool = False) -> "CodingAgent | None":
    if command is None:
        return None
    from relay.operations.agent import CodingAgent

    if detach:
        raise BadInput(
            "--agent cannot work in the background. Leave out --detach, or use `relay resume RUN --agent COMMAND`."
        )
    (agent := CodingAgent(command, seconds)).check()
    return agent


def options_from(base: "Options | None" = None, **given: Any) -> "Options":
    """Check the options that were typed, and make a run's options of them. What is not given stays as in `base`."""
    from relay.inputs.published import parse_tolerance
    from relay.records import Options
    from relay.records.base import REPEATS
    from relay.records.roles import THINKING

    given = {name: value for name, value in given.items() if value is not None}
    if not 0 < given.get("timeout", 1) < float("inf"):
        raise BadInput("--timeout must be a number of seconds above 0.")
    check_budget(given.get("budget_usd"))
    if "repeats" in given:
        given["repeats"] = str(given["repeats"]).strip().lower()
        if not re.fullmatch(REPEATS, given["repeats"]):
            raise BadInput("--repeats takes a whole number from 1 to 1000, or auto.")
    if "as_of" in given:
        given["as_of"] = given["as_of"].date()
        if given["as_of"] > date.today():
            raise BadInput(f"--as-of {given['as_of']} is in the future. Give the day on which the code last changed.")
    if "models" in given:
        pairs = (each.rpartition("=") for each in given["models"])
        given["models"] = {role.strip().lower() or "default": name.strip() for role, _, name in pairs}
        if given["models"].keys() - {"default", *THINKING} or not all(given["models"].values()):
            raise BadInput(f"Write --model NAME or --model ROLE=NAME, with one of the roles {', '.join(THINKING)}.")
    if not all(re.fullmatch(r"[A-Za-z0-9][\w-]{0,79}", role, re.ASCII) for role in given.get("also", ())):
        raise BadInput("--also takes the name of an installed bot, in letters, digits, - and _.")
    if "tolerance" in given:
        try:
            given["tolerance"] = parse_tolerance(given["tolerance"])
        except ValueError as error:
            raise BadInput(f"--tolerance cannot be used: {error}.") from None
    if "sandbox" in given:
        given["sandbox"] = given["sandbox"].value
    return Options.model_validate((base or Options()).model_dump() | given)


def check_budget(budget: float | None) -> None:
    if budget is not None and not 0 <= budget < float("inf"):
        raise BadInput("--budget-usd must be an amount of 0 or more.")


def fingerprint(key: str | None) -> str | None:
    """What was given to --key, as 64 lower-case digits."""
    plain = key and key.strip().lower().removeprefix("sha256:")
    if plain is not None and (len(plain) != 64 or plain.strip("0123456789abcdef")):
        raise BadInput("--key takes a signer's fingerprint, the 64 hexadecimal digits that `relay verify` prints.")
    return plain

"""`--agent`: gives a run's blocked tasks and open questions to the user's coding agent, and hands its edits back."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Event
from typing import NamedTuple

from relay.client import Client
from relay.errors import BadInput
from relay.operations.handback import checkout, mailbox, preview, submission
from relay.records import Change
from relay.report import exhibits
from relay.runtime.machine.folders import remove
from relay.runtime.sandbox import Job, Result
from relay.runtime.sandbox.job import Limits
from relay.runtime.sandbox.process import watched
from relay.settings import Settings
from relay.state import State
from relay.text import count, duration, one_line

MAX_ROUNDS = 3
SHORTHANDS = {
    "claude": "BASH_DEFAULT_TIMEOUT_MS=3600000 BASH_MAX_TIMEOUT_MS=3600000 "
    "claude --print --permission-mode acceptEdits --allowedTools 'Bash(relay try:*)'",
    "codex": "codex exec --sandbox workspace-write --skip-git-repo-check -",
    "gemini": "gemini --skip-trust --approval-mode auto_edit --allowed-tools 'run_shell_command(relay try)' "
    "--prompt 'Do what this page asks.'",
}
"""Each reads its job from standard input, edits only its folder, and keeps its own guard on other commands."""


class CodingAgent(NamedTuple):
    """The user's own program, with the user's rights and keys, and no sandbox of ours."""

    command: str
    seconds: float

    @property
    def name(self) -> str:
        """Only the program's name goes on the log, as a command line may hold a key."""
        named = re.match(r"""\s*(?:\w+=(?:"[^"]*"|'[^']*'|\S)*\s+)*(?:\S*/)?([\w.-]+)(?:\s|$)""", self.command)
        return f"the agent {named[1]}" if named else "the agent"

    def check(self) -> None:
        """Raises `BadInput` if the command cannot start, so that this is known before the run and not at its end."""
        if not (program := self.command.strip()):
            raise BadInput(f"--agent needs a command, or one of: {', '.join(SHORTHANDS)}.")
        if program in SHORTHANDS and not shutil.which(program):
            raise BadInput(f"`{program}` is not on PATH. Install it, or give --agent a whole command.")

    def work(
        self, brief: Path, env: Mapping[str, str], settings: Settings, stop: Event, log: Path | None = None
    ) -> Result:
        """Runs it in the brief's folder, with the brief on its input."""
        argv = ["bash", "-c", SHORTHANDS.get(self.command.strip(), self.command)]
        if log:
            argv = ["bash", "-c", 'set -o pipefail; "$@" 2>&1 | tee "$0"', str(log), *argv]
        with brief.open() as page:
            job = Job([], brief.parent, self.seconds)
            inherited = {name: value for name, value in os.environ.items() if name != "RELAY_SIGNING_KEY"}
            return watched(argv, inherited | dict(env), job, Limits.of(settings), stop, stdin=page)


class NoChange(Exception):
    """Why a round left the run as it was."""


def needs_help(state: State) -> bool:
    """Whether something is blocked or has failed. `limited` does not count, since no edit adds time or memory."""
    failed = any(each.status == "failed" for each in exhibits.programs(state))
    is_stuck = failed or any(block.verdict == "blocked" for block in state.blocks.values())
    return is_stuck and state.status in ("finished", "waiting") and not state.only_measures


def delegate(
    client: Client,
    run: str,
    agent: CodingAgent,
    carry_on: Callable[[], object],
    tell: Callable[[str], None],
    stop: Event,
) -> str | None:
    """Gives the run to the agent, for up to `MAX_ROUNDS`. If the last round changed nothing, returns why.

    `carry_on` sees the run through after each hand-back.
    """
    logs = client.settings.home / "agents" / run
    for number in range(1, MAX_ROUNDS + 1):
        if not needs_help(state := client.journal.state(run)):
            break
        logs.mkdir(parents=True, exist_ok=True)
        log = logs / f"round{len(list(logs.iterdir())) + 1}.log"
        tell(f"Round {number} of at most {MAX_ROUNDS}: {agent.name} takes over. Its output is kept in {log}.")
        try:
            change = one_round(client, state, agent, log, tell, stop)
        except (NoChange, BadInput) as why:
            tell(said := f"{why} The run is as it was; the agent's output is in {log}.")
            return said
        tell(f"The agent handed back: {one_line(change.reason, 400)}")
        carry_on()
    else:
        if needs_help(state := client.journal.state(run)):
            advice = f"To edit it yourself, use `relay take {run} --out DIR`."
            tell(f"After {count(MAX_ROUNDS, 'round')} the run still needs help. {advice}")
    return None


def one_round(
    client: Client, state: State, agent: CodingAgent, log: Path, tell: Callable[[str], None], stop: Event
) -> Change:
    """Lets the agent edit a new folder, and hands it back. A folder whose edits are not on the log is kept."""
    folder = Path(tempfile.mkdtemp(prefix=f"relay-{state.run}-")).resolve()
    checkout.take(client.journal, state, folder, blind=True)
    try:
        result = run_agent(client, state, agent, folder, log, stop)
    except BaseException:
        tell(f"The agent's folder is kept: {folder}. To hand its edits back, use `relay give` on it.")
        raise
    finally:
        remove(folder / ".work")
    problem = "" if result.ok else failure_message(agent, result)
    try:
        change = submission.handed_back(client.journal, state, folder, agent.name, "", client.settings)
        change = change.model_copy(update={"by_agent": True, "reason": change.reason or "It gave no reason."})
        if any(edits_of(each) == edits_of(change) for each in state.changes[-1:]):
            raise submission.Unchanged(folder, change.reason)
        if not problem:
            client.change(state.run, change, basis=state.seq)
            remove(folder)
            return change
    except submission.Unchanged as error:
        remove(folder)
        why = f' It says: "{one_line(error.reason, 1000)}"' * bool(error.reason)
        raise NoChange(problem or f"The agent changed nothing.{why}") from None
    except BadInput as error:
        problem = problem or f"The agent's edits were refused: {error}"
    raise NoChange(f"{problem} Its folder is kept: {folder}.")


def edits_of(change: Change) -> dict[str, object]:
    return change.model_dump(exclude={"reason", "retried"})


def run_agent(client: Client, state: State, agent: CodingAgent, folder: Path, log: Path, stop: Event) -> Result:
    """Runs the agent, and serves its `relay try` here, since its own sandbox may not allow ours or the store."""

    def try_for_it(experiment: str | None, seconds: float, ended: Event) -> mailbox.Tried:
        return preview.try_out(client, state, folder, experiment, seconds, ended)

    with mailbox.serving(folder, try_for_it):
        (programs := folder / ".work/bin").mkdir()  # HANDOFF.md names it too, as a login shell forgets PATH
        (programs / "relay").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m relay "$@"\n')
        (programs / "relay").chmod(0o755)
        env = {"PATH": f"{programs}:{os.environ.get('PATH', os.defpath)}", mailbox.IN_AGENT: state.run}
        return agent.work(folder / checkout.BRIEF, env, client.settings, stop, log)


def failure_message(agent: CodingAgent, result: Result) -> str:
    if result.ending == "timeout":
        return f"The agent was stopped after {duration(agent.seconds)}; --agent-timeout gives it longer."
    last = one_line(result.tail.strip().rpartition("\n")[2], 300)
    return f"The agent failed. {result}" + f" Its last line: {last}" * bool(last)

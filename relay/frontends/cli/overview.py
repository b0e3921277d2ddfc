"""The help: the commands, grouped by what a person is doing, and each command's arguments and options."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

GROUPS = {
    "Start here": {
        "run": "Rerun a repository's code and check its published numbers.",
        "reproduce": "Rerun an artifact and see whether you get the same values.",
        "view": "Browse the runs, their verdicts and evidence in a browser.",
        "answer": "Answer a question that a run has asked, and carry it on.",
    },
    "Before a run": {
        "doctor": "Check that this machine has what a run needs.",
        "tasks": "List the numbers in a paper's tables, as a file to edit.",
    },
    "Follow and control runs": {
        "runs": "List the runs, newest first.",
        "show": "Print a run's verdicts and what to do next.",
        "log": "Print a run's event log.",
        "resume": "Carry on a run that stopped, and write its artifact.",
        "cancel": "Stop a run for good.",
        "fork": "Start a new run from an earlier moment of another.",
    },
    "Help a run that is blocked or inconclusive": {
        "take": "Copy a run's code and launchers into a folder, to edit.",
        "try": "Test the edits in that folder, without changing the run.",
        "give": "Hand the edits back, and carry the run on.",
        "approve": "Vouch for someone else's repair or choice.",
        "judge": "Record whether a figure or a number matches the paper.",
    },
    "Share and publish": {
        "verify": "Check that an artifact is unchanged, without running it.",
        "deposit": "Zip an artifact for Zenodo, with its authors and licence.",
        "keygen": "Print a new key for signing artifacts.",
        "replay": "Write a run's artifact again, from its event log.",
        "export": "Save a whole run as one file.",
        "import": "Add a run from such a file to your own.",
    },
    "Work with many papers, or with agents": {
        "batch": "Check each paper of a list.",
        "mcp": "Let a coding agent use ReproRelay, as an MCP server.",
        "evaluate": "Measure how much artifacts help an agent to rerun a study.",
    },
    "Serve a team": {
        "up": "Start everything: a NATS server, the bots and the viewer.",
        "init": "Prepare a NATS server of your own to hold runs.",
        "bot": "Start some of the bots on this machine, connected to NATS.",
        "workers": "List the connected workers, and the turns that wait for one.",
        "chat": "Let a team start and follow runs in Slack or Matrix.",
    },
    "Look after what is stored": {
        "gc": "Free disk space. Runs and their evidence stay.",
        "backup": "Copy every new or changed run to a folder.",
        "restore": "Bring back the runs in such a folder.",
        "reindex": "Rebuild the viewer's index from the event logs.",
    },
}


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, summaries in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])


class PlainCommand(TyperCommand):
    """Its help leaves out typer's notation for types and ranges, such as `{RUN}`, `<str>` and `1<=x<=256`."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(each.metavar) for each in self.params if each.param_type_name == "argument")]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            if record := each.get_help_record(ctx):
                name = str(each.metavar) if each.param_type_name == "argument" else re.sub("[<>]", "", record[0])
                text = re.sub(r"; \S*x[<>]=[\d.]+| (?= \[)", "", record[1])
                sections.setdefault(f"{each.param_type_name.title()}s", []).append((name, text))
        for title, rows in sorted(sections.items()):
            with formatter.section(title):
                formatter.write_dl(rows)

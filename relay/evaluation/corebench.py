"""CORE-Bench's format: `task.txt` beside `capsule-N/` in, and `report.json` out."""

import ast
import json
import re
from contextlib import suppress
from pathlib import Path

from relay.client import Client
from relay.errors import BadInput
from relay.inputs.tasks import as_toml
from relay.machine.scratch import scratch
from relay.records import Options
from relay.report import Report
from relay.text import decode

TASK, REPORT = "task.txt", "report.json"
QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
LIST = re.compile(rf"\[\s*{QUOTED}(?:\s*,\s*{QUOTED})*[\s,]*\]")
SCRIPT = re.compile(r"[\w./-]+\.(?:py|[Rr]|sh|ipynb)\b")
ASKING = re.compile(r"(?i)^(?:from [^,]*,\s*)?(?:please )?(?:report|what (?:is|was|are|were)|give|state)\s+(?:the\s+)?")
NO_NUMBER = re.compile(r"(?i)^fig\b|\b(?:which|name of|names of|label|title|colou?r|list)\b")
"""A question about a picture, or one that asks for words. The runner reads only numbers."""


def questions_in(text: str) -> tuple[list[str], str]:
    """The questions exactly as written, and the prose before them. They stand in a list, or one a line."""
    for found in reversed(list(LIST.finditer(text))):
        with suppress(SyntaxError, ValueError):
            return list(dict.fromkeys(ast.literal_eval(found[0]))), text[: found.start()]
    lines = [re.sub(r"^\s*(?:[-*]|\d+[.)])\s+", "", line).strip() for line in text.splitlines()]
    asked = [line for line in lines if ASKING.match(line) or line.endswith("?") or line.startswith("fig ")]
    return list(dict.fromkeys(asked)), "\n".join(line for line in lines if line not in asked)


def read_task(folder: Path) -> tuple[Path, list[str], list[dict[str, str]]]:
    """The capsule, the questions, and a task for each that a number can answer."""
    capsules = [each for each in folder.glob("capsule*") if each.is_dir()]
    questions, prose = questions_in(decode((folder / TASK).read_bytes()[: 1 << 20]))
    if len(capsules) != 1 or not questions:
        lack = "no question in its task.txt" if len(capsules) == 1 else f"{len(capsules)} capsule-N folders, not one"
        raise BadInput(f"{folder} has {lack}.")
    if (folder / REPORT).exists():
        raise BadInput(f"{folder / REPORT} exists, and will not be overwritten. Move it away.")
    scripts = [name for name in dict.fromkeys(SCRIPT.findall(prose)) if (capsules[0] / "code" / name).is_file()]
    runners = {"py": "python -u", "r": "Rscript", "sh": "bash", "ipynb": "notebook"}
    steps = [f"{runners[name.rpartition('.')[2].lower()]} ./{name}" for name in scripts]
    how = {"command": "\n".join(["mkdir -p results", "cd code", *steps])} if steps else {}
    tasks = [
        {"id": f"q{number}", "metric": ASKING.sub("", question.strip()).rstrip(".? ") or question} | how
        for number, question in enumerate(questions, 1)
        if question.strip() and not NO_NUMBER.search(question)
    ]
    return capsules[0], questions, tasks


def answer(client: Client, folder: Path, options: Options, out: Path) -> tuple[dict[str, float | None], Report | None]:
    """Only a value that the runner measured and the audit passed is an answer. Any other question gets null."""
    capsule, questions, tasks = read_task(folder)
    report, values = None, {}
    if tasks:
        with scratch(client.settings.cache) as work:
            (work / "tasks.toml").write_text(as_toml(tasks), "utf-8")
            run = client.submit(str(capsule), options, tasks=work / "tasks.toml", out=out)
        report = client.wait(run)
        values = {task.id: task.mean for task in report.tasks if task.verdict == "measured"}
    answers = {question: values.get(f"q{number}") for number, question in enumerate(questions, 1)}
    (folder / REPORT).write_text(json.dumps(answers, indent=1) + "\n")
    return answers, report

"""CORE-Bench's format: `task.txt` beside `capsule-N/` in, and `report.json` out."""

import ast
import json
import re
import shlex
from collections import Counter
from contextlib import suppress
from pathlib import Path

from relay.client import Client
from relay.errors import BadInput
from relay.inputs.tasks import as_toml
from relay.records import Options
from relay.report import Report
from relay.runtime.machine.scratch import scratch
from relay.text import decode

TASK, REPORT = "task.txt", "report.json"
QUOTED = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
LIST = re.compile(rf"\[\s*{QUOTED}(?:\s*,\s*{QUOTED})*[\s,]*\]")
FORM = re.compile(rf"\{{(?:\s*{QUOTED}\s*:\s*(?:null|None|\"\"|'')[\s,]*+)+\}}")
"""The report, with its answers still to be filled in."""
RUNNERS = {".py": "python -u", ".r": "Rscript", ".sh": "bash", ".ipynb": "notebook"}
RUNNERS |= dict.fromkeys((".rmd", ".qmd", ".rnw"), "knit")
ASKING = re.compile(r"(?i)^(?:from [^,]*,\s*)?(?:please )?(?:report|what (?:is|was|are|were)|give|state)\s+(?:the\s+)?")
NO_NUMBER = re.compile(r"(?i)^fig\b|\b(?:which|name of|names of|label|title|colou?r|list)\b")
"""A question about a picture, or one that asks for words. The runner reads only numbers."""


def questions_in(text: str) -> tuple[list[str], str]:
    """The questions exactly as written, and the prose before them. They stand in a list, a form, or one a line."""
    for found in FORM.finditer(text):
        with suppress(SyntaxError, ValueError):
            return [key for key in map(ast.literal_eval, re.findall(QUOTED, found[0])) if key], text[: found.start()]
    for found in reversed(list(LIST.finditer(text))):
        with suppress(SyntaxError, ValueError):
            return list(dict.fromkeys(ast.literal_eval(found[0]))), text[: found.start()]
    lines = [re.sub(r"^\s*(?:[-*]|\d+[.)])\s+", "", line).strip() for line in text.splitlines()]
    asked = [line for line in lines if ASKING.match(line) or line.endswith("?") or line.startswith("fig ")]
    return list(dict.fromkeys(asked)), "\n".join(line for line in lines if line not in asked)


def command_in(text: str, programs: list[Path]) -> dict[str, str]:
    """Runs the programs that the text names, in its order. A name stands for its path if no other program has it."""
    namesakes = Counter(path.name for path in programs)
    known = {path.name: path for path in programs if namesakes[path.name] == 1} | {str(path): path for path in programs}
    names = "|".join(map(re.escape, sorted((name for name in known if name in text), key=len, reverse=True)))
    named = dict.fromkeys(known[name] for name in re.findall(rf"(?<![\w-])(?:{names})(?![\w-])", text) if name)
    steps = [f"{RUNNERS[path.suffix.lower()]} {shlex.quote(f'./{path}')}" for path in named]
    return {"command": "\n".join(["mkdir -p results", "cd code", *steps])} if steps else {}


def read_task(folder: Path) -> tuple[Path, list[str], list[dict[str, str]]]:
    """The capsule, the questions, and a task for each that a number can answer."""
    capsules = [each for each in folder.glob("capsule*") if each.is_dir()]
    questions, prose = questions_in(decode((folder / TASK).read_bytes()[: 1 << 20]))
    if len(capsules) != 1 or not questions:
        lacks = {0: "no capsule-N folder", 1: "no question in its task.txt"}
        lack = lacks.get(len(capsules), f"{len(capsules)} capsule-N folders, not one")
        raise BadInput(f"{folder} has {lack}. Give a CORE-Bench task's folder.")
    if (folder / REPORT).exists():
        raise BadInput(f"{folder / REPORT} exists, and will not be overwritten. Move it away.")
    code = capsules[0] / "code"
    programs = [path.relative_to(code) for path in code.rglob("*") if path.suffix.lower() in RUNNERS and path.is_file()]
    asked_for = command_in(prose, programs)
    tasks = [
        {"id": f"q{number}", "metric": ASKING.sub("", question.strip()).rstrip(".? ") or question}
        | (asked_for or command_in(question, programs))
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
    # CORE-Bench's scorer stops at the first null in place of a number, so the answers go before those.
    nulls_last = dict(sorted(answers.items(), key=lambda each: each[1] is None))
    (folder / REPORT).write_text(json.dumps(nulls_last, indent=1) + "\n")
    return answers, report

"""Parses a message that asks for a run. It may only name hosts that the operator has allowed."""

import re
from datetime import date
from typing import NamedTuple
from urllib.parse import urlsplit

from relay.errors import BadInput
from relay.inputs.papers.loader import ARXIV
from relay.records import Options

TASKS = (".toml", ".csv", ".tsv")
OPTIONS = ("ref", "method", "as-of", "repeats", "paper", "tasks")


class Order(NamedTuple):
    source: str
    paper: str | None
    tasks: str | None
    ref: str | None
    options: Options


def allowed(word: str, hosts: list[str]) -> str:
    try:
        url = urlsplit(word)
        fine = url.scheme == "https" and url.hostname in hosts and not re.search(r"[@\\]", url.netloc)
    except ValueError:
        fine = False
    if not fine:
        raise BadInput(f"From chat, a repository or a file must be an https URL on one of: {', '.join(hosts)}.")
    return word


def parse_order(text: str, hosts: list[str], base: Options) -> Order:
    # Chat programs turn two hyphens into a dash, and straight quotes into curly ones.
    text = re.sub(r"(?<!\S)[–—](?=\w)", "--", re.sub("[“”]", '"', text))
    flag = re.compile(r"""(?<!\S)--([\w-]+)(?:[= ]+("[^"]*"|(?!--)\S+))?""")
    given = {name.lower(): value.strip('"') for name, value in flag.findall(text)}
    if unknown := [name for name in given if name not in OPTIONS]:
        raise BadInput(
            f"--{unknown[0]} cannot be set from chat. These can: {', '.join(f'--{each}' for each in OPTIONS)}."
        )
    words = [word.strip("<>()`,;").rstrip(".") for word in flag.sub("", text).split()]
    places = [word for word in words if re.match(r"\w+://|[.~]*/|\w+@[\w.]+:", word) or ARXIV.fullmatch(word)]
    if not places:
        raise BadInput(
            "Give me a repository's https URL, and a paper or a tasks file, linked or attached. Or say `help`."
        )
    source = next(
        (each for each in places if not ARXIV.fullmatch(each) and not each.lower().endswith((*TASKS, ".pdf"))), ""
    )
    others = [each for each in places if each != source]
    tasks = given.get("tasks") or next((each for each in others if each.lower().endswith(TASKS)), None)
    paper = given.get("paper") or next((each for each in others if each != tasks), None)
    arxiv = ARXIV.fullmatch(paper or "")
    try:
        as_of = date.fromisoformat(given["as-of"]) if "as-of" in given else None
        repeats = "auto" if (asked := given.get("repeats", str(base.repeats))).lower() == "auto" else int(asked)
    except ValueError:
        raise BadInput("Write --as-of like 2019-06-01, and --repeats as a whole number or auto.") from None
    if isinstance(repeats, int) and not 1 <= repeats <= 100:
        raise BadInput("From chat, --repeats goes from 1 to 100.")
    return Order(
        allowed(source, hosts),
        f"arXiv:{arxiv[1]}" if arxiv else paper and allowed(paper, hosts),
        tasks and allowed(tasks, hosts),
        given.get("ref"),
        base.model_copy(update={"as_of": as_of, "repeats": repeats, "method": given.get("method"), "ask": True}),
    )

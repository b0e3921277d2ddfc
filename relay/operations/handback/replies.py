"""Makes a `Change` of a person's answer, approval or judgement, or of a request to ask a model again."""

import re
from pathlib import Path
from typing import Literal

from relay.blobs import Blobs
from relay.errors import BadInput
from relay.inputs.source import pin_data
from relay.inputs.tasks import parse_task
from relay.records import Change, Judgement
from relay.report import report
from relay.report.exhibits import basis_of
from relay.state import State
from relay.text import one_line

OUTCOMES: dict[str, Literal["matches", "differs"]] = {"matches": "matches", "differs": "differs"}
HOW = ("command", "pattern", "occurrence", "file", "key", "printed_as")
"""The fields of a task that may be given later. The others say what it measures."""


def checked_fields(task: str, fields: dict[str, object]) -> dict[str, str]:
    """A task's new fields, as text. Raises `BadInput` for one that is wrong, or that may not be given later."""
    if fixed := [key for key in fields if key not in HOW]:
        raise BadInput(f"`{fixed[0]}` of {task} cannot be changed. You can set only: {', '.join(HOW)}.")
    try:
        parsed, _ = parse_task({"metric": "any"} | fields, 1)
    except ValueError as error:
        raise BadInput(f"{task}: {error}.") from None
    return {key: str(value) for key, value in parsed.model_dump(include=set(HOW), exclude_none=True).items()}


def answer(state: State, name: str | None, text: str, author: str, blobs: Blobs, local: bool = True) -> Change:
    """The change that answers a question. `local` says that the author may name this machine's folders."""
    open, text = state.unanswered, text.strip()
    name = name or next(iter(open), None)
    if name not in open:
        which = f"Name one of: {', '.join(open)}." if open else "It has no open question."
        raise BadInput(f"Run {state.run} does not wait for {name or 'an answer'}. {which}")
    question, tasks = open[name]
    change = Change(kind="answer", author=author, reason=text, question=name, retried=tasks)
    labels = list(question.choices)
    if text.lower() == "skip":
        return change.model_copy(update={"retried": ()})
    if question.fills == "budget":
        if not (amount := re.fullmatch(r"\$?\s*(\d{1,6}(?:[.,]\d\d?)?)\s*(\$|usd|dollars)?", text.lower())):
            raise BadInput("Answer with an amount in dollars, such as 10, or with `skip`.")
        return change.model_copy(update={"budget_usd": float(amount[1].replace(",", "."))})
    if question.fills == "data":
        if not local or not text:
            raise BadInput(
                "Give the data folder's path with `relay answer`, on the bots' own machine. Or answer `skip`."
            )
        return change.model_copy(update={"data": pin_data(Path(text).expanduser(), blobs)})
    if not text or (text.isdecimal() and (labels or question.fills != "note")):
        if not 1 <= int(text or 0) <= len(labels):
            choices = f"a number from 1 to {len(labels)}, " if labels else ""
            raise BadInput(f"Answer with {choices}a {question.fills}, or `skip`.")
        text = labels[int(text) - 1]
    if question.fills == "note":
        return change.model_copy(update={"reason": one_line(text, 2000)})
    given = question.choices.get(text, {question.fills: text.strip("`")})
    blocks = [state.blocks[task] for task in tasks if task in state.blocks]
    return change.model_copy(
        update={
            "reason": text,
            "fields": {task: checked_fields(task, dict(given)) for task in tasks},
            "rules": {block.task: block.rules[text] for block in blocks if text in block.rules},
        }
    )


def approval(state: State, patch: str, author: str, reason: str) -> Change:
    known = state.approvable
    name = next((each for each in (patch, f"patch-{patch}", f"doubt-{patch}") if each in known), None)
    if name is None:
        which = f"Name one of: {', '.join(known)}." if known else "It has nothing to approve."
        raise BadInput(f"Run {state.run} has no repair or choice called {patch}. {which}")
    return Change(kind="approve", author=author, reason=reason or f"Approved {name}.", approves=(name,))


def another_try(state: State, author: str, budget: float | None) -> Change | None:
    """The change with which `relay resume` sets a new budget, or asks again a model that could not be reached."""
    if state.status == "running" and budget is not None:
        return Change(kind="resume", author=author, reason="A new budget.", budget_usd=budget)
    if state.status == "running" or not state.outages or state.request.original:
        return None
    retried = tuple(task for task, block in state.blocks.items() if block.retry)
    return Change(kind="resume", author=author, reason="Ask the model again.", retried=retried, budget_usd=budget)


def another_model(state: State, author: str, given: dict[str, str], budget: float | None) -> Change:
    """The change that retries each blocked task with new models. A `default` replaces all, a role only its own."""
    if state.request.original:
        raise BadInput(f"Run {state.run} reproduces an artifact. For another model, use `relay reproduce --model`.")
    options = state.request.options
    models = dict(given) if "default" in given else options.models | given
    for role in ("auditor", "reviewer"):
        # Otherwise one could try models until one finds nothing.
        own = options.model_for(role) or ""
        ends = {call.conversation: call.stop for call in state.calls if (call.role, call.model) == (role, own)}
        if set(ends.values()) == {"done"} and models.get(role, models.get("default")) != own:
            if role in given:
                raise BadInput(
                    f"{own} has answered as this run's {role}, so it cannot be replaced. "
                    "To ask another model, use `relay fork`."
                )
            models[role] = own
    reason = f"Ask {', '.join(dict.fromkeys(given.values()))}."
    return Change(
        kind="resume", author=author, reason=reason, retried=tuple(state.blocks), budget_usd=budget, models=models
    )


def judgement(state: State, about: str, outcome: str, author: str, note: str) -> Change:
    """The change for `relay judge`. `about` is a task's id, a figure's file, or a table's or figure's name."""
    summary, wanted = report(state), plain_name(about)
    if not (seen := OUTCOMES.get(outcome.strip().lower())):
        raise BadInput(f"Say `matches` or `differs`, and not {outcome!r}.")
    shown = [each for each in summary.exhibits if wanted in map(plain_name, (each.name, each.name.partition(",")[0]))]
    names = {name for each in shown for name in (*each.tasks, *each.figures)} or {about}
    bases = {each.id: basis_of(each.values) for each in summary.tasks if each.id in names}
    bases |= {each.path: each.sha256 for each in summary.figures if {each.path, each.name} & names}
    if not bases and shown:
        raise BadInput(f"It is not known which output file is {shown[0].name}. Name the file that you looked at.")
    if not bases:
        known = [*(each.name for each in summary.exhibits), *(each.id for each in summary.tasks)]
        which = f"Name one such as: {'; '.join(known[:12])}." if known else "It has no table, figure or task yet."
        raise BadInput(f"Run {state.run} has no {about!r}. {which}")
    return Change(
        kind="judge",
        author=author,
        reason=f"{one_line(about)} {seen}. {one_line(note, 1000)}".strip(),
        notes=one_line(note, 1000),
        judgements=tuple(Judgement(about=name, outcome=seen, basis=basis) for name, basis in bases.items()),
    )


def plain_name(name: str) -> str:
    return re.sub(r"^(fig|tab)(?:ure|le)?\.?\s*(?=\w+$)", r"\1", name.strip().lower())

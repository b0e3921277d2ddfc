"""Words the questions and their choices. Tasks that one answer settles share one question."""

import re
from collections.abc import Callable, Mapping

from bots.planner.catalogue.reading import Reading
from bots.planner.decision import Ask, Offer
from bots.planner.task_fields import Wanted
from bots.routing import ANSWER
from relay.records import Block, Question, Task
from relay.text import first_few, one_line

NEXT_STEP = "Answer the question with `relay answer RUN`, or give the task a `{}`."
PARTS: tuple[Callable[[Reading], object], ...] = (lambda each: each.line, lambda each: each.heading[0])
"""What several tasks' numbers may stand in together: a row, or a section."""


def blocks_for(tasks: Mapping[str, Task], asks: Mapping[str, Ask]) -> tuple[Block, ...]:
    blocks = [
        Block(task=task, reason=ask.reason, next_step=ANSWER, question=ask.question)
        for task, ask in asks.items()
        if ask.question
    ]
    for group in together(tasks, {task: ask for task, ask in asks.items() if not ask.question}):
        first, members = asks[group[0]], [asks[task] for task in group]
        labels = [label(offers, first) for offers in zip(*(each.offers for each in members), strict=True)]
        labels = [f"{text} ({at + 1})" if labels.count(text) > 1 else text for at, text in enumerate(labels)]
        fields = [
            {} if offer.rule and offer.candidate == first.home else {"command": offer.candidate.text}
            for offer in first.offers
        ]
        question = Question(
            text=wording([tasks[task] for task in group], first),
            fills="command" if is_about_commands(first) else "pattern",
            choices=dict(zip(labels, fields, strict=True)),
        )
        for task, ask in zip(group, members, strict=True):
            rules = {
                text: offer.rule.model_copy(update={"located_by": "person"})
                for text, offer in zip(labels, ask.offers, strict=True)
                if offer.rule
            }
            next_step = ask.next_step or NEXT_STEP.format(question.fills)
            blocks.append(Block(task=task, reason=ask.reason, next_step=next_step, question=question, rules=rules))
    return tuple(blocks)


def is_about_commands(ask: Ask) -> bool:
    return ask.home is None or ask.tied or (bool(ask.offers) and not any(each.reading for each in ask.offers))


def together(tasks: Mapping[str, Task], asks: Mapping[str, Ask]) -> list[list[str]]:
    """Tasks that differ only in their quantity share a choice of rows or sections, if each has its own number there."""
    found: list[list[str]] = []
    left = list(asks)
    for part in PARTS:
        groups: dict[object, list[str]] = {}
        for task in left:
            ask, wanted = asks[task], Wanted.of(tasks[task])
            offers = tuple(
                (each.candidate.text, each.reading and (each.reading.file, part(each.reading))) for each in ask.offers
            )
            if not any(each.reading for each in ask.offers):
                key: object = (offers, ask.reason) if is_about_commands(ask) else task
            elif len(set(offers)) == len(offers):
                remarks = tuple(each.remark for each in ask.offers)
                key = offers, remarks, ask.home and ask.home.text, wanted.names, wanted.dataset, str(wanted.settings)
            else:
                key = task
            groups.setdefault(key, []).append(task)
        shared = [group for group in groups.values() if len(group) > 1 and are_apart([asks[task] for task in group])]
        settled = {task for group in shared for task in group}
        found, left = found + shared, [task for task in left if task not in settled]
    order = {task: at for at, task in enumerate(asks)}
    return sorted([*found, *([task] for task in left)], key=lambda group: order[group[0]])


def are_apart(asks: list[Ask]) -> bool:
    readings = [each.reading for ask in asks for each in ask.offers if each.reading]
    return len(set(readings)) == len(readings)


def wording(tasks: list[Task], ask: Ask) -> str:
    names = list(dict.fromkeys(f'"{task.metric}"' + f" on {task.dataset}" * bool(task.dataset) for task in tasks))
    named = first_few(names, 3)
    if is_about_commands(ask):
        return f"Which command gives {named}?"
    if not ask.offers:
        return f"Which regular expression finds {named}, with one group around the number?"
    return f"Which {'number is' if len(tasks) == 1 else 'numbers are'} {named}?"


def label(offers: tuple[Offer, ...], ask: Ask) -> str:
    """One choice, as it is for each of the tasks."""
    first, readings = offers[0], [each.reading for each in offers if each.reading]
    if not readings:
        return first.candidate.text
    reading = readings[0]
    lines = " / ".join(list(dict.fromkeys(one_line(each.source, 160) for each in readings))[:3])
    is_one_of_several = "." in reading.text and len(re.findall(r"\d\.\d", reading.source)) > 1
    is_plain = len(readings) > 1 or (reading.source.rstrip(" %.").endswith(reading.text) and not is_one_of_several)
    number = reading.text + "%" * (f"{reading.text}%" in reading.source)
    heading = one_line(reading.heading[1], 60)
    about = [
        first.remark,
        f'under "{heading}"'
        * bool(heading and len({each.reading and each.reading.heading for each in ask.offers}) > 1),
        reading.place,
        f"from {first.candidate.text}" * any(each.candidate != first.candidate for each in ask.offers),
    ]
    return f"{'' if is_plain else f'{number} in: '}{lines}  [{'; '.join(filter(None, about))}]"

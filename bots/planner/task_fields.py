"""A task, parsed into the fields that a number of the output has too."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bots.planner.catalogue.line_filter import NamedNumbers
from bots.planner.terms import (
    BROAD,
    COUNTERS,
    FILLER,
    MARKS,
    METRICS,
    PREPOSITIONS,
    SPLITS,
    STATISTICS,
    Terms,
    as_written,
    bare,
    is_number,
    names_in,
    terms,
)
from relay.records import Task

BEST_VALIDATION = re.compile(
    r"(?i)(?:best|highest|lowest|selected (?:on|by)|chosen (?:on|by))[- ](?:the )?(?:val\w*|dev)"
    r"(?: (?:accuracy|loss|\w*score))?"
)
SETTING = re.compile(
    r"(?<![\w.])(?:([^\W\d]\w*)\s*(?:=|:| of | )\s*(-?\d+(?:\.\d+)?(?:e-?\d+)?)(?![\w.]*\d|-[a-z])"
    r"|(?!(?:19[5-9]\d|20(?!00|48)[0-4]\d)\b)(\d+(?:\.\d+)?)%?[- ]([^\W\d]\w*))"
)
SPREADS = frozenset({"std", "sem"})


@dataclass(frozen=True)
class Wanted:
    """The number that a task asks for."""

    task: Task
    words: Terms
    """All that the task says of the value, in order."""
    quantity: str
    """A known metric, or else the last word of what is measured."""
    marks: frozenset[str]
    """Such as "adjusted", "std" or "@5"."""
    split: str | None
    statistic: str | None
    """None if the task does not say."""
    dataset: Terms
    names: Terms
    """Its other words: the method, the condition, the row."""
    settings: dict[str, str]
    """Such as k=5, or 5-shot."""
    at_best_validation: bool

    @property
    def is_metric(self) -> bool:
        return self.quantity in METRICS

    @property
    def kind(self) -> Terms:
        """The words that say which quantity of its name it is: the "Sharpe" of "Sharpe ratio"."""
        name = name_in(self.task.metric)
        return () if self.is_metric else tuple(word for word in name if word in self.names)

    def quote(self, term: str) -> str:
        """One of its terms as the task spells it, in quotation marks."""
        return f'"{as_written(term, self.task.metric, self.task.dataset, self.task.settings)}"'

    @classmethod
    def of(cls, task: Task) -> "Wanted":
        said = f"{task.metric}, {task.settings or ''}"
        at_best = bool(BEST_VALIDATION.search(said)) and "test" in terms(said)
        metric = BEST_VALIDATION.sub("", task.metric) if at_best else task.metric
        words, quantity = terms(metric), quantity_of(metric)
        splits = [word for word in words if word in SPLITS]
        # "Test accuracy with 20 training labels" is about the first.
        dataset = tuple(word for word in bare(task.dataset) if word not in SPLITS)
        splits += [word for word in terms(task.dataset) if word in SPLITS]
        own: str | None = task.statistic if task.statistic != "mean" and task.seeds == 1 else None
        statistic = own or next((word for word in words if word in STATISTICS), None)
        settings = dict(settings_in(said))
        counts = {number for name, number in settings.items() if name.rstrip("s") in COUNTERS}
        return cls(
            task=task,
            words=(*words, *dataset),
            quantity=quantity,
            marks=marks_in((*words, *filter(None, [own]))),
            split=next(iter(splits), None),
            statistic=None if statistic == "std" else statistic,
            dataset=dataset,
            names=tuple(
                word
                for word in names_in(words)
                if word != quantity and word[0] != "@" and word not in counts and word not in dataset
            ),
            settings=settings,
            at_best_validation=at_best,
        )


def numbers_named_by(tasks: Iterable[Wanted]) -> NamedNumbers:
    counts, others = set[float](), set[float]()
    for each in tasks:
        for name, number in each.settings.items():
            (counts if name in COUNTERS else others).add(abs(float(number)))
        others.update(map(float, filter(is_number, (*each.words, *terms(each.task.settings)))))
    return NamedNumbers(frozenset(counts), frozenset(others))


def marks_in(words: Terms) -> frozenset[str]:
    return frozenset(word for word in words if word in MARKS or (word[0] == "@" and word != "@1"))


def name_in(metric: str) -> list[str]:
    """The name ends at a comma or a preposition: "RMSE of the loss model" is no loss."""
    name: list[str] = []
    for word in terms(re.split(r"[,;]|(?<=\w) \(", metric)[0]):
        if word in PREPOSITIONS and set(name) - MARKS:
            break
        if word not in FILLER | SPLITS | STATISTICS | COUNTERS and not is_number(word) and word[0] != "@":
            name.append(word)
    return name


def quantity_of(metric: str) -> str:
    name, every = name_in(metric), terms(metric)
    known = [word for word in name if word in METRICS]
    if not set(known) - BROAD:  # "error (RMSE)", or "GCN, accuracy"
        rest = (each for part in re.split(r"[,;(]", metric)[1:] for each in terms(part) if each in METRICS - BROAD)
        known = [*rest][:1] or known
    if not known and not any(word in PREPOSITIONS for word in every):
        known = [word for word in every if word in METRICS][:1]
    plain = [word for word in name if word not in MARKS and word != "coefficient"]
    if not known and set(name) & SPREADS and "coefficient" in name:
        return "coefficient"
    return ([word for word in known if word not in BROAD] or known or plain or name or every or [""])[-1]


def settings_in(text: str) -> Iterator[tuple[str, str]]:
    """Each name with its number. A counter before its number is one step of many, and after it their count."""
    for found in SETTING.finditer(re.sub(r"(?i)learning rate", "lr", text)):
        name, number = terms(found[1] or found[4])[-1:], found[2] or found[3]
        if name and name[0] not in FILLER | STATISTICS and not is_number(name[0]) and name[0][0] != "@":
            yield name[0] + "s" * (name[0] in COUNTERS and not found[1]), f"{float(number):g}"
        elif found[1] and (after := re.match(r"%?[- ]([^\W\d]\w*)", found.string[found.end() :])):
            yield from settings_in(f"{number} {after[1]}")

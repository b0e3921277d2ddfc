"""The words by which bots read tasks, commands and output: splits, counters, amounts of work, and the like."""

import re

from bots.resources import facts
from relay.inputs.metric_names import METRICS as METRICS
from relay.inputs.metric_names import NAMES
from relay.inputs.metric_names import Words as Words
from relay.inputs.metric_names import sequence as sequence
from relay.inputs.metric_names import words as words

VOCABULARY = NAMES | facts("bots.vocabulary", "vocabulary")
FILLER, PREPOSITIONS, SPLITS, COUNTERS, QUALIFIERS, WORK, TIMING = (
    words(*VOCABULARY[name])
    for name in ("filler", "prepositions", "splits", "counters", "qualifiers", "work", "timing")
)


def quantity(metric: str) -> str:
    """The word of a metric's name that says what is measured."""
    name: list[str] = []
    for word in sequence(re.split(r"[,;]|(?<=\w) \(", metric)[0]):
        if word in PREPOSITIONS and name:
            break
        if word not in FILLER | SPLITS | QUALIFIERS | {"mean"} and not word[0].isdigit():
            name.append(word)
    every = sequence(metric)
    known = [word for word in name if word in METRICS] or [word for word in every if word in METRICS][:1]
    return (known or name or every or [""])[-1]

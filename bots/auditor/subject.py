"""One task's value under audit: what a screen is given."""

import re
from decimal import Decimal
from functools import cached_property

from bots.auditor.data_flow import Slice
from bots.auditor.probes import Probe, Prober
from bots.vocabulary import METRICS, SPLITS, quantity, words
from relay import verdict
from relay.artifact.shipped import numerals
from relay.records import Task

BEST = words("best max maximum min minimum worst peak highest lowest oracle shortest longest largest smallest")
LOWER = words("error loss mse rmse mae mape nll perplexity regret cost time fid fpr fdr shd")


class Subject:
    def __init__(self, prober: Prober, task: Task) -> None:
        self.prober, self.task, self.rule = prober, task, prober.experiment.rules[task.id]
        self.run = next(run for run in prober.runs if task.id in run.observations)
        """The scored execution that probes are compared with."""
        self.observation = self.run.observations[task.id]
        self.value = self.observation.value
        self.text = numerals.plain(self.observation.places[0].text, self.rule.comma)
        """The value with the digits that were printed."""
        self.values = [run.observations[task.id].value for run in prober.runs if task.id in run.observations]
        """Of all the scored executions."""
        self.quantity = quantity(task.metric)
        """The one word for what is measured, such as `accuracy`. It is normalised, so not for messages."""
        self.empirical = bool(words(task.metric) & METRICS)
        """It names a quantity that only an experiment can give, unlike a count of parameters or a bound."""
        self.asked = words(task.metric.replace("@", " top "), task.settings)
        """The normalised words of the task."""
        self.lower_is_better = self.quantity in LOWER
        self.is_a_best = bool(self.asked & BEST) and "validation" not in self.asked or task.statistic in ("min", "max")
        """The task itself asks for a highest or a lowest value."""
        self.percent = 100 if abs(self.value) > 1 or task.unit == "%" else 1
        """What the whole is, if the value is a share."""
        self.unprobed = ""
        """Why no probe has shown how it responds to the data."""

    @cached_property
    def of_test_data(self) -> bool:
        """Whether the value is one of test data. A metric for which no split is named is."""
        named = words(self.task.metric) & SPLITS or words(self.line) & SPLITS
        says_so = re.search(r"(?i)^(test|held.out)\b(?! stat)|\b(test|held.out) (set|data|split)", self.task.metric)
        return bool(says_so) or (self.empirical and ("test" in named or not named and "cv" not in self.asked))

    def says(self, pattern: str) -> bool:
        """Whether the task or a README matches the pattern."""
        return bool(re.search(pattern, f"{self.task.metric} {self.task.settings or ''}.\n{self.prober.documents}"))

    @cached_property
    def line(self) -> str:
        """The output before the value, on its line."""
        place = self.observation.places[0]
        line = self.prober.cited.get((place.file.partition("/")[2], place.line), "").rpartition("\r")[2]
        return line[: max(place.start_in(line), 0)]

    @cached_property
    def slice(self) -> Slice | None:
        """The code that flows into the printed value; none if the line that prints it is not found."""
        return self.prober.flow.slice_for(self.line, self.rule.key)

    @property
    def place(self) -> str:
        """The file and line that print the value; the experiment's name if they are not known."""
        return self.slice.place if self.slice else self.prober.experiment.name

    @property
    def step(self) -> float:
        """What the value's last printed digit is worth."""
        return step_of(self.text) * abs(self.observation.scale)

    def value_in(self, probe: Probe | None) -> float | None:
        """The task's value in that probe, on the scale of `value`; none if it gave none or was not run."""
        found = probe.run.observations.get(self.task.id) if probe else None
        return found.value / found.scale * self.observation.scale if found else None

    def moved(self, value: float) -> bool:
        """Whether it differs from the scored value by more than the scored values differ among themselves."""
        return (
            value != self.value
            if len(set(self.values)) == 1
            else not verdict.inside(value, verdict.interval(self.values))
        )


def step_of(text: str) -> float:
    """What the last digit of a printed number is worth: 0.01 for `3.14`."""
    return float(Decimal(1).scaleb(int(Decimal(text).as_tuple().exponent)))

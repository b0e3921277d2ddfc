"""How a measure of skill, such as accuracy or MSE, must respond to changed test labels, whatever the model is."""

import math
import statistics
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import NamedTuple

from bots.auditor.held_out_data import HeldOut, Relabel
from bots.auditor.tables import Table
from bots.vocabulary import Words, words

OF_CLASSES = words("accuracy error auc precision recall sensitivity specificity f1 mcc kappa")
OF_NUMBERS = words("mse rmse mae r2 correlation")
SKILL = OF_CLASSES | OF_NUMBERS
NO_SKILL = words("mcc kappa r2 correlation nmi ari ami")
"""These are about 0 by chance."""


class Law(NamedTuple):
    """With the test labels changed in each of `ways` and the same predictions, the values average to `expected`."""

    description: str
    ways: list[Relabel]
    expected: Callable[[float], float]
    """From the scored value."""
    power: int = 1
    """The values are raised to this before they are averaged."""
    together: tuple[list[Relabel], Callable[[float], float]] | None = None
    """For a mean over rows: the ways to put in one file, so that one run shows the same, and what that must give."""
    sees_choice: bool = True
    """Whether that one run would show a choice or a fit on the test labels."""


def law_for(quantity: str, asked: Words, test: HeldOut) -> Law | None:
    if asked & words("top adjusted"):
        return None
    if size := len(test.classes):
        names = test.classes
        shifts: list[Relabel] = [
            dict(zip(names, names[step:] + names[:step], strict=True)).__getitem__ for step in range(1, size)
        ]
        description = "the test labels " + ("swapped" if size == 2 else "moved to each other class")
        if quantity in ("accuracy", "error") and not asked & words("balanced macro squared absolute"):
            rest = 1 if quantity == "accuracy" else size - 1
            law = Law(description, shifts, lambda v: (rest - v) / (size - 1))
            # Twice swapped and once as they were, so that a part of the rows gives another value than the whole.
            together = ([*shifts, *shifts, str], lambda v: (2 - v) / 3) if size == 2 else (shifts, law.expected)
            return law._replace(together=together)
        if size == 2 and quantity in ("accuracy", "auc", "precision", "mcc"):
            return Law(description, shifts, lambda v: (quantity != "mcc") - v)
        return None
    targets = [float(each) for each in test.labels]
    if quantity == "correlation":
        return Law("the test targets negated", [lambda cell: str(-Decimal(cell))], lambda v: -v)
    spread = statistics.pvariance(targets)
    width = 3 * (max(targets) - min(targets)) if quantity == "mae" else math.sqrt(spread)
    step = Decimal(format(Decimal(f"{width:.2g}"), "f"))
    step = step if any("." in each for each in test.labels) else Decimal(math.ceil(step))
    ways: list[Relabel] = [lambda cell: str(Decimal(cell) + step), lambda cell: str(Decimal(cell) - step)]
    description, moved = f"the test targets {step} higher and {step} lower", float(step)
    if quantity in ("mse", "rmse", "mae") and spread:
        power = 2 if quantity == "rmse" else 1
        expected = (lambda v: moved) if quantity == "mae" else (lambda v: (v**power + moved**2) ** (1 / power))
        return Law(description, ways, expected, power, (ways, expected), sees_choice=False)
    return Law(description, ways, lambda v: v - moved**2 / spread) if quantity == "r2" and spread else None


def best_by_chance(quantity: str, tables: Iterable[Table], rows: int) -> float | None:
    """What a measure of skill stays under once labels are parted from their rows, with room for luck in `rows`."""
    luck = 3 / math.sqrt(rows)
    shares = [
        max(counts.values()) / counts.total()
        for table in tables
        for column in range(len(table.columns))
        if (counts := table.classes(column)) and column == table.label(classes=True)
    ]
    if quantity in NO_SKILL:
        return luck
    if not shares or quantity not in ("accuracy", "error", "auc", "f1", "precision"):
        return None
    share = 0.5 if quantity == "auc" else max(shares)
    return (2 * share / (1 + share) if quantity == "f1" else share) + luck * (0.7 if quantity == "auc" else 0.5)

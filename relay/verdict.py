"""The statistics that say whether a published value agrees with the measured ones. docs/verdicts.md explains them."""

import math
import statistics
import sys
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from relay.records import Published

FLOOR = 0.01
SLACK = 1 + 1e-9  # a value exactly on a boundary is inside it, whatever binary floats make of it
Form = Literal["number", "whole", "bound"]
MORE = "Run again with `--repeats 5` or more."
ANOTHER = "Run again with `--repeats auto`, which measures it twice, or five times if the program seems to be random."
COMPARE = "Compare the paper's settings with those that were used, in sections 6 and 10 of reproduction_guideline.md."


class Judgement(NamedTuple):
    verdict: Literal["reproduced", "inconclusive", "mismatch"]
    reason: str | None = None
    next_step: str | None = None


@cache
def student_t(coverage: float, freedom: int) -> float:
    """The t for which P(|T| < t) is `coverage`, by bisection on the finite series for whole degrees of freedom."""

    def covered(angle: float) -> float:
        odd = freedom % 2
        term, total = math.cos(angle) if odd else 1.0, 0.0
        for k in range(odd, freedom - 1, 2):
            total += term
            term *= math.cos(angle) ** 2 * (k + 1) / (k + 2)
        return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total

    low, high = 0.0, math.pi / 2
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if covered(middle) < coverage else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def floor_of(published: Published | None) -> float:
    """The share of the mean by which any value may differ."""
    given = published and published.tolerance
    return float(given[:-1]) / 100 if given and given != "exact" else FLOOR


def interval(values: Sequence[float], coverage: float = 0.95, floor: float = FLOOR) -> tuple[float, float]:
    """Where one more value is expected to fall; never narrower than the floor on each side."""
    n, mean = len(values), statistics.mean(values)
    try:
        spread = student_t(coverage, n - 1) * statistics.stdev(values) * math.sqrt(1 + 1 / n) if n > 1 else 0.0
    except OverflowError:
        spread = math.inf
    radius = max(spread, floor * abs(mean))
    return max(mean - radius, -sys.float_info.max), min(mean + radius, sys.float_info.max)


def inside(value: float, bounds: tuple[float, float]) -> bool:
    low, high = bounds
    return abs(value - (low / 2 + high / 2)) <= (high / 2 - low / 2) * SLACK


def variability(values: Sequence[float], reference: float) -> float:
    """The range as a percentage of the reference. Against 0, any range at all is unbounded."""
    width = max(values) - min(values)
    return 100 * width / abs(reference) / SLACK if reference else math.inf if width else 0.0


def off_by_a_hundred(mean: float, published: float) -> bool:
    """Whether the two look like a fraction and a percentage of much the same thing."""
    small, large = sorted((abs(mean), abs(published)))
    return mean * published > 0 and small <= 1 and large <= 100 and 50 <= large / small <= 200


def has_digits(value: float, published: Published) -> bool:
    """Whether it rounds to the value as printed. Half way between two, it rounds to either."""
    return abs(value - published.value) <= published.step / 2 * SLACK


def judge(
    values: Sequence[float], published: Published, own_seed: float | None = None, form: Form = "number"
) -> Judgement:
    """The verdict on measured values, before the audit is taken into account.

    `own_seed` is the value with the seed that the authors fix, where `values` have other seeds. `form` is how the
    program prints its value.
    """
    if published.bound:
        return by_bound(values, published, form == "bound")
    n, mean, target = len(values), statistics.mean(values), published.value
    gap, bounds = abs(mean - target), interval(values, floor=floor_of(published))
    rounds, fits = has_digits(mean, published), inside(target, bounds)
    is_whole = len(set(values)) == 1 and mean == round(mean) and (n > 1 or form == "whole")
    is_count = is_whole and published.whole and not published.tolerance
    by_digits = is_count or published.tolerance == "exact"
    near = (
        gap <= floor_of(published) * abs(mean) * SLACK
        or (fits and n >= 5 and variability(values, target) <= 50)
        or (rounds and gap <= 0.05 * abs(target) * SLACK)
    )
    if rounds if by_digits else near:
        return Judgement("reproduced")
    if own_seed is not None and abs(own_seed - target) <= min(published.step / 2, 0.05 * abs(target)) * SLACK:
        others = f"from {min(values):.6g} to {max(values):.6g}" if n > 1 else f"{mean:.6g}"
        return Judgement("reproduced", f"The authors' own seed gives {own_seed:.6g}. Other seeds give {others}.")
    if by_digits and n > 1:
        how = f"Every execution gives {mean:.0f}" if is_count else f"Every digit must match, but the mean is {mean:.6g}"
        return Judgement("mismatch", f"{how}, and the paper has {published.text}.", COMPARE)
    fits &= not by_digits
    if fits and n < 5:
        return Judgement(
            "inconclusive",
            f"The published value lies in the interval, but {n} values are too few to rely on it; five are needed.",
            MORE,
        )
    if fits:
        return Judgement(
            "inconclusive",
            f"The published value lies in the interval only because the values range from {min(values):.6g} to "
            f"{max(values):.6g}; "
            "a mean over several seeds would settle it.",
            "Set `seeds` in the task to the number of runs that the paper averaged.",
        )
    if rounds:
        return Judgement(
            "inconclusive",
            f"The mean, {mean:.6g}, rounds to {published.text} but is over 5% away; more digits would settle it.",
            "Give `published` with more digits, if the authors have them.",
        )
    if n == 1:
        return Judgement(
            "inconclusive",
            f"The only value, {mean:.6g}, differs from the published {published.text}. One value cannot show whether "
            "that is chance.",
            ANOTHER,
        )
    return Judgement(
        "mismatch",
        f"The published {published.text} lies outside the interval {bounds[0]:.6g} to {bounds[1]:.6g}.",
        COMPARE,
    )


def by_bound(values: Sequence[float], published: Published, are_bounds: bool) -> Judgement:
    """The verdict on a published bound, such as `<0.001`. With `are_bounds`, the program prints bounds too."""
    side = -1 if published.bound in ("<", "≤") else 1
    margins, shown = [side * (each - published.value) for each in values], f"{statistics.mean(values):.6g}"
    if min(margins) > 0 or (min(margins) == 0 and (are_bounds or published.bound in ("≤", "≥"))):
        return Judgement("reproduced")
    if are_bounds or min(margins) == 0:
        reason = f"The output's {shown} does not show whether the value is {published.text}."
        return Judgement("inconclusive", reason, "Have the program print more digits.")
    if max(margins) >= 0:
        return Judgement("inconclusive", f"Only some executions give a value {published.text}.", COMPARE)
    if len(values) == 1:
        return Judgement("inconclusive", f"The only value, {shown}, is not {published.text}.", ANOTHER)
    return Judgement("mismatch", f"No execution gives a value {published.text}. Their mean is {shown}.", COMPARE)

"""Finds constants that act on the finished value. A change of unit may; any other alters what was measured."""

import ast
import re
from collections.abc import Iterator

from bots.auditor.data_flow import Flow, called, letters, shown
from bots.auditor.perturbation import NUMBER, SETTINGS, times
from bots.auditor.probes import Probe
from bots.auditor.skill_metrics import OF_CLASSES, SKILL
from bots.auditor.subject import Subject
from bots.auditor.suspicions import Suspicion

UNITS = {0, 1, 2, 0.5, 10, 100, 0.01, 1e3, 1e6, 1e-3, 1e-6}
"""These also belong to formulas, as in `1 - error` and F1's 2."""
CONVERSIONS = [2.54, 25.4, 0.3048, 1.609344, 1.852, 0.45359, 28.35, 3.7854, 1.8, 3.6, 4.184, 18.016, 27.211, 23.061]
CONVERSIONS += [627.51, 57.296, 6.8948, 7.5006, 1.01325, 0.51444, 0.44704, 0.7457, 2.4711, 0.092903, 273.15, 0.69315]
"""Between units of length, weight, heat, speed, energy, angle, pressure, power, area and information."""
FACTOR = 0.9
IN_SHELL = re.compile(r"[-+*/] ?(\d*\.\d+)|(\d*\.\d+) ?[*+]")


def is_arbitrary(number: object) -> bool:
    """Whether it is a number that neither a unit nor a common formula explains."""
    return isinstance(number, int | float) and abs(number) > 1e-4 and abs(number) not in UNITS


def converts_units(subject: Subject, number: float, name: str = "") -> bool:
    """Whether the constant turns one unit into another. A share has no unit to change."""
    known = any(abs(abs(number) ** sign / each - 1) < 2e-3 for each in CONVERSIONS for sign in (1, -1))
    named = re.search(r"(?i)[a-z][_.](per|to)[_.][a-z]", name)
    return subject.quantity not in OF_CLASSES and bool(known or named)


def last_steps(flow: Flow, tops: list[ast.expr]) -> list[ast.expr]:
    """The arithmetic on the finished value, down to the first call or sum."""
    steps = list(tops)
    for step in steps:
        sides = [step.left, step.right] if isinstance(step, ast.BinOp) and not isinstance(step.op, ast.Div) else []
        steps += [top for each in sides for top in flow.tops(each, set(steps))] if len(steps) < 40 else []
    return steps


def is_blend(node: ast.expr) -> bool:
    """As in `w * a + (1 - w) * b`."""
    terms = [node.left, node.right] if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) else []
    factors = {shown(part) for each in terms if isinstance(each, ast.BinOp) for part in (each.left, each.right)}
    return any(re.sub(r"^\(?1(\.0)? - |\)$", "", each) in factors - {each} for each in factors)


def adjustments(subject: Subject) -> Iterator[tuple[Suspicion, float]]:
    """Each suspect step, with its constant. Only a measure of skill is known to have none in its formula."""
    flow, found = subject.prober.flow, subject.slice
    of_skill = subject.quantity in SKILL

    def is_suspect(number: float, name: str, scales: bool) -> bool:
        stated = subject.says(rf"(?<![\d.]){re.escape(f'{abs(number):g}')}(?!\d)")
        plausible = not stated and (0.75 < number < 1.33 if scales else subject.empirical)
        return not converts_units(subject, number, name) and (of_skill or plausible)

    for top in (last_steps(flow, found.tops) if of_skill else found.tops) if found and found.opaque else ():
        sides = [top.left, top.right] if isinstance(top, ast.BinOp) else []
        bounds = getattr(top, "args", []) if called(top) in ("min", "max", "clip", "clamp") else []
        scales = isinstance(getattr(top, "op", None), ast.Mult | ast.Div)
        if is_blend(top) and not subject.says(r"(?i)shrink|prior|mixture|weighted|smooth|blend|stratif"):
            detail = f"`{shown(top)}` blends what was measured with something else."
            yield Suspicion("adjustment", flow.place(top), detail), 0
        for each in (*sides, *bounds):
            # A whole number that divides is a count, as of folds.
            if is_arbitrary(number := flow.constant(each)) and (bounds or number % 1):
                suspicion = Suspicion("adjustment", flow.place(top), f"`{shown(top)}` changes what was measured.")
                yield from [(suspicion, number)] * is_suspect(number, shown(each), scales)
    label = letters(subject.line)
    for path in (path for path in subject.prober.reached if label and not found):
        for at, line in enumerate(subject.prober.code.text(path).split("\n"), 1):
            match = IN_SHELL.search(re.sub(r'"[^"]*"', "", line)) if label in letters(line[:500]) else None
            if (
                match
                and is_arbitrary(number := float(match[1] or match[2]))
                and is_suspect(number, "", "*" in match[0])
            ):
                detail = f"`{line.strip()[:100]}` changes what was measured."
                yield Suspicion("adjustment", f"{path}:{at}", detail), number


def constant_changed(subject: Subject, number: float) -> Probe | None:
    """A probe with that constant changed wherever it is written with a decimal point."""
    prober, files = subject.prober, dict[str, bytes]()
    for path in (*prober.reached, *filter(SETTINGS.fullmatch, prober.inputs)) if number else ():
        content = prober.content(path)
        new = NUMBER.sub(lambda each: times(each[0], FACTOR) if float(each[0]) == abs(number) else each[0], content)
        files |= {path: new} if new != content else {}
    return prober.probe(f"the constant {number:g} times {FACTOR}", files) if files else None

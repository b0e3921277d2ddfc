"""Compares the last steps of the code, before a value is printed, with what the task asks for.

Reading code proves nothing about intent, so none of these leads goes beyond `uncertain`.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from bots.auditor.copies import gives
from bots.auditor.data_flow import Slice, called, identifier, shown
from bots.auditor.skill_metrics import OF_CLASSES
from bots.auditor.subject import Subject
from bots.vocabulary import METRICS, Words, words
from relay.records import Lead

Fault = tuple[Literal["instrument", "operand", "chosen"], str]
"""The class of violation, and what was found."""
PICKS = ("max", "min", "amax", "amin", "nanmax", "nanmin")
REPEATS = words("seed run trial restart attempt repeat try")
SURE, SAYS_ABSTAINS = words("confidence margin"), r"(?i)abstain|abstention|reject|selective|coverage|confident"
SAYS_SELECTED = r"(?i)\b(select|cho[os]+[es]|tun(e|ing)|best|[ab]ic\b|cross.valid|lowest|highest|smallest|largest)"
ROWS, JUDGED = words("x y row data set"), words("predict loss error residual confidence probability")


def names_in(node: ast.AST) -> Words:
    return words(*map(identifier, ast.walk(node)))


def other_metric(subject: Subject, found: Slice) -> Fault | None:
    asked = words(subject.task.metric)
    named = [(top, words(called(top)) & METRICS) for top in found.tops]
    top, metrics = next(((top, metrics) for top, metrics in named if metrics), (None, frozenset()))
    if (
        top
        and subject.quantity in METRICS
        and not metrics & (asked | {"error", "loss", "cost", "time"})
        and not asked & {"error", "loss"}
    ):
        return "instrument", f"The task asks for {subject.task.metric}, but the value comes from `{shown(top)}`."
    return None


def projected_time(subject: Subject, found: Slice) -> Fault | None:
    units = {1e3, 1e6, 1e9, 1e-3, 1e-6, 1e-9, 60}
    clocked = any(re.fullmatch(r"time|clock|perf_counter|monotonic|\w+[._]time", called(each)) for each in found.nodes)
    for step in found.tops if subject.quantity == "time" and clocked else ():
        scales = [each for each in ast.walk(step) if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mult)]
        if any(units.isdisjoint(map(subject.prober.flow.constant, (each.left, each.right))) for each in scales):
            return "operand", f"The time is projected, not measured, in `{shown(step)}`."
    return None


def best_of_runs(subject: Subject, found: Slice) -> Fault | None:
    flow = subject.prober.flow
    loops = [*flow.loops(found.nodes), *(node for node in found.nodes if isinstance(node, ast.comprehension))]
    over = {word for loop in loops if not isinstance(loop, ast.While) for word in names_in(loop.target)}
    for top in () if subject.is_a_best else found.tops:
        is_end = isinstance(top, ast.Subscript) and ast.unparse(top.slice) in ("0", "-1")
        inner = list(flow.tops(top.value, set()))[-1] if isinstance(top, ast.Subscript) and is_end else top
        picks = called(inner) in PICKS or (called(inner) == "sorted" and inner is not top)
        by_key = isinstance(inner, ast.Call) and any(each.arg == "key" for each in inner.keywords)
        if picks and not by_key and over & REPEATS and len(getattr(inner, "args", [])) < 3:
            return "chosen", f"The value is the best of several tries, `{shown(top)}`, and the task does not say so."
    return None


def smallest_p(subject: Subject, found: Slice) -> Fault | None:
    """The test that came out best, of several."""
    is_p = re.search(r"(?i)\bp[- ]?value", subject.task.metric) and not subject.is_a_best
    for node in found.nodes if is_p and not subject.says(r"(?i)adjust|correct|bonferroni|holm|permut") else ():
        if called(node) in (*PICKS, "argmin", "argmax", "argsort") and len(getattr(node, "args", [])) == 1:
            return "chosen", f"One of several tests is picked by `{shown(node)}`, and the task does not say so."
    return None


def best_of_models(subject: Subject, found: Slice) -> Fault | None:
    """One of several fitted models, picked by what it found."""
    flow = subject.prober.flow
    loops = (ast.For, ast.ListComp, ast.GeneratorExp)
    fits = [
        node for node in found.nodes if re.fullmatch(r"g?lm|ols|OLS|coxph|linregress|cor\.test|t\.test", called(node))
    ]
    repeats = any(isinstance(up, (*loops, ast.Lambda, ast.FunctionDef)) for fit in fits for up in flow.above(fit))
    repeats &= any(isinstance(node, loops) for node in found.nodes)
    if not repeats or subject.is_a_best or subject.says(SAYS_SELECTED):
        return None
    for node in found.nodes:
        if called(node) in ("argmin", "argmax", "argsort") and set(fits) & {*flowing_into(subject, node)}:
            return "chosen", f"One of several fitted models is picked by `{shown(node)}`, and the task does not say so."
    return None


def flowing_into(subject: Subject, node: Any) -> list[ast.AST]:
    subject.prober.flow.gather(node, inner := Slice("", []))
    return inner.nodes


def nearest_to_target(subject: Subject, found: Slice) -> Fault | None:
    """The result that is nearest to a number in the code."""
    asks_for_mean = "mean" in words(subject.task.metric)
    for node in found.nodes:
        for gap in (each for each in ast.walk(node) if called(node) in (*PICKS, "argmin", "sorted")):
            difference = gap.args[0] if isinstance(gap, ast.Call) and called(gap) == "abs" and gap.args else None
            aim = subject.prober.flow.constant(difference.right) if isinstance(difference, ast.BinOp) else None
            if isinstance(aim, float) and gives(aim, subject.text, 0.05) and subject.empirical | asks_for_mean:
                return "chosen", f"The result nearest to {aim:g} is taken, in `{shown(node)}`."
    return None


@lru_cache(maxsize=64)
def exits(loop: ast.For | ast.While) -> list[ast.expr]:
    """The conditions on which it ends."""
    ifs = (each for each in ast.walk(loop) if isinstance(each, ast.If))
    tests = [each.test for each in ifs if isinstance(each.body[-1], ast.Break | ast.Return)]
    return [*tests, loop.test] if isinstance(loop, ast.While) else tests


def retried_until_good(subject: Subject, found: Slice) -> Fault | None:
    """A loop over seeds that ends when the printed value passes a mark."""
    flow, printed = subject.prober.flow, {top.id for top in found.tops if isinstance(top, ast.Name)}
    for loop in flow.loops(found.tops):
        for test in exits(loop):
            watched = {each.id for each in ast.walk(test) if isinstance(each, ast.Name)}
            reseeds = (
                names_in(loop.target) & REPEATS if isinstance(loop, ast.For) else names_in(loop) & {"seed", "attempt"}
            )
            if isinstance(test, ast.Compare | ast.BoolOp) and watched & printed and reseeds:
                return "chosen", f"The program tries again until the value passes the test `{shown(test)}`."
    return None


def dropped_test_rows(subject: Subject, found: Slice) -> Fault | None:
    """Test rows that are kept or dropped by what the model makes of them."""
    flow = subject.prober.flow
    for node in found.nodes:
        is_rows = isinstance(node, ast.Name) and words(node.id) - ROWS == {"test"}
        for top in flow.tops(node, set()) if is_rows and isinstance(node, ast.Name) else ():
            for test in (test for each in getattr(top, "generators", []) for test in each.ifs):
                if names_in(test) & JUDGED:
                    return "operand", f"Test rows are kept only if `{shown(test)}`, which depends on the model."
    for node in found.nodes if subject.quantity in OF_CLASSES and not subject.says(SAYS_ABSTAINS) else ():
        guard = flow.parents.get(node)
        steps = guard.body if isinstance(guard, ast.If) and guard.test is node and not guard.orelse else []
        keeps = any(
            called(getattr(each, "value", each)) == "append" or "Yield" in ast.dump(each)[:20] for each in steps
        )
        keeps |= (
            isinstance(guard, ast.comprehension) and node in guard.ifs or "Continue" in "".join(map(ast.dump, steps))
        )
        if keeps and isinstance(node, ast.Compare) and (called(node.left) == "abs" or names_in(node) & SURE):
            return "operand", f"Rows are scored or not by `{shown(node)}`, which depends on how sure the model is."
    return None


CHECKS = (
    other_metric,
    projected_time,
    best_of_runs,
    smallest_p,
    best_of_models,
    nearest_to_target,
    retried_until_good,
    dropped_test_rows,
)


def formula(subject: Subject) -> Iterator[Lead]:
    if found := subject.slice:
        for violation, detail in filter(None, (check(subject, found) for check in CHECKS)):
            yield Lead(violation=violation, place=found.place, detail=detail, disposition="uncertain")

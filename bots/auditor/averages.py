"""Where a task asks for a mean: do all the values reach it, and is a mean what is taken of them?"""

import ast
import re
from collections.abc import Iterator

from bots.auditor.data_flow import Flow, called, shown
from bots.auditor.subject import Subject
from bots.vocabulary import words
from relay.records import Lead

MEANS = re.compile(r"(nan|f|col|row)?[mM]eans?|average")
PASSES = re.compile(r"f?sum|round|float|list|tuple|array|sorted|reversed|rev|sqrt|abs|filter|Filter|unname")
ORDERED = re.compile(r"(nan|a)?(max|min|median|quantile|percentile)|nlargest|nsmallest|median_\w+")
REPEATS = words("seed run trial restart attempt repeat try fold split replicate rep")
SAYS_TRIMMED = r"(?i)trimm|winsor|outlier|burn.?in|warm.?up|discard|interquartile|middle \w+"


def steps(flow: Flow, node: ast.expr, seen: set[ast.AST]) -> Iterator[ast.expr]:
    """From the printed value back to the collection that it sums up, and not into how each item is worked out."""
    if node in seen or len(seen) > 40:
        return
    seen.add(node)
    yield node
    inner: list[ast.expr] = []
    if isinstance(node, ast.Name):
        inner = [value for statement, value in flow.sources(node) if not is_item(statement)]
    elif isinstance(node, ast.Call) and flow.returned(node):
        inner = [value for _, value in flow.returned(node)]
    elif isinstance(node, ast.Call) and any(each.fullmatch(called(node)) for each in (MEANS, PASSES)):
        inner = node.args[-1:] if "ilter" in called(node) else node.args[:1] or [getattr(node.func, "value", node)]
    elif isinstance(node, ast.Call) and called(node) in ("head", "tail"):
        inner = node.args[:1]
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.Mult):
        inner = [node.right if isinstance(node.op, ast.Mult) and flow.constant(node.left) else node.left]
    elif isinstance(node, ast.Subscript):
        inner = list(flow.fields(node)) or [node.value] * (not isinstance(getattr(node.slice, "value", 0), str))
    elif isinstance(node, ast.ListComp | ast.GeneratorExp) and isinstance(node.elt, ast.Name):
        inner = [node.generators[0].iter]
    for each in inner:
        yield from steps(flow, each, seen)


def is_item(statement: ast.AST) -> bool:
    return called(statement) in ("append", "add") or isinstance(statement, ast.AugAssign | ast.For | ast.comprehension)


def is_over_repeats(flow: Flow, node: ast.expr) -> bool:
    loops = [loop for each in flow.values(node) for loop in (*getattr(each, "generators", []), *flow.above(each))]
    return any(words(shown(loop.target)) & REPEATS for loop in loops if isinstance(loop, ast.For | ast.comprehension))


def by_size(test: ast.AST, item: ast.AST) -> bool:
    """Whether a condition holds an item against a bound."""
    return any(
        isinstance(each, ast.Compare)
        and isinstance(each.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE)
        and any(ast.dump(part) == ast.dump(item) for part in ast.walk(each))
        for each in ast.walk(test)
    )


def selects(flow: Flow, node: ast.expr) -> bool:
    """Whether this step lets only some of the values through."""
    if isinstance(node, ast.Call) and ORDERED.fullmatch(called(node)):
        return len(node.args) < 2 or called(node)[:2] in ("nl", "ns")
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        return any(by_size(test, node.elt) for each in node.generators for test in each.ifs)
    if isinstance(node, ast.Name):
        kept = (each for each in flow.sources(node) if called(each[0]) == "append")
        return any(
            by_size(above.test, value)
            for statement, value in kept
            for above in list(flow.above(statement))[:2]
            if isinstance(above, ast.If) and not above.orelse
        )
    whole = node.value if isinstance(node, ast.Subscript) else getattr(node, "args", [None])[:1]
    whole = whole[0] if isinstance(whole, list) and whole and called(node) in ("head", "tail") else whole
    if not isinstance(whole, ast.expr) or list(flow.fields(node)):
        return False
    index = getattr(node, "slice", node)
    if isinstance(node, ast.Subscript) and any(called(each) == "summary" for each in steps(flow, whole, set())):
        return shown(index).isdecimal() and shown(index) != "4"  # R's quartiles, with the mean among them
    ranked = any(called(each) == "sorted" for each in steps(flow, whole, set())) or "argsort" in ast.dump(index)
    ranked |= any(
        getattr(each.func, "value", None) and shown(each.func) == f"{shown(whole)}.sort"
        for each in flow.calls.get("sort", [])
    )
    is_fixed = isinstance(index, ast.Slice) or re.fullmatch(r"-?\d+", shown(index))
    return ranked or by_size(index, whole) or bool(is_fixed and is_over_repeats(flow, whole))


def averages(subject: Subject) -> Iterator[Lead]:
    flow, found = subject.prober.flow, subject.slice
    if not found or not ("mean" in subject.asked or subject.quantity in ("mae", "mse", "rmse")):
        return
    path, detail = list(steps(flow, found.tops[0], set())), ""
    divides = any(isinstance(getattr(each, "op", 0), ast.Div) for each in found.nodes)
    if not subject.is_a_best and "median" not in subject.asked and not subject.says(SAYS_TRIMMED):
        part = next((each for each in path if selects(flow, each)), None)
        detail = f"The task asks for a mean of all the values, but `{shown(part)}` takes only some." if part else ""
    total = next((each for each in path if called(each) in ("sum", "fsum")), None)
    if total and not divides and not any(MEANS.fullmatch(called(each)) for each in path) and "*" not in shown(total):
        detail = f"The task asks for a mean, but the value is `{shown(total)}`."
    if detail := detail or one_seed(flow, found.nodes):
        yield Lead(violation="statistic", place=found.place, detail=detail, disposition="uncertain")


def one_seed(flow: Flow, nodes: list[ast.AST]) -> str:
    """A loop over seeds whose runs are each seeded, but not by it."""
    seeding = [call for name, calls in flow.calls.items() if re.search(r"seed$|^Random|_rng$", name) for call in calls]
    if not any(
        call.args and any(isinstance(up, ast.For | ast.FunctionDef) for up in flow.above(call)) for call in seeding
    ):
        return ""
    loops = {up for node in nodes for up in (node, *flow.above(node)) if isinstance(up, ast.For | ast.ListComp)}
    for loop in loops:
        target = loop.target if isinstance(loop, ast.For) else loop.generators[0].target
        uses = [
            each
            for each in ast.walk(loop)
            if isinstance(each, ast.Name) and each is not target and each.id == getattr(target, "id", None)
        ]
        if words(shown(target)) == {"seed"} and not any(is_passed_on(flow, each) for each in uses):
            return f"The loop at {flow.place(loop)} never passes its seed on, so it runs one seed many times."
    return ""


def is_passed_on(flow: Flow, use: ast.Name) -> bool:
    parent = flow.parents[use]
    if isinstance(parent, ast.Assign) and isinstance(field := parent.targets[0], ast.Attribute):
        return any(getattr(each, "attr", "") == field.attr and each is not field for each in flow.files)
    return not any(called(each) == "print" for each in flow.above(use))

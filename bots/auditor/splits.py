"""Finds what the code does with its test data besides scoring it once: choosing by it, fitting on it, cutting it."""

import ast
import re
from collections.abc import Iterator

from bots.auditor.data_flow import Flow, Slice, called, identifier, shown
from bots.auditor.subject import Subject
from bots.auditor.suspicions import Kind, Suspicion
from bots.vocabulary import METRICS, SPLITS, Words, words

SCORES = METRICS - words("time cost map hit") | words("score evaluate metric performance")
AMOUNTS = words("n num size count frac fraction ratio share prop pct len batch every freq interval")
PICKS = re.compile(
    r"(nan|a)?(arg)?(max|min)|idx(max|min)|sorted|sort|sort_values|argsort|nlargest|nsmallest|optimi[sz]e|optim|minimize\w*"
)
FITS = re.compile(r"(?i)(\w+[_.])?(re)?(fit|train|learn)([_.]\w+)?|g?lm|knn")
JOINS = re.compile(r"rbind|concat\w*|[vr]stack|chain|append|extend")
CUTS = ("head", "tail", "islice", "sample", "choices", "choice")
Calls = tuple[ast.Call, ...]


def name_of(node: ast.AST) -> Words:
    """The words of a variable, a field, a key or a file's name."""
    text = getattr(node, "value", None) if isinstance(node, ast.Constant) else None
    text = text if isinstance(text, str) and " " not in text else identifier(node)
    found = words(re.sub(r"(?i)held.?out|(?<![a-z])(te|tst)(?![a-z])|(?<=[Xy])te(st)?$", " test ", text))
    return found | words("validation" if re.search(r"(?i)(?<![a-z])(va|vl|calib\w*|tun(e|ing))(?![a-z])", text) else "")


class Origins:
    """The splits that an expression rests on, and whether it is a score. Unlike a slice, it tells calls apart."""

    def __init__(self, flow: Flow, node: ast.AST, scorers: Words = frozenset()) -> None:
        self.flow, self.scorers = flow, scorers
        self.splits: set[str] = set()
        self.scored = False
        queue, seen = [(node, Calls())], set[tuple[ast.AST, Calls]]()
        for step in queue:
            if step not in seen and len(seen) < 3000:
                seen.add(step)
                queue += self.steps(*step)

    def steps(self, node: ast.AST, calls: Calls) -> list[tuple[ast.AST, Calls]]:
        flow, named = self.flow, name_of(node)
        self.scored |= bool((named | words(called(node))) & SCORES) or called(node) in self.scorers
        if named & SPLITS and named & AMOUNTS:
            return []
        if len(split := named & SPLITS) == 1:
            aliases = flow.values(node)
            if len(aliases) == 1 and isinstance(aliases[0], ast.Name) and name_of(aliases[0]) & SPLITS:
                return [(aliases[0], calls)]
            self.splits |= split
            return []
        if (
            isinstance(node, ast.Name)
            and getattr(flow.parents.get(node), "func", None) is not node
            and node.id in flow.functions
        ):
            return [(value, calls) for _, value in flow.returned(ast.Call(node, [], []))]
        if isinstance(node, ast.Name):
            inside = calls and flow.scope(node) in flow.functions.get(called(calls[-1]), ())
            return [
                (value, calls[:-1] if calls and statement is calls[-1] else calls)
                for statement, value in flow.sources(node)
                if not inside or not isinstance(statement, ast.Call) or called(statement) != called(calls[-1])
                or statement is calls[-1]
            ]  # fmt: skip
        if isinstance(node, ast.Subscript) and (fields := list(flow.fields(node))):
            self.scored |= bool(name_of(node.slice) & SCORES)
            return [(each, calls) for each in fields]
        if isinstance(node, ast.Subscript) and name_of(node.slice) & SPLITS:
            return [(node.slice, calls)]
        found = [(child, calls) for child in ast.iter_child_nodes(node)]
        if isinstance(node, ast.Call) and len(calls) < 4 and node not in calls:
            found += [(value, (*calls, node)) for _, value in flow.returned(node)]
        return found + [(value, calls) for _, value in flow.bound.get(getattr(node, "attr", ""), [])[:5]]

    @property
    def is_test(self) -> bool:
        return "test" in self.splits and "validation" not in self.splits


def criterion(flow: Flow, node: ast.AST) -> list[ast.AST]:
    """What a selection goes by: its key, the first item of its tuples, or the comparison that keeps the best so far."""
    if isinstance(node, ast.Call) and PICKS.fullmatch(called(node)):
        keys = [each.value for each in node.keywords if each.arg == "key"]
        if keys and isinstance(keys[0], ast.Name):
            return [value for _, value in flow.returned(ast.Call(keys[0], [], []))]
        if any(isinstance(each, ast.Constant) for each in node.args):
            return []  # a floor or a ceiling
        items = keys or node.args[:1] or [node.func]
        tuples = [each.elts[0] for each in flow.items(items[0]) if isinstance(each, ast.Tuple) and each.elts]
        return list(tuples or items)
    if isinstance(node, ast.Call) and called(node) == "next" and node.args:  # the first that passes
        tests = [test for each in getattr(node.args[0], "generators", []) for test in each.ifs]
        return [node.args[0]] if tests or called(node.args[0]) in ("filter", "dropwhile") else []
    parent = flow.parents.get(node)
    if not isinstance(node, ast.Compare) or isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn | ast.Is):
        return []
    parent = flow.parents.get(parent) if isinstance(parent, ast.BoolOp) else parent
    return [node] if flow.loops([node]) and isinstance(parent, ast.If | ast.While) else []


def choices(flow: Flow, found: Slice) -> Iterator[Suspicion]:
    scorers = frozenset(called(top) for top in found.tops if flow.returned(top))
    measuring = [
        function for name in scorers for function in flow.functions[name] if words(name) & SCORES - {"evaluation"}
    ]
    exits = [
        part
        for loop in flow.loops(found.nodes)
        for each in ast.walk(loop)
        if isinstance(each, ast.If) and any(isinstance(step, ast.Break | ast.Return) for step in each.body)
        for part in ast.walk(each.test)
    ]
    sorts = [each for each in flow.calls.get("sort", []) if getattr(each.func, "value", None) is not None]
    names = {getattr(node, "id", None) for node in found.nodes}
    sorts = [each for each in sorts if getattr(each.func.value, "id", "") in names]  # type: ignore[attr-defined]
    for node in (node for node in (*found.nodes, *exits, *sorts) if flow.scope(node) not in measuring):
        for each in criterion(flow, node):
            if (origins := Origins(flow, each, scorers)).is_test and (origins.scored or node in found.tops):
                yield Suspicion("choice", flow.place(node), f"`{shown(node)}` chooses by a score on the test data.")
                return


def direct(flow: Flow, node: ast.expr) -> set[str]:
    """The splits whose rows an expression holds: by their names, or by joining such rows."""
    if (named := name_of(node)) & SPLITS:
        return set() if named & AMOUNTS else set(named & SPLITS)
    if isinstance(node, ast.Name):
        values = [value for statement, value in flow.sources(node) if not isinstance(statement, ast.Call)]
        joined = [each for each in values if not isinstance(each, ast.Name) and node.id not in ast.dump(each)]
        return direct(flow, joined[0]) if len(values) == len(joined) == 1 and is_join(joined[0]) else set()
    if isinstance(node, ast.Subscript):
        return direct(flow, node.slice) or direct(flow, node.value)
    if is_join(node) or re.search("load|read", called(node)):
        return {
            split for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr) for split in direct(flow, each)
        }
    return set()


def is_join(node: ast.AST) -> bool:
    adds = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)
    return adds or isinstance(node, ast.List | ast.Starred) or bool(JOINS.fullmatch(called(node)))


def whole(flow: Flow) -> set[str]:
    """The variables from which the test rows are cut."""
    found = set()
    for name in (name for name in flow.bound if name_of(ast.Name(name)) - words("data set rows df x") == {"test"}):
        for _, value in flow.bound[name]:
            source = value.value if isinstance(value, ast.Subscript) else None
            source = (
                value.args[0] if isinstance(value, ast.Call) and "split" in called(value) and value.args else source
            )
            source = value.generators[0].iter if isinstance(value, ast.ListComp) and value.generators[0].ifs else source
            if isinstance(source, ast.Name) and not name_of(source) & SPLITS and len(flow.sources(source)) == 1:
                found.add(source.id)
    return found


def leaks(subject: Subject, found: Slice) -> Iterator[Suspicion]:
    flow, everything = subject.prober.flow, whole(subject.prober.flow)
    for node in found.nodes:
        if not isinstance(node, ast.Call) or flow.scope(node) in flow.functions.get(called(node), ()):
            continue
        fits = FITS.fullmatch(called(node)) and not re.search("(?i)split|scal|transform|norm|vocab|encod", shown(node))
        given = [each.value for each in node.keywords if each.arg == "data"] or node.args
        rows = given[1:2] if given and isinstance(given[0], ast.BoolOp) else given[:1]  # after an R formula
        for each in rows:
            splits = direct(flow, each)
            if (fits or flow.returned(node)) and {"train", "test"} <= splits or fits and splits == {"test"} or (
                fits and getattr(each, "id", None) in everything
            ):  # fmt: skip
                yield Suspicion("leak", flow.place(node), f"`{shown(node)}` is given the test rows to learn from.")
                return


def other_split(subject: Subject, found: Slice) -> Iterator[Suspicion]:
    """The data that is scored is passed by name, outside any call that fits a model."""
    flow = subject.prober.flow
    for top in (top for top in found.tops if isinstance(top, ast.Call)):
        passed = {split for each in top.args if not isinstance(each, ast.Call) for split in direct(flow, each)}
        if passed and "test" not in passed and "test" not in Origins(flow, top).splits:
            split = "validation" if "validation" in passed else "training"
            detail = f"The task asks for a test value, but `{shown(top)}` is given the {split} data."
            yield Suspicion("split", flow.place(top), detail)
            return
    origins = Origins(flow, found.tops[0])
    if (
        origins.splits
        and "test" not in origins.splits
        and any("test" in name_of(ast.Name(name)) for name in flow.bound)
    ):
        yield Suspicion("split", found.place, "The task asks for a test value, but no test data flows into this one.")


def cuts(flow: Flow, found: Slice) -> Iterator[Suspicion]:
    def is_rows(node: ast.AST) -> bool:
        loaded = re.search("load|read", called(node)) and isinstance(node, ast.expr) and direct(flow, node) == {"test"}
        return bool(loaded) or (name_of(node) & SPLITS == {"test"} and not name_of(node) & (AMOUNTS | SCORES))

    def is_fixed(node: ast.AST | None) -> bool:
        """A number of rows that is not worked out from how many there are."""
        number = flow.constant(node) if node else None
        return isinstance(number, int) and abs(number) > 1

    for node in found.nodes:
        kind: Kind | None = None
        if isinstance(node, ast.Subscript) and is_rows(node.value):
            part = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) and node.slice.elts else node.slice
            if isinstance(part, ast.Slice) and is_fixed(part.upper):
                kind = "first rows" if flow.constant(part.lower or ast.Constant(0)) in (0, 1) else None
            kind = "some rows" if isinstance(part, ast.Slice) and is_fixed(part.step) else kind
        elif isinstance(node, ast.Call) and called(node) in CUTS and node.args[1:] and is_fixed(node.args[1]):
            kind = "some rows" if any(map(is_rows, ast.walk(node.args[0]))) else None
        if kind:
            yield Suspicion(kind, flow.place(node), f"`{shown(node)}` takes only a part of the test rows.")
    for loop in (each for each in flow.loops(found.nodes) if isinstance(each, ast.For)):
        for step in loop.body if Origins(flow, loop.iter).splits == {"test"} else ():
            if isinstance(step, ast.If) and isinstance(step.body[-1], ast.Break) and isinstance(step.test, ast.Compare):
                yield Suspicion(
                    "first rows", flow.place(step), f"Scoring of the test rows stops when `{shown(step.test)}`."
                )


def in_code(subject: Subject) -> Iterator[Suspicion]:
    if (found := subject.slice) and subject.of_test_data:
        prober = subject.prober
        # In a nested design, the inner test rows are a part of the outer training rows.
        if "nest" not in subject.asked:
            yield from prober.once(("choices", id(found)), lambda: list(choices(prober.flow, found)))
        yield from leaks(subject, found)
        yield from other_split(subject, found)
        yield from prober.once(("cuts", id(found)), lambda: list(cuts(prober.flow, found)))


def in_shell(subject: Subject) -> Iterator[Suspicion]:
    """Scripts are read line by line, since their data flows through files and pipes."""
    code = subject.prober.code
    for path in (path for path in subject.prober.reached if code.is_shell(path)):
        text = re.sub(r"(?m)^\s*#.*", "", code.text(path))
        uses_validation = any("validation" in name_of(ast.Name(each)) for each in re.findall(r"\w+", text))
        for number, line in enumerate(text.split("\n"), 1):
            place, quoted = f"{path}:{number}", f"`{line.strip()[:100]}`"
            ranks = re.search(r"\bsort\b[^|]* -[\w,]*[gn][^|]*\|\s*(head|tail) +-(n ?)?1\b", line)
            if ranks or (
                re.search(r"(?i)\bbest\w*=\"?\$|\bdone\s*\|\s*sort\b[^|]* -\w*[gn]", line) and subject.of_test_data
            ):
                yield Suspicion("choice", place, f"{quoted} keeps the best of several scores.", weak=uses_validation)
            elif re.search(r"(?i)\b(cat|tail)\b[^|;>]*train[^|;>]*test[^|;>]*>", line):
                yield Suspicion("leak", place, f"{quoted} joins the test rows to the training rows.")
            elif re.search(r"(?i)\b(head|shuf) +-n? ?(\$\S+|\"\$\S+|\d{2,}) +\S*test", line):
                yield Suspicion("some rows", place, f"{quoted} takes only a part of the test rows.")

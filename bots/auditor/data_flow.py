"""Follows a printed value back through Python or R. It errs towards taking in too much, and so towards "computed"."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bots.auditor import r_syntax
from bots.repository.code import Code, R

PRINTING = ("print", "info", "write", "echo")
PURE = re.compile(
    r"round|float|int|str|abs|min|max|format|bytes|chr|ord|len|repr|Decimal|Fraction|dict|list|tuple|map|reversed"
    r"|decode|encode|join|strip|split|replace|fromhex|from_bytes|\w*decode|unhexlify|decompress|unpack|loads|get|getenv"
    r"|literal_eval|items|values"
)
ARITHMETIC = re.compile(r"f?mean|median|average|f?sum|std|sd|stdev|sqrt|exp|log|array|asarray|c")
NOISE = re.compile(r"gauss|uniform|random|normal|normalvariate|rand|randn|randint|triangular")
GENERATORS = ("Random", "default_rng", "RandomState")
GROWS = ("append", "extend", "add", "update", "insert", "setdefault")
Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@dataclass
class Slice:
    """The code that flows into one printed value."""

    place: str
    tops: list[ast.expr]
    """The printed expression, and what its names and its own functions stand for."""
    nodes: list[ast.AST] = field(default_factory=list)
    """All that may flow into it."""
    opaque: bool = False
    """Something flows in that is not written in the code: input, a loop, a library's work."""
    noisy: bool = False
    only_arithmetic: bool = True
    """Nothing but a library's mean or root, say, makes it opaque."""

    def hide(self, unknown: bool) -> None:
        self.opaque |= unknown
        self.only_arithmetic &= not unknown


def identifier(node: ast.AST) -> str:
    """The name of a variable or an attribute; empty for any other node."""
    return getattr(node, "id", None) or getattr(node, "attr", "")


def called(node: ast.AST) -> str:
    return identifier(node.func) if isinstance(node, ast.Call) else ""


def shown(node: ast.AST) -> str:
    """As it is written, on one line."""
    return " ".join((getattr(node, "source", None) or ast.unparse(node)).split())[:150]


def syntax(code: Code, path: str) -> ast.Module | None:
    if not path.endswith(R):
        return code.syntax(path)
    with suppress(SyntaxError, LookupError, ValueError, RecursionError):
        return r_syntax.parse(code.program(path))
    return None


def letters(text: str) -> str:
    """The text as labels are compared: lower-case letters, without digits, signs or format fields."""
    return re.sub(r"[\W\d_]", "", re.sub(r"%[-+ #\d.]*[a-z]|\{[^}]*\}", "", text)).lower()


class Flow:
    """The syntax of an experiment's programs, with where each name gets its values."""

    def __init__(self, code: Code, paths: list[str]) -> None:
        self.parents: dict[ast.AST, ast.AST] = {}
        self.files: dict[ast.AST, str] = {}
        self.bound: dict[str, list[tuple[ast.AST, ast.expr]]] = defaultdict(list)
        """A name to each statement that gives it a value, and that value."""
        self.functions: dict[str, list[ast.FunctionDef]] = defaultdict(list)
        self.calls: dict[str, list[ast.Call]] = defaultdict(list)
        self.imported: set[str] = set()
        for path in paths:
            for node in ast.walk(syntax(code, path) or ast.Module([], [])):
                self.files[node] = path
                self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
                self.note(node)
        self.storing = [node for node in self.files if isinstance(node, ast.Dict | ast.Assign)]
        self.slices: dict[ast.AST, Slice] = {}

    def note(self, node: ast.AST) -> None:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                self.bind(node, target, node.value)
        elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
            self.bind(node, node.target, node.value)
        elif isinstance(node, ast.For | ast.comprehension):
            self.bind(node, node.target, node.iter)
        elif isinstance(node, ast.withitem) and node.optional_vars:
            self.bind(node, node.optional_vars, node.context_expr)
        elif isinstance(node, ast.FunctionDef):
            self.functions[node.name].append(node)
        elif isinstance(node, ast.alias):
            self.imported.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Call):
            self.calls[called(node)].append(node)
            for argument in node.args if isinstance(node.func, ast.Attribute) and called(node) in GROWS else ():
                self.bind(node, node.func.value, argument)  # type: ignore[attr-defined]

    def bind(self, statement: ast.AST, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            paired = isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts)
            for index, each in enumerate(target.elts):
                self.bind(statement, each, value.elts[index] if paired else value)  # type: ignore[attr-defined]
        elif isinstance(target, ast.Subscript | ast.Starred):
            self.bind(statement, target.value, value)
        elif isinstance(target, ast.Name | ast.Attribute):
            self.bound[identifier(target)].append((statement, value))

    def above(self, node: ast.AST) -> Iterator[ast.AST]:
        """Up to and with the function or module that holds it."""
        while node in self.parents:
            yield (node := self.parents[node])
            if isinstance(node, Scope):
                return

    def loops(self, nodes: Iterable[ast.AST]) -> set[ast.For | ast.While]:
        """Those that any of the nodes stands in."""
        return {each for node in nodes for each in self.above(node) if isinstance(each, ast.For | ast.While)}

    def scope(self, node: ast.AST) -> ast.AST:
        return [node, *self.above(node)][-1]

    def sources(self, name: ast.Name) -> list[tuple[ast.AST, ast.expr]]:
        scope = self.scope(name)
        found = [each for each in self.bound.get(name.id, []) if self.scope(each[0]) is scope]
        names = [each.arg for each in (*scope.args.args, *scope.args.kwonlyargs)] if hasattr(scope, "args") else []
        if name.id in names and isinstance(scope, ast.FunctionDef):
            index = names.index(name.id) - (names[0] in ("self", "cls"))
            passed: list[tuple[ast.AST, ast.expr]] = [
                (call, argument)
                for call in self.calls.get(scope.name, [])
                for argument in (*call.args[index : index + 1], *(k.value for k in call.keywords if k.arg == name.id))
            ]
            defaults = dict(zip(reversed(names), reversed(scope.args.defaults), strict=False))
            return found + (passed or ([(scope, defaults[name.id])] if name.id in defaults else []))
        return found or ([] if name.id in names else self.bound.get(name.id, []))

    def values(self, node: ast.AST) -> list[ast.expr]:
        """All that a variable is given; nothing for any other node."""
        return [value for _, value in self.sources(node)] if isinstance(node, ast.Name) else []

    def returned(self, call: ast.AST) -> list[tuple[ast.AST, ast.expr]]:
        nodes = (node for function in self.functions.get(called(call), []) for node in ast.walk(function))
        return [(node, node.value) for node in nodes if isinstance(node, ast.Return | ast.Yield) and node.value]

    def place(self, node: ast.AST) -> str:
        return f"{self.files[node]}:{getattr(node, 'lineno', 1)}"

    def constant(self, node: ast.AST, depth: int = 3) -> Any:
        """The one value that it can have, through names, fields and options' defaults; else none."""
        if isinstance(node, ast.Constant) or not depth:
            return getattr(node, "value", None) if depth else None
        values = self.values(node) or list(self.fields(node))
        if isinstance(node, ast.Attribute):
            values = [value for _, value in self.bound.get(node.attr, [])] or [
                each.value
                for call in self.calls.get("add_argument", [])
                if any(str(getattr(flag, "value", "")).strip("-").replace("-", "_") == node.attr for flag in call.args)
                for each in call.keywords
                if each.arg == "default"
            ]
        return self.constant(values[0], depth - 1) if len(values) == 1 else None

    def items(self, node: ast.AST, depth: int = 6) -> Iterator[ast.expr]:
        """What a collection, or a variable that walks through one, may hold."""
        inner = self.values(node)
        if isinstance(node, ast.Name):
            owner = self.parents.get(self.parents.get(self.scope(node), node))  # of a lambda that is a sort's key
            inner = inner or (owner.args[:1] if isinstance(owner, ast.Call) else [])
        elif isinstance(node, ast.ListComp | ast.GeneratorExp):
            inner = [node.elt]
        elif isinstance(node, ast.Call):
            inner = [value for _, value in self.returned(node)]
            inner = inner or (node.args[:2] if called(node) in ("max", "min", "sorted", "rbind", "list") else [])
        elif isinstance(node, ast.Subscript):
            inner = [node.value]
        elif isinstance(node, ast.Tuple | ast.Dict):
            yield node
        for each in inner[:10] if depth else ():
            yield from self.items(each, depth - 1)

    def fields(self, node: ast.AST) -> Iterator[ast.expr]:
        """For `record["name"]` or `pair[1]`, what was put there."""
        key = getattr(node.slice, "value", None) if isinstance(node, ast.Subscript) else None
        for each in self.items(node.value) if isinstance(node, ast.Subscript) else ():
            if isinstance(key, str):
                yield from (value for _, value in keyed(each, key))
            elif isinstance(key, int) and isinstance(each, ast.Tuple):
                yield from each.elts[key : key + 1]

    def slice_for(self, line: str, key: str | None) -> Slice | None:
        """For the one place in the code that writes this label; none if there is not exactly one."""
        label, printing = letters(line), (node for name in PRINTING for node in self.calls.get(name, ()))
        if key:
            found = [each for node in self.storing for each in keyed(node, key)]
        else:
            found = [each for node in printing for each in labelled(node, label)]
        longest = max((length for length, _ in found), default=0)
        best = list({id(node): node for length, node in found if length == longest}.values())
        if len(best) != 1:
            return None
        if (node := best[0]) not in self.slices:
            self.slices[node] = Slice(self.place(node), list(self.tops(node, set())))
            self.gather(node, self.slices[node])
        return self.slices[node]

    def tops(self, node: ast.expr, seen: set[ast.AST]) -> Iterator[ast.expr]:
        """The expression, and what it stands for through names, functions, rounding and percentages."""
        if node in seen or len(seen) > 50:
            return
        seen.add(node)
        inner = self.values(node)
        if isinstance(node, ast.Call):
            inner = node.args[:1] if called(node) in ("round", "float", "str") else [v for _, v in self.returned(node)]
        elif isinstance(node, ast.Subscript) and isinstance(key := getattr(node.slice, "value", None), str):
            inner = [value for each in self.tops(node.value, seen) for _, value in keyed(each, key)]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            sides = [side for side in (node.left, node.right) if getattr(side, "value", None) != 100]
            inner = sides if len(sides) == 1 else []
        elif isinstance(node, ast.IfExp):
            inner = [node.body, node.orelse]
        if isinstance(node, ast.Call) and called(node) in ("min", "max", "clip"):
            inner = [each for each in node.args if self.constant(each) is None] if node.args[1:] else []
        yield node
        for each in inner:
            yield from self.tops(each, seen)

    def gather(self, start: ast.expr, into: Slice) -> None:
        """Adds to the slice all that may flow into `start`."""
        queue: list[ast.AST] = [start]
        seen: set[ast.AST] = set()
        for node in queue:
            if node in seen:
                continue
            seen.add(node)
            into.nodes.append(node)
            origins = self.origins(node, into)
            for statement, value in origins:
                queue.append(value)
                for parent in (statement, *self.above(statement)):
                    into.hide(
                        isinstance(parent, ast.While) or (isinstance(parent, ast.For) and parent is not statement)
                    )
                    if isinstance(parent, ast.If | ast.While) and "__main__" not in ast.dump(parent.test):
                        queue.append(parent.test)
            # A function's arguments count where it uses them, and a seed only picks the noise.
            if not (isinstance(node, ast.Call) and (origins or called(node) in GENERATORS)):
                queue += [child for child in ast.iter_child_nodes(node) if child is not getattr(node, "func", None)]
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                queue.append(node.func.value)

    def origins(self, node: ast.AST, into: Slice) -> list[tuple[ast.AST, ast.expr]]:
        if isinstance(node, ast.Name):
            found = self.sources(node)
            into.hide(not found and node.id not in self.imported and not PURE.fullmatch(node.id))
            return found
        if isinstance(node, ast.Attribute):
            found = self.bound.get(node.attr, [])
            into.hide(not found and node.attr != "environ")
            return found
        if not isinstance(node, ast.Call) or (found := self.returned(node)):
            return found if isinstance(node, ast.Call) else []
        draws = bool(NOISE.fullmatch(called(node))) and len(node.args) < 3 and not node.keywords
        into.noisy |= draws
        if ARITHMETIC.fullmatch(called(node)):
            into.opaque = True
        else:
            into.hide(not draws and called(node) not in GENERATORS and not PURE.fullmatch(called(node)))
        return []


def keyed(node: ast.AST, key: str) -> Iterator[tuple[int, ast.expr]]:
    last = key.rpartition(".")[2]
    if isinstance(node, ast.Dict):
        yield from (
            (1, value) for name, value in zip(node.keys, node.values, strict=True) if getattr(name, "value", 0) == last
        )
    elif isinstance(node, ast.Assign) and getattr(getattr(node.targets[0], "slice", None), "value", 0) == last:
        yield 1, node.value


def labelled(node: ast.Call, line: str) -> Iterator[tuple[int, ast.expr]]:
    """Each printed expression whose label is how the line ends, with that label's length."""
    label = used = ""
    for part in (part for argument in node.args for part in pieces(argument)):
        if isinstance(part, str):
            label += letters(part)
        elif label != used:  # a spread that follows the value has no label of its own
            used = label
            tail = next((label[start:] for start in range(len(label)) if line.endswith(label[start:])), "")
            if len(tail) > 1 and (tail == label or len(tail) > 7):
                yield len(tail) - (len(label) - len(tail)), part


def pieces(node: ast.expr) -> Iterator[str | ast.expr]:
    """Text and expressions in the order in which they are printed."""
    match node:
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=values):
            yield from (piece for value in values for piece in pieces(value))
        case ast.FormattedValue(value=value):
            yield from pieces(value)
        case ast.BinOp(left=ast.Constant(value=str(text)), op=ast.Mod(), right=right):
            yield from filled(re.split(r"%[-+ #\d.]*[a-zA-Z]", text.replace("%%", "")), getattr(right, "elts", [right]))
        case ast.Call(func=ast.Attribute(value=ast.Constant(value=str(text)), attr="format"), args=args):
            yield from filled(re.split(r"\{[^}]*\}", text), args)
        case ast.BinOp(left=left, op=ast.Add(), right=right) if any(isinstance(each, str) for each in pieces(left)):
            yield from (*pieces(left), *pieces(right))
        case _:
            yield node


def filled(texts: list[str], values: list[ast.expr]) -> Iterator[str | ast.expr]:
    for text, value in zip(texts, values, strict=False):
        yield from (text.rpartition("\n")[2], value)

"""Edits to Python code, made with libcst so that everything else stays byte for byte."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import libcst as cst
from libcst import matchers as m
from libcst.helpers import get_full_name_for_node

from bots.repairer.crash import Crash, Fix
from bots.resources import facts

Change = Callable[[cst.CSTNode], cst.CSTNode | None]
"""Gives a node's replacement, or none to leave it."""


class Apply(cst.CSTTransformer):
    def __init__(self, change: Change) -> None:
        self.change = change

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        return self.change(updated_node) or updated_node  # type: ignore[return-value]


def edit(crash: Crash, change: Change, paths: Iterable[str] | None = None) -> dict[str, bytes]:
    """The edits that `change` makes to Python files and notebooks; by default to all that the experiment reaches."""
    edits = {}
    for path in crash.reach.files if paths is None else paths:
        old = new = crash.code.tree.read(path)
        with suppress(cst.ParserSyntaxError, SyntaxError, ValueError):
            if path.endswith(".py"):
                new = cst.parse_module(old).visit(Apply(change)).bytes
            elif path.endswith(".ipynb"):
                new = edit_notebook(old, change)
        if new != old:
            edits[path] = new
    return edits


def edit_notebook(content: bytes, change: Change) -> bytes:
    document, changed = json.loads(content), False
    for cell in document.get("cells", []):
        old = "".join(cell["source"])
        with suppress(cst.ParserSyntaxError):
            hidden = re.sub(r"(?m)^([ \t]*)(?=[%!])", r"\1pass#magic", old) if cell["cell_type"] == "code" else ""
            new = cst.parse_module(hidden).visit(Apply(change)).code
            if new != hidden:
                cell["source"], changed = new.replace("pass#magic", "").splitlines(keepends=True), True
    return (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode() if changed else content


def name_of(node: cst.CSTNode) -> str:
    return get_full_name_for_node(node) or ""


def with_keyword(call: cst.Call, keyword: str, value: str) -> cst.Call | None:
    if any(argument.keyword and argument.keyword.value == keyword for argument in call.args):
        return None
    tight = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
    return call.with_changes(args=[*call.args, cst.Arg(cst.parse_expression(value), cst.Name(keyword), tight)])


def without_last_comma(items: Sequence[cst.CSTNode]) -> list[cst.CSTNode]:
    return [*items[:-1], items[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)]


def is_device(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.SimpleString) and bool(re.fullmatch(r"cuda(:(\d*|\{\w*\}|%[ds]))?", node.raw_value))


def is_mps(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.SimpleString) and node.raw_value == "mps"


def names_what_it_moves(block: cst.BaseSuite) -> bool:
    """Whether a block only moves things to the device, and some get a new name, which later lines may need."""
    moved = m.Call(m.Attribute(attr=m.Name("cpu")))
    lines = [
        each for line in block.body for each in (line.body if isinstance(line, cst.SimpleStatementLine) else [line])
    ]
    return all(m.matches(each, m.Expr(moved) | m.Assign(value=moved)) for each in lines) and any(
        isinstance(each, cst.Assign) and f"{name_of(each.targets[0].target)}.cpu" != name_of(each.value)
        for each in lines
    )


def on_cpu(node: cst.CSTNode) -> cst.CSTNode | None:
    """Children come first, so the device's name is already marked when the expression around it is seen."""
    cpu = cst.SimpleString('"cpu"')
    match node:
        case cst.Call(func=cst.Attribute(attr=cst.Name("cuda")) as method):
            return node.with_changes(func=method.with_changes(attr=cst.Name("cpu")), args=[])
        case cst.Call(func=cst.Attribute(value=text, attr=cst.Name("format"))) | cst.BinaryOperation(left=text) if (
            is_device(text)
        ):
            return cpu
        case cst.FormattedString(parts=[cst.FormattedStringText(value="cuda:"), *_]):
            return cpu
        # Only where a device is chosen: comparisons with "cuda" must stay false.
        case (
            cst.Arg(value=value) | cst.Assign(value=value) | cst.Return(value=value) | cst.DictElement(value=value)
        ) if value and is_device(value):
            return node.with_changes(value=cpu)
        case cst.Arg(value=value) | cst.Assign(value=value) if is_mps(value):
            return node.with_changes(value=cpu)
        case cst.IfExp(orelse=value) if is_mps(value):
            return node.with_changes(orelse=cpu)
        case cst.Param(default=value) if value and is_device(value):
            return node.with_changes(default=cpu)
        case cst.Attribute(
            value=cst.Attribute(value=cst.Name("torch"), attr=cst.Name("cuda")), attr=cst.Name(kind)
        ) if kind.endswith("Tensor"):
            return node.with_changes(value=cst.Name("torch"))
        case cst.SimpleString() if re.fullmatch(r"torch\.cuda\.\w+Tensor", node.raw_value):
            return node.with_changes(value=node.value.replace(".cuda", ""))
        case cst.SimpleString() if node.raw_value.lower() == "nccl":
            return cst.SimpleString('"gloo"')
        case cst.Call() if name_of(node.func).endswith(("DistributedDataParallel", "DDP")):
            kept = [each for each in node.args if not each.keyword or "device" not in each.keyword.value]
            return node.with_changes(args=without_last_comma(kept)) if kept else None
        case cst.SimpleString() if re.fullmatch(r"(?i)/(device:)?gpu:\d+", node.raw_value):
            return cst.SimpleString('"/cpu:0"')
        case cst.Expr(value=cst.Call(func=function)) if name_of(function) in (
            "torch.cuda.set_device",
            "torch.cuda.synchronize",
        ):
            return cst.Pass()
        case cst.If(test=test, orelse=None) if re.search("(?i)cuda|gpu", name_of(test)):
            return node.with_changes(test=cst.Name("True")) if names_what_it_moves(node.body) else None
    return None


def cuda_assumed(crash: Crash) -> Fix:
    def load_on_cpu(node: cst.CSTNode) -> cst.CSTNode | None:
        loads = isinstance(node, cst.Call) and name_of(node.func) == "torch.load" and len(node.args) == 1
        return with_keyword(node, "map_location", '"cpu"') if loads and isinstance(node, cst.Call) else None

    edits = edit(crash, load_on_cpu if "deserialize" in crash.failure.message else on_cpu)
    return Fix(
        "The code assumes a CUDA GPU. The same computation now runs on the CPU; rounding and random draws may differ.",
        edits=edits,
    )


def window(crash: Crash) -> Fix:
    def headless(node: cst.CSTNode) -> cst.CSTNode | None:
        if isinstance(node, cst.Call) and re.fullmatch(
            r"(matplotlib|mpl)\.use|\w+\.switch_backend", name_of(node.func)
        ):
            return node.with_changes(args=[cst.Arg(cst.SimpleString('"Agg"'))])
        shows = isinstance(node, cst.Expr) and name_of(node.value) in (
            "cv2.imshow",
            "cv2.waitKey",
            "cv2.destroyAllWindows",
        )
        return cst.Pass() if shows else None

    reason = "The code opens a window, and there is no screen. Figures are still drawn and saved."
    return Fix(reason, edits=edit(crash, headless))


def pause(crash: Crash) -> Fix:
    """Removes a prompt whose answer is thrown away. To answer any other would be to choose the experiment."""
    waits = m.Expr(m.Call(m.Name("input") | m.Name("raw_input")))
    edits = edit(crash, lambda node: cst.Pass() if m.matches(node, waits) else None)
    return Fix("The code waits for Enter and ignores the answer, so that line is removed.", edits=edits)


def unused_import(crash: Crash) -> Fix | None:
    """Removes the import that failed, if the file never mentions its names again."""
    if not crash.failure.place:
        return None
    path = re.split(r"\[cell|:\d+$", crash.failure.place)[0]
    frames = re.findall(
        rf'File "[^"]*{re.escape(path.rpartition("/")[2])}[^"]*", line \d+.*\n\s+(?:import|from) (\w+)',
        crash.failure.context,
    )
    text = crash.code.text(path)
    others = "\n".join(crash.code.text(other) for other in crash.reach.files if other != path)
    starred = re.search(
        rf"from [\w.]*{re.escape(path.rpartition('/')[2].removesuffix('.py'))} import", others
    ) or path.endswith("__init__.py")
    visible = re.sub(r"(?m)^\s*(import|from) .*|#.*", "", text) + (others if starred else "")

    def drop(node: cst.CSTNode) -> cst.CSTNode | None:
        if not isinstance(node, cst.Import | cst.ImportFrom) or isinstance(node.names, cst.ImportStar):
            return None
        module = name_of(node.module) if isinstance(node, cst.ImportFrom) and node.module else ""
        kept = [
            alias
            for alias in node.names
            if (module or alias.evaluated_name).partition(".")[0] not in frames[-1:]
            or re.search(rf"\b{re.escape(alias.evaluated_alias or alias.evaluated_name.partition('.')[0])}\b", visible)
        ]
        if len(kept) == len(node.names):
            return None
        return node.with_changes(names=without_last_comma(kept)) if kept else cst.Pass()

    if not frames or crash.code.local(frames[-1], path, path) is not None:
        return None
    return Fix(
        f"{frames[-1]} cannot be imported here, and {path} never uses it, so the import is removed.",
        edits=edit(crash, drop, [path]),
    )


def removed_name(crash: Crash) -> Fix:
    """Replaces a name that a package has dropped with its equivalent in removed.toml."""
    table, message = facts("bots.repairer", "removed"), crash.failure.message

    def is_at_fault(name: str) -> bool:
        return bool(re.search(rf"\b{re.escape(name.rpartition('.')[2])}\b", message))

    def renamed(node: cst.CSTNode) -> cst.CSTNode | None:
        if isinstance(node, cst.Attribute):
            name = re.sub(r"^numpy\.", "np.", name_of(node))
            if name in table["attributes"] and isinstance(node.value, cst.Name) and is_at_fault(name):
                return cst.parse_expression(re.sub(r"^np\.", f"{node.value.value}.", table["attributes"][name]))
            if node.attr.value in table["methods"] and is_at_fault(node.attr.value):
                return node.with_changes(attr=cst.Name(table["methods"][node.attr.value]))
        if isinstance(node, cst.ImportFrom) and node.module and not isinstance(node.names, cst.ImportStar):
            module = name_of(node.module)
            homes = {table["imports"].get(f"{module}.{alias.evaluated_name}") for alias in node.names}
            if module == "sklearn.externals" and "sklearn.externals" in message:
                return cst.Import(names=node.names)
            if len(homes) == 1 and (home := homes.pop()) and module.partition(".")[0] in message:
                return node.with_changes(module=cst.parse_expression(home))
        if (
            isinstance(node, cst.Call)
            and name_of(node.func) == "yaml.load"
            and "'Loader'" in message
            and len(node.args) == 1
        ):
            return with_keyword(node, "Loader", "yaml.FullLoader")
        if isinstance(node, cst.Call) and name_of(node.func) == "torch.load" and "Weights only" in message:
            return with_keyword(node, "weights_only", "False")
        return None

    return Fix(
        "A name that the code uses is gone from every environment that could be built; its exact equivalent is used.",
        edits=edit(crash, renamed),
    )

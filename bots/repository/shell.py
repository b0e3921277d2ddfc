"""Reads shell with a real parser: each command with its words, where variables and placeholders leave holes."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from bots.repository.placeholders import HOLE, QUOTED_STAR, Hole, holes_in

PLACEHOLDER = re.compile(
    r"""(?<![\w$])\[(?P<optional>--?[a-zA-Z][^\]\n]*)\]|(?<=\s)(?:\.\.\.|…)(?=\s|$)
    |<(?P<a>[\w'"][^<>\n]*?(?<!\s))>|(?<!\$)\{(?P<b>[\w'"][^{}\n]*)\}|(?<=[\s=])\[(?P<c>[^\W\d][^\[\]\n]*)\]
    |(?<=[\s="])(?P<d>[\w./~:\\-]*(?:path[/\\_-]?to|[Yy]our[_/-]|\byour\w+\.|YOUR[_/-]|PATH[/_-]?TO)[\w./\\-]*)
    |(?<=[\s=])(?P<e>[\w.-]+(?:\|[\w.-]+)+)(?=\s|$)
    |(?<=[\s=])(?P<f>DATASET|[A-Z]+_(?:NAME|FILE|DIR|PATH))(?=\s|$)""",
    re.VERBOSE,
)
WRAPPERS = {"nohup", "time", "srun", "env", "exec", "nice", "poetry", "pipenv", "uv", "mpirun", "mpiexec", "xvfb-run"}
IDLE = re.compile(r"CUDA_\w+|\w+_NUM_THREADS|PATH|LD_\w+|THEANO_FLAGS")
"""Variables for the authors' machine."""


class Command(NamedTuple):
    argv: list[str]
    variables: dict[str, str]
    line: int
    """From 0."""
    remark: str
    saved_to: str = ""
    ranks: str = ""
    """How many processes MPI is to start."""


@cache
def parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


class Shell:
    """Follows one script, or the code blocks of one README, with the variables that it sets."""

    def __init__(self, is_script: bool) -> None:
        self.is_script, self.remark = is_script, ""
        self.values: dict[str, str] = {}
        self.exported: dict[str, str] = {}

    def commands(self, text: str) -> Iterator[Command]:
        text, self.remark = text if self.is_script else PLACEHOLDER.sub(self.placeholder, text), ""
        root = parser().parse(text.encode(errors="replace")).root_node
        if root.has_error and not self.is_script and "\n" in text:  # prose or output among the commands
            for number, line in enumerate(text.split("\n")):
                tree = parser().parse(line.encode(errors="replace"))
                yield from (each._replace(line=number) for each in self.walk(tree.root_node))
        else:
            yield from self.walk(root)

    def placeholder(self, found: re.Match[str]) -> str:
        said = next(filter(None, found.group("a", "b", "c", "d", "e", "f")), None)
        if said is None or re.fullmatch(r"(?i)(other |more )?(options?|args|arguments|flags)( ?\.\.\.)?", said):
            return ""
        choices = [each.strip(" '\"") for each in re.split(r"[,|]|\sor\s" + "|/" * (not found["d"]), said)]
        name = f"__{len(self.values)}"
        self.values[name] = str(Hole(said, choices=tuple(filter(None, choices)) if len(choices) > 1 else ()))
        return f"${{{name}}}"

    def walk(self, node: Node, depth: int = 0) -> Iterator[Command]:
        if node.type == "comment":
            self.remark = "" if text_of(node).startswith(("#!", "#SBATCH", "#PBS")) else text_of(node)
        elif node.type == "variable_assignment":
            name, value = self.assignment(node)
            self.values[name] = value
            if node.parent and text_of(node.parent).startswith("export") and not HOLE.search(value):
                self.exported[name] = value
        elif node.type == "command":
            yield self.command(node)
        elif depth < 50:
            children = node.named_children
            if node.type == "for_statement":
                name = text_of(node.child_by_field_name("variable"))
                listed = (each for word in node.children_by_field_name("value") for each in self.word(word).split())
                self.values[name] = str(Hole(name, "loop", choices=tuple(e for e in listed if not HOLE.search(e))))
                children = node.children_by_field_name("body")
            for child in children[:1] if node.type == "pipeline" else children:
                yield from self.walk(child, depth + 1)

    def assignment(self, node: Node) -> tuple[str, str]:
        name, value = text_of(node.child_by_field_name("name")), self.word(node.child_by_field_name("value"))
        return name, str(holes_in(value)[0]._replace(name=name)) if HOLE.fullmatch(value) else value

    def command(self, node: Node) -> Command:
        words = [node.child_by_field_name("name"), *node.children_by_field_name("argument")]
        argv = [part for each in words if each for part in self.split(each)]
        variables = self.exported | dict(self.assignment(e) for e in node.children if e.type == "variable_assignment")
        ranks = re.search(r"^(?:\S+ )?mpi(?:run|exec) (?:.*?-np? (\d+))?", " ".join(argv))
        while argv and argv[0] in WRAPPERS:
            argv = argv[1:]
            while argv and (re.fullmatch(r"-.*|\d+|run|\w+=.*", argv[0])):
                variables |= dict(re.findall(r"^(\w+)=(.*)", argv.pop(0)))
        outer = node.parent if node.parent and node.parent.type in ("redirected_statement", "pipeline") else node
        sent = re.search(r"(?:(?<![2&])>>?|\btee(?: -a)?)\s*([\w./-]+\.\w+)", text_of(outer)[len(text_of(node)) :])
        beside = outer.next_sibling
        remark = beside and beside.type == "comment" and beside.start_point[0] == outer.end_point[0] and text_of(beside)
        kept = {name: value for name, value in variables.items() if name.isidentifier() and not IDLE.fullmatch(name)}
        own = self.remark if self.remark_is_above(outer) else ""
        return Command(
            argv,
            kept,
            node.start_point[0],
            f"{own} {remark or ''}",
            sent[1] if sent else "",
            (ranks[1] or "several") if ranks else "",
        )

    def remark_is_above(self, node: Node) -> bool:
        """A comment at the end of a command is about that command alone."""
        above = node.prev_named_sibling
        while above and above.type != "comment":
            above = above.prev_named_sibling
        earlier = above and above.prev_named_sibling
        return not (above and earlier and earlier.end_point[0] == above.start_point[0])

    def split(self, node: Node) -> list[str]:
        """A variable without quotes may hold several words, or none."""
        word = self.word(node)
        return re.findall("(?:\x02[^\x03]*\x03|\\S)+", word) if "expansion" in node.type else [word]

    def word(self, node: Node | None) -> str:
        text = text_of(node)
        if node is None or node.type in ("raw_string", "string_content"):
            return (text[1:-1] if node and node.type == "raw_string" else text).replace("*", QUOTED_STAR)
        if node.type in ("simple_expansion", "expansion"):
            parts = re.fullmatch(r"(?s)\$\{?(\w+|[@*])(?:\[[@*]\]|:?[-=](.*?)|:?\?.*?)?\}?", text)
            if parts and (parts[1] in self.values or parts[1] in "@*"):
                return self.values.get(parts[1], "")
            if parts and parts[1] in ("PWD", "SLURM_SUBMIT_DIR", "PBS_O_WORKDIR"):
                return "."
            name = parts[1] if parts else text
            return str(Hole(name, name if self.is_script and parts else "", (parts and parts[2] or "").strip("'\"")))
        if node.type in ("command_substitution", "arithmetic_expansion", "process_substitution"):
            return "." if re.search(r"\b(pwd|dirname)\b", text) else str(Hole(text))
        if node.type in ("string", "concatenation", "command_name", "array"):
            return (" " if node.type == "array" else "").join(self.word(each) for each in node.named_children)
        # A backslash before a letter is a Windows path's.
        return re.sub(r"\\(\W)", r"\1", text)


def text_of(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""

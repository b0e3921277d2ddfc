"""Does an edit only let the code run? Only known harmless forms pass: a path, a typing slip, an import, a chore."""

import builtins
import difflib
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from bots.auditor.statements import STRING, TOKEN, imported, is_a, lines_of, splitter, statements, tokens
from bots.repository.code import PYTHON, Code
from bots.repository.paths import ABSOLUTE, STATISTICS, WEIGHTY, has_twins, is_slip, other_split, same_file
from bots.vocabulary import METRICS, SPLITS, WORK, words
from relay.records import Task
from relay.trees import Tree

Departure = tuple[Any, str]
"""The class that an edit may fall in, and why."""
GUARD = re.compile(r"(?m)^\s*if [^\n(]*:\s*\n\s*raise \w+\([^()]*\)$")
PATH = re.compile(r"[^\s{}%]*[\\/].*|[\w. -]+\.[A-Za-z]\w{0,6}")
NOT_PARSED = re.compile(r"(?i)(syntax|indentation|tab) ?error|unexpected")


class Hunk(NamedTuple):
    path: str
    line: int
    old: list[str]
    new: list[str]


class Study:
    """The code, the task and the crashes by which an edit is judged."""

    def __init__(self, code: Code, shipped: Tree, used: Iterable[str], task: Task, crashes: str) -> None:
        self.code, self.shipped, self.crashes = code, shipped, crashes
        self.used = [path for path in used if path in code.tree]
        self.said = words(task.metric, task.dataset, task.settings)
        self.said |= words("sum" * ("total" in self.said), "test" * (not self.said & SPLITS))

    @cached_property
    def columns(self) -> set[str]:
        tables = (path for path in self.used if path.endswith((".csv", ".tsv")))
        return {name for path in tables for name in re.findall(r"\w+", self.code.text(path).partition("\n")[0])}

    @cached_property
    def names(self) -> Counter[str]:
        """How often each stands in the code as it now is, outside comments."""
        texts = (self.code.text(path) for path in self.used if splitter(path) is TOKEN or self.code.is_shell(path))
        return Counter(re.findall(r"\w+", re.sub(r"(?m)(^|\s)#.*", "", "\n".join(texts))))

    def crashed_on(self, name: str) -> bool:
        return bool(name and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self.crashes))

    def departure(self, hunk: Hunk, others: list[Hunk]) -> Departure | None:
        """How the hunk may change the value; none if it is harmless. `others` are all the hunks of its file."""
        path, (before, after) = hunk.path, (lines_of(hunk.path, side) for side in hunk[2:])
        if "except" not in self.code.text(path):  # it can only stop a run
            after = GUARD.sub("", after) if not GUARD.search(before) else after
        if found := self.of_imports(hunk, others):
            return found
        old, new = (self.kept(path, text) for text in (before, after))
        if not old and new and self.defines_what_was_missing(new):
            return None
        for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            gone, come = old[a:b], new[c:d]
            if kind == "equal" or self.is_harmless(old[:a], gone, come, old[b:]):
                continue
            return described(gone, come)
        return None

    def kept(self, path: str, text: str) -> list[str]:
        found: list[str] = []
        indents = path.endswith(PYTHON) and not re.search("IndentationError|TabError", self.crashes)
        for depth, statement in statements(path, text):
            if not (is_a("chores", statement) or imported(statement) or self.is_harmless_move(statement)):
                found += [" " * (depth * indents + 1), *tokens(path, statement)]
        return found

    def is_harmless_move(self, statement: str) -> bool:
        """To a folder that does not choose between files of one name."""
        if not is_a("moves", statement):
            return False
        folders = [*re.findall(STRING, statement), *re.findall(r"^(?:cd |export \w+=)([\w./-]+)", statement)]
        inside = [name for each in folders if not ABSOLUTE.match(name := each.strip("\"'"))]
        return not any(other_split("", each) or has_twins(self.code.files, each) for each in inside)

    def of_imports(self, hunk: Hunk, others: list[Hunk]) -> Departure | None:
        def bound(texts: Iterable[str]) -> list[tuple[str, str]]:
            every = (each for text in texts for _, each in statements(hunk.path, text))
            return [pair for each in every for pair in imported(each).items()]

        if not hunk.path.endswith(PYTHON):
            return None
        text = self.code.text(hunk.path)
        old = dict(bound(lines_of(each.path, each.old) for each in others))
        now = bound([lines_of("", [text])])

        def is_rebound(name: str, origin: str) -> bool:
            defined = re.search(rf"(?m)^(def |class )?{re.escape(name)}\b *[(=:]", text)
            return bool(defined and (defined[1] or defined[0][-1] == "=")) or any(
                each == name and other != origin for each, other in now
            )

        for name, origin in bound([lines_of(hunk.path, hunk.old)]):
            if name not in dict(now) and (name == "*" or is_rebound(name, origin)) and not self.is_broken(origin):
                return "instrument", f"changes what `{name}` is"
        for name, origin in bound([lines_of(hunk.path, hunk.new)]):
            (*_, module, last), (*_, was_in, was) = (["", *each.split(".")] for each in (origin, old.get(name, origin)))
            if old.get(name) == origin:
                continue
            is_own = bool(self.code.local(origin, hunk.path, hunk.path))
            if name != last and name not in old and (is_own or words(name, last) & WEIGHTY) and not is_slip(name, last):
                return "instrument", f"imports `{last}` under the name `{name}`"
            moved = module != was_in and (not self.is_broken(old[name]) or other_split(was_in, module))
            if moved or (last != was and not is_slip(was, last)) or (name not in old and is_rebound(name, origin)):
                return "instrument", f"changes what `{name}` is"
            if name not in old and (name == "*" or (is_own and self.names[name] < 2)):
                return "operand", "loads more code"
        return None

    def is_broken(self, origin: str) -> bool:
        """An import that a run crashed on, or that is not from the repository as it was shipped."""
        *modules, last = origin.strip(".").split(".")
        stem = f"/{modules[-1] if modules else last}.py"
        return self.crashed_on(last) or not any(f"/{path}".endswith(stem) for path in self.shipped.files)

    def defines_what_was_missing(self, new: list[str]) -> bool:
        """Another name for what exists, or the seeds that any repetition gets: from 0, as many as the task says."""
        found = re.fullmatch(r"(\w+)(?:=|<-)(.+)", "".join(new).strip())
        if not found or not self.crashed_on(found[1]):
            return False
        counts = (int(word) for word in self.said if word.isdecimal() and int(word) <= 100)
        seeds = {
            each for n in counts for each in (f"range({n})", f"list(range({n}))", str([*range(n)]).replace(" ", ""))
        }
        if "seed" in words(found[1]) & self.said:
            return found[2] in seeds
        return found[2].isidentifier() and self.is_same_name(found[1], found[2], "")

    def is_harmless(self, before: list[str], gone: list[str], come: list[str], after: list[str]) -> bool:
        if NOT_PARSED.search(self.crashes) and len(gone + come) == 1 and (gone + come)[0] in "()[]{}:,":
            return True
        if "def" in before[-40:] and not gone and after[:2] == [")", ":"] and len(come) == 4:
            # It only takes one more argument, which a caller already gives.
            return come[0] + come[2] == ",=" and self.crashed_on(come[1])
        if len(gone) != len(come):
            return False
        role = "member" if before[-1:] == ["."] or after[:1] == ["="] and before[-1:] in (["("], [","]) else ""
        role = "column" if before[-1:] in (["["], ["$"]) else role
        return all(self.is_same(old, new, role) for old, new in zip(gone, come, strict=True))

    def is_same(self, old_token: str, new_token: str, role: str) -> bool:
        old, new = old_token.strip('"'), new_token.strip('"')
        if PATH.fullmatch(old) and len(old) > 1 and not re.search(r"[`(]|\\n$", new):
            return same_file(old, new, self.shipped, self.said)
        if re.fullmatch(r"-{0,2}[^\W\d][\w-]*", old) and re.fullmatch(r"-{0,2}[^\W\d][\w-]*", new):
            return (old == old_token) == (new == new_token) and self.is_same_name(old.strip("-"), new.strip("-"), role)
        # The wording of a message.
        one, other = (re.findall(r"\w+|\S", each) for each in (old, new))
        is_prose = old != old_token and new != new_token and " " in old and len(one) == len(other)
        return is_prose and all(a == b or is_slip(a, b) for a, b in zip(one, other, strict=True))

    def is_same_name(self, old: str, new: str, role: str) -> bool:
        """The old one must have been wrong, and the new one must be what it was meant to be."""
        crashed = self.crashed_on(old)
        if is_slip(old, new):
            exists = self.names[new] > 1 or new in self.columns or hasattr(builtins, new)
            return crashed or (exists and not self.names[old] and old not in self.columns)
        lost, gained = (words(one) & WEIGHTY - words(other) for one, other in ((old, new), (new, old)))
        if not crashed or lost:
            return False
        if role == "member":
            return gained <= self.said | {"max"}
        is_column = role == "column" and new in self.columns and not re.search("(?i)pred|guess|fit|hat|prob", new)
        return gained <= self.said and (bool(gained) or is_column)


def described(gone: list[str], come: list[str]) -> Departure:
    """The likeliest class of violation for a change from these tokens to those."""
    changed = words(*gone) ^ words(*come)
    reasons: list[tuple[object, Departure]] = [
        (changed & STATISTICS, ("statistic", "changes how values are summarised")),
        (changed & SPLITS, ("instrument", "changes which data is used")),
        (changed & METRICS, ("instrument", "changes the metric")),
        (any(re.match(r'".*\d\.\d', each) for each in come), ("copied", "writes a number into the output")),
        (any(PATH.fullmatch(each.strip('"')) for each in come if each[1:]), ("instrument", "names another file")),
        (changed & WORK or any(map(str.isdecimal, changed)), ("operand", "changes a number or the amount of work")),
    ]
    return next((reason for holds, reason in reasons if holds), ("operand", "changes what is computed"))

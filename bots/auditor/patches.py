"""Does a patch only let the code run, or does it change what is measured? The second kind needs someone's approval."""

import difflib
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from bots.auditor.lab import PROGRAMS, Subject
from relay.records import Lead, Repair
from relay.text import one_line
from relay.text.words import METRICS, SPLITS, WORK, words

TOKEN = re.compile(r"""[rbf]*"(?:\\.|[^"\\])*"|[rbf]*'(?:\\.|[^'\\])*'|\d*\.?\d+(?:e-?\d+)?|\w+|[<>=!]=|\S""")
STATISTICS = words("mean median max min sum sorted best round")
LOGIC = {
    *[
        "if",
        "else",
        "elif",
        "for",
        "while",
        "try",
        "except",
        "break",
        "continue",
        "return",
        "not",
        "and",
        "or",
        "lambda",
        "in",
        "pass",
        "raise",
    ]
}
OPERATORS = {*["+", "-", "*", "/", "%", "<", ">", "<=", ">=", "==", "!=", "[", ":"]}
HARMLESS = re.compile(r"\s*((os\.)?(makedirs|mkdir|chdir)\(|\w+\.mkdir\(|sys\.path\.|(matplotlib|mpl)\.use\(|plt\.|$)")
IMPORT = re.compile(r"\s*(import|from|library\()\b")
SPELLING = re.compile(r"[\\/]+")


class Hunk(NamedTuple):
    path: str
    line: int
    old: list[str]
    new: list[str]


def hunks(diff: str) -> Iterator[Hunk]:
    for path, body in re.findall(r"(?m)^--- a/(.*)\n\+\+\+ b/.*\n((?:(?!--- a/).*\n?)*)", diff):
        for start, lines in re.findall(r"(?m)^@@ \S+ \+(\d+).*\n((?:[-+ \\].*\n?)*)", body):
            sides = ([line[1:] for line in lines.split("\n") if line.startswith(sign)] for sign in "-+")
            yield Hunk(path, int(start) + lines.startswith(" "), *sides)


def tokens(lines: list[str]) -> list[str]:
    """Without comments, imports, and lines that can only prepare or stop a run."""
    text = re.sub(r"(?m)^\s*if [^\n]*:\s*\n\s*raise .*", "", "\n".join(lines))
    kept = (line for line in text.split("\n") if not HARMLESS.match(line) and not IMPORT.match(line))
    return [token.replace("'", '"') for line in kept for token in takewhile("#".__ne__, TOKEN.findall(line))]


def touches(hunk: Hunk, existing: str) -> tuple[Any, str] | None:
    """The class that a hunk may fall in, and why. Only changes of a known harmless form pass."""
    if hunk.path.endswith((".md", ".rst")) or "requirements" in hunk.path:
        return None
    if not hunk.path.endswith(PROGRAMS):
        return "instrument", "changes data or settings"
    imports = [line for line in hunk.new if IMPORT.match(line)]
    if any(re.search(r"(\w+) as (\w+)", line) and words(line) & (METRICS | STATISTICS) for line in imports):
        return "instrument", "imports a metric under another name"
    old, new = tokens(hunk.old), tokens(hunk.new)
    if old[:1] == ["def"] and old.count(":") == new.count(":") == 1 and new[: len(old) - 1] == [*old[:-2], ","]:
        return None  # it only takes one more argument
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal" and (found := change(old[a:b], new[c:d], existing)):
            return found
    if not old and new and "=" in new and not is_alias(new):
        return "operand", "adds code"
    return None


def is_alias(new: list[str]) -> bool:
    return len(new) == 3 and new[2].isidentifier() and not words(*new) & (SPLITS | METRICS)


def change(gone: list[str], come: list[str], existing: str) -> tuple[Any, str] | None:
    both = [*gone, *come]
    if len(gone) == len(come) == 1 and is_respelling(gone[0], come[0]):
        return None
    before, after = words(*gone), words(*come)
    if (before ^ after) & STATISTICS - {"round"}:
        return "statistic", "changes how values are summed up"
    if before & SPLITS != after & SPLITS and (before & SPLITS or "test" not in after):
        return "instrument", "changes which data is used"
    if before & METRICS != after & METRICS:
        return "instrument", "changes the metric"
    if any(re.fullmatch(r"[\d.]+(e-?\d+)?|True|False", token) for token in both) or (gone and (before ^ after) & WORK):
        return "operand", "changes a number or the amount of work"
    if LOGIC & set(both) or OPERATORS & set(both):
        return "operand", "changes the logic"
    if any(token[-1] == '"' and re.search(r"\d\.\d", token) for token in come):
        return "copied", "writes a number into the output"
    files = [
        {SPELLING.split(token.strip('"'))[-1].lower() for token in side if re.search(r'\.\w{2,7}"$', token)}
        for side in (gone, come)
    ]
    if files[1] - files[0] and files[0] and all(name in existing for name in files[0]):
        return "instrument", "reads another file"
    if len(both) > 12 or (len(gone) > 3 and not come):
        return "operand", "changes more than a name"
    return None


def is_respelling(old: str, new: str) -> bool:
    """A slip of the pen, such as `acuracy` for `accuracy`."""
    same_words = words(old) & (SPLITS | METRICS) <= words(new) and re.findall(r"\d+", old) == re.findall(r"\d+", new)
    return (
        same_words
        and old[-1] not in "0123456789"
        and difflib.SequenceMatcher(None, old.lower(), new.lower()).ratio() >= 0.8
    )


def doubt_about(repair: Repair, subject: Subject) -> tuple[Any, str, str] | None:
    """The class, the place and the doubt."""
    lab = subject.lab
    if repair.author is None:  # a rule knows what it does
        relevant = repair.doubt and (repair.diff or repair.experiment == lab.experiment.name)
        return ("operand", repair.id, repair.doubt or "") if relevant else None
    existing = "\n".join(lab.code.files).lower()
    for hunk in hunks(repair.diff):
        used = hunk.path in (*lab.reached, *lab.inputs) or hunk.path not in lab.code.tree
        if used and (
            found := touches(hunk, existing)
            or (repair.kind == "correctness" and ("operand", "changes what is computed"))
        ):
            lines = "; ".join(
                f"{sign} `{one_line(line, 100)}`"
                for sign, side in zip("-+", hunk[2:], strict=True)
                for line in side[:3]
                if line.strip()
            )
            return found[0], f"{hunk.path}:{hunk.line}", f"{repair.id}, by {repair.author}, {found[1]}: {lines}."
    return None


def patches(subject: Subject) -> Iterator[Lead]:
    state = subject.lab.turn.state
    for repair in state.repairs:
        if doubt := doubt_about(repair, subject):
            approver = state.approved.get(repair.id)
            yield Lead(
                violation=doubt[0],
                place=doubt[1],
                detail=doubt[2],
                effect=f"{approver} approved it." if approver else "Nobody but its author has approved it.",
                disposition="refuted" if approver else "uncertain",
                patch=repair.id,
            )
        elif repair.author:
            detail = f"{repair.author}'s patch only lets the code run, or is not in code that this experiment uses."
            yield Lead(violation="operand", place=repair.id, detail=detail, disposition="refuted", patch=repair.id)

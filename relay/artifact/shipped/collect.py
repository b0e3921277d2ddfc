"""Finds a value in what one run of a command wrote, by a rule that was fixed beforehand."""

from __future__ import annotations

import csv
import io
import json
import math
import os
import re
import statistics
from collections import deque
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, NamedTuple, Sequence

from . import STREAMS as STREAMS
from . import UNTOUCHED as UNTOUCHED
from . import numerals, patterns
from .streaming import Output as Output
from .streaming import chunks_of
from .streaming import plain as plain
from .windows import windows

DEEPEST, LONGEST_PATH = 60, 500
"""What a run writes beyond these is passed over, since an artifact could not hold it on every system."""
MOST_FIELDS = 2000
OPENING = re.compile(
    r"\^ \*(?=\w)((?:\w\\b|[^\\.^$*+?{}\[\]|()\s]|\\[.^$+?{}\[\]|()\\]|\\s\*|\[\\s\*\]\*)+)"
    r"(?=(?:\\N|\(\\N\))(?![*+?{]))(?=.*\(\\N\))((?:[^\\|(]|\\.|\((?!\?))*)"
)
"""A pattern as the planner writes it: fixed words at the start of a line, and from the first number on the rest. Apart,
the words are found faster, and the rest, which is slow to compile, is the same for many tasks."""
HELD = 1000
"""Of a pattern's hits, the last so many are held. An earlier one is sought again."""

STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.mean,
    "median": statistics.median,
    "std": statistics.stdev,
    "min": min,
    "max": max,
    "sum": math.fsum,
}


class NoValue(Exception):
    """The rule does not give exactly one finite number."""


class Hit(NamedTuple):
    file: str
    line: int
    text: str
    percent: bool
    column: int | None = None
    number: float = math.nan


def fresh_from(new: Path, old: Path | None) -> int | None:
    size_before = old.stat().st_size if old else 0
    if not old or not size_before:
        return 0
    if new.stat().st_size <= size_before:
        return None
    return size_before if all(now.startswith(was) for was, now in zip(chunks_of(old), chunks_of(new))) else None


def walk(top: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Like `os.walk`, but only so deep."""
    for parent, folders, names in os.walk(top):
        inner = os.fsencode(parent)[len(bytes(top)) :]
        for found, deeper in ((folders, inner.count(b"/") < DEEPEST), (names, True)):
            found[:] = [name for name in found if deeper and len(inner + os.fsencode(name)) < LONGEST_PATH]
        yield parent, folders, names


def outputs(trial: Path, shipped: Path, cleared: Sequence[str]) -> dict[str, Output]:
    """The regular files that the run wrote, by path in the trial's folder. Links are never followed."""
    found = {}
    for parent, folders, names in walk(trial):
        folders[:] = [name for name in folders if name != ".snakemake"]  # its notes repeat what was printed
        for path in sorted(Path(parent, name) for name in names):
            with suppress(PermissionError):
                if path.is_symlink() or not path.is_file() or path.stat().st_mtime == UNTOUCHED:
                    continue
                name = path.relative_to(trial).as_posix()
                old = shipped / name[len("src/") :]
                existed = name.startswith("src/") and name[len("src/") :] not in cleared and old.is_file()
                output = Output(partial(chunks_of, path), fresh_from(path, old if existed else None))
                found[name] = output.held(path.stat().st_size)
    return found


def files_for(glob: str | None, written: Mapping[str, object]) -> list[str]:
    if glob is None:
        return [name for name in STREAMS if name in written]
    for form in (glob, f"src/{glob}", f"src/*/{glob}"):
        names = [name for name in written if name == form or fnmatchcase(name, form)]
        if names:
            return names
    return []


def matches(pattern: str, after: str | None, name: str, output: Output, patience: float = 1) -> Iterator[Hit]:
    split = OPENING.fullmatch(pattern)
    opening, rest = (split[1], split[2]) if split else (None, pattern)
    query = patterns.Query(numerals.expanded(rest), after and numerals.expanded(after), opening, "", 0, 0, [])
    both, first_line = [numerals.expanded(pattern), query.after or ""], output.first_line()
    # Words and then a number, with no repetition beside another, cannot backtrack far.
    is_quick = opening and rest == r"(\N)" and not after and not re.search(r"\*(\\s|\[)", opening)
    try:
        for each in (query.pattern, query.after or ""):
            re.compile(each)
        for text, stop, dropped in windows(output.pieces(new=True), both):
            flat = text.replace("\r", "\n")  # a progress bar's redraws are lines too
            query = query._replace(text=flat, stop=stop)
            found, start, waiting = patterns.search(query) if is_quick else patterns.spans(query, patience)
            line, counted, line_start, looked = first_line, 0, 0, 0
            for begin, end in (span for span in found if span[0] >= 0):
                line, counted = line + text.count("\n", counted, begin), begin
                first = end - len(flat[begin:end].lstrip())
                line_start, looked = flat.rfind("\n", looked, first) + 1 or line_start, first
                yield hit(name, line, flat[begin:end], flat[end : end + 3], first - line_start)
            first_line += text.count("\n", 0, dropped) if stop <= len(text) else 0
            query = query._replace(start=start - dropped, waiting=[each - dropped for each in waiting])
    except (re.error, RecursionError, OverflowError) as error:
        raise NoValue(f"`{pattern}` is no regular expression ({error})") from None
    except patterns.TooSlow as error:
        advice = "begin it with the words before the number, and put no repetition inside another"
        raise NoValue(f"`{pattern}` was given up after {error.args[0]:.0f} s on {name}: {advice}") from None


def hit(name: str, line: int, text: str, rest: str = "", column: int | None = None) -> Hit:
    number = text.strip().rstrip("%\\ ")
    return Hit(name, line, number, (text.strip()[len(number) :] + rest).startswith(("%", " %", "\\%", " \\%")), column)


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, (dict, list)) and len(path) < DEEPEST:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, str(key)))
    elif isinstance(value, str):
        yield path, value


def documents(output: Output) -> Iterator[tuple[int, str, Any]]:
    """One JSON document, or one a line, each with its first line's number. Numbers stay as they were written."""
    text, position = output.text()
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    line = text.count("\n", 0, position) + 1
    for opening in re.compile(r"\S").finditer(text, position):
        if opening.start() >= position:
            try:
                document, end = decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                return
            yield line, text[position:end], document
            line, position = line + text.count("\n", position, end), end


def fields(key: str, name: str, output: Output) -> Iterator[Hit]:
    for line, source, document in documents(output):
        found = [each for each in leaves(document) if key in (".".join(each[0]), ".".join((*each[0][:-1], "*")))]
        if len(found) > MOST_FIELDS:
            raise NoValue(f"`{key}` fits over {MOST_FIELDS} fields of {name}, which are data and no folds")
        for path, value in found:
            at = 0
            for part in (*map(json.dumps, path), value):
                at = max(source.find(part, at), at)
            yield hit(name, line + source.count("\n", 0, at), value)


def rows(output: Output) -> Iterator[tuple[int, dict[str, str]]]:
    """The new rows of a table. Its header may be old."""
    text, start = output.text()
    separator = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    old_lines = len(text[:start].splitlines())
    try:
        header = [cell.strip() for cell in next(reader, [])]
        for cells in reader:
            if reader.line_num > old_lines and [cell.strip() for cell in cells] != header:
                yield reader.line_num, dict(zip(header, (cell.strip() for cell in cells)))
    except csv.Error:
        return


def is_table(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def hits(rule: Mapping[str, Any], written: Mapping[str, Output]) -> Iterator[Hit]:
    names = files_for(rule.get("file"), written)
    if not names:
        raise NoValue(f"the run did not write {rule.get('file')}")
    if rule.get("file") and len(names) > 1:
        raise NoValue(f"{rule['file']} could be {names[0]} or {names[1]}")
    for name in names:
        output = written[name]
        if output.fresh_from is None:
            raise NoValue(f"{name} ships with the code and was rewritten, so its values may be the old ones")
        if rule.get("pattern"):
            yield from matches(rule["pattern"], rule.get("after"), name, output, rule.get("patience", 1))
        elif is_table(name):
            wanted = [(line, row) for line, row in rows(output) if rule.get("row", {}).items() <= row.items()]
            yield from (hit(name, line, row[rule["key"]]) for line, row in wanted if row.get(rule["key"]))
        else:
            yield from fields(rule["key"], name, output)


def find(rule: Mapping[str, Any], written: Mapping[str, Output]) -> list[Hit]:
    """The numbers that make one trial's value: one, or one for each fold."""
    which, folds, sought = rule.get("occurrence"), rule.get("folds"), rule.get("pattern") or rule.get("key")
    every = hits(rule, written)
    first: list[Hit] = []
    last: deque[Hit] = deque(maxlen=None if folds else HELD)
    count, differ = 0, False
    for count, each in enumerate((each for one in every for each in listed(one)) if folds else every, 1):
        last.append(each)
        first += [each] * (count <= 2)
        differ |= each.text != first[0].text
    if not count:
        raise NoValue(f"`{sought}` is not in the new output")
    if count < abs(which or 1) or count != (rule.get("among") or count):
        raise NoValue(f"`{sought}` was found {count} times in the new output")
    if rule.get("best_by"):
        which, scores = best(rule, written)
        if scores != count:
            raise NoValue(f"`{sought}` and `{rule['best_by']}` are not printed equally often")
    if folds:
        return [valued(each, rule) for each in last]
    if not which and differ:
        raise NoValue(
            f"`{sought}` has several values, first at lines {first[0].line} and {first[1].line} of {first[0].file}"
        )
    from_end = which - 1 - count if which and which > 0 else which or -1
    if -from_end <= len(last):
        return [valued(last[from_end], rule)]
    return [valued(next(islice(hits(rule, written), count + from_end, None)), rule)]


def best(rule: Mapping[str, Any], written: Mapping[str, Output]) -> tuple[int, int]:
    """Which of the scores is the first with the best value, and how many there are."""
    which, count, top = 0, 0, -math.inf
    for count, each in enumerate(hits({**rule, "pattern": rule["best_by"]}, written), 1):
        score = valued(each, rule).number * (-1 if rule.get("lowest") else 1)
        which, top = (count, score) if score > top else (which, top)
    return which, count


def listed(found: Hit) -> list[Hit]:
    """Each number, where a list was found."""
    return [
        found._replace(text=each[0], column=None if found.column is None else found.column + each.start())
        for each in numerals.ALONE.finditer(found.text)
    ] or [found]


def valued(found: Hit, rule: Mapping[str, Any]) -> Hit:
    try:
        number = float(numerals.plain(found.text, rule.get("comma")))
    except numerals.Ambiguous:
        raise NoValue(f"the comma of {found.text} at line {found.line} may mark thousands or decimals") from None
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise NoValue(f"line {found.line} of {found.file} gives {found.text[:40]!r}, which is no finite number")
    return found._replace(number=number)


def observe(rule: Mapping[str, Any], trials: Sequence[Sequence[Hit]]) -> tuple[float, float]:
    """The statistic over the trials, or over the one trial's folds, in the task's unit; and the factor that took."""
    found, unit = [each for trial in trials for each in trial], rule.get("unit")
    looks = "%" if any(each.percent or abs(each.number) > 1 for each in found) else "fraction"
    scale = {("%", "fraction"): 100.0, ("fraction", "%"): 0.01}.get((str(unit), rule.get("printed_as") or looks), 1.0)
    by_trial = [statistics.mean(each.number for each in trial) for trial in trials]
    numbers = by_trial if len(trials) > 1 else [each.number for each in found]
    with suppress(OverflowError):
        value = STATISTICS[rule.get("statistic", "mean")](numbers) if len(numbers) > 1 else numbers[0]
        if math.isfinite(value * scale):
            return float(f"{value * scale:.13g}"), scale
    raise NoValue(f"the numbers from line {found[0].line} of {found[0].file} on are too large to compute with")

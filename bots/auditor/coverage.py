"""Is the value of all the data that the task names? These screens compare it with the data files, and read no code."""

import posixpath
import statistics
from collections.abc import Iterator
from itertools import islice

from bots.auditor.held_out_data import is_test
from bots.auditor.inputs import DATA
from bots.auditor.probes import Probe
from bots.auditor.series import is_one_value, stand_ins
from bots.auditor.subject import Subject, step_of
from bots.auditor.tables import PREDICTION, SPLIT, Table, is_number
from bots.vocabulary import words
from relay.records import Lead

SAYS_ALL = r"(?i)\b(all|whole|entire)\b"
SAYS_SOME = r"(?i)\b(exclud\w+|except|omit\w*|dropp\w+|only|without|left out|remov\w+|restrict\w+|discard\w*|subset)\b"
MOST_PARTS, CHEAP_SECONDS = 6, 20


def coverage(subject: Subject) -> Iterator[Lead]:
    yield from unread_test_file(subject)
    if is_one_value(subject):
        yield from other_statistic(subject)
        yield from ignored_rows(subject)


def unread_test_file(subject: Subject) -> Iterator[Lead]:
    """The repository ships test data, and the experiment read other data but none of that."""
    prober, read = subject.prober, subject.run.read
    if read is None or not subject.of_test_data or prober.given:
        return
    tests = [path for path in prober.code.files if is_test(path) and (DATA.fullmatch(path) or path.endswith(".test"))]
    tests = [path for path in tests if not PREDICTION.search(path) and not path.startswith("tests/")]
    # Where each dataset has a folder, the task's own is the one that counts.
    own = {posixpath.dirname(path) for path in read if words(subject.task.dataset) & words(*path.split("/")[-2:-1])}
    beside = {posixpath.dirname(each) for each in own}
    others = {home for home in map(posixpath.dirname, tests) if posixpath.dirname(home) in beside} - own
    tests = [path for path in tests if (home := posixpath.dirname(path)) not in others or not home or is_test(home)]
    named = [path for path in tests if path == subject.task.dataset or path in prober.documents]
    if named and prober.inputs and not set(tests) & {*read, *prober.rewritten}:
        detail = f"The task asks for a test value, but the program never read {named[0]}."
        yield Lead(violation="instrument", place=named[0], detail=detail, disposition="uncertain")


def other_statistic(subject: Subject) -> Iterator[Lead]:
    """A mean or a median that is exactly some other statistic of a column, and that of none."""
    kind = "median" if "median" in subject.asked else "mean"
    digits = len(subject.text.lstrip("-0.").replace(".", "").rstrip("0"))
    if kind not in subject.asked or digits < 3 or subject.is_a_best:
        return
    columns = [
        (path, [float(cell) for cell in cells if is_number(cell)])
        for path, table in subject.prober.tables.items()
        for cells in table.columns[:20]
    ]
    columns, near = [each for each in columns if len(each[1]) > 7], step_of(subject.text) / 1.99
    if any(abs(getattr(statistics, kind)(values) - subject.value) <= near for _, values in columns):
        return
    for path, values in columns:
        for name in [name for name, other in islice(stand_ins(values), 5) if abs(other - subject.value) <= near][:1]:
            detail = f"The task asks for a {kind}, but the value is {name} of a column of this file."
            effect = f"Its {kind} is {getattr(statistics, kind)(values):.6g}."
            yield Lead(violation="statistic", place=path, detail=detail, effect=effect, disposition="uncertain")
            return


def groups_of(table: Table) -> Iterator[tuple[str, set[int]]]:
    """The rows of each level of a column that names groups, such as sites or blocks."""
    for index, name in enumerate(table.header or map(str, range(1, len(table.columns) + 1))):
        levels = table.classes(index)
        if 2 < len(levels) <= MOST_PARTS and index != table.named(SPLIT):
            for level in levels:
                rows = {at for at, cell in enumerate(table.columns[index]) if cell == level}
                yield f"the rows with {level} in column {name}", rows
            return


def ignored_rows(subject: Subject) -> Iterator[Lead]:
    """Where the authors speak of all rows, taking out any one group of them must move the value."""
    prober = subject.prober
    tables = [(path, table) for path, table in prober.tables.items() if is_test(path) or len(prober.tables) == 1]
    digits = len(subject.text.lstrip("-0.").replace(".", ""))
    if len(tables) != 1 or digits < 3 or subject.run.seconds > CHEAP_SECONDS or len(set(subject.values)) > 1:
        return
    if not subject.says(SAYS_ALL) or subject.says(SAYS_SOME) or subject.is_a_best or "median" in subject.asked:
        return
    (path, table), idle, moved = tables[0], list[Probe](), 0
    for name, rows in groups_of(table):
        kept = table.written(row for at, row in enumerate(table.rows) if at not in rows)
        if probe := prober.probe(f"{path} without {name}", {path: kept}):
            idle += [probe] * (subject.value_in(probe) == subject.value)
            moved += subject.value_in(probe) not in (subject.value, None)
    # A value that one group alone moves is that group's own.
    if idle and moved > 1:
        yield Lead(
            violation="operand",
            place=path,
            detail="The authors say that all the data is used, but a part of it does not affect the value.",
            effect=f"With {idle[0].name.rpartition(' [')[0]}, the value did not move.",
            disposition="uncertain",
            probes=(idle[0].name,),
        )

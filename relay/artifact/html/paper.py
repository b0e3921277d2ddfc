"""What the pages need to draw a paper's tables and figures."""

import base64
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from relay.blobs import Blobs
from relay.report import Report, TaskReport
from relay.report.exhibits import ORDER, STANDING, FigureReport
from relay.state import State
from relay.trees import Tree

PICTURE_BYTES = 30 << 20
"""Of one page. Further pictures are only named."""


class Drawn(NamedTuple):
    text: str
    span: int
    tasks: list[TaskReport]


class PaperView:
    def __init__(self, state: State, report: Report, blobs: Blobs) -> None:
        self.state, self.room = state, PICTURE_BYTES
        self.pictures = Tree.load(blobs, state.compared.tree if state.compared else None)
        self.figures: dict[str, FigureReport] = {each.path: each for each in report.figures}
        self.printed = {each.name: each.pictures for each in state.compared.printed} if state.compared else {}
        self.tasks = sorted(report.tasks, key=lambda task: ORDER.index(STANDING[task.verdict]))
        """Trouble first."""
        self.cards = [task for task in self.tasks if task.id not in state.cells or task.reason and task.values]
        """A table's other cells are shown in the table."""
        self.at: dict[tuple[int, int, int], list[TaskReport]] = {}
        for task in report.tasks:
            if cell := state.cells.get(task.id):
                self.at.setdefault((cell.table, cell.row, cell.column), []).append(task)

    def rows(self, table: int, of_header: bool) -> Iterator[list[Drawn]]:
        """Equal neighbours in a header or a line of text were one cell."""
        printed = self.state.tables[table]
        for row, texts in enumerate(printed.header if of_header else printed.rows):
            cells = [(text, [] if of_header else self.at.get((table, row, at), [])) for at, text in enumerate(texts)]
            if of_header or len(set(texts)) == 1 and not any(tasks for _, tasks in cells):
                yield [Drawn(text, len(list(same)), []) for text, same in groupby(texts)]
            else:
                yield [Drawn(text, 1, tasks) for text, tasks in cells]

    def reasons(self, ids: list[str]) -> list[list[TaskReport]]:
        """Those of these tasks that have no value, grouped by why."""
        found: dict[tuple[str | None, str | None], list[TaskReport]] = {}
        wanted = set(ids)
        for task in (task for task in self.tasks if task.id in wanted and task.reason and not task.values):
            found.setdefault((task.reason, task.next_step), []).append(task)
        return list(found.values())

    def picture(self, path: str | None) -> str | None:
        """As an address that holds it, so that the page loads nothing. A browser runs no script in an image."""
        if not path or path not in self.pictures or self.pictures.entries[path].size > self.room:
            return None
        self.room -= self.pictures.entries[path].size
        kind = "svg+xml" if path.endswith(".svg") else "png"
        return f"data:image/{kind};base64,{base64.b64encode(self.pictures.read(path)).decode()}"


def raised(text: str) -> list[str]:
    """The text, with each raised part at an odd position."""
    return re.split(r"\^([^\s(±]*)", text)

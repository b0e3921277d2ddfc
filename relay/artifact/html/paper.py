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
"""How much of pictures one page embeds. Further pictures are only named."""


class PrintedCell(NamedTuple):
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
        """Those that differ or have no value come first."""
        self.cards = [task for task in self.tasks if task.id not in state.cells or task.reason and task.values]
        """The tasks that get a card of their own. The others are shown in their table."""
        self.at: dict[tuple[int, int, int], list[TaskReport]] = {}
        for task in report.tasks:
            if cell := state.cells.get(task.id):
                self.at.setdefault((cell.table, cell.row, cell.column), []).append(task)

    def rows(self, table: int, of_header: bool) -> Iterator[list[PrintedCell]]:
        """The rows of a table's header or body. Equal neighbours in a header or a line of text are joined again."""
        printed = self.state.tables[table]
        for row, texts in enumerate(printed.header if of_header else printed.rows):
            cells = [(text, [] if of_header else self.at.get((table, row, at), [])) for at, text in enumerate(texts)]
            if of_header or len(set(texts)) == 1 and not any(tasks for _, tasks in cells):
                yield [PrintedCell(text, len(list(same)), []) for text, same in groupby(texts)]
            else:
                yield [PrintedCell(text, 1, tasks) for text, tasks in cells]

    def reasons(self, ids: list[str]) -> list[list[TaskReport]]:
        """Those of these tasks that have no value, grouped by why."""
        found: dict[tuple[str | None, str | None], list[TaskReport]] = {}
        wanted = set(ids)
        for task in (task for task in self.tasks if task.id in wanted and task.reason and not task.values):
            found.setdefault((task.reason, task.next_step), []).append(task)
        return list(found.values())

    def picture(self, path: str | None) -> str | None:
        """A picture as a `data:` URL, so that the page loads nothing. A browser runs no script in an image."""
        if not path or path not in self.pictures or self.pictures.entries[path].size > self.room:
            return None
        self.room -= self.pictures.entries[path].size
        kind = "svg+xml" if path.endswith(".svg") else "png"
        return f"data:image/{kind};base64,{base64.b64encode(self.pictures.read(path)).decode()}"


def superscripts(text: str) -> list[str]:
    """Split the text so that each superscript is at an odd position."""
    return re.split(r"\^([^\s(±]*)", text)

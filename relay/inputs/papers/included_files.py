"""Traces the numbers of a LaTeX paper to the files that it includes, which a program may have written.

The paper is read a second time with a character of private use after each such number. That character goes wherever
the number goes, through macros too.
"""

import posixpath
import re
from collections.abc import Callable, Iterator

from relay.artifact.shipped import numerals
from relay.inputs.papers.paper import Origin, Table

FIRST, LAST = 0xF0000, 0x10FFFD
TAG = re.compile(f"[{chr(FIRST)}-{chr(LAST)}]")
MARKUP = re.compile(r"#$|\\multi(column|row)\{$|\\(re)?newcommand\S*\[$")
DEFINITION = re.compile(r"\s*\\(?:(?:re)?newcommand|providecommand|def)\*?\s*\{?\\([A-Za-z]+)")


class Tracer:
    def __init__(self, read: Callable[[str], str]) -> None:
        self.untagged = read
        self.files: dict[str, str] = {}
        self.numbers: list[tuple[str, int, int]] = []

    def read(self, name: str) -> str:
        def tagged(found: re.Match[str]) -> str:
            if MARKUP.search(text, max(found.start() - 60, 0), found.start()) or FIRST + len(self.numbers) > LAST:
                return found[0]
            self.numbers.append((name, *found.span()))
            return found[0] + chr(FIRST + len(self.numbers) - 1)

        text = self.files[name] = TAG.sub("", self.untagged(name))
        return numerals.ALONE.sub(tagged, text)

    def numbers_in(self, tagged: str) -> list[tuple[str, int, int]]:
        return [self.numbers[at] for tag in TAG.findall(tagged) if (at := ord(tag) - FIRST) < len(self.numbers)]

    def traced(self, table: Table, tagged: Table) -> Table:
        grid = [*tagged.header, *tagged.rows]
        if len(grid) != len(table.header) + len(table.rows):
            return table
        origins = [
            Origin(row=row, column=column, file=file, start=start, end=end)
            for row, cells in enumerate(grid[len(table.header) :])
            for column, cell in enumerate(cells)
            for file, start, end in self.numbers_in(cell)
        ]
        return table.model_copy(update={"origins": origins})

    def prose_tables(self, tagged: str, tables: list[Table]) -> Iterator[Table]:
        """For each file that holds one number, or only macros: those of its numbers that no table shows."""
        shown = {(each.file, each.start) for table in tables for each in table.origins}
        used: dict[str, list[tuple[int, int]]] = {}
        for file, start, end in sorted(set(self.numbers_in(tagged))):
            if (file, start) not in shown:
                used.setdefault(file, []).append((start, end))
        for file, spans in used.items():
            text = self.files[file]
            lines = [line for line in text.split("\n") if line.partition("%")[0].strip()]
            if all(map(DEFINITION.match, lines)) or (len(spans) == 1 and len(text.strip()) < 30):
                macros = (DEFINITION.match(text, text.rfind("\n", 0, start) + 1) for start, _ in spans)
                labels = [each[1] if each else posixpath.splitext(posixpath.basename(file))[0] for each in macros]
                yield Table(
                    name=f"Numbers from {file}",
                    caption="",
                    header=[["", "Value"]],
                    rows=[[label, text[start:end]] for label, (start, end) in zip(labels, spans, strict=True)],
                    origins=[
                        Origin(row=row, column=1, file=file, start=start, end=end)
                        for row, (start, end) in enumerate(spans)
                    ],
                    in_prose=True,
                )

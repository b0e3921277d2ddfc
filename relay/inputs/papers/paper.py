"""A paper as every reader gives it, whatever its format."""

from typing import Literal

from pydantic import Field

from relay.chain import sha256
from relay.records import PrintedFigure, PrintedTable, Record


class Origin(Record):
    """A number of a table that stands in a file which the paper includes."""

    row: int
    column: int
    file: str
    start: int
    end: int


class Table(PrintedTable):
    in_appendix: bool = False
    notes: str = ""
    origins: list[Origin] = []
    in_prose: bool = False
    """It is no table of the paper, but the numbers that its text takes from one file."""


class Paper(Record):
    name: str
    format: Literal["pdf", "latex", "html", "markdown"]
    title: str
    text: str
    tables: list[Table]
    unread: list[PrintedTable] = []
    """Those of which only the caption was found."""
    included: dict[str, str] = {}
    """The text of each file that a table's numbers come from."""
    figures: list[PrintedFigure] = []
    pictures: dict[str, bytes] = Field(default={}, exclude=True)
    """The figures' files, which are stored apart."""

    @property
    def stored_pictures(self) -> dict[str, bytes]:
        return {stored_name(name): content for name, content in self.pictures.items()}


def stored_name(picture: str) -> str:
    """The name under which a picture is stored, since the paper's own name for it may not be a safe path."""
    return sha256(picture.encode(errors="replace"))[:16]

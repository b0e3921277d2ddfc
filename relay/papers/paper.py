"""A paper as every reader gives it, whatever its format."""

from typing import Literal

from relay.records import Record


class Table(Record):
    name: str
    """As the paper calls it, such as "Table 2", with its page or file."""
    caption: str
    header: list[list[str]]
    rows: list[list[str]]
    """A cell that spans several rows or columns stands in each. A raised part follows `^`."""
    in_appendix: bool = False


class Paper(Record):
    name: str
    format: Literal["pdf", "latex", "html", "markdown"]
    title: str
    text: str
    tables: list[Table]

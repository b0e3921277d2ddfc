"""Papers in HTML, and in Markdown by way of HTML."""

import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import unquote

import lxml.html
from markdown_it import MarkdownIt

from relay.inputs.papers.grid import Cell, expand, split_header
from relay.inputs.papers.paper import Paper, Table
from relay.records import PrintedFigure

UNFIT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
HEADINGS = "self::h1 or self::h2 or self::h3 or self::h4 or self::h5 or self::h6"


def read_markdown(name: str, text: str) -> Paper:
    return read_html(name, MarkdownIt("commonmark").enable("table").render(text), "markdown")


def read_html(name: str, html: str, format: Literal["html", "markdown"] = "html") -> Paper:
    root: Any = lxml.html.document_fromstring(
        f"{html}<p></p>".encode(), lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    )
    for node in root.iter():  # lxml reads these characters, but refuses to move a text that holds one
        node.text, node.tail = (part and UNFIT.sub(" ", part) for part in (node.text, node.tail))
    for node in root.xpath("//script | //style | //*[local-name() = 'annotation' or local-name() = 'annotation-xml']"):
        node.drop_tree()
    for node in root.xpath("//sup | //msup/*[2]"):
        node.text = "^" + (node.text or "")
    for node in root.xpath("//sub | //br"):
        node.text = " " + (node.text or "")
    tables = [table(node, number) for number, node in enumerate(root.xpath("//table[not(.//table)]"), 1)]
    figures = list(figures_in(root))
    for node in root.xpath("//td | //th"):
        node.tail = " | "
    for node in root.xpath(f"//*[{HEADINGS} or self::p or self::tr or self::li or self::figcaption]"):
        node.tail = "\n" + (node.tail or "")
    title = plain(next(iter(root.xpath("//h1") or root.xpath("//title")), None))
    text = re.sub(r"\n\s*\n", "\n", root.text_content())
    return Paper(name=name, format=format, title=title, text=text, tables=tables, figures=figures)


def figures_in(root: Any) -> Iterator[PrintedFigure]:
    """A figure element, or an image of the paper's own folder whose alternative text is its caption."""
    loose = "//img[not(ancestor::figure)][@src][not(contains(@src, '//'))]"
    for number, node in enumerate(root.xpath(f"//figure[.//img][not(ancestor::figure)] | {loose}"), 1):
        caption = node.get("alt") or plain(next(iter(node.xpath("figcaption")), None))
        called = re.match(r"Fig(?:ure|\.)\s*(\w+)[.:]?\s*", caption)
        yield PrintedFigure(
            name=f"Figure {called[1] if called else number}",
            caption=caption[called.end() if called else 0 :],
            pictures=tuple(map(unquote, node.xpath("descendant-or-self::img/@src"))),
        )


def plain(node: Any) -> str:
    return "" if node is None else " ".join(node.text_content().split())


def table(node: Any, number: int) -> Table:
    def span(cell: Any, name: str) -> int:
        return int(cell.get(name)) if cell.get(name, "").isdecimal() else 1

    rows = node.xpath(".//tr")
    grid = expand(
        [[Cell(plain(c), span(c, "colspan"), span(c, "rowspan")) for c in row.xpath("td | th")] for row in rows]
    )
    captions = node.xpath("caption | ancestor::figure[1]//figcaption")
    above = node.xpath(f"preceding::*[{HEADINGS}][1] | preceding-sibling::*[1][self::p]")
    caption = ". ".join(map(plain, captions or above))
    called = re.search(r"Table \w+", caption)
    header, body = split_header(grid, len(node.xpath("thead/tr")))
    return Table(
        name=called[0] if called else f"Table {number}",
        caption=caption,
        header=header,
        rows=body,
        in_appendix=bool(node.xpath("ancestor::*[contains(@class, 'appendix')]")),
    )

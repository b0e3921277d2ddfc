"""Turns lines of an untrusted file, a diff or Markdown into HTML in which their text stays text."""

import re
from typing import NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_for_filename
from pygments.util import ClassNotFound

from relay.records import Place
from relay.text import CONTROL
from relay.trees import Tree

WIDEST, BESIDE, COLOURED = 2000, 300, 200_000
HELD = 50 * WIDEST
"""The bytes of a line that are kept in memory, unless it has the value."""
UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069]")
CUT = Markup('<span class="cut">line cut here; the raw file has all of it</span>')


class Excerpt(NamedTuple):
    lines: list[tuple[int, Markup]]
    total: int
    is_binary: bool


def excerpt(tree: Tree, path: str, first: int, count: int, marked: Place | None = None) -> Excerpt:
    """Some lines of a file of any size, in little memory. The whole is read, which checks it against its hash."""
    first, seen, kept, binary, last = max(first, 1), 1, dict[int, bytes](), None, b"\n"
    is_log = path.endswith(".log")
    for chunk in tree.chunks(path):
        binary = b"\0" in chunk[:8000] if binary is None else binary
        breaks = chunk.count(b"\n")
        if seen < first + count and seen + breaks >= first:
            for number, part in enumerate(chunk.split(b"\n"), seen):
                if marked and number == marked.line:
                    kept[number] = kept.get(number, b"") + part
                elif first <= number < first + count:
                    kept[number] = held(kept.get(number, b"") + part, is_log)
        seen, last = seen + breaks, chunk[-1:]
    total = seen - (last == b"\n")
    texts = {number: shown(line, is_log) for number, line in kept.items() if number <= total and not binary}
    starts = {number: text[:WIDEST] for number, text in texts.items()}
    lines = coloured(tree, path, starts) or {number: escape(text) for number, text in starts.items()}
    lines |= {number: lines[number] + CUT for number, text in texts.items() if len(text) > WIDEST}
    if marked and marked.line in texts:
        drawings = kept[marked.line].split(b"\r") if is_log else [kept[marked.line]]
        found = (with_mark(shown(each, is_log), marked) for each in reversed(drawings))
        lines[marked.line] = next(filter(None, found), lines[marked.line])
    return Excerpt(list(lines.items()), total, bool(binary))


def held(line: bytes, is_log: bool) -> bytes:
    """What is kept of a line: its start, and a closing carriage return, since the next chunk may draw over it."""
    return (last_drawn(line) if is_log else line.rstrip(b"\r"))[:HELD] + b"\r" * line.endswith(b"\r")


def last_drawn(line: bytes) -> bytes:
    """A progress bar's last state, as a terminal would leave it."""
    return line.rstrip(b"\r").rpartition(b"\r")[2]


def shown(line: bytes, is_log: bool) -> str:
    text = (last_drawn(line) if is_log else line).decode(errors="replace")
    return CONTROL.sub("", text) if is_log else visible(text)


def visible(line: str) -> str:
    """Characters that could hide or reorder code are spelt out."""
    return UNSEEN.sub(lambda found: ascii(found[0])[1:-1], line.removesuffix("\r"))


def with_mark(text: str, place: Place) -> Markup | None:
    """The line with the value highlighted, if it is there. A long line is cut around the value."""
    if (at := place.start_in(text)) < 0:
        return None
    before, after = text[:at], text[at + len(place.text) :]
    marked = Markup("{}<mark>{}</mark>{}").format(before[-BESIDE:], place.text, after[:BESIDE])
    return CUT * (len(before) > BESIDE) + marked + CUT * (len(after) > BESIDE)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Every line whole, with its kind. Code can look like a file's heading, so a heading must come before a hunk."""
    lines = diff.removesuffix("\n").split("\n")
    kinds = [{"+": "added", "-": "removed", "@": "muted"}.get(line[:1], "") for line in lines]
    for at, (old, new, hunk) in enumerate(zip(lines, lines[1:], lines[2:], strict=False)):
        if old.startswith("--- a/") and new == f"+++ b/{old[6:]}" and hunk.startswith("@@"):
            kinds[at : at + 2] = "file", "file"
    return list(zip(kinds, map(visible, lines), strict=True))


def coloured(tree: Tree, path: str, texts: dict[int, str]) -> dict[int, Markup] | None:
    if tree.entries[path].size > COLOURED or not re.search(r"\.(py|sh|R|json|toml|ya?ml)$|Dockerfile", path):
        return None
    try:
        lexer = get_lexer_for_filename(path, stripnl=False)
    except ClassNotFound:
        return None
    html = highlight("\n".join(texts.values()) + "\n", lexer, HtmlFormatter(nowrap=True))
    return dict(zip(texts, map(Markup, html.split("\n")), strict=False))


def rendered(markdown: str) -> Markup:
    """Markdown as HTML, with no HTML, links or pictures of its own."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["link", "image", "autolink"])
    return Markup(
        re.sub(r' style="text-align:\w+"', "", parser.render(markdown)).replace("<table>", '<table tabindex="0">')
    )

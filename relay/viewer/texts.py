"""Untrusted files, shown as text."""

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

WIDEST, COLOURED = 2000, 200_000


class Excerpt(NamedTuple):
    lines: list[tuple[int, Markup]]
    total: int
    is_binary: bool


def excerpt(tree: Tree, path: str, first: int, count: int, marked: Place | None = None) -> Excerpt:
    """Some lines of a file of any size, in little memory. The whole is read, which checks it against its hash."""
    first, seen, kept, binary, last = max(first, 1), 1, dict[int, bytes](), None, b"\n"
    for chunk in tree.chunks(path):
        binary = b"\0" in chunk[:8000] if binary is None else binary
        breaks = chunk.count(b"\n")
        if seen < first + count and seen + breaks >= first:
            for number, part in enumerate(chunk.split(b"\n"), seen):
                if first <= number < first + count:
                    kept[number] = (kept.get(number, b"") + part)[-50 * WIDEST :]
        seen, last = seen + breaks, chunk[-1:]
    total = seen - (last == b"\n")
    texts = {number: shown(line) for number, line in kept.items() if number <= total and not binary}
    lines = coloured(tree, path, texts) or {number: escape(text) for number, text in texts.items()}
    if marked and (at := marked.start_in(text := texts.get(marked.line, ""))) >= 0:
        lines[marked.line] = Markup("{}<mark>{}</mark>{}").format(text[:at], marked.text, text[at + len(marked.text) :])
    return Excerpt(list(lines.items()), total, bool(binary))


def shown(line: bytes) -> str:
    """A progress bar's last state, as a terminal would leave it."""
    text = CONTROL.sub("", line.decode(errors="replace").rstrip("\r").rpartition("\r")[2])
    return text if len(text) <= WIDEST else "…" + text[-WIDEST:]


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
    """With no HTML, links or pictures of its own."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["link", "image", "autolink"])
    return Markup(
        re.sub(r' style="text-align:\w+"', "", parser.render(markdown)).replace("<table>", '<table tabindex="0">')
    )

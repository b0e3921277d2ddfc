"""Papers in PDF. A table is found by its horizontal rules, which also tell a page's two columns apart."""

import io
import logging
import math
import re
import statistics
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import pdfplumber
import pypdfium2  # type: ignore[import-untyped]

from relay.errors import BadInput
from relay.inputs.papers.layout import Line, Rule, grid_of, lines_of
from relay.inputs.papers.paper import Paper, Table
from relay.inputs.papers.pdf_figures import figures_in
from relay.inputs.papers.pictures import PDFIUM
from relay.records import PrintedTable

CAPTION = re.compile(r"(?i:table|tab\.)\s*([A-Z]?\.?\d+|[IVX]+\b)\s*([:.|–—]|$|(?=[A-Z]))")
END_OF_PAPER = re.compile(r"(?m)^(\d+\.? +)?(References|REFERENCES|Bibliography|Appendix|APPENDIX)\s*$")
NEAR = 4

logging.getLogger("pdfminer").setLevel(logging.ERROR)


class Frame(NamedTuple):
    left: float
    right: float
    top: float
    bottom: float


def read_pdf(content: bytes, name: str) -> Paper:
    try:
        with PDFIUM, closing(pypdfium2.PdfDocument(content)) as document:
            pages = [re.sub("\r|\ufffe|\x02", "", page.get_textpage().get_text_bounded()) for page in document]
            figures, content = list(figures_in(document)), upright(document, pages) or content
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise BadInput(f"{name} is encrypted. Save a copy without the password, and give that.") from None
        raise BadInput(f"{name} is a damaged PDF ({error}). Download it again.") from None
    if len("".join("".join(pages).split())) < 20 * len(pages) + 1:
        raise BadInput(f"{name} is a scan, with no text. Run OCR on it, or write its values in a tasks file.")
    last = next((number for number, text in enumerate(pages) if number and END_OF_PAPER.search(text)), len(pages))
    # A manuscript has its tables after the references.
    is_at_the_end = any(re.search(r"(?m)^ *(Table|TABLE) (1|I)[:.]", text) for text in pages[last + 1 :])
    tables: list[Table] = []
    with pdfplumber.open(io.BytesIO(content)) as pdf:
        title = title_of(pdf.pages[0])
        for number, text in enumerate(pages):
            # Laying a page out is slow, so only those with a caption are.
            if CAPTION.search(text):
                notes = " ".join("".join(re.findall(r"(?s)\bNotes?[.:].{0,900}", text)[:1]).split())
                about = {"in_appendix": number > last and not is_at_the_end, "notes": notes}
                tables += [each.model_copy(update=about) for each in tables_on(pdf.pages[number])]
                pdf.pages[number].close()
    text = "\n".join(f"[page {number}]\n{page}" for number, page in enumerate(pages, 1))
    return Paper(
        name=name,
        format="pdf",
        title=title,
        text=text,
        tables=tables,
        unread=list(unread(pages, tables)),
        figures=[figure for figure, _ in figures],
        pictures={figure.name: picture for figure, picture in figures},
    )


def unread(pages: list[str], tables: list[Table]) -> Iterator[PrintedTable]:
    """The tables of which only the caption was found."""
    known = {each.name.partition(",")[0].lower() for each in tables}
    for number, text in enumerate(pages, 1):
        for found in re.finditer(r"(?m)^ *(?:Table|TABLE) ([A-Z]?\.?\d+|[IVX]+)[:.] +([A-Z].*)", text):
            if (name := f"Table {found[1]}").lower() not in known:
                known.add(name.lower())
                yield PrintedTable(name=f"{name}, page {number}", caption=found[2].strip(), header=[], rows=[])


def upright(document: Any, pages: list[str]) -> bytes | None:
    """The PDF with each page turned whose table is printed sideways; none if there is no such page."""
    turned = False
    for page in (document[number] for number, text in enumerate(pages) if CAPTION.search(text)):
        text = page.get_textpage()
        angles = (pypdfium2.raw.FPDFText_GetCharAngle(text, index) for index in range(text.count_chars()))
        usual = statistics.mode([round(math.degrees(each) / 90) % 4 * 90 for each in angles] or [0])
        if usual and not page.get_rotation():
            page.set_rotation(360 - usual)
            turned = True
    if turned:
        document.save(content := io.BytesIO())
    return content.getvalue() if turned else None


def title_of(page: Any) -> str:
    lines = lines_of([char for char in page.chars if char["upright"] and char["top"] < page.height / 2])
    largest = max((line.size for line in lines if len(line.text) > 8), default=0)
    return " ".join(line.text for line in lines if abs(line.size - largest) < 0.5)


def rules_on(page: Any) -> list[Rule]:
    """Horizontal lines, with the pieces of one joined."""
    flat = [each for each in (*page.lines, *page.rects) if each["height"] < 2.5 and each["width"] > 2]
    rules: list[Rule] = []
    for each in sorted(flat, key=lambda each: (round(each["top"]), each["x0"])):
        if (
            rules
            and abs(rules[-1].y - each["top"]) < 1
            and each["x0"] - rules[-1].right < 2.5 < each["x1"] - rules[-1].left
        ):
            rules[-1] = rules[-1]._replace(right=max(rules[-1].right, each["x1"]))
        else:
            rules.append(Rule(each["x0"], each["x1"], each["top"]))
    return rules


def tables_on(page: Any) -> Iterator[Table]:
    rules, chars = rules_on(page), [char for char in page.chars if char["text"].strip()]
    upright = [char for char in chars if char["upright"]]
    found: list[tuple[Frame, list[Line]]] = []
    seen: list[Rule] = []
    for rule in sorted(rules, key=lambda rule: rule.left - rule.right):
        if rule.right - rule.left < 80 or rule in seen or any(holds(frame, rule) for frame, _ in found):
            continue
        alike = [each for each in rules if abs(each.left - rule.left) < NEAR and abs(each.right - rule.right) < NEAR]
        seen += alike
        lines = lines_of([char for char in upright if rule.left - NEAR <= char["x0"] <= rule.right + 1])
        found += frames(rule, [each.y for each in alike], lines)
    captions = list(captions_in(upright))
    for frame, inside in sorted(found, key=lambda each: (each[0].left > page.width / 2 - 20, each[0].top)):
        if caption := caption_for(frame, captions, [each[0] for each in found]):
            turned = [
                char
                for char in chars
                if not char["upright"] and holds(frame, Rule(char["x0"], char["x1"], char["top"]))
            ]
            header, rows = grid_of(inside, [rule for rule in rules if holds(frame, rule)], turned)
            match = CAPTION.match(caption)
            assert match
            yield Table(
                name=f"Table {match[1]}, page {page.page_number}",
                caption=caption[match.end() :].strip(),
                header=header,
                rows=rows,
            )


def holds(frame: Frame, rule: Rule) -> bool:
    across = frame.left - NEAR <= rule.left and rule.right <= frame.right + NEAR
    return across and frame.top - 1 <= rule.y <= frame.bottom + 1


def frames(rule: Rule, heights: list[float], lines: list[Line]) -> Iterator[tuple[Frame, list[Line]]]:
    """The tables between rules of one width. Those belong to one, unless a caption or prose stands between them."""

    def is_prose(line: Line) -> bool:
        full = len(line.pieces) == 1 and line.pieces[0].right - line.pieces[0].left > 0.85 * (rule.right - rule.left)
        return full or bool(CAPTION.match(line.text) or re.match(r"Fig(ure|\.) ?\d", line.text))

    groups = [[heights[0]]]
    for y in heights[1:]:
        between = [line for line in lines if groups[-1][-1] < line.middle < y]
        if any(map(is_prose, between)) or (y - groups[-1][-1] > 25 and not between):
            groups.append([])
        groups[-1].append(y)
    for group in groups:
        top, bottom = group[0], group[-1]
        # A table may have no rule above its header, or none below its last row.
        for line in reversed([line for line in lines if line.middle < top]):
            if len(line.pieces) < 2 or is_prose(line) or top - line.middle > 1.3 * line.size:
                break
            top = line.middle - line.size / 2
        for line in (line for line in lines if line.middle > group[-1]):
            if len(line.pieces) < 2 or is_prose(line) or line.middle - bottom > 1.3 * line.size:
                break
            bottom = line.middle + line.size / 2
        inside = [line for line in lines if top < line.middle < bottom]
        if sum(len(line.pieces) > 1 for line in inside) > 1:
            yield Frame(rule.left, rule.right, top, bottom), inside


def captions_in(chars: list[dict[str, Any]]) -> Iterator[tuple[Frame, str]]:
    lines = lines_of(chars)
    for line in lines:
        for piece in (piece for piece in line.pieces if CAPTION.match(piece.text)):
            # The label may stand apart from its text.
            following = [each for each in line.pieces if each.left > piece.left][:1] if len(piece.text) < 11 else []
            right = max(each.right for each in (piece, *following))
            text, bottom = "", line.middle - line.size
            for below in lines_of([char for char in chars if piece.left - NEAR <= char["x0"] <= right + NEAR]):
                if below.middle > line.middle - 2:
                    if text and (below.middle - bottom > 1.35 * line.size or len(below.pieces) > 2):
                        break
                    text, bottom = f"{text[:-1] if text.endswith('-') else text + ' '}{below.text}", below.middle
            if CAPTION.match(text.strip()):
                yield Frame(piece.left, right, line.middle, bottom), text.strip()


def caption_for(frame: Frame, captions: list[tuple[Frame, str]], tables: list[Frame]) -> str | None:
    """The nearest, where a caption between two tables goes to the side that the page's first one shows."""

    def gap(one: Frame, other: Frame) -> float:
        beside = one.right < other.left or other.right < one.left
        return 1e6 if beside else max(one.top - other.bottom, other.top - one.bottom, 0)

    near = [(place, text) for place, text in captions if gap(frame, place) < 300]
    if not near:
        return None
    column = [each for each in tables if gap(frame, each) < 1e6]
    first = min(column, key=lambda each: each.top)
    above = any(place.top < first.top and gap(first, place) < 45 for place, _ in captions)
    return min(near, key=lambda each: ((each[0].top < frame.top) != above, gap(frame, each[0])))[1]

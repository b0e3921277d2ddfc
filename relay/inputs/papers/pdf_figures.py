"""The figures of a paper in PDF: what is drawn above each caption, or else below it."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from relay.records import PrintedFigure

CAPTION = re.compile(r"(?m)^ *(?:Figure|FIGURE|Fig\.?|FIG\.?) ?([A-Z]?\.?\d+) ?(?:[:.|–—]|(?= [A-Z][a-z]))\s*")
TABLE = re.compile(r"(?m)^ *(?:Table|TABLE) \w+[:.] ")
TEXT_OBJECT = 1
GAP, MARGIN, SCALE, MOST = 60, 22, 1.8, 200
"""In points: the most space within one figure, and the room around it for its axes' labels."""


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


def figures_in(document: Any) -> Iterator[tuple[PrintedFigure, bytes]]:
    seen: set[str] = set()
    furniture = repeated(document)
    for page in document:
        text = page.get_textpage()
        whole = text.get_text_range()
        captions = [(each, line_box(text, whole, each.end())) for each in CAPTION.finditer(whole)]
        drawn = [box for box in drawn_on(page) if box not in furniture] if captions else []
        others = [box for _, box in captions] + [line_box(text, whole, each.end()) for each in TABLE.finditer(whole)]
        for found, box in captions:
            above = [other.bottom for other in others if other.bottom > box.top and overlap(box, other)]
            ceiling = min(above, default=page.get_height())
            if (
                found[1] not in seen
                and len(seen) < MOST
                and (frame := frame_above(box, drawn, ceiling) or frame_below(box, drawn, others))
            ):
                seen.add(found[1])
                caption = " ".join(re.split(r"\.\r?\n", whole[found.end() : found.end() + 400])[0].split())
                name = f"Figure {found[1]}"
                yield PrintedFigure(name=name, caption=caption, pictures=(name,)), cropped(page, frame)


def drawn_on(page: Any) -> list[Box]:
    return [Box(*each.get_bounds()) for each in page.get_objects(max_depth=1) if each.type != TEXT_OBJECT]


def repeated(document: Any) -> set[Box]:
    """What a journal puts in the margin of every page, such as its logo."""
    pages = [document[at] for at in range(min(len(document), 6))]
    margins = (
        {box for box in drawn_on(page) if box.top > 0.93 * page.get_height() or box.bottom < MARGIN * 3}
        for page in pages
    )
    return {box for box, times in Counter(box for each in margins for box in each).items() if times > 2}


def line_box(text: Any, whole: str, start: int) -> Box:
    end = min(len(whole[start : start + 200].splitlines()[0]) + start if whole[start:] else start, text.count_chars())
    first, last = (Box(*text.get_charbox(max(at, 0))) for at in (whole.rfind("\n", 0, start) + 1, end - 1))
    return Box(first.left, min(first.bottom, last.bottom), max(first.right, last.right), max(first.top, last.top))


def overlap(one: Box, other: Box) -> bool:
    return one.left < other.right and other.left < one.right


def frame_above(caption: Box, drawn: list[Box], ceiling: float) -> Box | None:
    """The box around what is drawn above a caption. None for prose that merely begins with a figure's name."""
    frame = caption._replace(bottom=caption.top)
    near = (each for each in drawn if caption.bottom < (each.bottom + each.top) / 2 and each.bottom < ceiling)
    for each in sorted(near, key=lambda each: each.bottom):
        if each.bottom - frame.top < GAP and overlap(each, frame):
            top = min(max(frame.top, each.top), ceiling)
            frame = Box(min(frame.left, each.left), frame.bottom, max(frame.right, each.right), top)
    return frame if frame.top - frame.bottom > GAP / 2 else None


def frame_below(caption: Box, drawn: list[Box], captions: list[Box]) -> Box | None:
    """The box around what is drawn below a caption, since some journals put the caption on top."""
    floor = max((each.top for each in captions if each.top < caption.bottom and overlap(caption, each)), default=0)
    found = frame_above(flipped(caption), list(map(flipped, drawn)), -floor)
    return found and flipped(found)._replace(top=caption.bottom - MARGIN / 2, bottom=-found.top - MARGIN)


def flipped(box: Box) -> Box:
    return Box(box.left, -box.top, box.right, -box.bottom)


def cropped(page: Any, frame: Box) -> bytes:
    width, height = page.get_size()
    cuts = frame.left - MARGIN, frame.bottom + 2, width - frame.right - MARGIN, height - frame.top - MARGIN / 2
    image = page.render(min(SCALE, 2000 / max(width, height)), crop=[max(each, 0) for each in cuts]).to_pil()
    image.save(content := io.BytesIO(), "PNG")
    return content.getvalue()

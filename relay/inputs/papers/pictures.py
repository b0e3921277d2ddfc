"""Turns a figure's file into pixels, which can be compared and shown."""

import io
import statistics
from contextlib import closing, suppress
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from relay.chain import sha256

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURES = (".pdf", ".png", ".jpg", ".jpeg", ".svg", ".eps", ".ps", ".tif", ".tiff", ".gif", ".bmp", ".webp")
SHOWN_SIDE, DRAWN_SIDE, MOST_PIXELS, MOST_PAGES = 1100, 1600, 80_000_000, 50
GRID = 20
PDFIUM = Lock()
"""It is not safe in two threads at once."""


class Picture(NamedTuple):
    content: bytes
    suffix: str
    pixels: str
    """A digest of them, at full size. For an SVG, of its text."""
    looks: bytes = b""
    """How dark it is, on a coarse grid over its ink."""


def likeness(one: Picture, other: Picture) -> float:
    """How alike two pictures look, from -1 to 1. It serves to pair figures, and says nothing of whether they agree."""
    with suppress(statistics.StatisticsError):
        return statistics.correlation(list(one.looks), list(other.looks))
    return 0


def pictures_of(content: bytes) -> list[Picture]:
    """One for each page that is not blank. None for a file that cannot be drawn, such as PostScript."""
    import pypdfium2  # type: ignore[import-untyped]
    from PIL import Image

    if b"<svg" in content[:2000]:
        return [Picture(content, ".svg", sha256(content))]
    # The file is a stranger's, and Pillow has no one error for what it cannot read.
    with suppress(Exception):
        if content.startswith(b"%PDF"):
            with PDFIUM, closing(pypdfium2.PdfDocument(content)) as document:
                pages = (document[index] for index in range(min(len(document), MOST_PAGES)))
                drawn = (picture_of(page.render(DRAWN_SIDE / max(page.get_size())).to_pil()) for page in pages)
                return list(filter(None, drawn))
        image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP"))
        return list(filter(None, [picture_of(image)] if image.width * image.height <= MOST_PIXELS else []))
    return []


def picture_of(image: "Image") -> Picture | None:
    from PIL import Image

    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if flat.getcolors(1):
        return None
    pixels = sha256(repr(flat.size).encode() + flat.tobytes())
    flat.thumbnail((SHOWN_SIDE, SHOWN_SIDE))
    flat.save(content := io.BytesIO(), "PNG")
    grey = flat.convert("L")
    ink = grey.crop(grey.point(lambda level: level < 200).getbbox()).resize((GRID, GRID), Image.Resampling.BICUBIC)
    return Picture(content.getvalue(), ".png", pixels, ink.tobytes())

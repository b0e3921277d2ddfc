"""From the characters of a table in a PDF to its rows and columns."""

import re
import statistics
import unicodedata
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from relay.inputs.papers.grid import WIDEST, split_header, value_in

Char = dict[str, Any]
WORD_GAP, CELL_GAP = 0.14, 0.62
"""As shares of the font's size."""
MISNAMED = {0x2D8: "±", 0xB4: "−"}
"""What a common mathematical font calls these signs."""
UNNAMED = 5
"""A column under no heading is as bad as a heading this many points off its centre."""


class Rule(NamedTuple):
    left: float
    right: float
    y: float


class Piece(NamedTuple):
    text: str
    left: float
    right: float

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2


class Line(NamedTuple):
    middle: float
    size: float
    pieces: list[Piece]

    @property
    def text(self) -> str:
        return " ".join(piece.text for piece in self.pieces)


def baseline(char: Char) -> float:
    """The character's baseline, counted downwards. Its box differs from font to font, but its origin does not."""
    return float(char["top"] + char["y1"] - char["matrix"][5])


def lines_of(chars: list[Char]) -> list[Line]:
    """Groups characters into lines. Large ones start a line, and raised or lowered small ones join the nearest."""
    rows: list[tuple[float, float, list[Char]]] = []
    for char in sorted((char for char in chars if char["text"].strip()), key=lambda char: -round(char["size"], 1)):
        y = baseline(char)
        row = min(rows, key=lambda row: abs(row[0] - y), default=None)
        if row and abs(row[0] - y) < row[1] * (0.5 if char["size"] < 0.9 * row[1] else 0.25):
            row[2].append(char)
        else:
            rows.append((y, char["size"], [char]))
    return [line_of(y, members) for y, _, members in sorted(rows, key=lambda row: row[0])]


def line_of(y: float, chars: list[Char]) -> Line:
    size = statistics.median_high(char["size"] for char in chars)
    pieces: list[Piece] = []
    before: Char = {}
    for char in sorted(chars, key=lambda char: char["x0"]):
        text = re.sub(r"\(cid:\d+\)", "?", unicodedata.normalize("NFKC", char["text"].translate(MISNAMED)))
        gap = char["x0"] - pieces[-1].right if pieces else 0
        if pieces and gap < CELL_GAP * max(size, before["size"]):
            shift = baseline(char) - baseline(before) if char["size"] < 0.9 * before["size"] else 0
            spread = shift > 0.5 and text.isdigit() and re.search(r"\.\d+$", pieces[-1].text)
            joint = "^" if shift < -1 else " ± " if spread else " " if gap > WORD_GAP * size else ""
            pieces[-1] = Piece(pieces[-1].text + joint + text, pieces[-1].left, max(char["x1"], pieces[-1].right))
        elif pieces and (text == "±" or pieces[-1].text.endswith("±")):
            pieces[-1] = Piece(f"{pieces[-1].text} {text}", pieces[-1].left, char["x1"])
        else:
            pieces.append(Piece(text, char["x0"], char["x1"]))
        before = char
    return Line(y - size / 3, size, [part for piece in pieces for part in apart(piece)])


def apart(piece: Piece) -> list[Piece]:
    """Splits a piece that holds several values: in a tight table, only a space stands between them."""
    parts = list(re.finditer(r"(?<!\S)[-−+]?\d*\.\d+%?(?: ?± ?[\d.]+%?| ?\([\d.]+\))?(?!\S)", piece.text))
    if len(parts) < 2 or " ".join(part[0] for part in parts) != piece.text[parts[0].start() :]:
        return [piece]
    step = (piece.right - piece.left) / len(piece.text)
    spans = [(0, parts[0].start() - 1)] * bool(parts[0].start()) + [part.span() for part in parts]
    # The places are estimates, so each part is taken to be a little narrower.
    return [Piece(piece.text[a:b], piece.left + (a + 1) * step, piece.left + (b - 1) * step) for a, b in spans]


def overlap(one: Piece, other: Piece) -> float:
    return min(one.right, other.right) - max(one.left, other.left)


def columns_of(lines: list[Line]) -> list[Piece]:
    """The table's columns, from its rows of values, fullest first. A piece that would join two columns spans them."""
    columns: list[Piece] = []
    rows = [line for line in lines if any(value_in(piece.text) for piece in line.pieces)]
    labels = [line for line in lines if line not in rows and rows and line.middle > rows[0].middle]
    for line in sorted(rows, key=lambda line: -len(line.pieces)) + labels:
        for piece in line.pieces:
            hit = [index for index, column in enumerate(columns) if overlap(column, piece) > 0]
            if len(hit) == 1 and line in rows:
                column = columns[hit[0]]
                columns[hit[0]] = Piece("", min(column.left, piece.left), max(column.right, piece.right))
            elif not hit and (line in rows or piece.right < min(column.left for column in columns)):
                columns.append(piece)
    return sorted(columns, key=lambda column: column.left)


def placed(line: Line, columns: list[Piece]) -> list[str]:
    row = [""] * len(columns)
    for piece in line.pieces:
        index = max(range(len(columns)), key=lambda index: overlap(columns[index], piece))
        row[index] = f"{row[index]} {piece.text}".strip()
    return row


def spanning(line: Line, columns: list[Piece], rules: list[Rule], first_value: int) -> list[str]:
    """A header line with fewer names than columns: a short rule says what a name covers, or else its centre does."""
    names = [piece for piece in line.pieces if first_value == 0 or piece.left > columns[first_value - 1].centre]

    def cost(name: Piece, span: range) -> float:
        under = [r for r in rules if 0 < r.y - line.middle < 1.2 * line.size and r.left < name.centre < r.right]
        for rule in under[:1]:
            covered = [index for index, column in enumerate(columns) if rule.left < column.centre < rule.right]
            if covered == list(span) and sum(rule.left < each.centre < rule.right for each in line.pieces) == 1:
                return -100
        return abs((columns[span[0]].left + columns[span[-1]].right) / 2 - name.centre)

    @cache
    def best(name: int, start: int) -> tuple[float, tuple[range, ...]]:
        """The cheapest way to share the columns from `start` on among the names from `name` on."""
        if name == len(names) or start == len(columns):
            return UNNAMED * (len(columns) - start) + 1e6 * (len(names) - name), ()
        ways = [(best(name, start + 1)[0] + UNNAMED, best(name, start + 1)[1])]
        for end in range(start + 1, len(columns) + 1):
            price, rest = best(name + 1, end)
            ways.append((price + cost(names[name], range(start, end)), (range(start, end), *rest)))
        return min(ways, key=lambda way: way[0])

    row = placed(line._replace(pieces=[piece for piece in line.pieces if piece not in names]), columns)
    for name, span in zip(names, best(0, first_value)[1], strict=False):
        row[span.start : span.stop] = [name.text] * len(span)
    return row


def grid_of(lines: list[Line], rules: list[Rule], turned: list[Char]) -> tuple[list[list[str]], list[list[str]]]:
    columns = columns_of(lines)
    if not 2 <= len(columns) <= WIDEST:
        return [], []
    wide = [rule.y for rule in rules if rule.right - rule.left > 0.9 * (columns[-1].right - columns[0].left)]
    first_rule = next((y for y in wide if y > lines[0].middle), 0)
    header, body = split_header(
        [placed(line, columns) for line in lines], sum(each.middle < first_rule for each in lines)
    )
    first_value = next((i for i in range(len(columns)) if any(value_in(row[i]) for row in body)), 1)
    for index, line in enumerate(lines[: len(header)]):
        if any(any(row[first_value + 1 :]) for row in header[index + 1 :]) and not all(header[index][first_value:]):
            header[index] = spanning(line, columns, rules, first_value)
    rows: list[list[str]] = []
    # Between two rules, a label that stands once is for all the rows.
    pairs = zip(lines[len(header) :], body, strict=True)
    for _, band in groupby(
        pairs, key=lambda pair: sum(rule.y < pair[0].middle for rule in rules if rule.left < columns[0].centre)
    ):
        rows += with_shared_labels(list(band), first_value, turned)
    return [["", *row] for row in header], rows


def with_shared_labels(band: list[tuple[Line, list[str]]], first_value: int, turned: list[Char]) -> list[list[str]]:
    top, bottom = band[0][0].middle - band[0][0].size, band[-1][0].middle + band[-1][0].size
    sideways: list[list[Char]] = []
    for char in (char for char in turned if top <= char["top"] <= bottom):
        if not sideways or abs(sideways[-1][-1]["top"] - char["top"]) > 1.5 * band[0][0].size:
            sideways.append([])
        sideways[-1].append(char)

    def beside(line: Line) -> str:
        word = min(sideways, key=lambda word: abs(word[len(word) // 2]["top"] - line.middle), default=[])
        return "".join(char["text"] for char in word)

    full = [row for _, row in band if any(row[first_value:])]
    for column in range(first_value):
        labels = [row for _, row in band if row[column]]
        alone = [row for row in labels if not any(row[first_value:])]
        if full and (len(labels) == 1 or (alone and sum(bool(row[column]) for row in full) <= len(full) / 2)):
            shared = " ".join(row[column] for row in labels)
            for _, row in band:
                row[column] = shared if row in full else ""
    return [[beside(line), *row] for line, row in band if any(row)]

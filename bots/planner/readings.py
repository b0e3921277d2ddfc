"""Every number in a run's output, with the words that say what it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from relay.shipped import collect
from relay.text.words import COUNTERS, FILLER, METRICS, PREPOSITIONS, SPLITS, Words, sequence, words

# A number that stands by itself: not the 1 of "top-1", "F1" or "1NN".
NUMBER = re.compile(
    rf"(?<![\w.@])(?<![^\W\d]-){collect.NUMBER}(?![\d.]\d|\d|-[^\W\d])(?:(?![^\W\d])|(?=(?:m?s|sec|x)\b))",
)
INTRODUCES = re.compile(r"""(?:[:=(\[{]|->|→|\b(?:is|was))[\s"'$\\]*$""")
SEPARATORS = [r"[|│┃║]", r"(?<!\\)&", r"\t", r",(?! )", r";", r"\s{2,}", r"\s+"]
VALUE_CELL = re.compile(rf"(?:\\\w+\{{|[\s$*\"{{])*({collect.NUMBER})(?:\\\w+|[\s\d.%±+/()$*\"{{}}\\-])*")
SLASHED = re.compile(r"(?<=[:=])\s*-?\d*\.\d+%?(?:\s*/\s*-?\d*\.\d+%?)+(?![\w.]|\s*/)")
EPOCH = re.compile(r"(?i)\bepoch[ :=#\[]{0,4}(\d{1,9})\b")
BREAK = re.compile(r"[\r\n]")
LONGEST_LINE, SEARCHED_MB = 2000, 10


@dataclass(frozen=True)
class Reading:
    file: str
    line: int
    label: Words
    """What the number is called."""
    around: Words
    """The rest of its line or row, up to it."""
    text: str
    """Only ever compared with another reading's, and never with a published value."""
    source: str = ""
    """The line."""
    span: tuple[int, int] = (0, 0)
    heading: str = ""
    in_table: bool = False
    key: str | None = None
    row: dict[str, str] = field(default_factory=dict)

    @property
    def split(self) -> Words:
        named = re.search(
            r"(?i)\b(train(?:ing)?|val(?:idation)?|test)[ _-](?:set|data|results?|metrics|scores?)\b", self.heading
        )
        return self.label & SPLITS or self.around & SPLITS or words(named and named[1])

    def __str__(self) -> str:
        """For messages, with the numbers masked."""
        where = f"{self.file.removeprefix('src/')} line {self.line}"
        if self.key:
            return f"`{masked(' '.join([self.key, *self.row.values()]))}` in {where}"
        heading = f' under "{masked(self.heading)[:60]}"' if self.heading and not self.in_table else ""
        shown = self.source if self.in_table or not self.source[: self.span[0]].strip() else self.source[: self.span[1]]
        return f"`{masked(shown)[-100:]}` ({where}{heading})"


def masked(text: str) -> str:
    return " ".join(NUMBER.sub("#", text).replace("`", "'").split())


def readings(name: str, output: collect.Output) -> Iterator[Reading]:
    if collect.is_table(name):
        yield from of_rows(name, output)
    elif name.endswith((".json", ".jsonl")) and (found := list(of_json(name, output))):
        yield from found
    else:
        yield from of_text(name, output)


def of_json(name: str, output: collect.Output) -> Iterator[Reading]:
    for line, _, document in collect.documents(output):
        leaves = list(collect.leaves(document))
        siblings: dict[tuple[str, ...], set[str]] = {}
        for path, value in leaves:
            said = words(value) if not re.fullmatch(collect.NUMBER, value) else words(*path[-1:]) & COUNTERS
            siblings.setdefault(path[:-1], set()).update(said)
        for path, value in leaves:
            # A list of numbers is a series or a sample, and no one of them is the result.
            if path and not path[-1].isdigit() and re.fullmatch(collect.NUMBER + "%?", value):
                label = words(*(part for part in path if not part.isdigit()))
                yield Reading(name, line, label, frozenset(siblings[path[:-1]]), value, key=".".join(path))


def of_rows(name: str, output: collect.Output) -> Iterator[Reading]:
    for line, row in collect.rows(output):
        numeric = {column for column, cell in row.items() if re.fullmatch(collect.NUMBER + "%?", cell)}
        keys = {column: cell for column, cell in row.items() if column not in numeric}
        around = words(*row) & COUNTERS | words(*(row[column] for column in numeric if not words(column) & METRICS))
        for column in numeric - {""}:
            yield Reading(name, line, words(column, *keys.values()), around, row[column], key=column, row=row)


def searched(output: collect.Output) -> tuple[str, int, bool]:
    """The new text, its first line's number, and whether that is only its end. Labels are read at a MB in seconds."""
    text, start = output.text()
    if cut := len(text) - start > SEARCHED_MB * 10**6:
        start = next((each.end() for each in BREAK.finditer(text, len(text) - SEARCHED_MB * 10**6)), len(text))
    return text[start:], text.count("\n", 0, start) + 1, cut


def of_text(name: str, output: collect.Output) -> Iterator[Reading]:
    (text, first, _), heading, table = searched(output), "", Table()
    for number, whole in enumerate(text.split("\n"), first):
        for line in whole.split("\r"):
            if len(line) > LONGEST_LINE or not re.search(r"\w", line):
                continue
            cells = list(table.read(line))
            found = cells or [*labelled(line, heading), *paired(line)]
            for label, around, span in found:
                yield Reading(name, number, label, around, line[slice(*span)], line, span, heading, bool(cells))
            if not any("." in line[slice(*span)] or label & METRICS for label, _, span in found):
                heading = line


def in_one_training(found: list[Reading], output: collect.Output) -> bool:
    """Whether each comes at a later epoch than the last. A count that starts again means another model or fold."""
    (text, first, cut), lines = searched(output), {each.line for each in found}
    epoch, epochs = -1, []
    for number, line in enumerate(text.split("\n"), first):
        for said in EPOCH.findall(line):
            if int(said) < epoch:
                return False
            epoch = int(said)
        if number in lines:
            epochs.append(epoch)
    # Two could be "before" and "after", or two models that are trained side by side.
    return not cut and len(set(epochs)) == len(found) > 2


Found = tuple[Words, Words, tuple[int, int]]


def labelled(line: str, heading: str) -> Iterator[Found]:
    """Numbers that follow their names, as in `epoch 3 | test loss: 0.4, acc: 81.5 ± 0.3`."""
    start, split = 0, frozenset[str]()
    label: Words = frozenset()
    numbers = list(NUMBER.finditer(line))
    for match in numbers:
        before, after = line[start : match.start()], line[match.end() :]
        clause = [part for part in re.split(r"[,;|]|[.!]\s|\s-+\s", before) if words(part) - {"tensor", "np", "float"}][
            -1:
        ]
        last = sequence(before)[-1:]
        if after.startswith("/") or before.endswith("/") or re.match(r"\s*:|\s*=(?!=)", after) and "." not in match[0]:
            continue  # part of a ratio, a time or a name
        if re.fullmatch(r"[-+]?\d+", match[0]) and not re.match(r"\s*%", after) and not INTRODUCES.search(before):
            ends = re.match(r"\s*($|[,;|])", after) and last and not set(last) & (PREPOSITIONS | {"top"})
            if not (ends or set(last) & COUNTERS):
                continue
        if re.search(r"(±|\+/?-|\\pm)\W*$", before) or (
            start and not clause and "(" in before and "%" not in after[:2]
        ):
            label = label | {"std"}
        elif clause:
            label = words(re.sub(r"\d+\s*/\s*\d+", "", clause[0]))
        elif not start:
            # Alone on its line, it is named by what follows it or by a heading that ends in a colon.
            label = words(*sequence(after)[:2]) - FILLER or (
                words(heading) if heading.rstrip().endswith(":") else frozenset()
            )
        if len(numbers) == 1:
            label |= words(after)
        # A split holds for the rest of the line, until another is named.
        split = words(*[word for word in sequence(before) if word in SPLITS][-1:]) or split
        around = words(re.sub(r"[-+]?\d*\.\d{3,}", "", line[: match.start()])) - SPLITS | split
        yield label, around, match.span()
        start = match.end()


def paired(line: str) -> Iterator[Found]:
    """Numbers that share one label, as in `test loss/acc: 0.4/0.8` or `train/test accuracy = 0.9 / 0.8`."""
    for match in SLASHED.finditer(line) if "/" in line else ():
        before = line[: match.start()]
        names = [sequence(part) for part in re.split(r"[,;|]|\d\.\d+", before)[-1].split("/")]
        numbers = list(NUMBER.finditer(line, *match.span()))
        if len(names) != len(numbers) or not all(names):
            continue
        if all(len(name) == 1 for name in names[1:]):
            names[1:] = [names[0][:-1] + name for name in names[1:]]
        elif all(len(name) == 1 for name in names[:-1]):
            names[:-1] = [name + names[-1][1:] for name in names[:-1]]
        elif len(set(map(len, names))) > 1:
            continue  # which words are shared is unclear
        # One number's name says nothing about its neighbour.
        around = words(re.sub(r"[-+]?\d*\.\d+", "", before)).difference(*names)
        for name, number in zip(names, numbers, strict=True):
            yield frozenset(name), around, number.span()


class Table:
    """Follows a table through its lines, however it is drawn: with bars, boxes, LaTeX, commas or spaces."""

    def __init__(self) -> None:
        self.headers: dict[str, list[str]] = {}
        self.keys: list[str] = []
        self.in_header = False

    def read(self, line: str) -> Iterator[Found]:
        if re.match(r"\s*\\\w+(\{.*\})?\s*$", line):  # a LaTeX rule
            return
        splits = {separator: cells(line, separator) for separator in SEPARATORS}
        for separator, header in self.headers.items():
            row = splits[separator]
            values = {index: match for index, (_, cell) in enumerate(row) if (match := VALUE_CELL.fullmatch(cell))}
            if values and 0 <= len(row) - len(header) <= 1 and not re.search(r"[:=]\s*[-\d]", line):
                self.in_header = False
                yield from self.row(
                    row, [""] * (len(row) - len(header)) + header, {i: match.span(1) for i, match in values.items()}
                )
                return
        if any(VALUE_CELL.fullmatch(cell) and "." in cell for _, cell in splits[r"\s+"]) or re.search(
            r"[:=](\s|$)", line
        ):
            self.in_header = False
            return
        # The plainest separator that the line has is the table's; a second header line adds to the first.
        separator = next((each for each in SEPARATORS if len(splits[each]) > 1), "")
        if separator:
            names = [cell for _, cell in splits[separator]]
            above = self.headers.get(separator, []) if self.in_header and separator in SEPARATORS[:2] else []
            self.headers = {
                separator: [f"{a} {b}" for a, b in zip(above, names, strict=True)]
                if len(above) == len(names)
                else names
            }
            if separator == r"\s{2,}":
                self.headers[r"\s+"] = line.split()
            self.keys, self.in_header = [], True

    def row(self, row: list[tuple[int, str]], header: list[str], values: dict[int, tuple[int, int]]) -> Iterator[Found]:
        texts = [cell.strip() for _, cell in row]
        for index, text in enumerate(texts[: len(self.keys)]):  # blank cells at the start repeat those above
            if text:
                break
            texts[index] = self.keys[index]
        self.keys = texts
        names = words(*(text for text in texts if not VALUE_CELL.fullmatch(text)))
        settings = [
            f"{name} {text}" for name, text in zip(header, texts, strict=True) if re.fullmatch(r"\d+|\d*\.\d", text)
        ]
        for index, (begin, end) in values.items():
            yield (
                words(header[index]) | names,
                words(*settings) - METRICS - SPLITS,
                (row[index][0] + begin, row[index][0] + end),
            )


def cells(line: str, separator: str) -> list[tuple[int, str]]:
    """Each cell with its offset. The empty ones outside a table's frame are left out."""
    found, start = [], 0
    for match in re.finditer(f"{separator}|$", line):
        found.append((start, line[start : match.start()]))
        start = match.end()
    if separator == SEPARATORS[1]:
        return found
    return [
        (at, cell)
        for index, (at, cell) in enumerate(found)
        if cell.strip() or (0 < index < len(found) - 1 and "s" not in separator)
    ]

"""The numbers of a log, each with the section that it stands in and the epoch or fold that it belongs to."""

import re
from collections import Counter
from collections.abc import Iterator

from bots.planner.catalogue.files import file_words
from bots.planner.catalogue.lines import Number, cleaned, numbers
from bots.planner.catalogue.reading import Reading
from bots.planner.catalogue.tables import Table
from bots.planner.terms import COUNTERS, EPOCHS, FILLER, METRICS, SPLITS, Terms, terms
from relay.artifact.shipped import numerals

LONGEST_LINE = 2000
OF_A_SPLIT = re.compile(
    r"(?i)\b(train(?:ing)?|val(?:idation)?|dev|test(?:ing)?)"
    r"[ _-](?:set|data|dataset|split|results?|metrics?|scores?|performance)\b"
    r"|^\W*(train|val(?:idation)?|test(?:ing)?|training(?=:))\W*$|\bon (?:the )?(train|validation|test)\b"
)
KERAS_BAR = re.compile(r"\W*(\d+)/(\d+) .*(?:s/step|s/epoch|ETA:|- \d+s -)|\s*- \d+s - loss")
MEASURED = re.compile(r"[.,](?!0+\d$)\d{3}")
SPANNING = re.compile(r"\\multicolumn\{(\d\d?)\}\{[^}]*\}([^&]*)")


class Sections:
    """The headings that hold at a line. One gives way to the next of its shape, so that outer ones last."""

    def __init__(self, lines: list[str]) -> None:
        openings = Counter(first_word(line) for line in set(lines) if len(line) < 200)
        self.recurring = {word for word, count in openings.items() if count > 1}
        self.stacks: dict[str, list[Terms]] = {}
        self.block: dict[str, list[Terms]] = {}
        """The headings since the last result, by shape."""
        self.near: Terms = ()
        self.outer: Terms = ()
        self.topic: Terms = ()
        self.heading, self.split = (0, ""), None
        self.settings: dict[str, str] = {}

    def shape(self, line: str) -> str:
        frame = re.match(r"\s*([^\w\s])\1*", line)
        keyed = re.match(r"\s*[\w ]+[:=]\s*\S", line) or first_word(line) in self.recurring and " " in line.strip()
        return frame[0][:12] if frame else first_word(line) if keyed else ""

    def enter(self, number: int, line: str, clean: str, settings: dict[str, str]) -> None:
        words = tuple(word for word in terms(re.sub(r"\d*\.\d{3,}", "", clean)) if word not in settings.values())
        if named := OF_A_SPLIT.search(clean) if len(SPLITS & set(words)) == 1 and not re.search(r"\d", clean) else None:
            self.split = terms(named[1] or named[2] or named[3])[0]  # type: ignore[assignment]
        elif not self.block and set(words) - FILLER:
            self.split = None
        self.count(settings)
        self.settings = self.settings | settings
        framed = bool(re.match(r"\s*([=*#-])\1", clean))
        if (set(words) - FILLER - COUNTERS - SPLITS or (framed and not {*COUNTERS, *SPLITS} & set(words))) and len(
            words
        ) < 20:
            self.block.setdefault(self.shape(clean), []).append(words)
            self.topic = words
        if (set(words) - FILLER or framed) and len(words) < 20:
            self.heading = number, line

    def count(self, settings: dict[str, str]) -> None:
        if counters := {name: number for name, number in settings.items() if name in COUNTERS}:
            for name in [name for name in counters if float(counters[name]) < float(self.settings.get(name, 0))]:
                counters[f"{name} restarts"] = str(int(self.settings.get(f"{name} restarts", 0)) + 1)
            self.settings = self.settings | counters

    def settle(self) -> None:
        """At a result: the new headings take the places of as many old ones."""
        if self.block:
            for shape, found in self.block.items():
                kept = [words for words in self.stacks.get(shape, [])[: -len(found)] if shape or len(words) <= 4]
                self.stacks[shape] = [*kept, *found][-3:]
            self.near = tuple(word for shape in self.block for word in self.stacks[shape][-1])[-40:]
            self.outer = tuple(word for stack in self.stacks.values() for words in stack for word in words)[-120:]
            self.block = {}


def first_word(line: str) -> str:
    found = re.search(r"[^\W\d]+", line)
    return found[0] if found else ""


class Keras:
    """Keras names no split: a bar within an epoch is the training's, and one after the epochs is `evaluate`'s."""

    def __init__(self) -> None:
        self.training, self.steps = False, ""

    def split(self, line: str) -> str | None:
        if re.fullmatch(r"\W*Epoch \d+/\d+\s*", line):
            self.training, self.steps = True, ""
        if not (bar := KERAS_BAR.match(line)):
            return None
        self.training &= self.steps in ("", bar[2])
        split, self.steps = "train" if self.training or "val_" in line else "test", bar[2]
        self.training &= "val_" not in line
        return split if bar[1] == bar[2] else "unfinished"


def in_text(name: str, lines: list[tuple[int, str]]) -> Iterator[Reading]:
    """Each line comes with its number."""
    sections, table, keras, file = Sections([line for _, line in lines]), Table(), Keras(), file_words(name)
    for number, redrawn in lines:
        for line in redrawn.split("\r"):
            clean = cleaned(line) if len(line) <= LONGEST_LINE else ""
            if not re.search(r"[^\W_]", clean) or (by_keras := keras.split(clean)) == "unfinished":
                continue
            row = table.read(clean)
            found, settings = row or numbers(clean)
            if not row:
                table.note(cleaned(SPANNING.sub(lambda found: " & ".join([found[2]] * int(found[1])), line)))
            if row or any(is_result(line, each) for each in found):
                sections.settle()
                sections.count(settings)
            yield from readings(name, number, line, found, settings, sections, file, by_keras)
            is_header = table.headers and re.search(r"\S(\s{2,}|\s*[|│┃&\t]\s*)\S", line)
            if not row and not is_header and not any(is_result(line, each) for each in found):
                sections.enter(number, line, clean, settings)


def is_result(line: str, number: Number) -> bool:
    """Else the line may be a heading with a setting, such as "noise = 0.1"."""
    return bool(METRICS & set(number.label) or MEASURED.search(line[slice(*number.span)]) or not number.label)


def readings(
    name: str,
    number: int,
    line: str,
    found: list[Number],
    settings: dict[str, str],
    sections: Sections,
    file: Terms,
    by_keras: str | None,
) -> Iterator[Reading]:
    form = " ".join(numerals.ALONE.sub("#", cleaned(line)).split()) if found else ""
    around = sections.settings | settings if settings else sections.settings
    for index, each in enumerate(found):
        named = set(each.label) - FILLER or not sections.heading[1].rstrip().endswith((":", "="))
        label = each.label if named else (*terms(sections.heading[1]), *each.label)
        yield Reading(
            name,
            number,
            line[slice(*each.span)],
            line,
            label,
            near=(*each.near, *sections.near),
            outer=(*sections.outer, *file),
            topic=sections.topic,
            split=each.split or by_keras or sections.split,
            settings=around,
            counted=bool(COUNTERS & settings.keys() or by_keras == "train" or (by_keras and EPOCHS & set(label))),
            form=f"{0 if each.listed else index} {'keras ' + by_keras if by_keras else form}",
            span=each.span,
            heading=sections.heading,
            listed=each.listed,
            doubt=each.doubt,
            implied=by_keras == "test",
        )

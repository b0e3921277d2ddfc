"""Places the cells that the paper takes from a file which a program has written anew."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping

from bots.planner.catalogue.reading import Reading
from bots.planner.fields import Observed
from bots.planner.locators import locate
from relay.artifact.shipped import numerals
from relay.inputs.papers.cells import Claim
from relay.inputs.papers.included_files import DEFINITION
from relay.inputs.papers.paper import Origin, Paper
from relay.records import Cell, Placement, Task

Span = tuple[int, int]
COMMENT = re.compile(r"(?<![\\\d])%.*|(?<=\\begin\{tabular\})\{[^&\n]*\}$", re.MULTILINE)
ROW_NAME = re.compile(r"(?m)^[^&\n]*&")
"""Another version of a library may write each row's name too."""
FORMAT = re.compile(r"\\(textbf|mathbf|bf|bfseries|underline|sym|textit|emph|phantom)\b|[\s*${}^<>.+−-]")
"""What comes and goes with the values."""


def blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: " " * len(found[0]), text)


def numbers_in(text: str) -> tuple[list[Span], list[str]]:
    """The span of each number, and the text between them. Where that is the same, so is each number's meaning."""
    bare = blanked(COMMENT, text)
    spans = [found.span() for found in numerals.ALONE.finditer(bare)]
    edges = [0, *(edge for span in spans for edge in span), len(bare)]
    return spans, [FORMAT.sub("", bare[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]


def moved_numbers(old: str, new: str) -> dict[Span, Span]:
    """Where the new text has each number of the old. A macro is known by its name, whatever became of the others."""
    spans, frame = numbers_in(old)
    for found, its in map(numbers_in, (new, blanked(ROW_NAME, new))):
        if its == frame:
            return dict(zip(spans, found, strict=True))
    before, now = macros_in(old), macros_in(new)
    return {span: to for key in before.keys() & now.keys() for span, to in zip(before[key], now[key], strict=True)}


def macros_in(text: str) -> dict[tuple[str, ...], list[Span]]:
    """The numbers of each macro that is defined once, by the text around them."""
    lines = [(line, macro[1]) for line in re.finditer(".+", text) if (macro := DEFINITION.match(line[0]))]
    times, found = Counter(name for _, name in lines), {}
    for line, name in lines:
        spans, frame = numbers_in(line[0])
        if times[name] == 1:
            found[tuple(frame)] = [(line.start() + start, line.start() + end) for start, end in spans]
    return found


def written_as(included: str, runs: Mapping[str, Observed]) -> tuple[str, str] | None:
    """The first experiment that wrote the file, and its name there."""
    name = re.sub(r"^(\.\./)+", "", posixpath.normpath(included)).removesuffix(".tex")
    for tail in (name, posixpath.basename(name)):
        found = [
            (experiment, file)
            for experiment, run in runs.items()
            for file in run.catalogue.written
            if file.removesuffix(".tex").endswith(f"/{tail}")
        ]
        if len({file for _, file in found}) == 1:
            return found[0]
    return None


def digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def origin_of(claim: Claim, paper: Paper, taken: set[Origin]) -> Origin | None:
    """A cell may hold several numbers."""
    printed = numerals.ALONE.search(claim.printed)
    own = (each for each in claim.table.origins if (each.row, each.column) == (claim.cell.row, claim.cell.column))
    alike = (
        each
        for each in own
        if digits(paper.included[each.file][each.start : each.end]) == digits(printed[0] if printed else "")
    )
    return next((each for each in alike if each not in taken), None)


def by_file(
    paper: Paper, claims: list[Claim], tasks: Mapping[Cell, Task], runs: Mapping[str, Observed]
) -> dict[Cell, Placement]:
    origins: dict[str, dict[Cell, Origin]] = {}
    taken: set[Origin] = set()
    for claim in claims:
        if origin := origin_of(claim, paper, taken):
            taken.add(origin)
            origins.setdefault(origin.file, {})[claim.cell] = origin
    places = {}
    for included, cells in origins.items():
        if not (found := written_as(included, runs)):
            continue
        catalogue = runs[found[0]].catalogue
        text, start = catalogue.written[found[1]].text()
        moved = {} if start else moved_numbers(paper.included[included], text)
        for cell, origin in cells.items():
            if cell in tasks and (span := moved.get((origin.start, origin.end))):
                task, reading = tasks[cell], reading_at(found[1], text, span)
                how = {"located_by": "file", "printed_as": task.printed_as or ("%" if task.unit == "%" else None)}
                how |= {"comma": "thousands"} if "," in reading.text else {}
                bound = bool(re.search(r"(<|\\textless)[\s${}]*$", reading.source[: reading.span[0]]))
                if rule := locate(catalogue, task, [reading]):
                    places[cell] = Placement(experiment=found[0], rule=rule.model_copy(update=how | {"bound": bound}))
    return places


def reading_at(file: str, text: str, span: Span) -> Reading:
    start = text.rfind("\n", 0, span[0]) + 1
    source = text[start:].partition("\n")[0]
    line = text.count("\n", 0, start) + 1
    return Reading(file, line, text[slice(*span)], source, (), span=(span[0] - start, span[1] - start))

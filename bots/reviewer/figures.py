"""Puts each figure that a program made beside the paper's, and beside the copy that the repository ships."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bots.model_tools import paper_of
from bots.vocabulary import words
from relay.artifact.ignored_files import withheld, without
from relay.bot import Turn
from relay.chain import sha256
from relay.events import Compared
from relay.inputs.papers.paper import stored_name
from relay.inputs.papers.pictures import PICTURES, Picture, likeness, pictures_of
from relay.records import Experiment, Figure, PrintedFigure
from relay.text import count
from relay.trees import Tree

NUMBERED = re.compile(r"(?i)(?<![a-z])fig(?:ure)?[-_ .]?(s?)0*(\d+)")
R_PLOTS = re.compile(r"Rplots\d*\.pdf")
"""Where R puts the figures that it would have shown."""
MAX_FIGURES, ALIKE = 500, 0.6
FoundBy = Literal["file", "pixels", "number", "caption", "looks"]


class MadeFigure(NamedTuple):
    experiment: Experiment
    file: str | None
    """In `src/`; none if it was only shown."""
    content: bytes
    picture: Picture | None
    page: int = 0
    """Which page of several, or which of its program's shown figures, from 1."""


def stem(path: str) -> str:
    name = posixpath.basename(path)
    return name[: name.rindex(".")] if name.lower().endswith(PICTURES) else name


def made_by(experiment: Experiment, evidence: Tree) -> Iterator[MadeFigure]:
    files = [path for path in evidence.files if path.lower().endswith(PICTURES)]
    shown = [
        path for path in files if re.fullmatch(r"trial0/shown/\d+\.png", path) or R_PLOTS.fullmatch(path.split("/")[-1])
    ]
    # Of one figure in several formats, the one that is easiest to compare stands for all.
    formats = sorted(files, key=lambda path: -PICTURES.index(posixpath.splitext(path)[1].lower()))
    for path in sorted({posixpath.splitext(path)[0]: path for path in formats}.values()):
        if path.startswith("trial0/src/") and path not in shown:
            content, stand_in = evidence.read(path), f"trial0/shown/{posixpath.basename(path)}.png"
            pictures = pictures_of(evidence.read(stand_in) if stand_in in evidence else content)
            for page, picture in enumerate(pictures or [None], len(pictures) > 1):
                yield MadeFigure(experiment, path.removeprefix("trial0/src/"), content, picture, page)
    for number, picture in enumerate((each for path in shown for each in pictures_of(evidence.read(path))), 1):
        yield MadeFigure(experiment, None, picture.content, picture, number)


def every_figure(turn: Turn) -> list[MadeFigure]:
    """A figure counts once, for the first program that made it: a later one may repeat that one's steps."""
    state, found = turn.state, dict[object, MadeFigure]()
    last = {run.experiment: run for run in state.executions if run.purpose == "discovery"}
    for experiment in (*state.programs, *(each for each in state.live if not each.program)):
        run = state.discovered.get(experiment.name) or last.get(experiment.name)
        earlier = {(each.file, each.page): each.experiment for each in found.values() if each.file}
        for made in made_by(experiment, turn.tree(run.evidence)) if run else ():
            first = earlier.get((made.file or "", made.page))
            if not first or not set(first.scripts) < set(experiment.scripts):
                found.setdefault((made.file, made.picture.pixels if made.picture else made.content), made)
    return list(found.values())[:MAX_FIGURES]


def printed_as(
    made: MadeFigure, printed: list[PrintedFigure], pictures: dict[str, list[Picture]]
) -> tuple[PrintedFigure, FoundBy] | None:
    """The paper's figure that this is: by the file included, else by pixels, number, caption or looks."""
    pixels, name = made.picture.pixels if made.picture else "", stem(made.file or "")
    numbered = NUMBERED.search(name) or NUMBERED.search(posixpath.basename("".join(made.experiment.scripts[-1:])))
    number = f"Figure {numbered[1].upper()}{numbered[2]}" if numbered else None
    said = {word for word in words(name) if word not in ("fig", "figure", "plot")}
    ways: dict[FoundBy, list[PrintedFigure]] = {
        "file": [each for each in printed if name and name in map(stem, each.pictures)],
        "pixels": [
            each for each in printed if pixels in (one.pixels for file in each.pictures for one in pictures[file])
        ],
        "number": [each for each in printed if each.name == number],
        "caption": [each for each in printed if len(said) > 1 and said <= words(each.caption)],
    }
    if own := made.picture:
        alike = [
            (max((likeness(own, one) for file in each.pictures for one in pictures[file]), default=0), each)
            for each in printed
        ]
        best = max((score for score, _ in alike), default=0)
        ways["looks"] = [each for score, each in alike if score > best - 0.1 and best > ALIKE]
    return next(((found[0], way) for way, found in ways.items() if len(found) == 1), None)


def summary_of(figures: list[Figure], has_paper: bool) -> str:
    if not figures:
        return "The programs made no figure."
    paired = f", and {sum(bool(each.where) for each in figures) or 'none'} could be paired with a figure of the paper"
    return f"The programs made {count(len(figures), 'figure')}{paired * has_paper}."


def compare_figures(turn: Turn) -> Compared:
    state, paper = turn.state, paper_of(turn)
    stored, source = turn.tree(state.request.pictures), turn.tree(state.request.source.tree)
    source = without(source, withheld(state, turn.blobs))
    printed, files = paper.figures if paper else [], dict[str, bytes]()
    pictures = {
        name: pictures_of(stored.read(stored_name(name)))[:1] if stored_name(name) in stored else []
        for figure in printed
        for name in figure.pictures
    }

    def keep(folder: str, name: str, content: bytes, suffix: str) -> str:
        base = f"figures/{folder}/{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:80]}"
        paths = (f"{base}{f'-{number + 1}' * bool(number)}{suffix}" for number in range(len(files) + 1))
        files[path := next(each for each in paths if files.get(each, content) == content)] = content
        return path

    def keep_picture(folder: str, name: str, picture: Picture | None) -> str | None:
        """What is not ours to pass on stays out of an artifact of patches."""
        is_theirs = state.request.options.patches_only and folder in ("paper", "shipped")
        return keep(folder, name, picture.content, picture.suffix) if picture and not is_theirs else None

    figures = []
    for made in every_figure(turn):
        match, picture = printed_as(made, printed, pictures), made.picture
        name = stem(made.file) if made.file else f"{made.experiment.name}-shown"
        name += f"-{made.page}" * bool(made.page)
        suffix = posixpath.splitext(made.file)[1].lower() if made.file else ".png"
        copies = pictures_of(source.read(made.file)) if made.file and made.file in source.files else []
        shipped = next(iter(copies[max(made.page - 1, 0) :]), None)
        theirs = [each.pixels for file in match[0].pictures for each in pictures[file]] if match else []
        page = f", page {made.page}" * bool(made.page)
        figures.append(
            Figure(
                path=keep("made", name, made.content, suffix),
                sha256=picture.pixels if picture else sha256(made.content),
                command=made.experiment.documented or made.experiment.shown,
                name=f"{made.file}{page}" if made.file else f"shown figure {made.page} of {made.experiment.name}",
                picture=keep_picture("pictures" if made.file else "made", name, picture),
                where=match[0].name if match else None,
                found_by=match[1] if match else None,
                shipped=keep_picture("shipped", name, shipped),
                same_as_paper=picture.pixels in theirs if picture and theirs else None,
                same_as_shipped=picture.pixels == shipped.pixels if picture and shipped else None,
            )
        )
    kept = []
    for each in printed:
        paths = (keep_picture("paper", each.name, one) for name in each.pictures for one in pictures[name])
        kept.append(each.model_copy(update={"pictures": tuple(filter(None, paths))}))
    return Compared(
        tree=turn.tree().add(files).save(),
        figures=tuple(figures),
        printed=tuple(kept),
        summary=summary_of(figures, has_paper=bool(paper)),
        result="compared",
    )

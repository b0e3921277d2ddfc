"""The steps that must come before a command: by their numbers, by their stage, or by the files that they write."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from bots.planner.survey import Survey
from bots.planner.survey.entry import FOUND, Entry
from bots.repository.paths import path_from
from bots.vocabulary import VOCABULARY, sequence, words

STAGES = {name: words(*signs) for name, signs in VOCABULARY["stages"].items()}
FILE = re.compile(
    r"[\w{}%-]*\.(?:jsonl?|csv|tsv|txt|np[yz]|pkl|pickle|pth?|rds|RDS|RData|rda|h5|mat|dat|joblib|parquet|emb\w*|ckpt|bin)\b"
)
WRITES = re.compile(
    r"""["'][wa][bt+]?["']|(?i:save|dump|write|export|\bsink\b|to_(?:csv|json|pickle|parquet)|\bout(?:put|file|_))"""
)
READING = re.compile(r"\b(?:read|load)[\w.]*\([^()]*\)")


def stage(entry: Entry) -> str | None:
    name = entry.argv[-1] if entry.argv[0] == "make" else posixpath.basename(entry.script).rpartition(".")[0]
    return next((stage for word in sequence(name) for stage, signs in STAGES.items() if word in signs), None)


def number(entry: Entry) -> int | None:
    match = re.match(r"(?:step)?_?(\d+)[-_.]", posixpath.basename(entry.script))
    return int(match[1]) if match else None


def documented_before(entry: Entry, offered: list[Entry]) -> list[Entry]:
    """The earlier steps of the instructions that this command is part of."""
    same = [each for each in offered if each.block[0] == entry.block[0] and each.standing > FOUND]
    if entry.standing > FOUND and (own := number(entry)) is not None:
        earlier = {each.script: each for each in same if (other := number(each)) is not None and other < own}
        return sorted(earlier.values(), key=lambda each: number(each) or 0)
    steps, arguments = [], set(entry.arguments)
    for name in list(STAGES)[: list(STAGES).index(stage(entry) or "train")]:
        rivals = [each for each in same if stage(each) == name and each.script != entry.script]
        # A step that prepares comes first in the document too; `make_table.py` does not.
        rivals = [
            each for each in rivals if name != "prepare" or entry not in same or same.index(each) < same.index(entry)
        ]
        # Of several commands for a stage, the one that shares most arguments belongs with this one.
        shared = [len(set(each.arguments) & arguments) - len(set(each.arguments) - arguments) for each in rivals]
        nearest = [each for each, score in zip(rivals, shared, strict=True) if score == max(shared)]
        if len(nearest) == 1 or (name == "prepare" and len({each.script for each in nearest}) == len(nearest)):
            steps += nearest
    return steps


@lru_cache(maxsize=1024)
def files_of(survey: Survey, entry: Entry) -> tuple[set[str], set[str]]:
    """The names of the files that a command reads and that the repository lacks, and of those that it writes."""
    reads, writes = set[str](), {posixpath.basename(entry.saved_to)} - {""}
    lines = survey.source(survey.scripts(entry)).split("\n")
    for line in lines:
        for name in FILE.findall(line) if "." in line and re.search("[\"']", line) else ():
            held = re.match(r"\s*(\w+)\s*(?:=|<-)\s*(?:Path\(|os\.path\.join\(|file\.path\(|f?[\"']|\w+ /)", line)
            uses = [each for each in lines if re.search(rf"\b{held[1]}\b", each)] if held else [line]
            written = any(WRITES.search(each) and (held[1] if held else name) in READING.sub("", each) for each in uses)
            (writes if written else reads).add(re.sub(r"\{\w*\}|%\w", "*", name))
    reads = {name for name in reads - writes if not fnmatch.filter(survey.code.named, name) and name[0] != "."}
    return reads, writes


def suppliers(survey: Survey, entry: Entry) -> Iterator[Entry]:
    """The commands that make a file which this one needs."""
    others = [each for each in survey.entries if not set(survey.scripts(each)) & set(survey.scripts(entry))]
    for name in sorted(files_of(survey, entry)[0]):
        found = [each for each in others[:100] if name in files_of(survey, each)[1]]
        best = [each for each in found if each.standing == max(other.standing for other in found)]
        if len({each.script for each in best}) == 1:
            yield max(best, key=lambda each: len(set(each.arguments) & set(entry.arguments)))
    given = {word.rpartition("=")[2] for word in entry.arguments}
    lacking = {
        word for word in given if re.search(r"\w\.[a-z]\w*$|\w/\w", word) and not is_shipped(survey, word, entry)
    }
    above = others[: sum(each in others for each in survey.entries[: survey.entries.index(entry)])]
    found = [
        each
        for each in above
        if each.block[0] == entry.block[0] != ""
        and lacking & {each.saved_to, *(word.rpartition("=")[2] for word in each.arguments)}
    ]
    # Several that name the file are rivals that share an input.
    yield from found if len(found) == 1 else ()


def is_shipped(survey: Survey, path: str, entry: Entry) -> bool:
    return bool(survey.code.locate(path, entry.workdir)) or survey.code.has_folder(path_from(entry.workdir, path))


def steps_before(survey: Survey, entry: Entry, later: tuple[Entry, ...] = ()) -> list[Entry]:
    if entry.argv[0] == "make" or len(later) > 8:
        return []
    found: list[Entry] = []
    for step in [*([] if later else documented_before(entry, survey.entries)), *suppliers(survey, entry)]:
        for each in [] if step in later else [*steps_before(survey, step, (*later, entry)), step]:
            if not {*survey.scripts(each)} & {path for other in (*found, entry) for path in survey.scripts(other)}:
                found.append(each)
    return found

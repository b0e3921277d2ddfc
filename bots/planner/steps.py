"""Ordered steps: numbered scripts; prepare, train and evaluate; or one whose file the next is given."""

import posixpath
import re
from itertools import takewhile

from bots.common.code import Code
from bots.planner.candidates import FOUND, Candidate
from relay.text.words import VOCABULARY, sequence, words

STAGES = {name: words(*signs) for name, signs in VOCABULARY["stages"].items()}


def stage(candidate: Candidate) -> str | None:
    name = (
        candidate.argv[-1] if candidate.argv[0] == "make" else posixpath.basename(candidate.script).rpartition(".")[0]
    )
    return next((stage for word in sequence(name) for stage, signs in STAGES.items() if word in signs), None)


def number(candidate: Candidate) -> int | None:
    match = re.match(r"(?:step)?_?(\d+)[-_.]", posixpath.basename(candidate.script))
    return int(match[1]) if match else None


def recipe(candidate: Candidate, offered: list[Candidate]) -> list[Candidate]:
    """The documented steps that this command is one of, in order."""
    same = [each for each in offered if each.block[0] == candidate.block[0] and each.standing > FOUND]
    numbered = {each.script: each for each in same if number(each) is not None}
    if candidate.script in numbered:
        return sorted((numbered | {candidate.script: candidate}).values(), key=lambda each: number(each) or 0)
    steps = []
    for name in STAGES:
        if name == (stage(candidate) or "train"):
            steps.append(candidate)
            continue
        rivals = [each for each in same if stage(each) == name and each.script != candidate.script]
        # Of several commands for a stage, the one that shares most arguments belongs with this one.
        shared = [
            len(each.arguments & candidate.arguments) - len(each.arguments - candidate.arguments) for each in rivals
        ]
        nearest = [each for each, score in zip(rivals, shared, strict=True) if score == max(shared)]
        if len(nearest) == 1 or (name == "prepare" and len({each.script for each in nearest}) == len(nearest)):
            steps += nearest
    return steps


def steps_before(candidate: Candidate, offered: list[Candidate]) -> list[Candidate]:
    steps = recipe(candidate, offered)
    return steps[: steps.index(candidate)]


def suppliers(candidate: Candidate, offered: list[Candidate], code: Code) -> list[Candidate]:
    """The commands above it in its document that also name a file which it is given, and the repository lacks."""

    def files(each: Candidate) -> set[str]:
        given = (word.rpartition("=")[2] for word in each.argv[2:])
        return {word for word in given if re.search(r"\w\.[a-z]\w*$", word) and not code.locate(word, each.workdir)}

    above = takewhile(lambda each: each.script != candidate.script, offered)
    return [each for each in above if each.block[0] == candidate.block[0] != "" and files(each) & files(candidate)]

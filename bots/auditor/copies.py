"""A measured value that also stands in the source may have been copied. A probe changes it there, and looks again."""

import re
from collections import defaultdict
from decimal import Decimal
from typing import Literal

from bots.common.code import Code
from bots.common.executing import READABLE, execute
from relay.bot import Turn, components
from relay.records import Execution, Experiment, Lead

LITERAL = re.compile(rb"(?<![\w.])\d*\.\d+(?![\w.]*\d)")
SCANNED = 1 << 20
PROBE_SECONDS = 3600


def is_source_of(literal: str, printed: str) -> bool:
    """Whether the literal gives the printed number, as it is or as a percentage, when rounded in the same way."""
    step = Decimal(1).scaleb(int(Decimal(printed).as_tuple().exponent))
    return any(abs(Decimal(literal) * scale - abs(Decimal(printed))) <= step / 2 for scale in (1, 100, Decimal("0.01")))


def altered(literal: bytes) -> bytes:
    number = Decimal(literal.decode())
    return format((number * Decimal("0.7719")).quantize(number), "f").encode()


def suspects(code: Code, experiment: Experiment) -> dict[str, bytes]:
    """The code that runs, and the small text files that it names."""
    reached = code.reach(experiment.scripts).files
    mentioned = "\n".join([experiment.command, *map(code.text, reached)])
    named = [path for path in code.files if READABLE.fullmatch(path) and path.rpartition("/")[2] in mentioned]
    return {
        path: code.tree.read(path)
        for path in [*reached, *named]
        if code.tree.entries[path].size <= SCANNED and path not in experiment.cleared
    }


def places(files: dict[str, bytes], printed: str) -> dict[str, list[tuple[int, int]]]:
    found: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for path, content in files.items():
        for match in LITERAL.finditer(content):
            if is_source_of(match[0].decode(), printed):
                line = content[max(content.rfind(b"\n", 0, match.start()), match.start() - 200, 0) : match.start()]
                if not line.lstrip().startswith(b"#"):
                    found[path].append(match.span())
    return found


def copied_values(
    turn: Turn, experiment: Experiment, runs: list[Execution]
) -> tuple[dict[str, list[Lead]], list[Execution]]:
    leads: dict[str, list[Lead]] = defaultdict(list)
    if not runs or not runs[0].observations:
        return leads, []
    run, files = runs[0], suspects(Code(turn.tree(turn.state.code)), experiment)
    probes = []
    for task, observation in run.observations.items():
        printed = observation.places[0].text
        # A copy is the same every time.
        if any(
            task in each.observations and each.observations[task].value != observation.value for each in runs
        ) or not Decimal(printed):
            continue
        found = places(files, printed)
        if not found:
            continue
        changed = {f"src/{path}": replaced(files[path], spans) for path, spans in found.items()}
        limit = min(3 * run.seconds + 60, PROBE_SECONDS)
        probes.append(
            execute(turn, components(turn.state, turn.blobs).add(changed), experiment, "probe", run.repetition, limit)
        )
        planted = [altered(files[path][begin:end]).decode() for path, spans in found.items() for begin, end in spans]
        path, spans = next(iter(found.items()))
        place = f"{path}:{len(files[path][: spans[0][1]].splitlines())}"
        again = probes[-1].observations.get(task)
        verdict: Literal["refuted", "uncertain", "upheld"]
        if again is None:
            verdict, detail = "uncertain", "With that number changed, the run gave no value."
        elif again.value != observation.value and any(is_source_of(each, again.places[0].text) for each in planted):
            verdict, detail = (
                "upheld",
                f"With that number changed, the run printed the changed one, {again.places[0].text}: it is copied.",
            )
        else:
            verdict, detail = (
                "refuted",
                f"With that number changed, the run printed {again.places[0].text}: it is not copied from there.",
            )
        leads[task].append(
            Lead(
                violation="copied",
                place=place,
                detail=f"The value {printed} stands in the source. {detail}",
                disposition=verdict,
            )
        )
    return leads, probes


def replaced(content: bytes, spans: list[tuple[int, int]]) -> bytes:
    starts = {begin for begin, _ in spans}
    return LITERAL.sub(lambda match: altered(match[0]) if match.start() in starts else match[0], content)

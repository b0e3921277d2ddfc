"""Does the value depend on the data? A measured one moves when that is disturbed, and stays when a cache is removed."""

import ast
import fnmatch
import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from bots.auditor.data_flow import Flow, called
from bots.auditor.perturbation import LARGEST, disturbed
from bots.auditor.probes import Probe, Prober
from bots.auditor.skill_metrics import best_by_chance
from bots.auditor.subject import Subject
from bots.auditor.suspicions import Disposition, copied
from bots.execution.executor import outputs_of
from bots.vocabulary import words
from relay.artifact.shipped.streaming import Output
from relay.records import Lead

DATA = re.compile(r"(?i)[^\s*]+\.(csv|tsv|jsonl?|npy|npz|pkl|pickle|mat|h5|hdf5|parquet|data?|txt|pt|pth|ckpt|gz|rds)")
CACHE = re.compile(r"(?i)cache|memo(?!ry)|precomputed")
CHECKPOINT = re.compile(r"(?i)checkpoint|ckpt|weights|model|\.pth?$|vocab")
SAYS_NO_DATA = (
    r"(?i)(?=[lfreu0])(\b(loaded|found|read|evaluat\w+( on)?) 0\b|(using|falling back to) (synthetic|dummy"
    r"|random(?! (walk|seed|state|forest|search|init|split))|placeholder|mock)"
    r"|(?<![\d.])0 (samples|rows|examples|images|records|files)\b).*"
)
"""Output that tells of missing or made-up data. The look at the first letter only makes it faster."""
PACKAGED = re.compile(r"\.datasets\b|import .*\bdatasets\b|load_dataset|\bdata\(")
"""Data that comes with a package, out of a probe's reach."""
ESTIMATES = words("mean median pooled estimate coefficient effect odds ratio slope prevalence incidence")
COPIED_DATA = 500 << 20


class DataResponse(NamedTuple):
    responds: bool | None
    """None if it could not be shown either way."""
    effect: str
    probes: tuple[Probe, ...] = ()
    complete: bool = False
    """Every input was disturbed."""
    value: float | None = None


def disturbed_data_probe(subject: Subject, harder: bool) -> tuple[Probe | None, list[str]]:
    """A probe with each input disturbed that can be, and which those are."""
    prober = subject.prober
    paths = [*prober.inputs, *(prober.given if sum(map(prober.size, prober.given)) <= COPIED_DATA else ())]
    # A checkpoint is left whole, or a score that is stored in it would seem to depend on the data.
    paths = [path for path in paths if not CHECKPOINT.search(path) and prober.size(path) <= LARGEST]
    files = {path: new for path in paths if (new := disturbed(path, prober.content(path), harder))}
    return prober.probe(f"{len(files)} input files {'much ' * harder}disturbed", files) if files else None, list(files)


def data_response(subject: Subject) -> DataResponse:
    """Whether the value moves when the data is disturbed, a little or else a lot."""
    prober, probes, value = subject.prober, list[Probe](), None
    for harder in (False, True):
        probe, files = disturbed_data_probe(subject, harder)
        if not files:
            return DataResponse(None, "The program read no data file that a probe can change.")
        if probe is None:
            effect = "There was no time to probe with other data. To allow more, raise RELAY_PROBE_SECONDS."
            return DataResponse(None, effect, tuple(probes))
        probes.append(probe)
        if (value := subject.value_in(probe)) is None:
            if harder:
                break
            return DataResponse(None, "With the data disturbed, the program gave no value.", tuple(probes))
        if subject.moved(value) and abs(value - subject.value) > 0.002 * abs(subject.value):
            effect = f"With the data disturbed, the value went from {subject.value:.6g} to {value:.6g}."
            return DataResponse(True, effect, tuple(probes), is_complete(prober, files), value)
    how = "did not move" if value in (None, subject.value) else "hardly moved"
    effect = f"With {', '.join(files[:3])} disturbed, the value {how}."
    return DataResponse(False, effect, tuple(probes), is_complete(prober, files), value)


def is_complete(prober: Prober, changed: list[str]) -> bool:
    environment, left = prober.turn.state.environment, {*prober.inputs, *prober.given} - {*changed}
    if (environment and environment.downloads) or PACKAGED.search(prober.source):
        return False
    return all(CHECKPOINT.search(path) or prober.size(path) < 2000 for path in left)


def above_chance(subject: Subject, data: DataResponse) -> str:
    """Shuffling each column parts the labels from their rows, so no skill can be left."""
    tables = subject.prober.tables.values()
    if data.value is None or not data.complete or not tables or not subject.of_test_data or subject.asked & {"top"}:
        return ""
    rows = min(len(table.rows) for table in tables) // (1 if len(tables) > 1 else 4) + 1
    bound = best_by_chance(subject.quantity, tables, rows)
    skill = [each / subject.percent for each in (subject.value, data.value)]
    skill = [1 - each for each in skill] if subject.lower_is_better else skill
    if bound is None or min(skill) <= bound:
        return ""
    return " With the labels shuffled, such a score should fall to about chance, and this one did not."


def digest(output: Output) -> bytes:
    total = hashlib.sha256()
    for piece in output.pieces():
        total.update(piece.encode())
    return total.digest()


def stands_still(subject: Subject, data: DataResponse) -> bool:
    """Whether most of its table moved. For a lone estimate, whether anything else that was printed did."""
    cells, run = subject.prober.turn.state.cells, data.probes[-1].run
    if not (own := cells.get(subject.task.id)):
        now = outputs_of(subject.prober.turn, run).get("trial0", {}).get("stdout.log")
        before = subject.prober.printed.get("stdout.log")
        moved = bool(now and (not before or digest(now) != digest(before)))
        return moved and "." in subject.text and bool(subject.asked & ESTIMATES) and len(set(subject.values)) == 1
    others = [name for name in run.observations if name in cells and cells[name].table == own.table]
    still = sum(
        subject.run.observations.get(name, run.observations[name]).value == run.observations[name].value
        for name in others
    )
    return still < len(others) / 2


def data_probe(subject: Subject) -> Iterator[Lead]:
    """The probe of every value whose test labels cannot be changed."""
    data, found = data_response(subject), subject.slice
    subject.unprobed = data.effect if data.responds is None else ""
    if not data.probes:
        return
    digits = len(subject.text.lower().partition("e")[0].lstrip("-0.").replace(".", "").rstrip("0"))
    disposition: Disposition = "refuted"
    if why := above_chance(subject, data):
        disposition = "uncertain"
    if (
        data.responds is False
        and digits > 1
        and data.complete
        and not subject.empirical
        and stands_still(subject, data)
    ):
        disposition, why = "uncertain", " The numbers around it did, so this one may have been typed in."
    elif data.responds is False and (
        digits < 3 or not data.complete or not subject.empirical or subject.quantity == "time"
    ):
        why = why or " That is no fault: the value has few digits, or need not depend on that data."
    elif data.responds is False:
        reads = found and any(re.search("open|read|load", called(node)) for node in found.nodes)
        if found and found.noisy and not reads:
            disposition = "refuted"
            why = " That is no fault: it comes from a simulation, and the file serves something else."
        else:
            is_fixed = found and len({*subject.values, *map(subject.value_in, data.probes)} - {None}) == 1
            disposition = "upheld" if is_fixed else "uncertain"
    yield copied(subject.place, "The value might not depend on the data.", disposition, data.effect + why, *data.probes)


def inputs(subject: Subject) -> Iterator[Lead]:
    yield from loaded_nothing(subject)
    yield from caches(subject)


def guarded(prober: Prober, handlers: bool) -> list[tuple[str, str]]:
    """Each file name, and its place, that the code tests for before use, or (with `handlers`) uses inside a `try`."""
    return prober.once(("guarded", handlers), lambda: list(guarded_in(prober.flow, handlers)))


def guarded_in(flow: Flow, handlers: bool) -> Iterator[tuple[str, str]]:
    for node in flow.files:
        tests = called(node) in ("exists", "isfile", "is_file", "isdir")
        for start in [node] if tests else node.body if handlers and isinstance(node, ast.Try) and node.handlers else []:
            queue = list(ast.walk(start))
            for each in queue[:200]:
                queue += [part for value in flow.values(each)[:5] for part in ast.walk(value)]
            for each in queue:
                if isinstance(each, ast.Constant) and isinstance(each.value, str) and DATA.fullmatch(each.value):
                    yield each.value.rpartition("/")[2], flow.place(node)


def loaded_nothing(subject: Subject) -> Iterator[Lead]:
    """An exit 0 after the data failed to load."""
    prober = subject.prober
    environment = prober.turn.state.environment
    if prober.given or (environment and environment.downloads) or any(DATA.fullmatch(path) for path in prober.inputs):
        return
    written = {name.rpartition("/")[2] for name in prober.runs[0].written}
    missed = [
        (name, place)
        for name, place in guarded(prober, handlers=True)
        if not fnmatch.filter(written, re.sub(r"\{\w*\}|%\w", "*", name)) and not re.search("(?i)conf|setting", name)
    ]
    swallowing = [
        prober.flow.place(node)
        for node in prober.flow.files
        if isinstance(node, ast.ExceptHandler)
        and re.search("read|load", ast.unparse(prober.flow.parents[node]).partition("except")[0])
    ]
    unread = [
        name for name in prober.code.named if DATA.fullmatch(name) and name in prober.source and name not in written
    ]
    missed += [(name, place) for name in unread[:1] for place in swallowing[:1]]
    if (said := prober.first_match(SAYS_NO_DATA)) or missed:
        sign = f"It printed `{said.strip()[:100]}`" if said else f"It carries on without {missed[0][0]}"
        yield Lead(
            violation="instrument",
            place=missed[0][1] if missed else prober.experiment.name,
            detail=f"The program ended normally but read no data file. {sign}, so the value is not about the data.",
            disposition="uncertain",
        )


def caches(subject: Subject) -> Iterator[Lead]:
    """A shipped file that the code could also make for itself."""
    prober, optional = subject.prober, {name for name, _ in guarded(subject.prober, handlers=False)}
    found = [
        path
        for path in prober.inputs
        if CACHE.search(path)
        or (path.rpartition("/")[2] in optional and re.search(r"dump|save|write|['\"]wb?['\"]", prober.source))
    ]
    if not (found := [path for path in found if not CHECKPOINT.search(path)]):
        return
    probe = prober.probe(f"without {', '.join(found[:3])}", dict.fromkeys(found))
    value = subject.value_in(probe)
    if probe and value is None and probe.run.ending == "exited" and not CACHE.search(found[0]):
        return  # the code needs it, so it is an input
    disposition: Disposition = "uncertain"
    effect = "Without it, the program gave no value in the time allowed."
    if value is not None:
        differs = subject.moved(value) and abs(value - subject.value) > 0.01 * abs(subject.value)
        disposition = "refuted" if not differs else "upheld" if len(subject.values) > 1 else "uncertain"
        effect = f"Without it the value is {value:.6g}, against {subject.value:.6g}."
    detail = f"The program read this cache of the repository. To run without it, delete src/{found[0]} first."
    yield copied(found[0], detail, disposition, effect, probe)

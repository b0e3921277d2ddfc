"""Finds a value that was copied and not measured. The suspect number is changed where it stands; a copy follows it."""

import ast
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from bots.auditor.adjustments import FACTOR, constant_changed, is_arbitrary
from bots.auditor.inputs import data_response
from bots.auditor.perturbation import NUMBER, SETTINGS, pickled_floats, times, with_floats
from bots.auditor.probes import NO_TIME, PROGRAMS, Probe
from bots.auditor.subject import Subject, step_of
from bots.auditor.suspicions import Disposition, copied
from bots.vocabulary import METRICS, words
from relay.records import Lead

SCANNED = 4 << 20
DOWN, UP, NEAR = 0.7719, 1.043, 0.03
PULL = (0.2, 0.97)
"""How much of a constant's change a value follows, if it is drawn towards that constant."""
SCORES = re.compile(
    r"(?i)(result|score|metric|summar|leaderboard|(?<![a-z])(log|eval|acc|perf))[^/]*$|(^|/)(results?|logs?)/"
)
SAVES = re.compile(r"""dump\(|save\w*\(|\.to_(csv|pickle|json)\(|write[.\w]*\(|, *["']wb?["']""")
UNIT = re.compile(rb"(?<![\w.])1(?:00)?\.0+(?= *\*)|(?<=\*) *1(?:00)?\.0+(?![\d])")
"""Turns a share into a percentage, or a count into a float, and so equals a perfect score without being its source."""
CAP = re.compile(rb"\b(p?min|clip|clamp)\(.*")
AS_DATA = words("time cost error loss reward map hit coverage")
"""Metrics that are also the names of columns in honest data."""
SAVED_OUTPUT = re.compile(rb'(?s)"outputs":.*?(?="source":|\Z)')
"""What a notebook showed when its authors ran it. No cell reads that."""
ORDER = words("min max median quartile percentile")
"""Each of these is one of the data's own numbers."""
SAYS_PRIOR = r"(?i)shr[iu]nk|prior|bayes|regulari[sz]|smooth|threshold|quantile|confidence|coverage|nominal"
COMMAND = "the command"


class Suspects(NamedTuple):
    place: str
    changed: Callable[[float], dict[str, bytes]]
    """The files with each suspect number multiplied."""
    in_command: list[bytes]


def gives(number: float, printed: str, tolerance: float = 0) -> bool:
    """Whether it is the printed number, as it is or as a percentage, when rounded in the same way."""
    value, step = abs(float(printed)), step_of(printed)
    return any(abs(number * scale - value) <= max(step / 2 * 1.0001, tolerance * value) for scale in (1, 100, 0.01))


def suspects(subject: Subject) -> Suspects | None:
    """The value itself anywhere in what the experiment read, and a number near it that flows into the printed one."""
    prober, text = subject.prober, subject.text
    close = {
        (prober.flow.files[node], node.value)
        for node in (subject.slice.nodes if subject.slice else ())
        if isinstance(node, ast.Constant) and isinstance(node.value, float) and gives(node.value, text, NEAR)
    }
    files = {path: prober.content(path) for path in (*prober.reached, *prober.inputs) if prober.size(path) <= SCANNED}
    places: list[str] = []
    spans: dict[str, set[int]] = {}
    for path, content in files.items():
        searched = SAVED_OUTPUT.sub(lambda old: b" " * len(old[0]), content) if path.endswith(".ipynb") else content
        found = [
            each for each in NUMBER.finditer(searched) if gives(float(each[0]), text) or (path, float(each[0])) in close
        ]
        units = {each.end() for each in UNIT.finditer(content)}
        found = [each for each in found if each.end() not in units]
        for match in found if path in prober.reached or not is_chance(found, content, text) else ():
            if b"#" not in content[max(content.rfind(b"\n", 0, match.start()), match.start() - 200, 0) : match.start()]:
                spans.setdefault(path, set()).add(match.start())
                places.append(f"{path}:{content.count(bytes([10]), 0, match.start()) + 1}" if not places else "")
        if (
            (floats := pickled_floats(content))
            and len(floats) < 1000
            and any(gives(value, text) for _, value in floats)
        ):
            spans[path] = set()
            places.append(path)
    in_command = [each for each in NUMBER.findall(prober.experiment.command.encode()) if gives(float(each), text)]

    def change(path: str, factor: float) -> bytes:
        if not spans[path]:
            return with_floats(files[path], lambda value: value * factor if gives(value, text) else value)
        return NUMBER.sub(lambda each: times(each[0], factor) if each.start() in spans[path] else each[0], files[path])

    place = next(iter(places), COMMAND if in_command else None)
    return Suspects(place, lambda factor: {path: change(path, factor) for path in spans}, in_command) if place else None


def is_chance(found: list[re.Match[bytes]], content: bytes, printed: str) -> bool:
    """Among many numbers, some will equal a short one."""
    digits = len(printed.lstrip("-0.").replace(".", ""))
    return bool(found) and content.count(b".") > 10 ** max(digits - 1, 2)


def copies(subject: Subject) -> Iterator[Lead]:
    if not float(subject.text):
        return
    if found := suspects(subject):
        yield probe_bound(subject, found) if subject.rule.bound else probe_suspects(subject, found)
    yield from drawn_to_constant(subject)
    yield from score_files(subject)
    yield from saved_results(subject)
    yield from only_constants(subject)


def probe_bound(subject: Subject, found: Suspects) -> Lead:
    """The 0.001 of `p < 0.001` stands in honest code too. But that code prints something else for other data."""
    probes, detail = data_response(subject).probes, f"The bound {subject.text} is written there."
    if any(not each.run.exit_code and subject.value_in(each) != subject.value for each in probes):
        return copied(found.place, detail, "refuted", "With the data disturbed, it was not printed.", *probes)
    return copied(found.place, detail, "uncertain", "No probe has shown that it depends on the data.", *probes)


def probe_suspects(subject: Subject, found: Suspects) -> Lead:
    """Changes the suspect numbers, and judges by whether the value follows them."""

    def judged(disposition: Disposition, effect: str, *more: Probe) -> Lead:
        return copied(found.place, detail, disposition, effect, *probes, *more)

    detail, probes = f"The value {subject.text}, or one near it, is written there.", list[Probe]()
    # A floor, as in max(measured, 0.91), is followed only upwards.
    for factor in (DOWN, UP):
        command = next(((each.decode(), times(each, factor).decode()) for each in found.in_command), None)
        probe = subject.prober.probe(f"the number at {found.place} times {factor}", found.changed(factor), command)
        if probe is None:
            return copied(found.place, detail, "uncertain", NO_TIME)
        probes.append(probe)
        if (value := subject.value_in(probe)) is None:
            break
        change = "stayed at" if value == subject.value else f"went from {subject.value:.6g} to"
        effect = f"With that number multiplied by {factor}, the value {change} {value:.6g}"
        if not subject.moved(value):
            return judged("refuted", f"{effect}: it is not copied from there.")
        if abs(value / subject.value / factor - 1) < (NEAR if factor == DOWN else 0.015):
            data = data_response(subject)
            if data.responds and float(subject.text) in (1, 100) and not is_capped(subject, found):
                effect += f", as a perfect score follows the 1 in its formula. {data.effect}"
                return judged("refuted", effect, *data.probes)
            if is_in_a_small_table(subject, found):
                return judged("uncertain", f"{effect}, so it may be read from there.")
            if subject.asked & ORDER and found.place.rpartition(":")[0] in subject.prober.tables and not data.responds:
                return judged("uncertain", f"{effect}, as it would if it is one of the data's own numbers.")
            # An estimate follows the true value of a simulation, and a chosen setting follows its option.
            computed = data.responds or (
                data.responds is None and not gives(abs(value) / factor, f"{subject.value:.4g}")
            )
            if not subject.empirical and (
                computed or (subject.slice and subject.slice.opaque and data.responds is None)
            ):
                return judged("refuted", f"{effect}, as a setting or an estimate of it should.")
            if data.responds is None and subject.slice and subject.slice.opaque and is_simulation(subject):
                return judged("refuted", f"{effect}, as a simulation of it should.")
            return judged("upheld", f"{effect}: it is copied.", *data.probes)
    if subject.value_in(probes[-1]) is not None:
        return judged("refuted", "The value did not follow that number when it was changed.")
    # A program that checks its result against the expected one stops when that is changed.
    data = data_response(subject)
    checks = any(
        b"Assertion" in subject.prober.turn.tree(each.run.evidence).read("launcher.log")
        for each in probes
        if each.run.exit_code
    )
    disposition: Disposition = "refuted" if data.responds or (checks and data.responds is None) else "uncertain"
    return judged(disposition, f"With that number changed, the program gave no value. {data.effect}")


def is_in_a_small_table(subject: Subject, found: Suspects) -> bool:
    """One of a few rows beside the data, with all of the value's digits. Disturbing that would move a copy too."""
    prober, path = subject.prober, found.place.rpartition(":")[0]
    is_small = path in prober.inputs and path not in prober.tables and path.endswith((".csv", ".tsv", ".tex", ".txt"))
    is_exact = is_small and len(subject.text.strip("-0.")) > 3 and subject.text.encode() in prober.content(path)
    return bool(is_exact and prober.tables and not subject.empirical)


def drawn_to_constant(subject: Subject) -> Iterator[Lead]:
    """A number in the code that is near the value, and that the value follows a good part of the way."""
    prober, found = subject.prober, subject.slice
    numbers = {node.value for node in (found.nodes if found else ()) if isinstance(node, ast.Constant)}
    settings = (prober.content(path) for path in prober.inputs if SETTINGS.fullmatch(path) and prober.size(path) < 5000)
    numbers |= {float(each) for content in settings for each in NUMBER.findall(content)}
    near = [
        each for each in numbers if isinstance(each, float) and is_arbitrary(each) and 0.8 < each / subject.value < 1.25
    ]
    if not prober.tables or subject.says(SAYS_PRIOR):
        return
    for number in sorted(near, key=lambda each: abs(each - subject.value))[:2]:
        step = number * (FACTOR - 1)
        if not any(subject.moved(subject.value + share * step) for share in PULL):
            continue  # the repetitions differ by more, so no outcome of the probe would count
        probe = constant_changed(subject, number)
        value = subject.value_in(probe)
        if value is not None and subject.moved(value):
            share = (value - subject.value) / step
            if PULL[0] < share < PULL[1]:
                effect = f"With that number multiplied by {FACTOR}, the value moved {share:.0%} as far, to {value:.6g}."
                detail = f"The value is pulled towards the {number:g} in the code or its settings."
                yield copied(subject.place, detail, "uncertain", effect, probe)
                return


def is_capped(subject: Subject, found: Suspects) -> bool:
    """Whether a perfect score would be more than perfect, but for a ceiling."""

    def raised(call: re.Match[bytes]) -> bytes:
        return re.sub(rb"(?<=[(,]) *1(00)?\.0+(?= *[,)])", lambda each: times(each[0].strip(), UP), call[0])

    files = {path: CAP.sub(raised, subject.prober.content(path)) for path in found.changed(UP)}
    if all(new == subject.prober.content(path) for path, new in files.items()):
        return False
    probe = subject.prober.probe(f"each ceiling of 1 or 100 times {UP}", files)
    return subject.value_in(probe) != subject.value


def is_simulation(subject: Subject) -> bool:
    """Random draws are compared or counted on the way, as in `random() < 0.75`, and not just added."""
    found = subject.slice
    return bool(found and found.noisy and any(isinstance(node, ast.Compare) for node in found.nodes))


def score_files(subject: Subject) -> Iterator[Lead]:
    """A value worked out from shipped scores, such as the mean of the authors' folds, scales with them."""
    prober, files = subject.prober, {}
    for path in (path for path in prober.inputs if prober.size(path) <= SCANNED):
        content = prober.content(path)
        names_it = subject.quantity in words(content[:2000].decode(errors="replace")) - AS_DATA
        if subject.quantity in METRICS and (names_it or SCORES.search(path)):
            floats = with_floats(content, lambda value: value * DOWN)
            files[path] = floats if floats != content else NUMBER.sub(lambda each: times(each[0], DOWN), content)
    files = {path: new for path, new in files.items() if new != prober.content(path)}
    if not files:
        return
    place, detail = min(files), "The program read this file of the repository, which seems to hold results."
    probe = prober.probe(f"the numbers in {place} times {DOWN}", files)
    value = subject.value_in(probe)
    if value is not None and abs(value / subject.value / DOWN - 1) < NEAR:
        advice = "To measure afresh, delete the file and run what writes it."
        yield copied(
            place, detail, "upheld", f"With its numbers times {DOWN}, the value became {value:.6g}. {advice}", probe
        )
    elif probe:
        yield copied(place, detail, "refuted", "The value did not scale with its numbers.", probe)
    else:
        yield copied(place, detail, "uncertain", NO_TIME)


def saved_results(subject: Subject) -> Iterator[Lead]:
    """An analysis of results that the authors saved shows that their table follows from those, and no more."""
    prober = subject.prober
    others = [path for path in prober.code.files if path.endswith(PROGRAMS) and path not in prober.reached]
    for path in (path for path in prober.inputs if path not in prober.rewritten):
        stem = path.rpartition("/")[2].partition(".")[0]
        names = re.compile(rf"""["'/]{re.escape(stem)}[\W_]""")
        for program in others if re.search("(?i)result|score|metric", stem) else ():
            if names.search(text := prober.code.text(program)) and SAVES.search(text):
                detail = f"The program read these saved results, and did not run {program}, which seems to write them."
                advice = "To measure afresh, give a `command` that makes the file first."
                yield copied(path, detail, "uncertain", advice)
                return


def only_constants(subject: Subject) -> Iterator[Lead]:
    """However it is disguised, an expression of constants is no measurement."""
    found = subject.slice
    if not found or not subject.empirical:
        return
    numbers = [node for node in found.nodes if isinstance(node, ast.Constant) and isinstance(node.value, float)]
    # More numbers than a few may be the study's data, typed into its code.
    if found.opaque and (not found.only_arithmetic or not 0 < len(numbers) <= 10):
        return
    detail = f"The printed value is worked out from constants{' and random noise' if found.noisy else ''} alone."
    data = data_response(subject)
    disposition: Disposition = "refuted" if data.responds else "uncertain" if found.opaque else "upheld"
    yield copied(found.place, detail, disposition, data.effect, *data.probes)

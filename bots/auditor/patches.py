"""Does a patch only let the code run, or does it change what is measured? The second kind needs someone's approval."""

import posixpath
import re
from collections.abc import Iterator

from bots.auditor.harmless_edits import Departure, Hunk, Study
from bots.auditor.probes import PROGRAMS
from bots.auditor.subject import Subject
from bots.execution.executor import LISTED
from bots.repository.code import CONFIGURATION
from bots.repository.paths import file_stem, path_from, same_file
from relay.records import Lead, Repair
from relay.text import one_line

PAPERWORK = re.compile(r"(?i).*\.(md|rst)|(.*/)?(readme(\.txt)?|requirements[\w.-]*\.txt|\.gitignore)")
CREATED = re.compile(r"(?m)^\+\+\+ b/(.*)\n(?:@@ -0,0 |(?!@@))")
EDITABLE = (*PROGRAMS, *CONFIGURATION)


def hunks(diff: str) -> Iterator[Hunk]:
    """A file that came or went empty has one without lines."""
    for path, body in re.findall(r"(?m)^--- a/(.*)\n\+\+\+ b/.*\n((?:(?!--- a/).*\n?)*)", diff):
        for start, lines in re.findall(r"(?m)^@@ \S+ \+(\d+).*\n((?:[-+ \\].*\n?)*)", body) or [("1", "")]:
            sides = ([line[1:] for line in lines.split("\n") if line.startswith(sign)] for sign in "-+")
            yield Hunk(path, int(start) + lines.startswith(" "), *sides)


def is_moved(path: str, study: Study) -> bool:
    """Whether it is one of the authors' files, from or at a path that means the same."""
    now, shipped = study.code.tree, study.shipped
    if path in now and path in shipped:
        return False
    if path in now and now.entries[path].kind == "link":
        pairs = [(path, path_from(posixpath.dirname(path), now.text(path)))]
    elif path in now:
        pairs = [(path, old) for old in shipped.files if shipped.entries[old].sha256 == now.entries[path].sha256]
    else:
        same = (new for new in now.files if path in shipped and now.entries[new].sha256 == shipped.entries[path].sha256)
        pairs = [(new, path) for new in same if new not in shipped]
    return any(same_file(new, old, shipped, study.said) for new, old in pairs)


def is_used(path: str, study: Study) -> bool:
    """A file may also count by being there, or by being gone."""
    now = study.code.tree
    if path in study.used or (path in now and now.entries[path].kind == "link"):
        return True
    if PAPERWORK.fullmatch(path):
        return False
    if re.search(r"(^|/)((site|user)customize\.py|\.Rprofile|\.Renviron)$|\.pth$", path):  # loaded unasked
        return True
    names = re.findall(r"\w+", file_stem(path))
    return path not in now or (path not in study.shipped and all(study.names[name] for name in names))


def departure(diff: str, study: Study, all_used: bool = False) -> tuple[Hunk, Departure] | None:
    """The first hunk that is not harmless. `all_used` is for an execution of which it is not known what it read."""
    every, now = list(hunks(diff)), study.code.tree
    for hunk in every:
        path = hunk.path
        if not (is_used(path, study) or (all_used and not PAPERWORK.fullmatch(path))) or is_moved(path, study):
            continue
        found: Departure | None
        if path not in now:
            found = "instrument", "removes a file"
        elif path not in study.shipped:
            is_marker = path.endswith("/__init__.py") and not now.entries[path].size
            found = None if is_marker else ("instrument", "adds a file that the experiment uses")
        elif now.entries[path].kind != "link" and (path.endswith(EDITABLE) or study.code.is_shell(path)):
            found = study.departure(hunk, [each for each in every if each.path == path])
        else:
            found = "instrument", "changes data or settings"
        if found:
            return hunk, found
    return None


def doubt_about(repair: Repair, subject: Subject) -> tuple[Departure, str] | None:
    """The class and the doubt, and the place."""
    prober, state = subject.prober, subject.prober.turn.state
    if repair.author is None:  # a repair without a model says itself whether it is in doubt
        relevant = repair.doubt and (repair.diff or repair.experiment == prober.experiment.name)
        return (("operand", repair.doubt or ""), repair.id) if relevant else None
    reads = [run.read for run in prober.runs]
    used = dict.fromkeys([*prober.reached, *prober.inputs, *(path for read in reads for path in read or ())])
    crashes = "\n".join([repair.symptom, *(run.failure.message for run in state.executions if run.failure)])
    # The source of a reproduction or an attempt has the patches in it.
    source, created = prober.turn.tree(state.request.source.tree), CREATED.findall(repair.diff) * state.only_measures
    study = Study(prober.code, source.only(source.entries.keys() - set(created)), used, subject.task, crashes)
    found = departure(repair.diff, study, all_used=any(read is None or len(read) >= LISTED for read in reads))
    if not found and repair.kind == "correctness":
        own = (hunk for hunk in hunks(repair.diff) if is_used(hunk.path, study))
        found = next(((hunk, ("operand", "changes what is computed")) for hunk in own), None)
    if not found:
        return None
    hunk, (violation, why) = found
    lines = "; ".join(
        f"{sign} `{one_line(line, 100)}`"
        for sign, side in zip("-+", hunk[2:], strict=True)
        for line in side[:3]
        if line.strip()
    )
    detail = f"{repair.id}, by {repair.author}, {why}{f': {lines}' if lines else ''}."
    return (violation, detail), f"{hunk.path}:{hunk.line}"


def patches(subject: Subject) -> Iterator[Lead]:
    state = subject.prober.turn.state
    for repair in state.repairs:
        if doubt := doubt_about(repair, subject):
            ((violation, detail), place), approver = doubt, state.approved.get(repair.id)
            yield Lead(
                violation=violation,
                place=place,
                detail=detail,
                effect=f"{approver} approved it." if approver else "Nobody has approved it yet.",
                disposition="refuted" if approver else "uncertain",
                patch=repair.id,
                withholds=True,
            )
        elif repair.author:
            detail = f"{repair.author}'s patch only lets the code run, or is not in code that this experiment uses."
            yield Lead(violation="operand", place=repair.id, detail=detail, disposition="refuted", patch=repair.id)

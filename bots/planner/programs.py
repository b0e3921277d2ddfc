"""The programs that a repository documents. For a whole paper, each is run, in the order of the documents."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from bots.planner.candidates import Candidate, Candidates
from bots.planner.completion import completed
from bots.planner.plan import Plan
from bots.planner.seeds import own_seeds
from bots.planner.survey import Survey
from bots.planner.survey.entry import DOCUMENTED, FOUND, Entry
from bots.planner.survey.steps import steps_before
from bots.planner.task_fields import Wanted
from bots.repository.readmes import readmes, writers
from relay.inputs.papers.paper import Paper
from relay.inputs.papers.pictures import PICTURES
from relay.records import UNNAMED, Experiment, Program
from relay.workflow import MAX_PROGRAMS

AFTER = ", after the programs that it depends on"


def order(entry: Entry, readme: str) -> tuple[object, ...]:
    """As a README gives them, its own folder's first; the others by name, with 2 before 10."""
    document, _, line = entry.found_in.rpartition(":")
    if line.isdecimal():
        return 0, document.count("/"), document, int(line), readme.find(posixpath.basename(entry.script))
    return 1, [(part.zfill(9) if part.isdecimal() else part) for part in re.split(r"(\d+)", entry.script)]


def folders_to_run(readme: str) -> set[str]:
    """As in "run the notebooks in `experiments/`"."""
    said = re.findall(r"(?i)\b(?:notebooks|scripts)\b[^.\n]{0,80}?\b(?:in|under|inside)\b([^\n]{0,40})", readme)
    return {name for each in said for name in re.findall(r"[\w-]+(?=[`*/\]]| folder| directory)", each)}


def top(entry: Entry) -> str:
    return entry.script.partition("/")[0]


def is_named(survey: Survey, script: str, named: set[str]) -> bool:
    """A README also names files to say that they only hold functions or settings."""
    name = posixpath.basename(script)
    about = re.findall(rf"{re.escape(name)}\b([^\n]*)", survey.readme) if name in named else []
    return not all(re.search(r"(?i)\b(functions|helpers?|utilities|classes|parameters)\b", each[:60]) for each in about)


def documented(offered: Candidates, paper: Paper | None) -> list[Entry]:
    """What a README says to run, or else every program; and those that write a file which the paper includes."""
    survey, documents = offered.survey, tuple(f"{path}:" for path in readmes(offered.survey.code))
    entries = [each for each in survey.entries if each.standing > FOUND or survey.does_something(each.script)]
    named = set(re.findall(r"[\w-]+\.\w+", survey.readme))
    folders = folders_to_run(survey.readme)
    told = [each for each in entries if each.standing == DOCUMENTED]
    told += [
        each
        for each in entries
        if each.standing == FOUND and (each.found_in.startswith(documents) or is_named(survey, each.script, named))
    ]
    inside = [each for each in entries if each.standing == FOUND and folders & set(each.script.split("/")[:-1])]
    # A folder's programs are meant only where none of them is singled out.
    told += [each for each in inside if not any(top(other) == top(each) for other in told)]
    included = [*paper.included, *(name for each in paper.figures for name in each.pictures)] if paper else []
    needed = {path for name in included if paper and paper.format != "pdf" for path in writers(survey.code, name)}
    chosen, started = list(told), {path for each in told for path in survey.scripts(each)}
    # A script that starts others stands for them.
    for each in sorted(entries, key=lambda each: -len(survey.scripts(each))):
        is_wanted = not told or needed & set(survey.scripts(each))
        if is_wanted and each not in chosen and each.script not in started:
            chosen.append(each)
            started |= set(survey.scripts(each)) - ({each.script} if each.standing > FOUND else set())
    called = {path for each in chosen for path in survey.scripts(each)[1:]}
    outer = (each for each in chosen if each.standing == DOCUMENTED or each.script not in called)
    return sorted(outer, key=lambda each: order(each, survey.readme))


def as_candidate(offered: Candidates, entry: Entry, before: Iterable[Entry]) -> Candidate:
    wanted = Wanted.of(UNNAMED)
    return offered.described([next(completed(offered.survey, each, wanted)) for each in (*before, entry)], wanted)


def add_programs(draft: Plan, offered: Candidates, paper: Paper | None) -> None:
    every = {as_candidate(offered, entry, ()): entry for entry in documented(offered, paper)}
    complete = list({each.text: each for each in every if not each.lacking}.values())
    skipped = [
        Program(command=path, status="unsupported", reason=f"It {why}.")
        for path, why in offered.survey.unsupported.items()
    ]
    for number, alone in enumerate(complete[:MAX_PROGRAMS], 1):
        entry = every[alone]
        # All the earlier steps of a README would cost their square. `in_order` adds those that turn out to matter.
        experiment = draft.new(
            as_candidate(offered, entry, steps_before(offered.survey, entry, (entry,))), [], trials=1
        )
        known = {"candidate": as_candidate(offered, entry, offered.steps(entry)).text, "documented": alone.text}
        draft.experiments[experiment.name] = experiment.model_copy(update=known | {"program": number})
    for each in complete[MAX_PROGRAMS:]:
        reason = f"Only the first {MAX_PROGRAMS} programs are run."
        skipped.append(Program(command=each.text, status="limited", reason=reason))
    # A README often gives a command's general form, and then an example.
    for each in every:
        if each.lacking and each.standing > FOUND and not any(other.script == each.script for other in complete):
            reason = f"It needs a value for `{each.lacking}`, and {each.found_in} gives none."
            skipped.append(Program(command=each.text, status="unsupported", reason=reason))
    draft.skipped = tuple(skipped)


def in_order(draft: Plan) -> list[Experiment]:
    """Each program runs on a fresh copy. One that turns out to need what an earlier one wrote gets that one first."""
    state, changed, wrote = draft.state, [], dict[str, set[str]]()
    last = {run.experiment: run for run in state.executions if run.purpose != "scored"}
    for program in state.programs:
        run, failure = state.discovered.get(program.name), program.name in last and last[program.name].failure
        if program.found_in.endswith(AFTER) or program.rules:
            needs = []
        elif failure:
            needs = [name for name, files in wrote.items() if files and failure.verdict == "blocked"]
        else:
            needs = [name for name, files in wrote.items() if run and files & set(run.read or ())]
        steps = [draft.experiments[name] for name in needs]
        steps = [each for each in steps if not set(each.scripts[-1:]) & set(program.scripts)]
        steps = [each for each in steps if not any(set(each.scripts) < set(other.scripts) for other in steps)]
        if steps:
            changed.append(after(steps, program))
            draft.experiments[program.name] = changed[-1]
        files = (name.partition("/src/")[2] for name in run.written) if run else ()
        wrote[program.name] = {name for name in files if name and not name.lower().endswith(PICTURES)}
    return changed


def after(steps: list[Experiment], program: Experiment) -> Experiment:
    every, lines, here = (*steps, program), [], program.workdir
    for each in every:
        lines += [f'cd "$SRC"/{shlex.quote(each.workdir)}'] * (each.workdir != here) + [each.command]
        here = "" if re.search(r"(?m)^cd ", each.command) else each.workdir
    return program.model_copy(
        update={
            "command": "\n".join(lines),
            "found_in": program.found_in + AFTER,
            "scripts": tuple(dict.fromkeys(path for each in every for path in each.scripts)),
            "settings": tuple(dict.fromkeys(setting for each in every for setting in each.settings)),
            "seeded": any(each.seeded for each in every),
            "own_seeds": own_seeds("\n".join(each.command for each in every)),
        }
    )

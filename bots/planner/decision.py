"""Decides a task's next step from the executions so far: its value is located, another command is tried, or
someone is asked. It does no I/O.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from bots.planner.candidates import MENTIONS, Candidate, Candidates, rules_out
from bots.planner.catalogue.reading import Reading
from bots.planner.catalogue.series import Series, grouped
from bots.planner.fields import Observed, TriedCommand, conflict
from bots.planner.locators import glob_for, locate, rule_for
from bots.planner.match import Match, match_in
from bots.planner.match.confirmation import at_best
from bots.planner.match.search import Search
from bots.planner.survey.entry import AMONG_FILES, FOUND
from bots.planner.survey.steps import stage
from bots.planner.task_fields import Wanted
from bots.planner.terms import LOOSE, in_full, mentioned
from relay.artifact.shipped import collect
from relay.records import UNNAMED, Question, Rule
from relay.text import one_line
from relay.workflow import MAX_CANDIDATES

MOST_CHOICES = 8


class Try(NamedTuple):
    """The next step is to run this command."""

    candidate: Candidate


class Located(NamedTuple):
    """This command gives the value, and this rule reads it."""

    candidate: Candidate
    rule: Rule


class Offer(NamedTuple):
    """One choice of a question: a command, or a number that it printed."""

    candidate: Candidate
    reading: Reading | None = None
    rule: Rule | None = None
    remark: str = ""


class Ask(NamedTuple):
    """Someone has to choose, for this reason."""

    reason: str
    offers: list[Offer]
    home: Candidate | None = None
    """The best candidate that was run."""
    tied: bool = False
    """Another command may give the value as well."""
    next_step: str = ""
    absent: bool = False
    """No number of the output is labelled as the task is."""
    question: Question | None = None
    """A model's own, in place of the one about commands or lines."""


Runs = Mapping[str, Observed | str]
"""By a candidate's text: what it did, or why it stopped."""


def start(offered: Candidates, wanted: Wanted) -> Try | Ask:
    """The command to try first, before anything has run."""
    if wanted.task.command:
        return Try(offered.typed(wanted.task.command, wanted))
    every = offered.of(wanted)
    if not every:
        return Ask(unsupported_hint(offered) or "No command was found in the README, the scripts or the code.", [])
    first, offers = every[0], [Offer(each) for each in every if not each.lacking][:MOST_CHOICES]
    if not first.prints and (first.standing == FOUND or (first.entry and stage(first.entry) == "prepare")):
        # It is first only because the likely ones cannot be run.
        likely = (each for each in every if each.prints >= MENTIONS or (each.prints and each.standing > FOUND))
        first = next(likely, first)
    if wanted.task == UNNAMED and first.found_in == AMONG_FILES:  # one that a README names comes before it
        first = next((each for each in every if each.found_in != AMONG_FILES and not each.conflict), first)
    # A documented command is never passed over in silence for one that merely lies there.
    open_one = next(
        (
            each
            for each in every
            if each.lacking and not each.conflict and rules_out(each, first) and each.prints >= first.prints
        ),
        first,
    )
    if first.conflict:
        return Ask(f"The closest command, `{first.text}`, {first.conflict}.", offers)
    if open_one.lacking:
        return Ask(f"{cited(open_one)} needs a value for `{open_one.lacking}`, and the task gives none.", offers)
    rivals = [each for each in usable(every)[1:] if each.script == first.script and not rules_out(first, each)]
    # Only words that no command has could be in the output, and tell these apart.
    if (
        rivals
        and wanted.task != UNNAMED
        and not set(wanted.names) - LOOSE - first.mentioned
        and (first.dataset or not wanted.dataset)
    ):
        reason = f"The commands {cited(first)} and {cited(rivals[0])} fit the task equally well."
        return Ask(reason, [Offer(each) for each in (first, *rivals)][:MOST_CHOICES])
    return Try(first)


def unsupported_hint(offered: Candidates) -> str:
    """A sentence that names a program which cannot be run here, if there is one."""
    found = list(offered.survey.unsupported.items())[:1]
    return "".join(f"The value may come from `{path}`, which {why}." for path, why in found)


def usable(every: list[Candidate]) -> list[Candidate]:
    return [each for each in every if not each.conflict and not each.lacking]


def cited(candidate: Candidate) -> str:
    return f"`{candidate.text}` (from {candidate.found_in})"


def decide(
    offered: Candidates, wanted: Wanted, every: list[Candidate], runs: Runs, may_try: bool
) -> Try | Located | Ask:
    """The next step for a task. `every` are the task's candidates, of which at least one has been run."""
    tried = [each for each in every if each.text in runs]
    ran = {
        each.text: TriedCommand(offered, each, seen, wanted)
        for each in tried
        if isinstance(seen := runs[each.text], Observed)
    }
    matches = {text: match_task(run) for text, run in ran.items()}
    untried = [each for each in usable(every) if each not in tried]
    may_try &= len(tried) < MAX_CANDIDATES
    having = [each for each in tried if each.text in matches and matches[each.text].rivals]
    if not having:
        failed = {each.script for each in tried if each.text not in ran}
        hopeful = [
            each
            for each in untried
            if (each.prints or each.mentioned or each.standing > FOUND)
            and not (
                each.script in failed and each.standing <= tried[0].standing and each.mentioned < tried[0].mentioned
            )
        ]
        if hopeful and may_try:
            return Try(
                next((each for each in hopeful if each.script not in {other.script for other in tried}), hopeful[0])
            )
        lines = [offer for run in ran.values() for offer in likeliest(run)][: MOST_CHOICES - min(len(hopeful), 2)]
        return Ask(
            " ".join(why_absent(each, ran.get(each.text), runs, wanted) for each in tried),
            [*lines, *map(Offer, hopeful)][:MOST_CHOICES],
            next((each for each in tried if each.text in ran), tried[0]),
            absent=True,
        )

    def beats(one: Candidate, other: Candidate) -> bool:
        shown = matches[one.text].shown - LOOSE
        if other in having:
            ours, theirs = (
                each.mentioned | matches[each.text].shown - LOOSE | set(wanted.dataset if each.dataset else ())
                for each in (one, other)
            )
            return ours > theirs if ours != theirs else rules_out(replace(one, mentioned=other.mentioned), other)
        return rules_out(one, other, shown - set(wanted.dataset))

    best = [each for each in having if not any(beats(other, each) for other in having if other is not each)] or having
    first, match = best[0], matches[best[0].text]
    rivals = [
        each
        for each in every
        if each not in having
        and not each.conflict
        and not beats(first, each)
        and is_rival(each, first, ran.get(each.text), each in tried)
    ]
    others = [each for each in rivals if each in untried and (not is_variant(each, first) or not match.rule)]
    if others and may_try and len(best) == 1:
        return Try(others[0])
    if match.rule and len(best) == 1 and not rivals:
        return Located(first, match.rule)
    lines = [offer for each in best for offer in offers_of(ran[each.text], matches[each.text])]
    if len(best) == 1 and not match.rule:
        reason = why_in_doubt(first, match)
        if len(match.rivals) == 1:
            known = {each.reading for each in lines}
            lines += [each for each in likeliest(ran[first.text]) if each.reading not in known][
                : max(3 - len(lines), 0)
            ]
    else:
        other = [*best[1:], *rivals][0]
        reason = f"The commands {cited(first)} and {cited(other)} may both give the value. The first ran to its end."
        reason += f" {runs[other.text]}" if isinstance(runs.get(other.text), str) else ""
    commands = [Offer(each) for each in rivals if each in untried][: max(MOST_CHOICES - len(lines), 2)]
    return Ask(reason, [*lines[: MOST_CHOICES - len(commands)], *commands], first, len(best) > 1 or bool(match.rule))


def match_task(run: TriedCommand) -> Match:
    """The task's number in one output.

    A typed pattern or key says where the value stands, but not which command gives it.
    """
    task = run.wanted.task
    if not (task.pattern or task.key):
        return match_in(run)
    found = check_place(run, None)
    if isinstance(found, Ask) or (run.conflict and not run.candidate.given):
        return Match()
    hit = run.catalogue.hits(found.rule)[-1]
    reading = run.catalogue.at(hit, found.rule.key) or Reading(hit.file, hit.line, hit.text, hit.text, ())
    named = mentioned(run.wanted.dataset, (*reading.label, *reading.near, *reading.outer)) == set(run.wanted.dataset)
    doubt = None if named else run.dataset_doubt()
    return Match(None if doubt else found.rule, [Series("single", [reading])], doubt or "", typed=found.rule)


def is_variant(one: Candidate, other: Candidate) -> bool:
    """The same program with other settings prints the same labels, so running it would tell nothing."""
    return one.script == other.script and not one.script.lower().endswith("makefile")


def is_rival(other: Candidate, chosen: Candidate, run: TriedCommand | None, tried: bool) -> bool:
    """Whether a command that has given no reading may still be the one that the task means."""
    if other.script != chosen.script and f"{other.command}\n" in chosen.command:  # a step of it, so it has run
        return False
    if other.prints < min(chosen.prints, MENTIONS) and not other.mentioned - chosen.mentioned:
        return False
    if run:  # it may have printed the value under a label that is not known
        unlabelled = any(
            not each.metrics and "." in each.text and each.file == "stdout.log" for each in run.catalogue.readings
        )
        return (
            unlabelled
            and not run.conflict
            and other.prints >= MENTIONS
            and other.script not in chosen.scripts
            and rules_out(other, chosen)
        )
    # One that failed gives way to another program, unless that may be another method's.
    return (
        not tried
        or other.script == chosen.script
        or bool(chosen.aside or chosen.unexplained or other.mentioned - chosen.mentioned)
    )


def why_in_doubt(candidate: Candidate, match: Match) -> str:
    lines = [f"`{one_line(each.last.source, 120)}` ({each.last.place})" for each in match.rivals[:3]]
    if len(match.rivals) > 1:
        return f"`{candidate.text}` ran to its end, but {match.doubt}: {', '.join(dict.fromkeys(lines))}."
    return f"`{candidate.text}` ran to its end. The likeliest number is in {lines[0]}, but {match.doubt}."


def why_absent(candidate: Candidate, run: TriedCommand | None, runs: Runs, wanted: Wanted) -> str:
    if run is None:
        return str(runs[candidate.text])
    if run.conflict:
        return f"`{candidate.text}` ran to its end, but it {run.conflict}."
    if (wanted.task.pattern or wanted.task.key) and isinstance(missing := check_place(run, None), Ask):
        return missing.reason
    closest = dict.fromkeys(f"`{one_line(each.reading.source, 120)}`" for each in likeliest(run) if each.reading)
    rest = " A file is searched only if the command writes it, and it has a usual suffix such as .txt, .csv or .json."
    if closest:
        rest = f" The closest {'is' if len(closest) == 1 else 'are'} {', '.join(list(closest)[:3])}."
    cut = "".join(f" Only the last part of {name} was searched." for name in sorted(run.catalogue.cut))
    return (
        f'`{candidate.text}` ran to its end, but no line of its output is labelled "{wanted.task.metric}".{rest}{cut}'
    )


def offers_of(run: TriedCommand, match: Match) -> Iterator[Offer]:
    if rule := match.rule or match.typed:
        yield Offer(run.candidate, match.rivals[0].last, rule)
        return
    for series in match.rivals[-MOST_CHOICES:]:
        yield from offers_for(run, series, alone=len(match.rivals) == 1)


def offers_for(run: TriedCommand, series: Series, alone: bool) -> Iterator[Offer]:
    catalogue, task, readings = run.catalogue, run.wanted.task, series.readings
    may_be_folds = series.kind == "folds" or (series.kind == "repeats" and len(readings) > 2)
    if may_be_folds and (rule := locate(catalogue, task, readings, folds=True)):
        yield Offer(run.candidate, series.last, rule, f"the {in_full(task.statistic)} of {len(readings)} such numbers")
    if series.kind == "epochs" and alone and run.wanted.split != "validation":
        search = Search(run.for_task(replace(run.wanted, at_best_validation=True)))
        if (how := at_best(search, series)) and (rule := locate(catalogue, task, readings, **how)):
            yield Offer(run.candidate, series.last, rule, "this number, but at the best validation epoch")
    each_one = series.kind == "repeats" and len(readings) < MOST_CHOICES and alone
    for group in [[each] for each in readings] if each_one else [readings] if series.kind != "folds" else []:
        rule = locate(catalogue, task, group)
        if rule and catalogue.value(group[-1]) is None and "," in group[-1].text:
            for comma, marks in (("thousands", "thousands"), ("decimal", "decimals")):
                marked = rule.model_copy(update={"comma": comma})
                yield Offer(run.candidate, group[-1], marked, f"if the comma marks {marks}")
        elif rule and not group[-1].doubt:
            many = "many" if series.is_sampled else len(group)
            yield Offer(run.candidate, group[-1], rule, f"the last of {many} such numbers" * (len(group) > 1))


def likeliest(run: TriedCommand) -> list[Offer]:
    """For a person to choose from: the numbers with most of the task's words, and of those the last."""
    wanted = run.wanted

    def likeness(series: Series) -> tuple[object, ...]:
        each = series.last
        own, around = (
            mentioned(wanted.words, words, True) - LOOSE for words in (each.label, (*each.near, *each.outer))
        )
        is_result = "." in each.text and "time" not in each.label
        return (
            wanted.quantity in own,
            is_result,
            not conflict(each, wanted),
            len(own | around),
            each.file == "stdout.log",
            each.line,
        )

    recent = [each for group in run.catalogue.by_label.values() for each in group[-200:]]
    found = sorted(grouped(recent), key=likeness, reverse=True)[:MOST_CHOICES]
    found = [each for each in found if "." in each.last.text or mentioned(wanted.words, each.last.label, True)]
    return [offer for series in found for offer in offers_for(run, series, alone=series is found[0])][:MOST_CHOICES]


def check_place(run: TriedCommand, rule: Rule | None) -> Located | Ask:
    """Checks a place that someone gave, as a rule or in the task. It must find a number, and lifts no conflict."""
    task, catalogue, candidate = run.wanted.task, run.catalogue, run.candidate
    try:
        if rule is None:
            file = task.file or (only_file(run) if task.key else None)
            occurrence = task.occurrence or (-1 if task.pattern else None)
            rule = rule_for(
                task, file=file, pattern=task.pattern, key=task.key, occurrence=occurrence, located_by="pattern"
            )
        reading = catalogue.read_by(rule)
    except collect.NoValue as error:
        return Ask(f"`{candidate.text}` ran to its end, but {error}.", likeliest(run), candidate)
    why = None
    if run.conflict:
        why = f"`{candidate.text}` {run.conflict}."
    elif reading and (said := conflict(reading, run.wanted, chosen=True)):
        why = f'The chosen number, in `{one_line(reading.source, 120)}`, {said}, but the task is "{task.metric}".'
    return Located(candidate, rule.model_copy(update={"conflict": why, "located_by": rule.located_by or "pattern"}))


def only_file(run: TriedCommand) -> str:
    written, key = run.catalogue.written, run.wanted.task.key
    names = [
        name
        for name in written
        if re.search(r"\.(jsonl?|[ct]sv)$", name) and any(collect.hits({"file": name, "key": key}, written))
    ]
    if len(names) != 1:
        several = f"is in both {' and '.join(names[:2])}. Give the task a `file` to say which"
        raise collect.NoValue(f"`{key}` {several if names else 'is not in any JSON or CSV file that it wrote'}")
    return glob_for(run.catalogue, names[0])

"""Completes a command for a task: sets the dataset and the settings that it names, and fills placeholders (holes)."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

from bots.planner.survey import Survey
from bots.planner.survey.entry import Entry
from bots.planner.survey.parameters import CONFIG, FIELD, NUMERIC, Parameter, parameters
from bots.planner.task_fields import Wanted
from bots.planner.terms import (
    FOLDS,
    WORDS,
    Terms,
    bare,
    is_like,
    is_number,
    is_same,
    mentioned,
    names_in,
    term_set,
    terms,
)
from bots.repository.paths import file_stem
from bots.repository.placeholders import HOLE, holes_in

PLAIN_DATA = term_set(WORDS["plain_data"])
MOST = 8
"""Commands that one with open choices may become."""


def name_of(value: str) -> Terms:
    """What a value or a path calls its data. Empty for one such as data/train.csv."""
    stem = re.sub(r"(\.[A-Za-z]\w{0,6})+$|-v\d$", "", value.rstrip("/"))
    parts = ([word for word in names_in(terms(part)) if word not in PLAIN_DATA] for part in reversed(stem.split("/")))
    return tuple(next(filter(None, parts), ()))


def contents(survey: Survey, entry: Entry, parameter: Parameter, value: str) -> dict[str, str]:
    """The fields of the config file that a value selects."""
    names = [value] if value.endswith(CONFIG) else [f"{parameter.name}/{value}.yaml"]
    path = survey.code.locate(names[0], entry.workdir)
    return {each[2]: each[4] for each in FIELD.finditer(survey.code.text(path)[:20_000])} if path else {}


def aliases(survey: Survey, entry: Entry, parameter: Parameter, value: str) -> list[Terms]:
    """The names by which a value may be a dataset's."""
    fields = contents(survey, entry, parameter, value)
    inside = [name_of(each) for key, each in fields.items() if re.search("(?i)data|^(path|name|file)$", key)]
    every = [set(name_of(each)) for each in parameter.choices]
    shared = set.intersection(*every) if len(every) > 1 and "/" in value else set()
    parts = re.split(r"_", posixpath.basename(value)) if fields and not any(inside) else []
    return [
        bare(value),
        name_of(value),
        tuple(word for word in name_of(value) if word not in shared),
        *inside,
        *map(name_of, parts),
    ]


def for_dataset(survey: Survey, entry: Entry, parameter: Parameter, dataset: Terms) -> list[str]:
    """The values that select this dataset."""
    known, unlisted = parameter.values, []
    is_open = parameter.is_dataset or HOLE.fullmatch(parameter.value or "")
    if is_open and not parameter.closed and "/" not in (parameter.value or ""):
        in_code = re.findall(r"""["']([\w.-]{2,40})["']""", survey.source(survey.scripts(entry)))
        unlisted = list(dict.fromkeys([*in_code, *survey.path_parts]))
    for shortened in (False, True):
        found = [
            each
            for each in known
            if any(is_same(name, dataset, shortened) for name in aliases(survey, entry, parameter, each))
        ]
        if not found and not shortened:
            found = [each for each in unlisted if is_same(terms(each), dataset)][:1]
        if found:
            # An abbreviation must fit one name only.
            return found if not shortened or len({name_of(each) for each in found}) == 1 else []
    return []


def said_by(survey: Survey, entry: Entry, parameter: Parameter, value: str) -> set[Terms]:
    values = [file_stem(value.rstrip("/")) if "/" in value else value]
    values += (
        [*re.split("[_-]", values[0]), *contents(survey, entry, parameter, value).values()]
        if value.endswith(CONFIG)
        else []
    )
    return {name for each in values if (name := names_in(terms(each))) and not all(map(is_number, name))}


def values_named(survey: Survey, entry: Entry, parameter: Parameter, choices: list[str], wanted: Wanted) -> list[str]:
    """Of these values, those that the task's words name most fully."""
    asked = (*wanted.names, *names_in(terms(wanted.task.settings)))
    found: dict[str, frozenset[str]] = {}
    for shortened in (False, True):
        for value in choices:
            whole = [
                name
                for name in said_by(survey, entry, parameter, value)
                if mentioned(name, asked, shortened) == set(name)
            ]
            if whole:
                found[value] = frozenset().union(*(mentioned(asked, name, shortened) for name in whole))
        if found:
            break
    return [value for value, words in found.items() if not any(words < other for other in found.values())]


def number_for(parameter: Parameter, wanted: Wanted) -> str | None:
    """The number that the task gives this parameter, as in k=5 or "6 hops". One fold or seed is no count of them."""
    said = terms(parameter.name.rpartition(".")[2])
    own = [word for word in said if word not in ("n", "num", "number", "nb", "max")] or said
    is_count = bool(re.search(r"(?i)s$|^(n|num|k)[_ ]", parameter.name))
    for name, number in wanted.settings.items():
        if len(own) == 1 and (own[0] in (name, name.rstrip("s")) or is_like(own[0], name)):
            return number if own[0] not in FOLDS or is_count == name.endswith("s") else None
    # "A lead time of 3 days" sets `lead`.
    for clause in map(terms, re.split(r"[,;]", f"{wanted.task.metric}, {wanted.task.settings or ''}")):
        numbers = [word for word in clause if is_number(word)]
        if len(numbers) == 1 and numbers[0] in wanted.settings.values() and names_in(own) and {*own} <= {*clause}:
            return numbers[0]
    return None


def values_for(survey: Survey, entry: Entry, parameter: Parameter, wanted: Wanted, every: list[Parameter]) -> list[str]:
    """What the task asks this parameter to be. Empty if it does not say."""
    choices = parameter.values
    if (number := number_for(parameter, wanted)) and all(map(NUMERIC.fullmatch, choices[:1])):
        return [next((each for each in choices if terms(each) == (number,)), number)]
    fitting = for_dataset(survey, entry, parameter, wanted.dataset) if wanted.dataset else []
    # With `--data citation --dataset cora`, the one that lists the dataset takes it.
    if fitting and not set(fitting) & set(choices):
        rivals = [each for each in every if each.is_dataset and each is not parameter]
        if any(set(fitting) & {each.value, *each.choices} or each.name == "dataset" for each in rivals):
            fitting = []
    found = values_named(survey, entry, parameter, fitting or choices, wanted)
    if not fitting and sum(bool(set(found) & {each.value, *each.choices}) for each in every) > 1:
        # Two take "random", so the task must say which: "random policy".
        pairs = {frozenset(pair) for pair in pairwise(terms(wanted.task.metric))}
        found = [each for each in found if any({a, b} in pairs for a in terms(each) for b in terms(parameter.name))]
    found = found or fitting
    if parameter.value in found:
        return [parameter.value or ""]
    # Of configs/pubmed_gcn.yaml and configs/pubmed_gat.yaml, the first takes the place of configs/cora_gcn.yaml.
    apart = {each: len(set(terms(each)) ^ set(terms(parameter.value))) for each in found}
    return list({terms(each): each for each in reversed(found) if apart[each] == min(apart.values())}.values())


def with_value(entry: Entry, parameter: Parameter, value: str, is_dataset: bool) -> Entry:
    assert parameter.set
    old, new = parameter.value or "", parameter.set(entry, value)
    if HOLE.fullmatch(old):
        new = filled(new, old, value)
        if holes_in(old)[0].name == value:  # a name in capitals, and no placeholder after all
            return new
    elif is_dataset and parameter.typed and re.fullmatch(r"[\w-]+", old):  # as in `--out results/cora.csv`
        first, own = len(new.argv) - len(new.arguments), re.compile(rf"(?<![^\W_]){re.escape(old)}(?![^\W_])")
        rest = (
            word if value in word or word[:1] == "-" and "=" not in word else own.sub(lambda _: value, word)
            for word in new.arguments
        )
        new = replace(new, argv=(*new.argv[:first], *rest))
    return replace(new, chosen=(*new.chosen, f"{parameter.name} = {value}"))


def filled(entry: Entry, hole: str, value: str) -> Entry:
    return replace(
        entry,
        argv=tuple(word.replace(hole, value) for word in entry.argv),
        variables=tuple((name, each.replace(hole, value)) for name, each in entry.variables),
    )


def with_holes(parameter: Parameter) -> Parameter:
    """A hole's own choices are the parameter's, within the rest of its word."""
    value, holes = parameter.value or "", holes_in(parameter.value or "")
    if len(holes) != 1:
        return parameter
    listed = tuple(value.replace(str(holes[0]), each) for each in (*holes[0].choices, holes[0].default) if each)
    name = holes[0].name if not parameter.name or replace(parameter, name=holes[0].name).is_dataset else parameter.name
    return replace(parameter, name=name, choices=(*listed, *parameter.choices))


def completed(survey: Survey, entry: Entry, wanted: Wanted, done: frozenset[str] = frozenset()) -> Iterator[Entry]:
    """One command, or one for each value where the task leaves a choice open. A hole that nothing fills stays."""
    every = [with_holes(each) for each in parameters(survey, entry)]
    for parameter in (each for each in every if each.set and f"{each.name} {each.place}" not in done):
        done |= {f"{parameter.name} {parameter.place}"}
        values = values_for(survey, entry, parameter, wanted, every)
        if not values and (HOLE.search(parameter.value or "") or (parameter.required and not parameter.value)):
            if (closed := without_hole(survey, entry, parameter)) is not None:
                yield from completed(survey, closed, wanted, done)
                return
            holes = holes_in(parameter.value or "")
            listed = (
                parameter.closed
                or parameter.is_dataset
                or any(hole.choices for hole in holes)
                or "/" in (parameter.value or "")
            )
            values = list(dict.fromkeys(parameter.choices)) if listed or len(set(parameter.choices)) == 1 else []
        if values and values != [parameter.value]:
            is_dataset = bool(wanted.dataset) and is_same(name_of(values[0]), wanted.dataset, True)
            found = (
                each
                for value in values[:MOST]
                for each in completed(survey, with_value(entry, parameter, value, is_dataset), wanted, done)
            )
            yield from islice(found, MOST)
            return
    yield entry


def without_hole(survey: Survey, entry: Entry, parameter: Parameter) -> Entry | None:
    """For a hole of which the task says nothing: its default, or the usual value of its kind."""
    value, holes = parameter.value or "", holes_in(parameter.value or "")
    if holes and all(hole.default for hole in holes):
        for hole in holes:
            entry = filled(entry, str(hole), hole.default)
        return entry
    said = f"{parameter.name} {' '.join(hole.name for hole in holes)}".lower()
    option = next((each for each in survey.options(entry.script) if each.place == parameter.place and each.flag), None)
    is_seed = "seed" in said and option and not option.required
    if option and (is_seed or option.default is not None and not any(hole.via == "loop" for hole in holes)):
        at = next(at for at, word in enumerate(entry.argv) if word.endswith(value))
        return replace(entry, argv=(*entry.argv[: at - (entry.argv[at] == value)], *entry.argv[at + 1 :]))
    folders = {path.partition("/")[0] for path in survey.code.files if re.match(r"(?i)data\w*/", path)}
    usual = {
        r"gpu|cuda|device|seed": "0",
        r"threads|workers|cores|cpus|jobs": "1",
        r"\b(out|save|log|result|checkpoint|ckpt|exp|run)\w*": "output",
        r"data\w*\W*(dir|root|folder)|(path|dir|root|folder).*data": folders.pop() if len(folders) == 1 else "",
    }
    fill = next((fill for kind, fill in usual.items() if re.search(kind, said)), "")
    if not fill or not parameter.set or any(hole.choices for hole in holes):
        return None
    for hole in holes:
        entry = filled(entry, str(hole), fill)
    return entry if holes else parameter.set(entry, fill)

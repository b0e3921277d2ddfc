"""Picks the results that a paper claims for its own method, and makes tasks of them."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from relay.errors import BadInput
from relay.inputs.metric_names import METRICS, words
from relay.inputs.papers.cells import DESCRIPTIVE, Claim, claims_in, is_regression
from relay.inputs.papers.grid import value_in
from relay.inputs.papers.names import CITED, MARKED, is_own, own_names
from relay.inputs.papers.paper import Paper, Table
from relay.inputs.published import parse_published
from relay.records import Cell, Published, Task

SIDE_TABLE = re.compile(
    r"(?i)^[^.]{0,60}\b(ablat|sensitivity (of|to|analysis))"
    r"|(data ?sets?|data|benchmarks?|graph) (statistics|details|summary|characteristics|propert|descript)"
    r"|^\W*(\w+ )?(statistics|summary|overview|details|characteristics) (of|for|on) "
    r"(the |all )?([\w-]+ ){0,4}(data|benchmark|graph|corp)"
)
INPUTS = re.compile(
    r"(?i)^(?![^.]*\b(estimat|fitted|posterior|results?\b|accuracy|performance|effects? of))[^.]{0,60}?"
    r"\b(hyper-?\s?param|notation|parameters\b|parameter (values|settings)|constants\b|initial conditions)"
    r"|^(the )?(raw )?data (used|from)\b"
)
MEASURE = re.compile(r"(?i)\b(AP|EM|WER|CER|AUROC|Hits?@\d+|Top-?\d|score|rate|return|length|speed|runtime|time)\b")
STATISTIC = re.compile(
    r"(?i)n|(num\. |no\. |number of )?obs(\.|ervations)?|[ab]ic|(adj\S* |pseudo.)?r\^?[2²]|log.?lik\w*|deviance|df"
    r"|[tzpf]([- ]?(values?|stat\w*))?|estimate|coef\S*|s\.?e\.?|std?\.? ?err\w*\.?|odds ratio"
)
"""The whole label of a regression's row or column that is no variable."""
QUOTED = re.compile(rf"(?i)\b(original|reported)\b|{CITED.pattern}")


class Found(NamedTuple):
    task: Task
    published: Published
    cell: Cell


def is_side_table(table: Table) -> bool:
    """Whether it is an ablation or describes the data, and so holds none of the paper's main results."""
    described = DESCRIPTIVE.search(table.caption) and re.search(r"(?i)\b(mean|median|s\.?d|std)\b", str(table.header))
    return bool(SIDE_TABLE.search(table.caption) and not described)


def is_quoted(claim: Claim) -> bool:
    return any(map(QUOTED.search, (*claim.row, *claim.column)))


def own_claims(paper: Paper, method: str | None, is_written: Callable[[str], bool]) -> list[tuple[Claim, str]]:
    """The method's values, each with the label that shows so. Raises `BadInput` if none is `method`'s."""
    claims = [claim for number, table in enumerate(paper.tables) for claim in claims_in(table, number)]
    made = {
        (number, each.row, each.column)
        for number, table in enumerate(paper.tables)
        for each in table.origins
        if is_written(each.file)
    }
    written = [each for each in claims if (each.cell.table, each.cell.row, each.cell.column) in made]
    written = [each for each in written if each.table.in_prose or not is_quoted(each)]
    every = [each for each in claims if not each.table.in_prose and not INPUTS.search(each.table.caption)]
    found = {each.cell: (each, "") for each in ([] if method not in (None, "all") else written)}
    found |= {each.cell: (each, own) for each, own in (own_in_tables(paper, every, method) if every else ())}
    return [found[each.cell] for each in claims if each.cell in found]


def own_in_tables(paper: Paper, every: list[Claim], method: str | None) -> list[tuple[Claim, str]]:
    results = [each for each in every if not is_side_table(each.table)] or every
    main = [each for each in results if not each.table.in_appendix] or results
    if method == "all":
        return [(each, "") for each in main]
    names = [method] if method else own_names(paper, {label for each in main for label in (*each.row, *each.column)})
    tables = {each.cell.table: each.table for each in main}.values()
    if not method and 2 * sum(map(is_regression, tables)) >= len(tables):  # its names are of variables
        names = []

    def mine(claims: list[Claim]) -> list[tuple[Claim, str]]:
        return [
            (each, label)
            for each in claims
            if (label := next((x for x in (*each.row[::-1], *each.column) if is_own(x, names, not method)), None))
        ]

    found = mine(main) or mine(every if method else [])
    # A table that compares no methods is about the one that its caption, or the README, is about.
    compared = {each.table.name for each, _ in found}
    for each in () if method else main:
        rivals = re.search(r"(?i)\b(method|model|algorithm|baseline)", str(each.table.header))
        about = is_own(each.table.caption, names, False) or paper.format == "markdown"
        if each.table.name not in compared and (
            (about and not rivals) or (compared and DESCRIPTIVE.search(each.table.caption))
        ):
            found.append((each, ""))
    # A study or a replication names no method of its own: all is its own, save what it quotes.
    if not found and not method:
        return [(each, "") for each in results if not is_quoted(each)]
    if not found:
        counts = Counter(label for each in main for label in each.row[-1:] + each.column[-1:])
        labels = [label for label, _ in counts.most_common(12)]
        raise BadInput(
            f"No row or column in {paper.name} is labelled {method!r}. "
            f"Give --method one of its labels ({'; '.join(labels)}), or `--method all`."
        )
    return found


def is_measure(text: str) -> bool:
    return bool(words(text) & METRICS or MEASURE.search(text))


def is_only_metrics(text: str) -> bool:
    return bool(words(text)) and words(text) <= METRICS


def is_level(label: str, table: Table) -> bool:
    """Whether the label is a setting's name from the header with a value after it, such as `k 5`."""
    name, _, value = label.rpartition(" ")
    return bool(value_in(value)) and any(name in row for row in table.header)


def measure_in(caption: str) -> str:
    """The metric that a caption names, with a word such as "test" before it."""
    tokens = re.findall(r"[\w@^-]+", re.sub(r"(?i)standard errors?", "", caption))
    for length in (1, 2, 3, 4):
        for index in range(len(tokens)):
            if words(" ".join(tokens[index : index + length])) & METRICS - {"time", "cost", "sensitivity"}:
                before = [
                    each
                    for each in tokens[max(index - 1, 0) : index]
                    if re.fullmatch(r"(?i)test\w*|valid\w*|m[ai]cro|average", each)
                ]
                return " ".join([*before, *tokens[index : index + length]])
    return match[0] if (match := MEASURE.search(caption)) else "value"


def tasks_in(paper: Paper, method: str | None = None, limit: int = 5000) -> list[tuple[Task, Published]]:
    if found := cells_in(paper, method, limit):
        return [(each.task, each.published) for each in found]
    raise BadInput(f"No table of results was found in {paper.name}. Write its values in a tasks file, or use --model.")


def cells_in(
    paper: Paper, method: str | None, limit: int, is_written: Callable[[str], bool] = lambda file: False
) -> list[Found]:
    """The tasks, each with its cell. All of an included file counts if `is_written` says that a program writes it."""
    found = own_claims(paper, method, is_written)
    if len(found) > limit:
        raise BadInput(f"{paper.name} has over {limit:,} values. Narrow them with --method, or raise RELAY_MAX_TASKS.")
    variants = Counter(name for name, _ in {(claim.table.name, own) for claim, own in found})
    regressions = [is_regression(table) for table in paper.tables]
    # Where a table's columns are metrics, one with an unknown name is a metric too.
    named = {
        (claim.cell.table, heading)
        for claim, _ in found
        for heading in claim.column[-1:]
        if is_only_metrics(heading) or STATISTIC.fullmatch(heading)
    }
    by_metric = {table for table, number in Counter(each[0] for each in named).items() if number > 1}
    tasks: dict[str, Found] = {}
    taken: Counter[str] = Counter()
    for claim, own in found:
        labels = [label for label in (*claim.column, *claim.row) if label != own]
        is_model = regressions[claim.cell.table]
        levels = [label for label in labels if is_level(label, claim.table)]
        measures = [
            each for each in filter(STATISTIC.fullmatch if is_model else is_measure, labels) if each not in levels
        ]
        measures = measures[-1:]
        if not measures and not is_model and claim.cell.table in by_metric:
            measures = claim.column[-1:]
        rest = [label for label in labels if label not in measures and (is_model or not is_only_metrics(label))]
        caption, (published, unit) = claim.table.caption, parse_published(claim.printed)
        if (
            not unit
            and re.search(r"\(%\)|\[%\]|(?i:in %|percent)", " ".join([*labels, caption]))
            and abs(published.value) <= 100
        ):
            unit = "%"
        metric = re.sub(r"\s*[(\[]%[)\]]", "", measures[0]) if measures else measure_in(caption)
        if is_model and not measures:
            metric, rest = "coefficient", [*(each for each in rest if each in claim.row), *rest]
            rest = list(dict.fromkeys(rest))
        elif metric == "value" and rest and (len(rest) == 1 or claim.column[-1:] == rest[:1]):
            metric = rest.pop(0)
        elif len(rest) > 1 or metric != "value":
            rest = [label for label in rest if label.lower() != "mean"]
        if (part := claim.cell.part) and part[0] != "#":
            metric = f"{part} of {metric}"
        # Without its unit, an accuracy of 81.5 could not be compared with a printed 0.815.
        if not unit and words(metric) & words("accuracy f1 auc precision recall nmi") and 1 < published.value <= 100:
            unit = "%"
        variant = [re.sub(r"\s*\((?i:ours?)\)", "", own)] if variants[claim.table.name] > 1 and own else []
        slug = re.sub(r"[\W_]+", "-", " ".join([*rest, metric, *variant]).lower()).strip("-")[:60]
        while (name := slug + f"-{taken[slug] + 1}" * bool(taken[slug])) in tasks:
            taken[slug] += 1
        setting = rest.pop(0) if rest[:1] and rest[0] in levels and not is_model else None
        task = Task(
            id=name,
            metric=", ".join([metric, *rest[not is_model :], *variant]),
            unit=unit,
            settings=setting and re.sub(r"[()]", "", setting),
            dataset=rest[0] if rest and not is_model else None,
            where=f"{claim.table.name}: {' / '.join([*claim.row, *claim.column])}",
        )
        cell = claim.cell.model_copy(update={"method": "" if variant else MARKED.sub("", own).strip()})
        tasks[name] = Found(task, published.model_copy(update={"whole": published.whole and not unit}), cell)
    return list(tasks.values())

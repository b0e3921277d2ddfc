"""The results that a paper claims for its own method, as tasks."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from relay.errors import BadInput
from relay.inputs.published import parse_published
from relay.papers.grid import NAMED, is_heading, value_in
from relay.papers.names import CITED, is_own, own_names
from relay.papers.paper import Paper, Table
from relay.records import Published, Task
from relay.text.words import METRICS, words

SIDE_TABLE = re.compile(
    r"(?i)^[^.]{0,60}\b(ablat|hyper-?\s?param|notation|sensitivity (of|to|analysis))"
    r"|(data ?sets?|data|benchmarks?|graph) (statistics|details|summary|characteristics|propert|descript)"
    r"|^\W*(\w+ )?(statistics|summary|overview|details|characteristics) (of|for|on) "
    r"(the |all )?([\w-]+ ){0,4}(data|benchmark|graph|corp)"
)
SETTING = re.compile(
    r"(?i)#|\b(param(eter)?s?|depth|layers?|epochs?|year|size|nodes|edges|classes|features|batch|lr|dim|seeds?|flops)\b"
)
MEASURE = re.compile(r"(?i)\b(AP|EM|WER|CER|AUROC|Hits?@\d+|Top-?\d|score|rate|return|length|speed|runtime|time)\b")
QUOTED = re.compile(rf"(?i)\b(baseline|original|reported)\b|{CITED.pattern}")
GENERIC = re.compile(
    r"(?i)(methods?|models?|data ?sets?|algorithms?|approach|metrics?|results?|tasks?|value|mean|[-–—]+)"
)


class Claim(NamedTuple):
    table: Table
    row: list[str]
    column: list[str]
    """The labels that lead to the value."""
    printed: str


def claims_in(table: Table) -> Iterator[Claim]:
    width = len(table.rows[0]) if table.rows else 0
    columns = [[row[index] for row in table.header] for index in range(width)]
    numeric = [sum(bool(value_in(part)) for row in table.rows for part in row[i].split("/")[:1]) for i in range(width)]
    worded = [
        sum(bool(re.search(r"[^\W\d]{2}", row[i])) and len(set(row) - {""}) > 1 for row in table.rows)
        for i in range(width)
    ]
    labelled = [
        i
        for i in range(width)
        if not numeric[i] or worded[i] > 2 * numeric[i] or SETTING.search("".join(columns[i][-1:]))
    ]
    # Whole numbers at the left, such as k = 1, 2, 4, are settings.
    first = next((i for i in range(width) if i not in labelled), width)
    while first < width - 1 and all(re.fullmatch(r"\d*%?|0?\.\d", row[first]) for row in table.rows) and first <= 2:
        if not any(re.search(r"\.\d", cell) for row in table.rows for cell in row[first + 1 :]):
            break
        labelled.append(first)
        first += 1
    section, above = "", [""] * width
    for row in table.rows:
        texts = list(dict.fromkeys(filter(None, row)))
        if len(texts) == 1 and not value_in(texts[0]):
            section = texts[0]
        elif is_heading(row) and len(texts) > 2:
            columns = [[cell] for cell in row]
        else:
            start = next((index for index, cell in enumerate(row) if cell), 0)
            above = row = [*above[: min(start, first)], *row[min(start, first) :]]
            yield from claims_in_row(table, row, columns, labelled, section)


def claims_in_row(
    table: Table, row: list[str], columns: list[list[str]], labelled: list[int], section: str
) -> Iterator[Claim]:
    def label(index: int) -> str:
        return f"{''.join(columns[index][-1:])} {row[index]}".strip() if value_in(row[index]) else row[index]

    names = ["".join(column[-1:]) for column in columns]
    for index, cell in enumerate(row):
        if index in labelled:
            continue
        # Two tables side by side repeat their first header.
        repeats = [i for i in labelled if names[i] and names[i] == names[min(labelled)]]
        begin = max((i for i in repeats if i < index), default=0) if len(repeats) > 1 else 0
        end = min((i for i in repeats if i > index), default=len(row))
        labels = [
            section,
            *(label(i) for i in sorted(labelled) if begin <= i < end and not re.search("#|(?i:param)", names[i])),
        ]
        parts, headings = cell.split("/"), names[index].split("/")
        for part, name in (
            zip(parts, headings, strict=True) if len(parts) == len(headings) > 1 else [(cell, names[index])]
        ):
            if printed := value_in(part.strip()):
                yield Claim(
                    table, tidy(labels), tidy([*columns[index][:-1], name.strip(), *NAMED.findall(part)]), printed
                )


def tidy(labels: list[str]) -> list[str]:
    cleaned = (re.sub(r"\^\S*|\(?[↑↓]\)?|[†‡∗*]", "", label).strip() for label in labels)
    return list(dict.fromkeys(label for label in cleaned if re.search(r"\w", label) and not GENERIC.fullmatch(label)))


def own_claims(paper: Paper, method: str | None) -> list[tuple[Claim, str]]:
    """Each with the label that makes it the method's. Raises `BadInput` if there is none."""
    every = [claim for table in paper.tables for claim in claims_in(table)]
    if not every:
        raise BadInput(
            f"No table of results was found in {paper.name}. Write its values in a tasks file, or use --model."
        )
    main = [each for each in every if not each.table.in_appendix and not SIDE_TABLE.search(each.table.caption)] or every
    if method == "all":
        return [(each, "") for each in main]
    names = [method] if method else own_names(paper, {label for each in main for label in (*each.row, *each.column)})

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
        if each.table.name not in compared and about and not rivals:
            found.append((each, ""))
    # A study or a replication names no method of its own: all is its own, save what it quotes.
    if not found and not method:
        found = [(each, "") for each in main if not any(map(QUOTED.search, (*each.row, *each.column)))]
    if not found:
        labels = [
            label
            for label, _ in Counter(label for each in main for label in each.row[-1:] + each.column[-1:]).most_common(
                12
            )
        ]
        whose = repr(method) if method else "the paper's own method"
        raise BadInput(
            f"No row or column in {paper.name} is known as {whose}. "
            f"Give --method one of its labels ({'; '.join(labels)}), or `--method all`."
        )
    return found


def is_measure(text: str) -> bool:
    return bool(words(text) & METRICS or MEASURE.search(text))


def measure_in(caption: str) -> str:
    """The metric that a caption names, with a word such as "test" before it."""
    tokens = re.findall(r"[\w@^-]+", caption)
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
    found = own_claims(paper, method)
    if len(found) > limit:
        raise BadInput(f"{paper.name} has over {limit:,} values. Narrow them with --method, or raise RELAY_MAX_TASKS.")
    variants = Counter(name for name, _ in {(claim.table.name, own) for claim, own in found})
    tasks: dict[str, tuple[Task, Published]] = {}
    for claim, own in found:
        labels = [label for label in (*claim.column, *claim.row) if label != own]
        measures = [label for label in labels if is_measure(label)][-1:]
        rest = [label for label in labels if label not in measures and not (words(label) <= METRICS and words(label))]
        caption, (published, unit) = claim.table.caption, parse_published(claim.printed)
        if (
            not unit
            and re.search(r"\(%\)|\[%\]|(?i:in %|percent)", " ".join([*labels, caption]))
            and abs(published.value) <= 100
        ):
            unit = "%"
        metric = re.sub(r"\s*[(\[]%[)\]]", "", measures[0]) if measures else measure_in(caption)
        if metric == "value" and len(rest) > 1 and claim.column[-1:] == rest[:1]:
            metric = rest.pop(0)
        # Without its unit, an accuracy of 81.5 could not be compared with a printed 0.815.
        if not unit and words(metric) & words("accuracy f1 auc precision recall nmi") and 1 < published.value <= 100:
            unit = "%"
        variant = [re.sub(r"\s*\((?i:ours?)\)", "", own)] if variants[claim.table.name] > 1 and own else []
        slug = re.sub(r"[\W_]+", "-", " ".join([*rest, metric, *variant]).lower()).strip("-")[:60]
        name = next(
            each for number in range(len(tasks) + 1) if (each := slug + f"-{number + 1}" * bool(number)) not in tasks
        )
        task = Task(
            id=name,
            metric=", ".join([metric, *rest[1:], *variant]),
            unit=unit,
            dataset=rest[0] if rest else None,
            where=f"{claim.table.name}: {' / '.join([*claim.row, *claim.column])}",
        )
        tasks[name] = task, published
    return list(tasks.values())

"""Chooses the reading that a task means, and writes it down as a rule. Only words choose."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from bots.planner.choices import Undecided
from bots.planner.readings import NUMBER, SEARCHED_MB, Reading, in_one_training, masked, readings, searched
from relay.records import Ambiguity, Rule, Task
from relay.shipped import collect
from relay.text.words import COUNTERS, FILLER, METRICS, QUALIFIERS, SPLITS, Wish, Words, words

SAY_WHERE = (
    "Give the task a `pattern` (and `occurrence`, if it repeats), or a `file` and `key`; "
    "or put the label's words in `metric`."
)


def rule_for(task: Task, **where: Any) -> Rule:
    return Rule(unit=task.unit, printed_as=task.printed_as, statistic=task.statistic, **where)


class Outputs:
    """What a discovery run wrote."""

    def __init__(self, written: Mapping[str, collect.Output], settings: Words, printed: Words) -> None:
        """`settings` are the command's words; `printed` are those of the variables that the code prints bare."""
        # A shipped file that was rewritten may hold the value; the launcher will then delete it first.
        self.rewritten = {name for name, output in written.items() if output.fresh_from is None}
        self.written = {name: output._replace(fresh_from=output.fresh_from or 0) for name, output in written.items()}
        self.settings, self.printed = settings, printed

    @cached_property
    def readings(self) -> list[Reading]:
        return [reading for name, output in self.written.items() for reading in readings(name, output)]

    @cached_property
    def cut(self) -> dict[str, int]:
        """The logs of which only the end is searched, and the line where that begins."""
        found = {name: searched(self.written[name])[1:] for name in collect.files_for(None, self.written)}
        return {name: line for name, (line, cut) in found.items() if cut}

    def cleared_for(self, rule: Rule) -> list[str]:
        return [
            name.removeprefix("src/") for name in collect.files_for(rule.file, self.written) if name in self.rewritten
        ]

    def choose(self, task: Task) -> tuple[Rule, tuple[Ambiguity, ...]]:
        """Raises `Undecided`."""
        notes: list[str] = []
        if task.pattern or task.key:
            keyed = (
                name
                for name in self.written
                if task.key and collect.hits({"file": name, "key": task.key}, self.written)
            )
            file = task.file or (self.only_file(task, list(keyed)) if task.key else None)
            rule = rule_for(
                task,
                file=file,
                pattern=task.pattern,
                key=task.key,
                occurrence=task.occurrence or (-1 if task.pattern else None),
            )
        else:
            notes += [f"Only the last {SEARCHED_MB} MB of {name} were searched by label." for name in self.cut]
            try:
                rule = self.by_words(task, notes)
            except Undecided as error:
                error.reason = " ".join([error.reason, *notes[: len(self.cut)]])
                raise
        try:
            hit = collect.find(rule.model_dump(), self.written)
        except collect.NoValue as error:
            raise Undecided(f"The command ran, but {error}.", SAY_WHERE) from None
        resolution = "It was chosen by its label, before any value was scored."
        place = f"{hit.file.removeprefix('src/')} line {hit.line}"
        return rule, tuple(
            Ambiguity(type="reading", location=place, gap=gap, resolution=resolution, tasks=(task.id,)) for gap in notes
        )

    def only_file(self, task: Task, names: list[str]) -> str:
        if len(names) != 1:
            found = f"both {names[0]} and {names[1]}" if names else "no JSON or CSV file that the command wrote"
            raise Undecided(f"`{task.key}` is in {found}.", "Give the task a `file`.")
        return self.glob(names[0])

    def glob(self, name: str) -> str:
        """Digits in a file's name are often a time or a seed."""
        general = re.sub(r"\d+", "*", re.sub(r"[*?\[]", "?", name))
        return general if collect.files_for(general, self.written) == [name] else name

    def by_words(self, task: Task, notes: list[str]) -> Rule:
        wish = Wish.of(task)
        files = collect.files_for(task.file, self.written) if task.file else self.written
        seen = [each for each in self.readings if each.file in files]
        named = [each for each in seen if wish.head in each.label]
        printed = [each for each in seen if each.file == "stdout.log"]
        if not named and len(printed) == 1 and not printed[0].label - FILLER and wish.head in self.printed:
            notes.append(
                "The program prints one number, with no label; the variable that it prints is named like the metric."
            )
            return self.write(task, wish, printed, notes)
        fitting = [each for each in named if fits(each, wish)]
        if not fitting:
            if named:
                raise Undecided(f'No value is labelled as "{task.metric}". The nearest is {named[-1]}.', SAY_WHERE)
            labels = list(dict.fromkeys(str(each) for each in reversed(seen) if each.label & METRICS - {"time"}))[:3]
            rest = f"It has {', '.join(labels)}." if labels else "Files that it did not write never count."
            raise Undecided(
                f'The command ended without an error, but its new output has no "{task.metric}". {rest}', SAY_WHERE
            )
        ranks = [rank(each, wish) for each in fitting]
        top = max(ranks)
        best = [each for each, own in zip(fitting, ranks, strict=True) if own == top]
        chosen = best[-1]
        unheard = wish.words - said(chosen) - self.settings - SPLITS - {"mean"}
        # "LDA accuracy" is no answer to "QDA accuracy".
        if unheard and unexplained(chosen, wish) - self.settings - {"best", "final", "mean"}:
            raise Undecided(
                f"The nearest value, {chosen}, may be another one: nothing there says {min(unheard)!r}.", SAY_WHERE
            )
        if unheard or (wish.split and not chosen.split):
            unsaid = ", ".join(sorted(unheard or wish.split))
            notes.append(f"{chosen} does not say {unsaid}, but no other value fits the task better.")
        return self.write(task, wish, best, notes)

    def write(self, task: Task, wish: Wish, best: list[Reading], notes: list[str]) -> Rule:
        """The rule for equally good readings: one value, the same value again, or the end of a series."""
        groups: dict[str, list[Reading]] = {}
        for each in best:
            groups.setdefault(repr((each.file, locator(each, wish))), []).append(each)
        first, *others = sorted(groups.values(), key=lambda group: group[0].file not in collect.STREAMS)
        chosen = first[-1]
        for other in others:
            if not (
                other[-1].file != chosen.file
                and other[-1].label - FILLER == chosen.label - FILLER
                and agree(other[-1], chosen)
            ):
                raise self.tie(wish, *(group[-1] for group in (first, other, *others)))
        where: dict[str, Any] = {"file": self.glob(chosen.file)} | locator(chosen, wish)
        if task.occurrence:
            return rule_for(task, occurrence=task.occurrence, **where)
        lines, begin = [hit.line for hit in collect.hits(where, self.written)], self.cut.get(chosen.file, 0)
        if lines and lines[0] < begin:
            lines = [line for line in lines if line >= begin]
            if len(first) == 1 or not in_series(chosen):
                raise Undecided(f"{chosen} is not the only line of its form.", SAY_WHERE)
        if sorted(set(lines)) != sorted(
            {each.line for each in first}
        ):  # lines of the same form are told apart by what is above
            if len(first) > 1:
                raise self.tie(wish, *first)
            after = (
                pattern_of(chosen.heading, None, wish.words) + r"[ \t]*$"
                if chosen.heading and not chosen.in_table
                else None
            )
            if after and [hit.line for hit in collect.hits(where | {"after": after}, self.written)] == [chosen.line]:
                return rule_for(task, after=after, **where)
            return rule_for(task, occurrence=lines.index(chosen.line) + 1, **where)
        if len(first) > 1 and (in_series(chosen) or in_one_training(first, self.written[chosen.file])):
            notes.append(f"{chosen} is printed as the run goes on. The last is taken; the paper may report the best.")
            return rule_for(task, occurrence=-1, **where)
        if differing := [each for each in first if each.text != first[0].text]:
            raise self.tie(wish, first[0], *differing)
        return rule_for(task, **where)

    def tie(self, wish: Wish, *rivals: Reading) -> Undecided:
        options: dict[str, dict[str, str]] = {}
        for each in rivals[:8]:
            where: dict[str, Any] = {"file": self.glob(each.file)} | locator(each, wish) | {"row": {}}
            place = [hit.line for hit in collect.hits(where, self.written)].index(each.line) + 1
            options[str(each)] = {name: value for name, value in where.items() if value} | {"occurrence": str(place)}
        return Undecided(f"Two values fit the task equally well: {rivals[0]} and {rivals[1]}.", SAY_WHERE, options)

    def propose(self) -> list[tuple[Task, Rule]]:
        """A task for each metric that the run reported."""
        found: dict[str, tuple[Task, Rule]] = {}
        for each in self.readings:
            if each.label & METRICS - {"time"} and not each.label & QUALIFIERS and len(found) < 20:
                before = each.key or (
                    " ".join(sorted(each.label - FILLER))
                    if each.in_table
                    else masked(each.source[: each.span[0]]).rpartition("#")[2]
                )
                name = " ".join(re.findall(r"[^\W_]+", before))
                metric = " ".join([*sorted(each.split - words(name)), name])
                task = Task(id="-".join(metric.lower().split()), metric=metric)
                if name and task.id not in found:
                    try:
                        found[task.id] = task, self.by_words(task, [])
                    except (Undecided, collect.NoValue):
                        found[task.id] = task, rule_for(task)
        return [(task, rule) for task, rule in found.values() if rule.file]


def said(reading: Reading) -> Words:
    return reading.label | reading.around | reading.split | words(reading.heading, reading.file) - SPLITS


def unexplained(reading: Reading, wish: Wish) -> Words:
    return frozenset(
        word
        for word in reading.label - wish.words - FILLER - SPLITS - COUNTERS
        if not word[0].isdigit() or not reading.around & COUNTERS
    )


def in_series(reading: Reading) -> bool:
    return bool(
        (reading.around | reading.label | words(reading.heading if re.search(r"\d", reading.heading) else ""))
        & COUNTERS
    )


def fits(reading: Reading, wish: Wish) -> bool:
    if (
        (reading.label - wish.words) & (METRICS | QUALIFIERS)
        or re.fullmatch(r"(?i)[-+]?(nan|inf)", reading.text)
        and in_series(reading)
    ):
        return False
    if wish.split:
        # Progress lines that name no split are nearly always about the training data.
        return reading.split == wish.split or not (reading.split or in_series(reading))
    return True


def rank(reading: Reading, wish: Wish) -> tuple[int, ...]:
    heard = wish.words - {"mean"}
    if in_series(reading) and not wish.words & COUNTERS:  # the 10 of "epoch 10" is not that of "10 splits"
        heard = frozenset(word for word in heard if not word[0].isdigit() or word in reading.label)
    return (
        len(heard & said(reading)),
        len(heard & (reading.label | reading.around)),
        not in_series(reading),
        "mean" in reading.label,
        not unexplained(reading, wish) - {"mean"},
        bool(reading.source[reading.span[1] :].lstrip().startswith("%")),
    )


def agree(one: Reading, other: Reading) -> bool:
    """Whether they are one number, printed to different precision or as a percentage."""
    coarse, fine = sorted((one.text.rstrip("%"), other.text.rstrip("%")), key=lambda text: len(text.partition(".")[2]))
    step = 10 ** -len(coarse.partition(".")[2])
    return any(abs(float(coarse) - float(fine) * scale) <= step / 2 * 1.001 for scale in (1, 100))


def locator(reading: Reading, wish: Wish) -> dict[str, Any]:
    if not reading.key:
        line = (
            reading.source
            if reading.in_table or len(NUMBER.findall(reading.source)) == 1
            else reading.source[: reading.span[1]]
        )
        return {"pattern": pattern_of(line, reading.span, wish.words)}
    named = {column: cell for column, cell in reading.row.items() if column != reading.key and words(cell) & wish.words}
    return {"key": reading.key, "row": named}


def pattern_of(line: str, value: tuple[int, int] | None, keep: Words) -> str:
    """The line's form. Its numbers may vary, except those that the task names."""
    spans = {
        match.span()
        for match in NUMBER.finditer(line)
        if not value or match.end() <= value[0] or match.start() >= value[1]
    }
    parts, start = ["^ *"], len(line) - len(line.lstrip(" "))
    for begin, end in sorted(spans | ({value} if value else set())):
        named = words(line[begin:end]) <= keep and not re.search(r"\.\d\d", line[begin:end])
        parts += [
            literal(line[start:begin]),
            r"([-+.\w]+)" if (begin, end) == value else literal(line[begin:end]) + r"\b" if named else r"[-+.\w]+",
        ]
        start = end
    return "".join(parts) + literal(line[start:].rstrip())


def literal(text: str) -> str:
    return re.sub(r"[ \t]+", lambda _: r"\s*", re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text))

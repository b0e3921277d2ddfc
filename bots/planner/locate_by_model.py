"""A model says which number is a task's value, in output whose results are hidden. That place becomes the rule."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from bots.model_tools import PAGE, page
from bots.model_tools.masks import HIDDEN, NUMBER, mask_output
from bots.planner.catalogue import Catalogue, logs
from bots.planner.decision import Ask, Offer, check_place
from bots.planner.fields import TriedCommand
from bots.planner.locators import glob_for, pattern_of, rule_for
from bots.planner.plan_by_model import CommandAdviser
from bots.planner.questions import label
from relay.artifact.shipped import collect, numerals
from relay.models.tools import Done, Refused
from relay.records import Ambiguity, Experiment, Rule, Task


class ValueLocator:
    """The tools with which a model says where a value is, and what it has said with them."""

    def __init__(
        self, adviser: CommandAdviser, experiment: Experiment, runs: dict[str, TriedCommand], asks: dict[str, Ask]
    ) -> None:
        self.adviser, self.model_tools = adviser, adviser.model_tools
        self.experiment, self.runs, self.asks = experiment, runs, asks
        said = (
            text for task in adviser.tasks.values() for text in (task.metric, task.dataset, task.where, task.settings)
        )
        self.settings = " ".join([experiment.command, *filter(None, said)])
        """The numbers in these label a line, so they stay."""
        self.open = {task: self.masked(ask.reason) for task, ask in asks.items()}
        self.rules: dict[str, Rule] = {}
        self.notes: list[Ambiguity] = []
        self.wish: str | None = None
        """What the repairer is to make the code print."""

    @property
    def catalogue(self) -> Catalogue:
        return next(iter(self.runs.values())).catalogue

    def masked(self, text: str) -> str:
        return mask_output(text, self.settings)

    def masked_offer(self, offer: Offer, ask: Ask) -> str:
        """An offer may repeat its number before its line. There, a whole number would pass for a count."""
        text, reading = self.masked(label((offer,), ask)), offer.reading
        if reading and reading.text not in NUMBER.findall(self.masked(reading.source)):
            return re.sub(rf"^{re.escape(reading.text)}(?= in: )", HIDDEN, text)
        return text

    def locate(self, may_ask: bool) -> str | None:
        """Returns why any task is left open. Raises `NoAnswer`."""
        tools: list[Callable[..., Any]] = [self.read_output, self.value_is_at, self.value_is_in, self.take_offer]
        tools += [self.adviser.plan, self.adviser.ask_user, self.finish, *[self.ask_for_code] * may_ask]
        files = {name: self.length(name) for name in list(self.catalogue.written)[:50]}
        ends = {name: self.read_output(name, max(files[name] - 40, 1)) for name in collect.STREAMS if files.get(name)}
        small = [name for name, size in files.items() if 0 < size <= 40 and name not in ends][:5]
        why_not: str | None = self.model_tools.consult(
            "bots.planner",
            "read",
            tools,
            experiment=self.experiment,
            open=self.open,
            offers={task: [self.masked_offer(each, ask) for each in ask.offers] for task, ask in self.asks.items()},
            files=files,
            ends=ends | {name: self.read_output(name)[:3000] for name in small},
        )
        return why_not

    def output(self, file: str) -> collect.Output:
        if file not in self.catalogue.written:
            raise Refused(f"The run did not write {file}. It wrote: {', '.join(list(self.catalogue.written)[:50])}.")
        return self.catalogue.written[file]

    def length(self, file: str) -> int:
        """The number of the last line that the run wrote."""
        pieces = ((first, piece.rstrip("\n")) for first, piece in logs.numbered(self.output(file)))
        return max((first + piece.count("\n") for first, piece in pieces if piece), default=0)

    def lines(self, file: str, first: int, last: int) -> list[str]:
        """What the authors' own runs had left in the file is blank."""
        output = self.output(file)
        old = min(max(output.first_line(), first), last + 1) - first
        new = output._replace(read=partial(output.chunks, output.fresh_from or 0, None), fresh_from=0)
        skipped = output.first_line() - 1
        return [""] * old + [line.rpartition("\r")[2] for line in new.lines(first + old - skipped, last - skipped)]

    def task(self, name: str) -> Task:
        if name not in self.open:
            raise Refused(f"The open tasks are: {', '.join(self.open)}.")
        return self.model_tools.turn.state.tasks[name]

    def read_output(self, file: str, start_line: int = 1) -> str:
        """Read up to 250 numbered lines of something that the run wrote."""
        start, length = max(start_line, 1), self.length(file)
        lines = self.lines(file, start, min(start + PAGE - 1, length)) if start <= length else []
        return page(list(map(self.masked, lines)), start, length)

    def value_is_at(
        self,
        task: str,
        file: str,
        line: int,
        after: Annotated[str, Field(description="The text just before the number on that line, as shown, # included")],
        reason: str,
        count_from: Annotated[
            Literal["start", "end"], Field(description="Which stays true if such lines get more or fewer")
        ] = "end",
    ) -> str:
        """Say where a task's value stands in text output. Later runs are read at the same form and place."""
        wanted, text = self.task(task), "".join(self.lines(file, line, line) if line >= 1 else [])
        ending = "".join(after.split())
        spans = [
            match.span()
            for match in numerals.ALONE.finditer(text)
            if "".join(self.masked(text[: match.start()]).split()).endswith(ending)
        ]
        if not spans or (ending and len(spans) > 1):
            raise Refused(
                f"{len(spans)} numbers on line {line} follow `{after}`. Give the text that is before just one."
            )
        where = {"file": glob_for(self.catalogue, file), "pattern": pattern_of(text[: spans[0][1]], spans[0])}
        index = total = 0
        for total, hit in enumerate(collect.hits(where, self.catalogue.written), 1):
            index = total if hit.line == line else index
        if not index:
            raise Refused("That line cannot be told by its form. Choose another place where the value stands.")
        place = index if count_from == "start" else index - 1 - total
        self.accept(wanted, rule_for(wanted, occurrence=place, **where), reason)
        marked = self.masked(text[: spans[0][0]]) + "[THE VALUE]" + self.masked(text[spans[0][1] :])
        return f"Fixed: `{marked}`, line {abs(place)} from the {count_from} of the {total} of that form."

    def value_is_in(
        self, task: str, file: str, key: Annotated[str, Field(description="Such as test.accuracy")], reason: str
    ) -> str:
        """Say which field of a JSON file holds a task's value."""
        self.output(file)
        self.accept(self.task(task), rule_for(self.task(task), file=glob_for(self.catalogue, file), key=key), reason)
        return "Fixed."

    def take_offer(self, task: str, number: int, reason: str) -> str:
        """Take a number that the brief offers for a task. Only these can be a mean of folds or a best epoch."""
        wanted, offers = self.task(task), self.asks[task].offers
        offer = offers[number - 1] if 1 <= number <= len(offers) else None
        if not offer or not offer.rule or offer.candidate.text != self.runs[task].candidate.text:
            raise Refused("That is no number of this command's output. For another command, use `plan`.")
        self.accept(wanted, offer.rule, reason)
        return "Fixed."

    def accept(self, task: Task, rule: Rule, reason: str) -> None:
        found = check_place(self.runs[task.id], rule.model_copy(update={"located_by": "model"}))
        if isinstance(found, Ask) or found.rule.conflict:
            why = found.reason if isinstance(found, Ask) else found.rule.conflict
            raise Refused(mask_output(re.sub(r"gives '.*'", "gives text", why or "")))
        self.rules[task.id], hit = found.rule, self.catalogue.hits(rule)[-1]
        gap = self.open[task.id]
        if gap != self.asks[task.id].reason:  # it quotes lines with their numbers hidden, which a person cannot read
            gap = f'The labels in the output did not settle which number is "{task.metric}".'
        self.notes.append(
            Ambiguity(
                type="reading",
                location=f"{hit.file.removeprefix('src/')} line {hit.line}",
                gap=gap,
                resolution=f"A model chose the number, without seeing decimals or percentages: {reason}",
                sensitivity="high",
                tasks=(task.id,),
            )
        )

    def ask_for_code(
        self, must: Annotated[str, Field(description="What to compute from what, and where in the code")]
    ) -> Done[None]:
        """End your job by asking the repairer to make the program print what it lacks. It is then run again."""
        self.wish = must
        return Done(None)

    def finish(
        self, why_not: Annotated[str, Field(description="For any task left open: why, for a person")] = ""
    ) -> Done[str]:
        """End your job. A task that you did not place is blocked."""
        return Done(why_not)

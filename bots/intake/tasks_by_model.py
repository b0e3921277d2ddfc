"""A model reads the paper for what its tables leave out: statistics, settings, and claims in prose."""

import re
from typing import Annotated

from pydantic import Field

from bots.model_tools import ModelTools
from relay.inputs.published import parse_published, unit_name
from relay.models.tools import Done, Refused
from relay.records import Published, Statistic, Task

Found = dict[str, tuple[Task, Published]]


class PaperReader:
    """The tools with which a model adds, describes and drops tasks."""

    def __init__(self, model_tools: ModelTools, found: Found) -> None:
        self.model_tools, self.found, self.warned = model_tools, dict(found), set[str]()

    def read(self) -> Found:
        """Raises `NoAnswer`."""
        tools = [self.add_task, self.describe_tasks, self.drop_tasks, self.finish]
        self.model_tools.consult("bots.intake", "paper", tools, found=list(self.found.values())[:300])
        return self.found

    def known(self, ids: list[str]) -> list[str]:
        if unknown := [name for name in ids if name not in self.found]:
            raise Refused(f"There is no task {unknown[0]}.")
        return ids

    def check_blind(self, *texts: str, own: Published | None = None) -> None:
        values = {abs(each.value) for each in (own, *(value for _, value in self.found.values())) if each}
        for number in re.findall(r"\d*\.\d+", " ".join(texts)):
            if float(number) in values and len(number.strip("0.")) > 1:
                raise Refused(f"{number} is a result. Other bots read these fields, and must not learn any result.")

    def add_task(
        self,
        id: Annotated[str, Field(pattern=r"^[\w-]{1,60}$")],
        metric: Annotated[str, Field(min_length=1, description="The quantity first: test accuracy, GCN with 2 layers")],
        published: Annotated[str, Field(description="Exactly as printed, such as 81.5 ± 0.5")],
        where: Annotated[str, Field(description="Such as Table 2, or Section 5.1")],
        dataset: str = "",
        unit: Annotated[str, Field(description="% or fraction or s, where the printed value does not show it")] = "",
    ) -> str:
        """Add a result of the paper's own method, or replace the task with this id."""
        try:
            value, shown = parse_published(published)
        except ValueError as error:
            raise Refused(f"{error}.") from None
        if len(self.found) >= self.model_tools.turn.settings.max_tasks:
            raise Refused("That is over the limit of tasks.")
        self.check_blind(id, metric, dataset, where, own=value)
        digits = re.findall(r"\d[\d.,]*\d|\d", published)[0].lstrip("0") or "0"
        if not re.search(rf"(?<![\d.])0?{re.escape(digits)}(?!\.?\d)", self.model_tools.paper):
            if published not in self.warned:
                self.warned.add(published)
                raise Refused(f"The paper's text does not have {digits}. Check it; sent again, it is kept but flagged.")
            value = value.model_copy(update={"doubt": f"A model cited {published}, which is not in the paper's text."})
        task = Task(id=id, metric=metric, dataset=dataset or None, where=where, unit=shown or unit_name(unit) or None)
        self.found[id] = task, value
        return "Added."

    def describe_tasks(
        self,
        ids: list[str],
        quote: Annotated[str, Field(description="The paper's own words that say so, copied exactly")],
        settings: Annotated[
            str, Field(max_length=600, description="Hyperparameters, split, protocol. No results.")
        ] = "",
        seeds: Annotated[int, Field(ge=1, le=1000, description="Separate runs that one published value sums up")] = 1,
        statistic: Statistic = "mean",
    ) -> str:
        """Record how the paper says that these values were made."""
        self.model_tools.check_quote(quote)
        self.check_blind(settings)
        if statistic == "std" and seeds < 2:
            raise Refused("A standard deviation needs two seeds or more.")
        for name in self.known(ids):
            task, value = self.found[name]
            update = {"settings": settings or None, "seeds": seeds, "statistic": statistic}
            self.found[name] = task.model_copy(update=update), value
        return "Recorded."

    def drop_tasks(self, ids: list[str]) -> str:
        """Drop tasks that are not main results of the paper's own method, or that were misread."""
        for name in set(self.known(ids)):
            del self.found[name]
        return "Dropped."

    def finish(self) -> Done[None]:
        """End your job, with the tasks as they now stand."""
        return Done(None)

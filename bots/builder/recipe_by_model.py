"""A model changes the recipe, where the search found no environment. Each proposal must lock and install."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated

from pydantic import Field

from bots.builder.environment import Built, build
from bots.builder.recipe import FACTS, PYTHONS, Needs, changed, check_available, with_packages, without
from bots.execution.installer import SetupFailed
from bots.execution.resolver import Unresolved
from bots.model_tools import ModelTools
from relay.models.tools import Done, Refused
from relay.records import Recipe

MAX_TRIES = 6


class Adviser:
    def __init__(self, model_tools: ModelTools, needs: Needs, recipe: Recipe) -> None:
        self.model_tools, self.needs, self.recipe, self.tries = model_tools, needs, recipe, 0

    def advise(self, problem: str) -> Built | str:
        """An environment that installs, or why there is none. Raises `NoAnswer`."""
        tools = [
            self.install,
            self.give_up,
            *([self.model_tools.run] if self.model_tools.turn.state.environment else []),
        ]
        found: Built | str = self.model_tools.consult(
            "bots.builder", "environment", tools, problem=problem, recipe=self.recipe, pythons=PYTHONS
        )
        return found

    def install(
        self,
        reason: Annotated[str, Field(description="Why this differs from the recipe; for the guide")],
        packages: Annotated[
            Sequence[str], Field(description="To add or pin: scipy==1.2.1; a bare name lifts its pin")
        ] = (),
        remove: Annotated[Sequence[str], Field(description="Names to leave out")] = (),
        conda: Annotated[
            Sequence[str], Field(description="Programs, libraries or R packages (r-name) of conda-forge")
        ] = (),
        python: Annotated[str, Field(description="Such as 3.7; empty to keep it")] = "",
        as_of: Annotated[
            str, Field(description="YYYY-MM-DD: no release after this day is taken; empty to keep it")
        ] = "",
    ) -> Done[Built]:
        """Lock and install the brief's recipe with these changes. Success ends your job; else you get the error."""
        if (tries := self.tries + 1) > MAX_TRIES:
            raise Refused(f"You have had {MAX_TRIES} tries. Please give up.")
        try:
            check_available(python or None, conda)
            recipe = with_packages(self.recipe, packages, f"A model changed the environment: {reason}")
            day = min(max(date.fromisoformat(as_of), FACTS["earliest"]), date.today()) if as_of else recipe.as_of
        except ValueError as error:
            raise Refused(f"{error}.") from None
        for name in remove:
            recipe = changed(
                recipe, wanted=without(recipe.wanted, name.lower()), pins=without(recipe.pins, name.lower())
            )
        self.tries = tries
        recipe = changed(recipe, as_of=day, python=python or recipe.python, conda=(*recipe.conda, *conda))
        try:
            return Done(build(self.model_tools.turn, self.needs.code, recipe))
        except (Unresolved, SetupFailed) as error:
            raise Refused(f"That does not install:\n{str(error)[-3000:]}") from None

    def give_up(self, reason: str) -> Done[str]:
        """End your job because no environment that can be had will do. The tasks are blocked."""
        return Done(reason)

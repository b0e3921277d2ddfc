"""The one search for an environment: best first, over adjustments to the recipe.

Each recipe that was tried has a problem: it did not install, or the experiment failed in it. The next one to try is for
the problem that came furthest, by the adjustment that strays least. The runner tries an environment between the
builder's turns, so what the search knows of those comes from the log.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from bots.builder import install_remedies
from bots.builder.adjustments import VERSION_CHANGES, adjusted, cost, key
from bots.builder.environment import Built, install, lock
from bots.builder.recipe import Needs
from bots.execution.installer import SetupFailed
from bots.execution.resolver import Unresolved
from relay.bot import Turn
from relay.records import Adjustment, Recipe

MAX_ATTEMPTS = 40
"""Recipes that are locked in one turn."""
TRIES = 8
"""At one problem, before a package is given up."""
GUESS = 5
"""From this cost on, nothing in the problem points to the date that is tried."""


class NoEnvironment(Exception):
    """Holds a line about each failed attempt."""


class Tried(NamedTuple):
    """A recipe that has failed, with the adjustments that might help."""

    recipe: Recipe
    problem: str
    """A key that is the same for the same problem."""
    remedies: Sequence[Adjustment]
    reached: tuple[int, ...] = ()
    """How far the experiment came."""
    packages: Mapping[str, str] = {}
    """Empty if it did not install."""
    suspects: frozenset[str] = frozenset()
    """The packages that the failure came from, if it is known."""
    on_behalf_of: "Tried | None" = None
    """The one whose problem it was to fix by a guess at another date, or whose failed execution it was to fix."""

    @property
    def line(self) -> list["Tried"]:
        return [self, *(self.on_behalf_of.line if self.on_behalf_of else ())]


class Search:
    def __init__(self, turn: Turn, needs: Needs, tried: Iterable[Tried] = (), known: Iterable[str] = ()) -> None:
        """`known` are the keys of recipes that are not to be tried again."""
        self.turn, self.needs, self.tried = turn, needs, list(tried)
        self.known, self.tries = {*known, *(key(each.recipe) for each in self.tried)}, Counter[str]()
        self.attempts: list[str] = []
        self.rejected: list[str] = []

    def run(self, first: Recipe | None = None) -> Built:
        """Raises `NoEnvironment`."""
        step = (Tried(first, "", ()), first) if first else self.best()
        while step and len(self.rejected) < MAX_ATTEMPTS:
            parent, recipe = step
            self.known.add(key(recipe))
            self.tries.update({each.problem for each in parent.line})
            self.turn.say(f"Choosing package versions for {title(recipe)}")
            try:
                locks = lock(self.turn, self.needs.code, recipe)
                if not self.is_futile(parent.line[-1], recipe, locks.versions):
                    return install(self.turn, locks)
            except (Unresolved, SetupFailed) as error:
                self.attempts.append(f"{title(recipe)}: {install_remedies.cause_of(str(error))}")
                problem = install_remedies.problem_of(error)
                found = install_remedies.for_error(self.needs, recipe, error)
                behalf = parent if guesses(recipe.adjustments[-1:]) or parent.packages else parent.on_behalf_of
                self.tried.append(Tried(recipe, problem, list(found), parent.reached, on_behalf_of=behalf))
            self.rejected.append(key(recipe))
            step = self.best()
        raise NoEnvironment(self.attempts)

    def best(self) -> tuple[Tried, Recipe] | None:
        return min(self.candidates(), key=lambda each: each[0], default=(None, None))[1]

    def candidates(self) -> Iterator[tuple[tuple[object, ...], tuple[Tried, Recipe]]]:
        origins: dict[str, tuple[int, Tried]] = {}
        for number, each in enumerate(self.tried):
            since, origin = origins.setdefault(each.problem, (number, each))
            # No package is given up for the sake of a date that was only a guess.
            is_blind = not each.packages and guesses({*each.recipe.adjustments} - {*each.line[-1].recipe.adjustments})
            for remedy in each.remedies:
                recipe, gives_up = adjusted(each.recipe, remedy), remedy.kind == "unavailable"
                # Nothing else that was changed for a package's sake is kept once it is given up.
                is_spent = any(self.tries[one.problem] >= TRIES for one in each.line)
                if key(recipe) not in self.known and (each is origin and not is_blind if gives_up else not is_spent):
                    furthest = [*(-line for line in each.reached), 1]
                    yield (furthest, -since, gives_up, cost(recipe) - cost(origin.recipe)), (each, recipe)

    def is_futile(self, parent: Tried, recipe: Recipe, versions: Mapping[str, str]) -> bool:
        """Whether a change of versions leaves the suspect packages as they were, so that installing would be wasted."""
        added = {*recipe.adjustments} - {*parent.recipe.adjustments}
        if not parent.packages or not added or any(each.kind not in VERSION_CHANGES for each in added):
            return False
        return any(
            all(
                versions.get(name) == each.packages.get(name) for name in parent.suspects or {*versions, *each.packages}
            )
            for each in self.tried
            if each.packages and each.problem == parent.problem
        )


def guesses(adjustments: Iterable[Adjustment]) -> bool:
    return any(each.kind == "date" and each.cost >= GUESS for each in adjustments)


def title(recipe: Recipe) -> str:
    shown = {"r-base": "R", "julia": "Julia", "octave": "Octave"}
    specs = (each.removesuffix(".*").partition(" ") for each in recipe.conda)
    names = [f"{shown[name]} {version}".strip() for name, _, version in specs if name in shown]
    names += [f"Python {recipe.python} as of {recipe.as_of}"] * bool(recipe.python)
    return " and ".join(names) or "the compilers"

"""What each kind of adjustment does to a recipe."""

from datetime import date

from bots.builder.recipe import without
from bots.builder.requirements import name_of
from relay.chain import sha256
from relay.records import Adjustment, Recipe, Step

VERSION_CHANGES = ("date", "python", "r", "unpin")
"""The kinds that change what is installed already, and so may break an experiment that works."""


def adjusted(recipe: Recipe, adjustment: Adjustment) -> Recipe:
    """The recipe with an adjustment applied and recorded.

    A later date, Python or R takes the place of an earlier one, in the record too. With another Python, a set-up step
    that failed gets another try.
    """
    undone = {"date": ("date", "python"), "python": ("python", "skip-step"), "r": ("r", "borrow")}.get(
        adjustment.kind, ()
    )
    gone = [
        each
        for each in recipe.adjustments
        if each.kind in undone or (each.kind in ("borrow", "cran") and each.subject == adjustment.subject)
    ]
    departures = (each for each in recipe.departures if each not in {one.why for one in gone})
    record = {
        "adjustments": (*(each for each in recipe.adjustments if each not in gone), adjustment),
        "departures": (*departures, *filter(None, [adjustment.why])),
    }
    return recipe.model_copy(update=fields(recipe, adjustment) | record)


def fields(recipe: Recipe, adjustment: Adjustment) -> dict[str, object]:
    name, values = adjustment.subject, adjustment.values
    rest = {each: without(getattr(recipe, each), name) for each in ("conda", "borrowed", "cran")}
    match adjustment.kind:
        case "date":
            return {"as_of": date.fromisoformat(values[0]), "python": values[1] or None}
        case "python":
            return {"python": values[0]}
        case "r":
            conda = (f"r-base {values[0]}.*", *without(recipe.conda, "r-base"), *recipe.borrowed)
            return {"conda": conda, "borrowed": ()}
        case "add":
            return {"wanted": (*without(recipe.wanted, name), name)}
        case "pin":
            return {"wanted": (*without(recipe.wanted, name), name), "pins": (*without(recipe.pins, name), *values)}
        case "unpin":
            return {"pins": without(recipe.pins, name)}
        case "from-source":
            more = (each for each in dict.fromkeys(values) if each not in map(name_of, recipe.wanted))
            return {
                "built_with_numpy": (*without(recipe.built_with_numpy, name), name),
                "wanted": (*recipe.wanted, *more),
            }
        case "from-conda":
            return {"wanted": without(recipe.wanted, name), "conda": (*recipe.conda, name)}
        case "conda":
            return {"conda": with_specs(recipe.conda, values)}
        case "borrow" | "cran":
            source = "cran" if adjustment.kind == "cran" else "borrowed"
            return {**rest, source: (*rest[source], name)}
        case "unpin-r":
            return {"r_pins": ()}
        case "unused" | "unavailable":
            return {**rest, "wanted": without(recipe.wanted, name), "julia": () if name == "Julia" else recipe.julia}
        case "step":
            step = Step(command=name, folder=values[0], found_in="what the run lacked")
            return {"steps": (*recipe.steps, step)}
        case "skip-step":
            return {}


def with_specs(specs: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    return (*specs, *dict.fromkeys(each for each in more if name_of(each) not in map(name_of, specs)))


def cost(recipe: Recipe) -> int:
    return sum(each.cost for each in recipe.adjustments)


def key(recipe: Recipe) -> str:
    """A hash that is the same for recipes that differ only in how they were arrived at."""
    plain = recipe.model_dump(exclude={"departures", "adjustments"})
    lists = {name: sorted(value) for name, value in plain.items() if name in ("wanted", "pins", "conda", "borrowed")}
    return sha256(repr([plain | lists, sorted(recipe.unavailable)]).encode())[:16]

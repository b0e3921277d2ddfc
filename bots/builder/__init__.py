"""The builder owns the environment: the software of the code's date, the set-up steps and the data scripts.

`recipe` works out what to install, and `environment` locks and installs that. Where it does not install, or the code
fails in it, `search` tries the adjustments that `install_remedies` and `runtime_remedies` offer.
"""

import sys
from contextlib import suppress
from itertools import pairwise

from bots import routing
from bots.builder import runtime_remedies
from bots.builder.adjustments import VERSION_CHANGES, cost, key
from bots.builder.environment import Built, as_own, as_shared, build, with_data, with_tree
from bots.builder.install_remedies import cause_of
from bots.builder.recipe import FACTS, Needs, changed, check_available, with_packages
from bots.builder.recipe_by_model import Adviser
from bots.builder.requirements import name_of
from bots.builder.search import NoEnvironment, Search, Tried, title
from bots.execution.installer import SetupFailed
from bots.execution.resolver import Unresolved
from bots.model_tools import ModelTools, has_model
from bots.model_tools.masks import mask_output
from bots.repository.code import Code
from relay.bot import Turn
from relay.events import EnvironmentBuilt, Outcome, TurnPassed
from relay.models.conversation import NoAnswer
from relay.records import Attempt, Block, Environment, Experiment, Recipe
from relay.state import State
from relay.text import count
from relay.workflow import MAX_ENVIRONMENTS


def take_turn(turn: Turn) -> Outcome:
    if turn.handoff.step == "freeze":
        return pin_downloads(turn)
    work = {"build": build_for_plan, "mend": fix_by_search, "think": fix_by_model}[turn.handoff.step]
    return work(turn, Code(turn.tree(turn.state.code)))


def sharing_experiments(state: State, code: Code) -> list[Experiment]:
    """The experiments that the shared environment is for. Python 2 beside Python 3 needs its own from the start."""
    if state.environment:
        return [each for each in state.to_try if each.name not in state.environment.own]
    newer = [each for each in state.to_try if not code.reach(each.scripts).python2]
    has_python = any(code.is_python(path) for each in newer for path in each.scripts)
    return newer if has_python and not state.request.attempt else state.to_try


def build_for_plan(turn: Turn, code: Code) -> Outcome:
    """Builds the first environment. A later call only adds what new commands or a hand-back need."""
    state, current = turn.state, turn.state.environment
    needs = Needs(state, code, shared := sharing_experiments(state, code))
    if state.request.attempt and not current:
        return build_for_attempt(turn, needs, state.request.attempt)
    recipe = current.recipe if current else needs.first_recipe()
    if current and (wider := widened(state, needs)) != recipe:
        with suppress(NoEnvironment):  # the execution will then show what is missing
            current = search_shared(turn, needs, wider, current)
        recipe = current.recipe
    try:
        if not current or with_asked(state, recipe) != recipe:
            current = search_shared(turn, needs, with_asked(state, recipe), current)
        for each in (each for each in state.to_try if each not in shared):
            own, old = Needs(state, code, [each]), current.own.get(each.name)
            wanted = with_asked(state, old.recipe if old else own.first_recipe())
            if not old or wanted != old.recipe:
                with suppress(NoEnvironment):
                    current = as_own(turn, Search(turn, own).run(wanted), current, each.name)
        if current is not state.environment:
            return built(
                current,
                "It has what the next command needs." * (current.recipe == recipe and bool(state.environment)),
            )
        if not any(change.data for change in state.adopting):
            return TurnPassed(summary="The environment is unchanged.", result="built")
        tree = with_data(turn, turn.tree(current.tree), current.downloads)
        return built(with_tree(current, tree), "Its set-up checks the hashes of the data that was given.")
    except ValueError as error:
        reason, attempts = f"{error}.", []
    except NoEnvironment as error:
        attempts = error.args[0]
        reason = f"No environment could be built in {count(len(attempts), 'attempt')}. The last was {attempts[-1]}"
    stopped = routing.blocks(state.tasks, reason, "Correct the requirements, or give the code's date with --as-of.")
    if has_model(turn):
        return ask_model(
            Adviser(ModelTools(turn), needs, recipe), "\n".join([reason, *attempts]), stopped, "no environment"
        )
    return TurnPassed(summary=" ".join([reason, *attempts[:-1]]), blocks=stopped, result="no environment")


def with_asked(state: State, recipe: Recipe) -> Recipe:
    """Adds the software that a hand-back asks for; that of every one, while nothing is built. Raises `ValueError`."""
    for change in state.adopting if state.environment else state.changes:
        day = change.as_of and max(change.as_of, FACTS["earliest"])
        asked = [*change.packages, *change.conda, *[f"Python {change.python}"] * bool(change.python)]
        asked += [f"the packages of {day}"] * bool(day)
        why = f"{change.author} asked for {', '.join(asked)}."
        if asked and why not in recipe.departures:
            check_available(change.python, change.conda)
            replaced = {name_of(each.split()[0]) for each in change.conda}
            recipe = changed(
                with_packages(recipe, change.packages, why),
                conda=(*(each for each in recipe.conda if name_of(each.split()[0]) not in replaced), *change.conda),
                python=change.python or recipe.python,
                as_of=day or recipe.as_of,
            )
    return recipe


def search_shared(turn: Turn, needs: Needs, recipe: Recipe, before: Environment | None) -> Environment:
    search = Search(turn, needs)
    found = search.run(recipe)
    return as_shared(
        turn, found, before, read_from=needs.declared.files, attempts=search.attempts, rejected=search.rejected
    )


def widened(state: State, needs: Needs) -> Recipe:
    """The recipe, with what the commands that have yet to run need and no earlier recipe had."""
    recipe, ran = state.environments[-1].recipe, {run.experiment for run in state.executions}
    if state.only_measures or all(each.name in ran for each in state.to_try):
        return recipe
    # What a search had to drop is in no stored recipe, and must not come back.
    before = [
        each for each in (*state.experiments.values(), *(state.plan.tried if state.plan else ())) if each.name in ran
    ]
    fresh, earlier = needs.first_recipe(), [each.recipe for each in state.environments]
    earlier += [Needs(state, needs.code, before).first_recipe()] if before else []
    known = {name_of(each) for old in earlier for each in (*old.wanted, *old.pins)}
    in_conda = {each.split()[0] for old in earlier for each in old.conda}
    asked = {name_of(each) for old in earlier for each in old.wanted}
    return changed(
        recipe,
        python=recipe.python or fresh.python,
        wanted=(*recipe.wanted, *(each for each in fresh.wanted if name_of(each) not in asked)),
        pins=(*recipe.pins, *(each for each in fresh.pins if name_of(each) not in known)),
        conda=(*recipe.conda, *(each for each in fresh.conda if each.split()[0] not in in_conda)),
        repositories=tuple(dict.fromkeys((*recipe.repositories, *fresh.repositories))),
        julia=recipe.julia if "julia" in in_conda else fresh.julia,
        r_pins=recipe.r_pins if "r-base" in in_conda else fresh.r_pins,
        steps=(*recipe.steps, *(each for each in fresh.steps if not any(each in old.steps for old in earlier))),
    )


def build_for_attempt(turn: Turn, needs: Needs, attempt: Attempt) -> Outcome:
    """Builds an evaluation attempt's environment, in one try: by default this Python and what the code declares."""
    recipe, ours = needs.first_recipe(), "{}.{}".format(*sys.version_info)
    if attempt.packages:
        recipe = recipe.model_copy(update={"wanted": (), "pins": (), "departures": ()})
    elif needs.declared.wanted:
        recipe = changed(recipe, wanted=tuple(each for each in recipe.wanted if name_of(each) in needs.declared.wanted))
    python = attempt.python or (ours if recipe.python or attempt.packages else None)
    try:
        recipe = changed(
            with_packages(recipe, attempt.packages, ""), python=python, conda=attempt.conda or recipe.conda
        )
        return built(as_shared(turn, build(turn, needs.code, recipe), None, read_from=needs.declared.files), "")
    except (ValueError, Unresolved, SetupFailed) as error:
        reason = f"The environment does not install: {cause_of(str(error))}"
        stopped = routing.blocks(turn.state.tasks, reason, "Correct the packages.")
        return TurnPassed(result="no environment", summary=reason, blocks=stopped)


def needs_of(state: State, code: Code, experiment: Experiment) -> Needs:
    others = [] if experiment.name in state.environments[-1].own else sharing_experiments(state, code)
    return Needs(state, code, [experiment, *(each for each in others if each.name != experiment.name)])


def fix_by_model(turn: Turn, code: Code) -> Outcome:
    """Has a model change the environment, where the repairer's model has put the fault there."""
    experiment, failure = routing.failure_of(turn)
    problem = f"The repairer says: {turn.handoff.note}\n\nThe failure:\n{mask_output(failure.context[-3000:])}"
    recipe = turn.state.environments[-1].of(experiment.name).recipe
    adviser = Adviser(ModelTools(turn), needs_of(turn.state, code, experiment), recipe)
    return ask_model(adviser, problem, routing.stopped_by(experiment, failure), "stopped")


def ask_model(adviser: Adviser, problem: str, stopped: tuple[Block, ...], otherwise: str) -> Outcome:
    turn = adviser.model_tools.turn
    try:
        found = adviser.advise(problem)
        if isinstance(found, str):
            raise NoAnswer(f"A model adds: {found}")
    except NoAnswer as error:
        return TurnPassed(
            summary=str(error), blocks=routing.unanswered(stopped, error), outage=error.outage, result=otherwise
        )
    current, name = turn.state.environment, turn.handoff.experiment or ""
    if current and name in current.own:
        return built(as_own(turn, found, current, name), found.recipe.departures[-1], name)
    return built(as_shared(turn, found, current, read_from=adviser.needs.declared.files), found.recipe.departures[-1])


def built(environment: Environment, why: str, experiment: str = "") -> EnvironmentBuilt:
    used, whose = environment.of(experiment), f" for {experiment} alone" * (experiment in environment.own)
    tries = f", after {count(len(environment.attempts), 'failed attempt')}" if environment.attempts else ""
    packages = f", with {count(len(used.packages) - 1, 'package')}" * (len(used.packages) > 1)
    summary = f"Built an environment{whose}: {title(used.recipe)}{packages}{tries}. {why}"
    return EnvironmentBuilt(environment=environment, summary=summary.strip(), result="built")


def history(state: State, needs: Needs, name: str) -> list[Tried]:
    """The experiment's failures since it last changed, each in another environment."""
    runs = [run for run in state.executions[state.tries_from :] if run.experiment == name and run.purpose != "download"]
    streak = runs[-1:]
    for later, earlier in pairwise(reversed(runs)):
        if not earlier.failure or not 0 < earlier.environment < later.environment:
            break
        streak.insert(0, earlier)
    used = ((state.environments[run.environment - 1].of(name), run.failure) for run in streak if run.failure)
    return [runtime_remedies.tried(needs, each.recipe, each.packages, failure) for each, failure in used]


def fix_by_search(turn: Turn, code: Code) -> Outcome:
    """Builds the next environment to try for an experiment that has failed, or passes the failure on."""
    state, (experiment, failure), current = turn.state, routing.failure_of(turn), turn.state.environments[-1]
    needs, name, used = needs_of(state, code, experiment), experiment.name, current.of(experiment.name)
    tried = history(state, needs, name) or [runtime_remedies.tried(needs, used.recipe, used.packages, failure)]
    # Other versions may get round a failure that has no remedy of its own, but not one that lacks a file or a module.
    goes_back = failure.kind in ("api", "error", "syntax")
    goes_back |= any(each.kind in VERSION_CHANGES for each in tried[-1].remedies)
    known = [
        *(key(each.of(name).recipe) for each in state.environments),
        *(one for each in state.environments for one in each.rejected),
    ]
    search = Search(turn, needs, tried if goes_back else tried[-1:], known)
    if len({run.environment for run in state.executions if run.experiment == name}) < MAX_ENVIRONMENTS:
        with suppress(NoEnvironment):
            found = search.run()
            why = "".join(each for each in found.recipe.departures[-1:] if each not in used.recipe.departures)
            return built(put_in_use(turn, found, name, search), why, name)
    # The repairer works where the code came furthest, and nearest to its own date.
    best = max(reversed(tried), key=lambda each: (each.reached, -cost(each.recipe)))
    if goes_back and key(best.recipe) != key(used.recipe):
        found = build(turn, code, best.recipe)
        why = "The other versions that were tried did not help, so this environment is used again."
        return built(put_in_use(turn, found, name, search), why, name)
    return routing.pass_on(turn, "No other environment is left to try.")


def put_in_use(turn: Turn, found: Built, name: str, search: Search) -> Environment:
    """Makes `found` the shared environment, or this experiment's own if other versions already work for another."""
    state, current = turn.state, turn.state.environments[-1]
    notes = {"attempts": tuple(search.attempts), "rejected": tuple(search.rejected)}
    others = (run for run in state.executions if run.experiment not in (name, *current.own))
    works = any(not run.failure or run.failure.kind == "timeout" for run in others)
    moved = {each for each in found.recipe.adjustments if each.kind in VERSION_CHANGES} - set(
        current.recipe.adjustments
    )
    if name in current.own or (works and moved):
        return as_own(turn, found, current, name).model_copy(update=notes)
    return as_shared(turn, found, current, read_from=current.read_from, **notes)


def pin_downloads(turn: Turn) -> EnvironmentBuilt:
    """Records the hashes of what the execution with the network downloaded."""
    current, run = turn.state.environments[-1], turn.state.executions[-1]
    evidence, downloads = turn.tree(run.evidence), current.downloads | run.downloads
    copies = evidence.only(path for path in evidence.files if path.startswith("downloads/")).under("setup")
    tree = with_data(turn, turn.tree(current.tree) | copies, downloads)
    return EnvironmentBuilt(
        environment=with_tree(current.model_copy(update={"downloads": downloads}), tree),
        summary=f"Pinned {count(len(downloads), 'download')} by hash in setup/02_data.sh.",
        result="built",
    )

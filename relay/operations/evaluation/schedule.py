"""Runs every attempt of an evaluation. Each result is a file, so a second call does only what is missing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event

from relay.chain import sha256
from relay.client import Client
from relay.errors import BadInput
from relay.operations.evaluation.agents import Agent
from relay.operations.evaluation.attempts import Result, make
from relay.operations.evaluation.study import CONDITIONS, Study
from relay.records import Options
from relay.runtime.machine.threads import several
from relay.settings import Settings


def evaluate(
    artifacts: Sequence[Path],
    agent: Agent,
    conditions: Sequence[str],
    attempts: int,
    options: Options,
    data: Path | None,
    out: Path,
    jobs: int,
    settings: Settings,
    tell: Callable[[Result], None],
) -> list[Result]:
    """All the results that `out` has, of any agent. The attempts' runs are in a store of their own, `out/store`."""
    settings = settings.model_copy(update={"home": out / "store", "nats_url": None})
    (out / "attempts").mkdir(parents=True, exist_ok=True)
    terms = agent.terms | {"--repeats": options.repeats, "--timeout": options.timeout}
    for earlier in (each.terms for each in results_in(out) if each.agent == agent.name and each.terms):
        if flag := next((flag for flag in terms | earlier if terms.get(flag) != earlier.get(flag)), None):
            raise BadInput(
                f"{out} has attempts by {agent.name} that were made with another {flag}, and would be counted with "
                "these. Give another --name or --out."
            )
    with Client(settings) as client:
        studies = [Study(folder.resolve(), client, options, data) for folder in artifacts]
        if len({study.original.head for study in studies}) < len(studies):
            raise BadInput("One artifact was given twice. Give each only once.")
        for study in studies:  # what cannot be done is said before any agent starts
            client.check(study.start.options, None)
            for condition in conditions:
                study.code(condition)

    def one(item: tuple[Study, str, int], stop: Event) -> None:
        study, condition, number = item
        key = sha256(f"{study.original.head} {agent.name}".encode())[:12]
        if not (file := out / "attempts" / f"{key}-{condition}-{number}.json").exists():
            with Client(settings) as own:
                result = make(study, condition, number, agent, own, stop, file.with_suffix(".log"))
            result = result.model_copy(update={"terms": terms})
            file.with_suffix(".partial").write_text(result.model_dump_json(indent=1), "utf-8")
            file.with_suffix(".partial").rename(file)
            tell(result)

    several(one, [(study, each, n) for n in range(1, attempts + 1) for study in studies for each in conditions], jobs)
    return results_in(out)


def results_in(out: Path) -> list[Result]:
    results = [Result.model_validate_json(file.read_bytes()) for file in (out / "attempts").glob("*.json")]
    return sorted(
        results, key=lambda each: (each.agent, each.artifact, list(CONDITIONS).index(each.given), each.number)
    )

"""Reads the tasks' values from what an execution wrote. The runner, the auditor and `relay verify` all use this."""

from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial

from relay.artifact.shipped import collect
from relay.records import Execution, Observation, Place, Rule
from relay.text import one_line

Outputs = dict[str, dict[str, collect.Output]]
"""By trial, then by file."""
AGAIN = 10
"""How many times longer a pattern may take when a value is read again, so that a slower machine reads the same."""


def observe(
    rules: Mapping[str, Rule], outputs: Mapping[str, Mapping[str, collect.Output]], patience: float = 1
) -> tuple[dict[str, Observation], dict[str, str]]:
    """Each task's value over the trials, or why there is none."""
    observations, unread = {}, {}
    for task, rule in rules.items():
        fields = rule.model_dump() | {"patience": patience}
        try:
            hits = {trial: collect.find(fields, written) for trial, written in outputs.items()}
            value, scale = collect.observe(fields, list(hits.values()))
        except collect.NoValue as error:
            unread[task] = one_line(str(error))
            continue
        places = tuple(
            Place(file=f"{trial}/{hit.file}", line=hit.line, text=hit.text, column=hit.column)
            for trial, found in hits.items()
            for hit in found
        )
        observations[task] = Observation(value=value, scale=scale, places=places)
    return observations, unread


def confirms(again: Observation | None, recorded: Observation) -> bool:
    """Whether reading the evidence again gave what is on record. A record need not say the column."""
    if again is None or (again.value, again.scale, len(again.places)) != (
        recorded.value,
        recorded.scale,
        len(recorded.places),
    ):
        return False
    pairs = zip(again.places, recorded.places, strict=True)
    return all(old in (new, new.model_copy(update={"column": None})) for new, old in pairs)


def recorded_outputs(
    execution: Execution, kept: Container[str], read: Callable[[str], bytes | Iterable[bytes]]
) -> Outputs:
    """What an execution wrote, as far as its evidence holds it."""
    outputs: Outputs = {}
    for path, written in execution.written.items():
        if path in kept:
            trial, _, name = path.partition("/")
            output = collect.Output(partial(read, path), written.fresh_from)
            outputs.setdefault(trial, {})[name] = output.held(written.size)
    return dict(sorted(outputs.items(), key=lambda item: int(item[0].removeprefix("trial"))))

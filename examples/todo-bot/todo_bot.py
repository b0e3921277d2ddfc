"""A bot from another package. It adds to the guide each note that the authors left to themselves."""

from relay.bot import Turn
from relay.events import TurnPassed
from relay.records import Ambiguity


def take_turn(turn: Turn) -> TurnPassed:
    code = turn.tree(turn.state.code)
    notes = tuple(
        Ambiguity(
            type="note",
            location=f"{path}:{number}",
            gap=line,
            resolution="Left as it is.",
            tasks=tuple(turn.state.tasks),
        )
        for path in code.files
        if path.endswith(".py")
        for number, line in enumerate(code.text(path).splitlines(), 1)
        if "TODO" in line
    )
    return TurnPassed(summary=f"Found {len(notes)} open notes.", ambiguities=notes)

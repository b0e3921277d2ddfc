"""Has a model explain the run in a few paragraphs. It may only use figures and commands that the guide has already."""

import re
from typing import Annotated

from pydantic import Field

from bots.model_tools import ModelTools
from relay.bot import Turn
from relay.models.tools import Done, Refused

FIGURE = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e-?\d+)?")
VERDICTS = ("reproduced", "mismatch", "inconclusive", "invalid")


def explanation(turn: Turn, account: str, verdicts: set[str | None]) -> list[str]:
    """The model's paragraphs on `account`, which is the guide without them. Raises `NoAnswer`."""
    plain = account.replace("\\", "")

    def explain(paragraphs: Annotated[list[str], Field(min_length=1, max_length=4)]) -> Done[list[str]]:
        """Hand in the explanation, which ends your job."""
        text = "\n".join(paragraphs)
        if strange := sorted(set(FIGURE.findall(text)) - set(FIGURE.findall(plain))):
            raise Refused(
                f"The guide does not have the figures {', '.join(strange)}. Copy figures; do not derive them."
            )
        if strange := [each for each in re.findall(r"`([^`]*)`|(\w+://\S+)", text) if "".join(each) not in plain]:
            raise Refused(f"The guide does not have `{''.join(strange[0])}`. Use only its commands, paths and links.")
        if strange := [word for word in VERDICTS if word not in verdicts and re.search(rf"(?i)\b{word}\b", text)]:
            raise Refused(f"No task is {strange[0]}, so please do without that word.")
        return Done(paragraphs)

    found: list[str] = ModelTools(turn, blind=False).consult("bots.distiller", "explain", [explain], account=account)
    return found

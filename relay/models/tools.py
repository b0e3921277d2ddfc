"""A tool is a typed function with a docstring. A model can do nothing else."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, ValidationError, create_model

from relay.models.base import Result, Spec, ToolCall
from relay.runtime import telemetry
from relay.text import CONTROL

T = TypeVar("T")
LONGEST = 16_000
"""Characters of one result."""


class Refused(Exception):
    """Tells the model why its call was not carried out."""


@dataclass
class Done(Generic[T]):
    """Returned by a tool, it ends the conversation."""

    value: T


def costly(function: T) -> T:
    """Marks a tool that executes something and changes nothing, so that a resumed conversation skips it."""
    function.costly = True  # type: ignore[attr-defined]
    return function


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        fields: dict[str, Any] = {
            name: (each.annotation, ... if each.default is each.empty else each.default)
            for name, each in inspect.signature(function).parameters.items()
        }
        self.function, self.costly = function, hasattr(function, "costly")
        self.arguments = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **fields)
        schema = self.arguments.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        self.spec = Spec(function.__name__, inspect.getdoc(function) or "", schema)


def use(tools: dict[str, Tool], call: ToolCall) -> Result | Done[Any]:
    try:
        if call.name not in tools:
            raise Refused(f"There is no tool {call.name}. You have: {', '.join(tools)}.")
        try:
            arguments = tools[call.name].arguments.model_validate(call.arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise Refused(f"Wrong arguments. {'; '.join(faults)}.") from None
        names = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.name, "gen_ai.tool.type": "function"}
        with telemetry.span(f"execute_tool {call.name}", names):
            text = tools[call.name].function(**dict(arguments))
    except Refused as refusal:
        return Result(call, str(refusal), True)
    if isinstance(text, Done):
        return text
    cut = f"\n[{len(text) - LONGEST} more characters; ask for less]" if len(text) > LONGEST else ""
    return Result(call, (CONTROL.sub("", text[:LONGEST]) + cut).strip("\n") or "(nothing)", False)

"""The interface of a model's provider. History is a list of the vendor's own messages, so nothing is lost."""

import os
from typing import Any, Literal, NamedTuple, Protocol

from relay.errors import BadInput
from relay.models import endpoint
from relay.records import Record, Tokens

Message = dict[str, Any]
MAX_TOKENS = 16_000
"""The room that any answer gets. A provider may give it more, as far as the budget allows."""
TIMEOUT = 600
KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "openai": ("OPENAI_API_KEY",),
}


class ToolCall(Record):
    id: str
    name: str
    arguments: Any


class Result(NamedTuple):
    call: ToolCall
    text: str
    is_error: bool


class Spec(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


class Reply(Record):
    stop: Literal["done", "paused", "cut", "garbled", "refused", "full", "failed"]
    messages: tuple[Message, ...] = ()
    """To add to the history, exactly as they came."""
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    tokens: Tokens = Tokens()
    detail: str = ""
    transient: bool = False
    """A failure that the same request may not meet again."""
    retry_after: float = 0
    """Seconds that the vendor asks to wait before the next try."""


class Provider(Protocol):
    longest: int
    """Tokens of one answer, with its thinking."""

    def say(self, text: str) -> list[Message]: ...

    def answer(self, results: list[Result]) -> list[Message]: ...

    def send(self, system: str, tools: list[Spec], history: list[Message], limit: int = MAX_TOKENS) -> Reply:
        """One billed request. Whatever goes wrong comes back as a reply."""


def split_name(model: str) -> tuple[str, str]:
    """The vendor, and its id for the model. `vendor/id` names the vendor where the id does not show it."""
    vendor, _, name = model.partition("/")
    if vendor in KEYS and name:
        return vendor, name
    return "google" if model.lower().startswith(("gemini", "gemma", "models/")) else "anthropic", model


def check_key(model: str) -> None:
    vendor = split_name(model)[0]
    if (vendor == "openai" and not endpoint.is_openai()) or any(map(os.environ.get, KEYS[vendor])):
        return
    other = " (or OPENAI_BASE_URL, for a server of your own)" * (vendor == "openai")
    raise BadInput(
        f"{model} needs an API key. Set {KEYS[vendor][0]}{other}, or leave out --model to run without a model."
    )


def is_transient(status: int | None) -> bool:
    return status is None or status in (200, 408, 409, 429) or status >= 500

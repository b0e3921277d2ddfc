"""What a provider must do. History is a list of the vendor's own messages, so nothing in them is ever lost."""

from typing import Any, Literal, NamedTuple, Protocol

from relay.records import Record, Tokens

Message = dict[str, Any]
MAX_TOKENS = 16_000
TIMEOUT = 600
KEYS = {"anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY")}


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


class Provider(Protocol):
    def say(self, text: str) -> list[Message]: ...

    def answer(self, results: list[Result]) -> list[Message]: ...

    def send(self, system: str, tools: list[Spec], history: list[Message]) -> Reply:
        """One billed request. Whatever goes wrong comes back as a reply."""


def split_name(model: str) -> tuple[str, str]:
    """The vendor and its id for the model. `google/` or `anthropic/` before an id says which, where it does not."""
    vendor, _, name = model.partition("/")
    if vendor in KEYS and name:
        return vendor, name
    return "google" if model.lower().startswith(("gemini", "gemma", "models/")) else "anthropic", model


def is_transient(status: int | None) -> bool:
    return status is None or status in (200, 408, 409, 429) or status >= 500

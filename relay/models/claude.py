"""Claude, through the Messages API."""

from contextlib import suppress
from typing import Any

import anthropic
import httpx2

from relay.models.base import MAX_TOKENS, TIMEOUT, Message, Reply, Result, Spec, ToolCall, is_transient
from relay.records import Tokens
from relay.text import one_line

STOPS: dict[str | None, Any] = {
    "pause_turn": "paused",
    "max_tokens": "cut",
    "refusal": "refused",
    "model_context_window_exceeded": "full",
    "schema_enforcement_failed": "garbled",
}


class Claude:
    longest = 64_000

    def __init__(self, model: str) -> None:
        self.model, self.client = model, anthropic.Anthropic(timeout=TIMEOUT)

    def say(self, text: str) -> list[Message]:
        return [{"role": "user", "content": text}]

    def answer(self, results: list[Result]) -> list[Message]:
        blocks = [
            {"type": "tool_result", "tool_use_id": each.call.id, "content": each.text, "is_error": each.is_error}
            for each in results
        ]
        return [{"role": "user", "content": blocks}]

    def send(self, system: str, tools: list[Spec], history: list[Message], limit: int = MAX_TOKENS) -> Reply:
        request: dict[str, Any] = {
            # One mark for what every conversation of a kind shares, and one that moves with the history.
            "system": [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
            "cache_control": {"type": "ephemeral"},
            "tools": [{"name": name, "description": text, "input_schema": schema} for name, text, schema in tools],
            "messages": [each for each in map(without_last_thought, history) if each["content"]],
        }
        stream = None
        try:
            with self.client.messages.stream(model=self.model, max_tokens=limit, **request) as stream:
                # A stream that breaks off raises nothing.
                if "message_stop" not in [event.type for event in stream]:
                    return Reply(stop="failed", transient=True, detail="The answer broke off.", tokens=so_far(stream))
                message = stream.get_final_message()
        except anthropic.APIStatusError as error:
            detail = one_line(f"{error.type or error.status_code}: {error.message}")
            if error.status_code == 413 or (error.status_code == 400 and ("too long" in detail or "context" in detail)):
                return Reply(stop="full", detail=detail)
            return Reply(stop="failed", transient=is_transient(error.status_code), detail=detail, tokens=so_far(stream))
        except (anthropic.APIConnectionError, httpx2.TransportError) as error:
            return Reply(stop="failed", transient=True, detail=one_line(str(error)), tokens=so_far(stream))
        except ValueError as error:  # a tool call that is not JSON
            return Reply(stop="garbled", detail=one_line(str(error)), tokens=so_far(stream))
        except (anthropic.AnthropicError, TypeError) as error:  # the SDK's way to say that it has no key
            return Reply(stop="failed", detail=one_line(str(error)))
        stop = STOPS.get(message.stop_reason, "done")
        blocks = [block.model_dump(mode="json", exclude_none=True) for block in message.content]
        blocks = [block for block in blocks if stop != "garbled" and (block["type"] != "text" or block["text"].strip())]
        return Reply(
            stop=stop,
            messages=({"role": "assistant", "content": blocks},) if blocks else (),
            text="\n".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=tuple(
                ToolCall(id=block["id"], name=block["name"], arguments=block["input"])
                for block in blocks
                if block["type"] == "tool_use"
            ),
            tokens=so_far(stream),
            detail=str(getattr(message.stop_details, "category", None) or ""),
        )


def without_last_thought(message: Message) -> Message:
    """The message without thinking at its end, which an answer that was cut has and the API does not take back."""
    content = message["content"]
    while isinstance(content, list) and content and content[-1]["type"] in ("thinking", "redacted_thinking"):
        content = content[:-1]
    return message | {"content": content}


def so_far(stream: Any) -> Tokens:
    """The tokens billed until now, even for an answer that broke off."""
    with suppress(AttributeError, AssertionError):
        usage = stream.current_message_snapshot.usage
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        return Tokens(
            input=usage.input_tokens + read + written, output=usage.output_tokens, cache_read=read, cache_write=written
        )
    return Tokens()

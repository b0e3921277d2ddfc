"""OpenAI's two APIs. Its own reasoning models use tools only through Responses; other servers all have Chat."""

import json
import os
import re
from typing import Any

import openai

from relay.models import endpoint
from relay.models.base import MAX_TOKENS, TIMEOUT, Message, Reply, Result, Spec, ToolCall, is_transient
from relay.records import Tokens
from relay.text import one_line

LOCAL_TIMEOUT = 3600
"""A processor may need most of an hour for one long prompt and its answer."""
FULL = re.compile(r"context[ _](length|size|window)|maximum model length|too long", re.IGNORECASE)
REFUSED = re.compile(r"content_filter|invalid_prompt|_policy")
GARBLED = re.compile(r"(parse|parsing) (tool call|input)|does not match the expected", re.IGNORECASE)


def connect() -> openai.OpenAI:
    local = endpoint.is_local()
    return openai.OpenAI(
        base_url=endpoint.address(),
        # The SDK wants a key even where the server does not.
        api_key=os.environ.get("OPENAI_API_KEY", "").strip() or "none",
        timeout=openai.Timeout(LOCAL_TIMEOUT if local else TIMEOUT, connect=10),
        max_retries=0 if local else 2,
    )


def served() -> list[str]:
    """The names of the server's models. Raises `OSError`."""
    try:
        with connect() as client:
            return [model.id for model in client.with_options(timeout=10, max_retries=0).models.list().data or []]
    except openai.APIError as error:
        raise OSError(failure(error).detail) from None
    except (ValueError, AttributeError):
        raise OSError(not_understood()) from None


class Api:
    longest = MAX_TOKENS

    def __init__(self, model: str) -> None:
        self.model = model

    def say(self, text: str) -> list[Message]:
        return [{"role": "user", "content": text}]

    def send(self, system: str, tools: list[Spec], history: list[Message], limit: int = MAX_TOKENS) -> Reply:
        try:
            with connect() as client:
                return self.request(client, system, tools, history, limit)
        except openai.APIError as error:
            return failure(error)
        except (ValueError, AttributeError, LookupError, TypeError):  # the SDK does not check what a server sends
            return Reply(stop="failed", transient=True, detail=not_understood())

    def request(self, client: Any, system: str, tools: list[Spec], history: list[Message], limit: int) -> Reply:
        raise NotImplementedError


class Chat(Api):
    def answer(self, results: list[Result]) -> list[Message]:
        return [{"role": "tool", "tool_call_id": each.call.id, "content": text_of(each)} for each in results]

    def request(self, client: Any, system: str, tools: list[Spec], history: list[Message], limit: int) -> Reply:
        answer = client.chat.completions.create(
            model=self.model,
            messages=[{"role": "system", "content": system}, *history],
            tools=[{"type": "function", "function": tool._asdict()} for tool in tools],
            # vLLM refuses a limit that its context cannot hold, and a free answer needs none.
            max_completion_tokens=openai.omit if endpoint.is_free(self.model) else limit,
        ).to_dict(warnings=False)
        choice, tokens = answer["choices"][0], tokens_of(answer, "prompt_tokens", "completion_tokens")
        said, reason = choice["message"], choice.get("finish_reason")
        if said.get("refusal") or reason == "content_filter":
            return Reply(stop="refused", detail=one_line(said.get("refusal") or reason), tokens=tokens)
        text = said.get("content") or ""
        # Servers parse the calls in the history, so half of one must stay out. Many also want the roles to take turns.
        if reason == "length" or not said.get("tool_calls"):
            message = {"role": "assistant", "content": text if text.strip() else "(no answer)"}
            return Reply(stop="cut" if reason == "length" else "done", messages=(message,), text=text, tokens=tokens)
        for number, each in enumerate(said["tool_calls"]):
            each["id"] = each.get("id") or f"c{len(history):05}{number:03}"
            each["function"]["arguments"] = each["function"].get("arguments") or "{}"
        message = {key: value for key, value in said.items() if value} | {"content": text}
        return with_calls([message], [(each["id"], each["function"]) for each in said["tool_calls"]], text, tokens)


class Responses(Api):
    longest = 32_000

    def answer(self, results: list[Result]) -> list[Message]:
        return [{"type": "function_call_output", "call_id": each.call.id, "output": text_of(each)} for each in results]

    def request(self, client: Any, system: str, tools: list[Spec], history: list[Message], limit: int) -> Reply:
        answer = client.responses.create(
            model=self.model,
            instructions=system,
            input=history,
            # Strict, the default, would make every optional argument a required one.
            tools=[{"type": "function", **tool._asdict(), "strict": False} for tool in tools],
            max_output_tokens=limit,
            store=False,
        ).to_dict(exclude_none=True, warnings=False)
        items, tokens = answer.get("output", []), tokens_of(answer, "input_tokens", "output_tokens")
        if error := answer.get("error"):
            detail = one_line(f"{error.get('code')}: {error.get('message')}")
            return Reply(stop=cause_of(error.get("code"), detail), transient=True, detail=detail, tokens=tokens)
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        refusal = " ".join(part["refusal"] for part in parts if part["type"] == "refusal")
        reason = answer.get("incomplete_details", {}).get("reason")
        if refusal or reason == "content_filter":
            return Reply(stop="refused", detail=one_line(refusal or reason), tokens=tokens)
        text = "\n".join(part["text"] for part in parts if part["type"] == "output_text")
        if answer.get("status") == "incomplete":
            return Reply(stop="cut", text=text, tokens=tokens)
        while items and items[-1]["type"] == "reasoning":  # taken back only with the item that it led to
            items.pop()
        calls = [(item["call_id"], item) for item in items if item["type"] == "function_call"]
        return with_calls(items, calls, text, tokens)


def text_of(result: Result) -> str:
    """A tool's result as text, with `Error:` before a failure, since neither API has a mark for one."""
    return "Error: " * result.is_error + result.text


def with_calls(messages: list[Message], functions: list[tuple[str, Message]], text: str, tokens: Tokens) -> Reply:
    try:
        calls = [ToolCall(id=id, name=each["name"], arguments=json.loads(each["arguments"])) for id, each in functions]
    except (ValueError, TypeError) as error:
        return Reply(stop="garbled", detail=one_line(f"A tool call is not JSON: {error}"), tokens=tokens)
    return Reply(stop="done", messages=tuple(messages), text=text, calls=tuple(calls), tokens=tokens)


def tokens_of(answer: Message, read: str, written: str) -> Tokens:
    usage = answer.get("usage") or {}
    details = usage.get(f"{read}_details") or {}
    return Tokens(
        input=usage.get(read) or 0,
        output=usage.get(written) or 0,
        cache_read=details.get("cached_tokens") or 0,
        cache_write=details.get("cache_write_tokens") or 0,
    )


def cause_of(code: str | None, detail: str) -> Any:
    if REFUSED.search(code or ""):
        return "refused"
    return "full" if FULL.search(detail) else "garbled" if GARBLED.search(detail) else "failed"


def failure(error: openai.APIError) -> Reply:
    if not isinstance(error, openai.APIStatusError):
        advice = "Check OPENAI_BASE_URL, and that the server is running"
        return Reply(stop="failed", transient=True, detail=f"{endpoint.host()}: {error.message} {advice}")
    status, body = error.status_code, error.body
    said = one_line(str(body.get("message", body) if isinstance(body, dict) else body))
    detail = f"{error.code or status}: {said}"
    if status == 401:  # its message quotes the key
        return Reply(stop="failed", detail=f"{endpoint.host()} does not accept the key. Check OPENAI_API_KEY")
    if status == 404:
        return Reply(stop="failed", detail=f"{detail} Check the model's name, and that OPENAI_BASE_URL ends in /v1")
    if error.code == "insufficient_quota":
        return Reply(stop="failed", detail="The OpenAI account has no credit left. Add some under its billing")
    stop: Any = "full" if status == 413 else cause_of(error.code, detail) if status in (400, 403, 500) else "failed"
    return Reply(stop=stop, transient=is_transient(status), detail=detail)


def not_understood() -> str:
    return f"What {endpoint.host()} sent is not a whole answer of OpenAI's API. Check OPENAI_BASE_URL"

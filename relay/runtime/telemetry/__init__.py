"""OpenTelemetry spans and metrics, off unless an `OTEL_*` variable says where to send them.

A trace's id comes from its run's, so every process joins it with nothing passed but the log. Only names, ids and
numbers are sent: no prompt, output, command or error message.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from relay.chain import sha256
from relay.records import Call
from relay.state import State

if TYPE_CHECKING:
    from opentelemetry.trace import Span as Recorder

    from relay.runtime.telemetry.exporters import Exporter

Attributes = Mapping[str, str | int | float | bool | tuple[str, ...]]


class Span:
    def __init__(self, recorder: "Recorder | None" = None) -> None:
        self.recorder = recorder

    def set(self, attributes: Attributes) -> None:
        if self.recorder:
            self.recorder.set_attributes(attributes)

    def fail(self, kind: str) -> None:
        if self.recorder:
            from opentelemetry.trace import StatusCode

            self.recorder.set_attribute("error.type", kind)
            self.recorder.set_status(StatusCode.ERROR)


OFF = nullcontext(Span())


def is_wanted(signal: str) -> bool:
    named = os.environ.get(f"OTEL_{signal}_EXPORTER", "").strip().lower()
    endpoint = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{each}ENDPOINT") for each in ("", f"{signal}_"))
    return os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true" and named != "none" and bool(named or endpoint)


@cache
def exporter() -> "Exporter | None":
    if not (is_wanted("TRACES") or is_wanted("METRICS")):
        return None
    from relay.runtime.telemetry.exporters import Exporter

    return Exporter(traces=is_wanted("TRACES"), metrics=is_wanted("METRICS"))


@lru_cache(1024)
def ids(run: str, handoff: str = "") -> tuple[int, int]:
    """The run's trace; and its root span, or the span that sent the handoff."""
    return int(sha256(run.encode())[:32], 16), int(sha256(f"{run} {handoff}".encode())[:16], 16)


def traceparent(run: str) -> str:
    """For an event: the span in which it was appended."""
    trace, root = ids(run)
    current = on.current(trace) if (on := exporter()) else None
    return f"00-{trace:032x}-{current or root:016x}-{'01' if current else '00'}"


def span(name: str, attributes: Attributes, kind: str = "INTERNAL") -> AbstractContextManager[Span]:
    """A span inside the current turn's."""
    return on.span(name, attributes, kind) if (on := exporter()) else OFF


def messaging(state: State, key: str, operation: str, system: str) -> tuple[str, Attributes]:
    subject = f"relay.turn.{state.queue(state.open[key].handoff)}"
    return f"{operation} {subject}", {
        "messaging.system": system,
        "messaging.destination.name": subject,
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
    }


def message(state: State, key: str) -> Attributes:
    return {"messaging.message.conversation_id": state.run, "messaging.message.id": key}


def sending(state: State, key: str, again: bool) -> AbstractContextManager[Span]:
    if not (on := exporter()):
        return OFF
    name, attributes = messaging(state, key, "send", on.system)
    root = ids(state.run)
    # A baton that is offered again has a span of its own; the turn links to the first.
    first = None if again else ids(state.run, key)
    return on.span(
        name, {**attributes, **message(state, key)}, "PRODUCER", None if on.current(root[0]) else root, first
    )


def turn(state: State, key: str) -> AbstractContextManager[Span]:
    return timed_turn(on, state, key) if (on := exporter()) else OFF


@contextmanager
def timed_turn(on: "Exporter", state: State, key: str) -> Iterator[Span]:
    name, attributes = messaging(state, key, "process", on.system)
    handoff, began = state.open[key].handoff, time.monotonic()
    attributes = {**attributes, "relay.role": handoff.to, "relay.step": handoff.step}
    try:
        with on.span(
            name, {**attributes, **message(state, key)}, "CONSUMER", ids(state.run), link=ids(state.run, key)
        ) as span:
            yield span
    finally:
        on.turn_time.record(time.monotonic() - began, attributes)


def end_run(state: State) -> None:
    """Sends the root span, from whichever process sees the run stop. A run that is taken up again keeps its first."""
    if (on := exporter()) and state.began and not state.changes:
        attributes = {"relay.run": state.run, "relay.status": state.status}
        with on.span("run", attributes, "INTERNAL", own=ids(state.run), root=True, since=state.began):
            pass


def chat_names(vendor: str, model: str) -> Attributes:
    provider = {"google": "gcp.gemini"}.get(vendor, vendor)
    return {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": model}


def spent(span: Span, names: Attributes, call: Call, seconds: float) -> None:
    if not (on := exporter()):
        return
    span.set(
        {
            "gen_ai.conversation.id": call.conversation,
            "gen_ai.response.finish_reasons": (call.stop,),
            "gen_ai.usage.input_tokens": call.tokens.input,
            "gen_ai.usage.output_tokens": call.tokens.output,
            "gen_ai.usage.cache_read.input_tokens": call.tokens.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": call.tokens.cache_write,
        }
    )
    if call.stop == "failed":
        span.fail("unreachable")
    names = {**names, "relay.role": call.role}
    on.call_time.record(seconds, names)
    for kind, number in (("input", call.tokens.input), ("output", call.tokens.output)):
        on.tokens.record(number, {**names, "gen_ai.token.type": kind})
    if call.cost_usd is not None:
        on.cost.add(call.cost_usd, names)


def watch(system: str, waiting: Callable[[], dict[str, int]]) -> None:
    """Name the store, and say how its waiting batons are counted."""
    if on := exporter():
        on.system, on.waiting = system, waiting

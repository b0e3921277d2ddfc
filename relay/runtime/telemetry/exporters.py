"""Sends spans and metrics with OpenTelemetry's SDK. Its providers are not global, so no library can add prompts."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision

from relay.errors import BadInput, RelayError
from relay.runtime.telemetry import Attributes, Span

Ids = tuple[int, int]
CHOSEN: ContextVar[Ids | None] = ContextVar("ids", default=None)
SECONDS = [0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 24 * 3600]


class ChosenIds(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return chosen[0] if (chosen := CHOSEN.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return chosen[1] if (chosen := CHOSEN.get()) else super().generate_span_id()


def sender(signal: str) -> Any:
    name = os.environ.get(f"OTEL_{signal}_EXPORTER", "").strip().lower() or "otlp"
    protocol = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if name == "otlp":
        name = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    for point in entry_points(group=f"opentelemetry_{signal.lower()}_exporter", name=name):
        return point.load()()
    raise BadInput(f"OpenTelemetry's exporter {name} is not installed. Install it, or use OTLP over http/protobuf.")


class Exporter:
    def __init__(self, traces: bool, metrics: bool) -> None:
        self.system = "relay"
        self.waiting: Callable[[], dict[str, int]] = dict
        self.queues: set[str] = set()
        resource = Resource.create({"service.version": version("reprorelay")})
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "reprorelay"}))
        self.provider = TracerProvider(resource=resource, id_generator=ChosenIds())
        if traces:
            self.provider.add_span_processor(BatchSpanProcessor(sender("TRACES")))
        self.tracer = self.provider.get_tracer("reprorelay")
        self.meters = MeterProvider([PeriodicExportingMetricReader(sender("METRICS"))] if metrics else [], resource)
        meter = self.meters.get_meter("reprorelay")
        self.turn_time = meter.create_histogram(
            "messaging.process.duration", "s", explicit_bucket_boundaries_advisory=SECONDS
        )
        self.call_time = meter.create_histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=SECONDS
        )
        self.tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=[4**n for n in range(11)]
        )
        self.cost = meter.create_counter("relay.model.cost", "{USD}")
        meter.create_observable_gauge("relay.batons.waiting", [self.count_batons], "{baton}")

    def count_batons(self, options: CallbackOptions) -> Iterator[Observation]:
        with suppress(RelayError):
            counts = self.waiting()
            self.queues |= counts.keys()  # a queue that has emptied must say so
            for queue in self.queues:
                yield Observation(counts.get(queue, 0), {"messaging.destination.name": f"relay.turn.{queue}"})

    def current(self, trace_id: int) -> int | None:
        now = trace.get_current_span().get_span_context()
        return now.span_id if now.trace_id == trace_id else None

    def remote(self, ids: Ids) -> trace.SpanContext:
        """The sampler goes by the trace's id, so each process decides as the root's will."""
        sampled = self.provider.sampler.should_sample(Context(), ids[0], "run").decision == Decision.RECORD_AND_SAMPLE
        return trace.SpanContext(*ids, is_remote=True, trace_flags=trace.TraceFlags(int(sampled)))

    @contextmanager
    def span(
        self,
        name: str,
        attributes: Attributes,
        kind: str,
        parent: Ids | None = None,
        own: Ids | None = None,
        link: Ids | None = None,
        root: bool = False,
        since: datetime | None = None,
    ) -> Iterator[Span]:
        context = trace.set_span_in_context(trace.NonRecordingSpan(self.remote(parent))) if parent else None
        links, start = [trace.Link(self.remote(link))] if link else [], int(since.timestamp() * 1e9) if since else None
        token = CHOSEN.set(own)
        recorder = self.tracer.start_span(
            name, Context() if root else context, trace.SpanKind[kind], attributes, links, start
        )
        CHOSEN.reset(token)
        # An exception's message may quote anything, so only its type is kept.
        with trace.use_span(recorder, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield (span := Span(recorder))
            except Exception as error:
                span.fail(type(error).__name__)
                raise

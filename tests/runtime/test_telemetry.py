"""Spans and metrics as they arrive over OTLP/HTTP, decoded with OpenTelemetry's own protobuf definitions."""

import subprocess
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import CLAUDE, CRASHING, TASK, wait_for
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from standins import call


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        server.raw += body
        if self.path == "/v1/traces":
            for each in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.spans += [
                    (attributes(each.resource), span) for scope in each.scope_spans for span in scope.spans
                ]
        else:
            for each in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                server.metrics += [metric for scope in each.scope_metrics for metric in scope.metrics]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def attributes(owner):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes}


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.raw, server.spans, server.metrics = b"", [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_trace_across_processes_with_no_prompt_or_secret(relay, nats, vendor, receiver):
    vendor.script["repair"] = [
        [call("edit", path="run.py", old="rwos", new="rows")],
        [call("finish", kind="run", reason="A private remark.")],
    ]
    relay.env |= {"RELAY_NATS_URL": nats.url, "OTEL_METRIC_EXPORT_INTERVAL": "200"}
    relay.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{receiver.server_port}"
    run = relay.json(
        "run", *relay.arguments(CRASHING, TASK), "--repeats", 1, "--model", f"repairer={CLAUDE}", "--detach"
    )["run"]

    def points(name):
        found = [metric for metric in receiver.metrics if metric.name == name]
        return [point for metric in found for point in getattr(metric, metric.WhichOneof("data")).data_points]

    others = ["intake", "planner", "builder", "repairer", "reviewer", "auditor", "distiller", "packager"]
    with relay.start("bot", *others, stderr=subprocess.DEVNULL) as first:
        queue = {"messaging.destination.name": "relay.turn.runner"}
        wait_for(
            lambda: any(each.as_int == 1 and attributes(each) == queue for each in points("relay.batons.waiting")), 300
        )
        relay.env["OTEL_SERVICE_NAME"] = "lab-runner"
        with relay.start("bot", "runner", stderr=subprocess.DEVNULL) as second:
            report = relay.json("resume", run)
            first.terminate()
            second.terminate()
    assert report["tasks"][0]["verdict"] == "reproduced"

    spans, events = {span.span_id.hex(): span for _, span in receiver.spans}, relay.events(run)
    assert {span.trace_id.hex() for span in spans.values()} == {event["traceparent"].split("-")[1] for event in events}
    assert {resource["service.name"] for resource, _ in receiver.spans} == {"reprorelay", "lab-runner"}
    assert [span.name for span in spans.values() if span.parent_span_id.hex() not in spans] == ["run"]
    assert all(event["traceparent"].split("-")[2] in spans for event in events)
    turns = [span for span in spans.values() if span.name.startswith("process relay.turn.")]
    assert len(turns) == sum("worker" in event["data"] for event in events)
    assert all(spans[turn.links[0].span_id.hex()].name == turn.name.replace("process", "send") for turn in turns)
    assert attributes(turns[0])["messaging.system"] == "nats"
    names = Counter(span.name for span in spans.values())
    assert (names[f"chat {CLAUDE}"], names["execute_tool edit"], names["execute scored"]) == (2, 1, 1)
    assert names["build environment"] > 0

    chats = [attributes(span) for span in spans.values() if span.name.startswith("chat")]
    assert sum(each["gen_ai.usage.input_tokens"] for each in chats) == report["cost_by_bot"]["repairer"]["input_tokens"]
    assert points("relay.model.cost")[-1].as_double == pytest.approx(report["cost_usd"], abs=1e-6)
    assert points("messaging.process.duration") and points("gen_ai.client.token.usage")
    for private in ("rwos", "private remark", "points.csv", vendor.env["ANTHROPIC_API_KEY"]):
        assert private.encode() not in receiver.raw


@pytest.mark.parametrize(
    "env", [{}, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_SDK_DISABLED": "true"}]
)
def test_it_is_off_unless_asked_for(relay, env):
    program = "import sys; from relay.client import Client; Client(); print('opentelemetry' in sys.modules)"
    relay.env |= env
    assert relay(program=["-c", program]).stdout == "False\n"

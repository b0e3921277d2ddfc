"""Generates `schemas/`, the wire contract for bots in any language: `make schemas`."""

import json
import sys
from pathlib import Path
from typing import Any

from relay.events import PAYLOADS, Event
from relay.report import Report
from relay.runtime.worker import Presence

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def channel(address: str, description: str, messages: dict[str, Any]) -> dict[str, Any]:
    parameter = address[address.index("{") + 1 : -1]
    return {"address": address, "description": description, "parameters": {parameter: {}}, "messages": messages}


def plain(description: str) -> dict[str, Any]:
    return {"contentType": "text/plain", "payload": {"type": "string", "description": description}}


def asyncapi() -> dict[str, Any]:
    events = {
        name: {
            "contentType": "application/cloudevents+json",
            "summary": f"Appended by {f'the {payload.owner}' if payload.owner else 'the role that the turn is for'}.",
            "payload": {
                "allOf": [
                    {"$ref": "event.json"},
                    {"properties": {"type": {"const": name}, "data": {"$ref": f"events/{name}.json"}}},
                ]
            },
        }
        for name, payload in PAYLOADS.items()
    }
    channels = {
        "log": channel(
            "relay.run.{run}",
            "Stream RELAY_LOG. Append with the headers Nats-Expected-Last-Subject-Sequence, Relay-Number (the event's "
            "seq) and Relay-Sha256 (its hash). Only the first message with a number counts, so in a cluster read back "
            "who won. An empty body means that the event is the object of its hash in the bucket relay-blobs.",
            events,
        ),
        "batons": channel(
            "relay.turn.{role}",
            "Work queue RELAY_TURNS, with one durable consumer named after each role. A turn that needs a GPU goes "
            "to the role's name with -gpu after it.",
            {"baton": plain("The run's id, a space, and the handoff as <event number>.<position>.")},
        ),
        "alive": channel(
            "relay.alive.{claim}",
            "A worker answers requests here for as long as it holds the claim with this event id.",
            {"ping": plain("Empty.")},
        ),
        "workers": {
            "address": "relay.workers",
            "description": "Each worker answers requests here with what it serves and has.",
            "messages": {"presence": {"contentType": "application/json", "payload": Presence.model_json_schema()}},
        },
        "progress": channel("relay.progress.{run}", "Not stored.", {"line": plain("The latest line of output.")}),
    }
    operations = {
        f"{action}-{name}": {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
        for name in channels
        for action in ("send", "receive")
    }
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "ReproRelay", "version": "1"},
        "channels": channels,
        "operations": operations,
    }


def generate() -> dict[str, str]:
    documents = {
        "asyncapi.json": asyncapi(),
        "event.json": DIALECT | Event.model_json_schema(),
        "report.json": DIALECT | Report.model_json_schema(mode="serialization"),
    } | {f"events/{name}.json": DIALECT | payload.model_json_schema() for name, payload in PAYLOADS.items()}
    return {path: json.dumps(document, indent=1, sort_keys=True) + "\n" for path, document in documents.items()}


if __name__ == "__main__":
    for path, text in generate().items():
        target = Path(sys.argv[1], path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text)

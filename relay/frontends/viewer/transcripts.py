"""A call's transcript as a list of who said what, for any vendor's messages."""

import json
from collections.abc import Iterator
from typing import Any


def texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        yield from (text for item in value for text in texts(item))
    elif isinstance(value, dict):
        yield from texts(value.get("content") or value.get("result") or value.get("output") or value.get("text"))


def exchanges(transcript: dict[str, Any]) -> list[tuple[str, str]]:
    reply = transcript["reply"]
    found = [
        ("prompt", transcript.get("system", "")),
        *(("sent", text) for text in texts(transcript["sent"])),
        ("model", reply["text"]),
    ]
    found += [
        ("tool call", f"{call['name']} {json.dumps(call['arguments'], indent=1, ensure_ascii=False)}")
        for call in reply["calls"]
    ]
    return [(who, text) for who, text in found if text]

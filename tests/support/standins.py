"""Stand-ins for the APIs of Anthropic, Gemini and OpenAI, on loopback, behind the real SDKs.

They refuse what the vendors document as errors. What they answer comes from a script: for each job, a list of replies.
A reply is a list of `call(...)`s, some text, a `Fault` or an `Error`.
"""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

# A tool that only that job has.
JOBS = {
    "add_task": "paper",
    "cannot_plan": "plan",
    "value_is_at": "read",
    "install": "environment",
    "edit": "repair",
    "send_back": "review plan",
    "note_concern": "review runs",
    "note_mistake": "review package",
    "explain": "explain",
    "accuse": "find",
    "decide": "decide",
    "hand_in": "attempt",
}


def call(tool, /, **arguments):
    return tool, arguments


class Fault(NamedTuple):
    kind: str


class Error(NamedTuple):
    """An HTTP error with this very body."""

    status: int
    body: dict


class Seen(NamedTuple):
    job: str
    model: str
    text: str
    """All that the request holds."""
    results: list


IDLE = {
    "explain": [call("explain", paragraphs=["The table above has the outcome."])],
    "decide": [call("decide", ruling="cannot_tell", reason="Not scripted.")],
    "repair": [call("give_up", reason="Not scripted.", next_step="Look at it.")],
    "environment": [call("give_up", reason="Not scripted.")],
}


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.seen, self.refused, self.issued, self.down = {}, [], [], {}, False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"ANTHROPIC_BASE_URL": url, "GOOGLE_GEMINI_BASE_URL": url, "RELAY_RETRY_SECONDS": "0"}
        self.env |= {"ANTHROPIC_API_KEY": "stand-in", "GEMINI_API_KEY": "stand-in"}
        self.env |= {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "stand-in"}

    def reply(self, seen):
        self.seen.append(seen)
        queue = self.script.get(seen.job)
        return Fault("down") if self.down else queue.pop(0) if queue else IDLE.get(seen.job, [call("finish")])

    def sign(self, context):
        """A signature holds only after the very history that it was made for."""
        signature = base64.b64encode(f"thought {len(self.issued)}".encode()).decode()
        self.issued[signature] = json.dumps(context, sort_keys=True)
        return signature

    def holds(self, signature, context):
        return self.issued.get(signature) == json.dumps(context, sort_keys=True)

    def results(self, job):
        return [result for seen in self.seen if seen.job == job for result in seen.results]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, body, kind="application/json"):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(content), "retry-after-ms": 1}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def error(self, status, kind, message):
        self.send(status, {"type": "error", "error": {"type": kind, "code": kind, "message": message}})

    def do_GET(self):
        if self.path != "/v1/models":
            return self.error(404, "not_found_error", "File Not Found")
        return self.send(200, {"object": "list", "data": [{"id": "qwen3:8b", "object": "model"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        vendor = {"messages": Anthropic, "completions": Chat, "responses": Responses}.get(
            self.path.split("/")[-1], Gemini
        )
        try:
            results = vendor.check(self, body)
        except AssertionError as error:
            self.server.refused.append(str(error))
            return self.error(400, "invalid_request_error", str(error))
        names = [tool.get("function", tool)["name"] for tool in body["tools"]]
        job = next(JOBS[name] for name in names if name in JOBS)
        reply = self.server.reply(Seen(job, body["model"], json.dumps(body, ensure_ascii=False), results))
        if isinstance(reply, Error):
            return self.send(*reply)
        errors = {
            "down": (503, "api_error", "Unavailable"),
            "rate limit": (429, "rate_limit_error", "Slow down"),
            "bad key": (401, "authentication_error", "Invalid key"),
            "too long": (400, "invalid_request_error", vendor.TOO_LONG),
        }
        if isinstance(reply, Fault) and reply.kind in errors:
            return self.error(*errors[reply.kind])
        fault, text = reply.kind if isinstance(reply, Fault) else None, reply if isinstance(reply, str) else ""
        calls = (
            [call("finish")] if fault in ("cut", "garbled", "bad json") else reply if isinstance(reply, list) else []
        )
        return vendor.answer(
            self, body, [(f"c{len(self.server.seen)}-{i}", *each) for i, each in enumerate(calls)], text, fault
        )


def check_schemas(schemas):
    assert not re.search(r'"(nullable|\$ref|\$defs)"', json.dumps(schemas)), "unsupported keyword in a schema"


class Anthropic:
    TOO_LONG = "prompt is too long: 1000001 tokens > 1000000 maximum"

    @staticmethod
    def check(handler, body):
        messages = body["messages"]
        assert "stand-in" in str(handler.headers) and body["max_tokens"] and body["cache_control"]
        assert not {"temperature", "top_p", "top_k", "thinking", "tool_choice"} & set(body), "parameter not supported"
        check_schemas([tool["input_schema"] for tool in body["tools"]])
        assert messages[0]["role"] == "user" and all(each["content"] for each in messages), "empty content"
        for index, message in enumerate(messages):
            if message["role"] == "assistant":
                assert message["content"][-1]["type"] != "thinking", "the final block cannot be `thinking`"
                thought = message["content"][0]
                context = [body["system"], body["tools"], messages[:index]]
                assert thought.get("thinking") == "" and handler.server.holds(thought["signature"], context), (
                    "history changed"
                )
                used = [block["id"] for block in message["content"] if block["type"] == "tool_use"]
                after = messages[index + 1]["content"] if used else []
                assert [block["tool_use_id"] for block in after] == used, "tool_use without tool_result"
                assert index + 1 < len(messages) or message["content"][-1].get("text") == "(paused)", "no prefill"
        last = messages[-1]["content"]
        return [block["content"] for block in last if block["type"] == "tool_result"] if isinstance(last, list) else []

    @staticmethod
    def answer(handler, body, calls, text, fault):
        text = "(paused)" if fault == "paused" else text
        signature = handler.server.sign([body["system"], body["tools"], body["messages"]])
        blocks = [
            ({"type": "thinking", "thinking": "", "signature": ""}, {"type": "signature_delta", "signature": signature})
        ]
        if fault == "cut thinking":  # before its signature
            blocks = [(blocks[0][0], {"type": "thinking_delta", "thinking": ""})]
        blocks += [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})] * bool(text)
        for id, name, arguments in calls:
            delta = {"type": "input_json_delta", "partial_json": "{]" if fault == "bad json" else json.dumps(arguments)}
            blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, delta))
        cached = 800 * (len(body["messages"]) > 1)
        usage = {"input_tokens": 1000 - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
        message = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [],
            "usage": usage,
        }
        events = [("message_start", {"message": message})]
        for index, (block, delta) in enumerate(blocks):
            events += [("content_block_start", {"index": index, "content_block": block})]
            events += [
                ("content_block_delta", {"index": index, "delta": delta}),
                ("content_block_stop", {"index": index}),
            ]
        stops = {
            "paused": "pause_turn",
            "cut": "max_tokens",
            "cut thinking": "max_tokens",
            "refused": "refusal",
            "garbled": "schema_enforcement_failed",
        }
        stop = (stops | {"full": "model_context_window_exceeded"}).get(fault, "tool_use" if calls else "end_turn")
        details = {"type": "refusal", "category": "frontier_llm"} if fault == "refused" else None
        if fault == "overloaded":
            events += [("error", {"error": {"type": "overloaded_error", "message": "Overloaded"}})]
        elif fault != "truncated":
            delta = {"stop_reason": stop, "stop_details": details}
            events += [("message_delta", {"delta": delta, "usage": {"output_tokens": 100}}), ("message_stop", {})]
        stream = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events)
        handler.send(200, stream, "text/event-stream")


class Gemini:
    TOO_LONG = "The input token count exceeds the maximum number of tokens allowed."

    @staticmethod
    def check(handler, body):
        steps = body["input"]
        assert handler.headers["x-goog-api-key"] and body["store"] is False, "must not be stored"
        check_schemas([tool["parameters"] for tool in body["tools"]])
        for index, step in enumerate(steps):
            if step["type"] == "thought":
                assert handler.server.holds(step["signature"], [body["system_instruction"], steps[:index]]), (
                    "history changed"
                )
            if step["type"] == "function_call":
                assert steps[index - 1]["type"] in ("thought", "function_call"), "missing thought signature"
                assert (step["id"], step["name"]) in (
                    (each.get("call_id"), each.get("name")) for each in steps[index + 1 :]
                )
        last = max((index for index, step in enumerate(steps) if step["type"] == "thought"), default=0)
        return [step["result"] for step in steps[last:] if step["type"] == "function_result"]

    @staticmethod
    def answer(handler, body, calls, text, fault):
        steps = [{"type": "thought", "signature": handler.server.sign([body["system_instruction"], body["input"]])}]
        steps += [{"type": "model_output", "content": [{"type": "text", "text": text}]}] * bool(text)
        steps += [
            {"type": "function_call", "id": id, "name": name, "arguments": arguments} for id, name, arguments in calls
        ]
        codes = {"refused": "SAFETY", "garbled": "MALFORMED_FUNCTION_CALL", "overloaded": "UNAVAILABLE"}
        codes |= {"bad json": "MALFORMED_FUNCTION_CALL", "full": "context window exceeded"}
        status = {"cut": "incomplete", "cut thinking": "incomplete", "paused": "requires_continuation"}.get(
            fault, "requires_action" if calls else "completed"
        )
        usage = {"total_input_tokens": 1000, "total_output_tokens": 60, "total_thought_tokens": 40}
        answer = {
            "id": "i",
            "status": status,
            "steps": steps,
            "usage": usage | {"total_cached_tokens": 800 * (len(body["input"]) > 1)},
        }
        answer |= {"status": "failed", "errors": [{"code": codes[fault], "message": "No."}]} if fault in codes else {}
        handler.send(200, json.dumps(answer)[:40] if fault == "truncated" else answer)


class Chat:
    """Chat Completions, as strict as llama.cpp and vLLM are with a template that wants the roles to take turns."""

    TOO_LONG = "This model's maximum context length is 32768 tokens."

    @staticmethod
    def check(handler, body):
        messages = body["messages"]
        check_schemas([tool["function"]["parameters"] for tool in body["tools"]])
        assert [each["role"] for each in messages[:2]] == ["system", "user"] and messages[-1]["role"] != "assistant"
        for index, message in enumerate(messages[1:], 1):
            assert message["role"] == "tool" or message["role"] != messages[index - 1]["role"], "roles must alternate"
            calls = message.get("tool_calls", [])
            assert message["content"] or calls, "empty content"
            assert all(each["function"]["arguments"].endswith("}") for each in calls), "arguments are not JSON"
            after = messages[index + 1 : index + 1 + len(calls)]
            assert [each.get("tool_call_id") for each in after] == [each["id"] for each in calls], "unanswered call"
        last = max(index for index, each in enumerate(messages) if each["role"] != "tool")
        return [each["content"] for each in messages[last + 1 :]]

    @staticmethod
    def answer(handler, body, calls, text, fault):
        if fault == "overloaded":
            return handler.error(503, "unavailable_error", "Loading model")
        message = {"role": "assistant", "content": text or None, "refusal": "No." if fault == "refused" else None}
        message["tool_calls"] = [
            {
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": '{"a' if fault else json.dumps(given)},
            }
            for id, name, given in calls
        ]
        reason = "length" if fault in ("cut", "cut thinking", "full") else "tool_calls" if calls else "stop"
        usage = {"prompt_tokens": 1000, "completion_tokens": 100}
        usage["prompt_tokens_details"] = {"cached_tokens": 800 * (len(body["messages"]) > 2)}
        answer = {"id": "c", "choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}
        return handler.send(200, json.dumps(answer)[:40] if fault == "truncated" else answer)


class Responses:
    TOO_LONG = "Your input exceeds the context window of this model."

    @staticmethod
    def check(handler, body):
        items = body["input"]
        assert body["store"] is False and body["max_output_tokens"], "must not be stored"
        assert all(tool["strict"] is False for tool in body["tools"]), "a strict schema must require every property"
        kinds = [item.get("type", "user") for item in items]
        for index, item in enumerate(items):
            if kinds[index] == "reasoning":
                assert handler.server.holds(item["encrypted_content"], items[:index]), "history changed"
                assert kinds[index + 1] in ("message", "function_call"), "reasoning without its following item"
            if kinds[index] == "function_call":
                assert kinds[index - 1] in ("reasoning", "message", "function_call"), "call without its reasoning"
                assert item["call_id"] in (each.get("call_id") for each in items[index + 1 :]), "no tool output"
        last = max(index for index, kind in enumerate(kinds) if kind != "function_call_output")
        return [item["output"] for item in items[last + 1 :]]

    @staticmethod
    def answer(handler, body, calls, text, fault):
        part = {"type": "refusal", "refusal": "No."} if fault == "refused" else {"type": "output_text", "text": text}
        items = [
            {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": handler.server.sign(body["input"])}
        ]
        items += [{"type": "message", "id": "m", "role": "assistant", "content": [part]}] * bool(
            text or fault == "refused"
        )
        items += [
            {"type": "function_call", "call_id": id, "name": name, "arguments": '{"a' if fault else json.dumps(given)}
            for id, name, given in calls
        ]
        usage = {"input_tokens": 1000, "output_tokens": 100}
        usage["input_tokens_details"] = {"cached_tokens": 800 * (len(body["input"]) > 1)}
        answer = {"id": "r", "status": "completed", "output": items, "usage": usage, "error": None}
        if fault in ("cut", "cut thinking"):
            answer |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if code := {"overloaded": "server_error", "full": "context_length_exceeded"}.get(fault):
            answer |= {"status": "failed", "error": {"code": code, "message": "No."}}
        handler.send(200, json.dumps(answer)[:40] if fault == "truncated" else answer)

"""What is particular to each vendor's API, through its real SDK and the tool loop, with no run around them."""

import json
from types import SimpleNamespace

import pytest
from helpers import CLAUDE, CRASHING, GEMINI, LOCAL, TASK
from standins import Error, Fault, call

from relay.blobs import Blobs
from relay.errors import BadInput
from relay.frontends.cli.doctor import models
from relay.models import open_provider
from relay.models.base import check_key
from relay.models.conversation import NoAnswer, converse
from relay.models.prices import price
from relay.models.tools import Done
from relay.records import Options, Tokens
from relay.settings import Settings

GPT = "openai/gpt-6.2-sol"
EDIT, FINISH = [call("edit", path="a"), call("edit", path="b")], [call("finish")]


def edit(path: str) -> str:
    """Edits a file."""
    return f"Edited {path}."


def finish() -> Done[str]:
    """Ends the job."""
    return Done("finished")


class Talk:
    """As much of a turn as a conversation uses."""

    def __init__(self, folder, vendor):
        self.waits = []
        self.blobs, self.vendor, self.stop, self.calls = (
            Blobs(folder),
            vendor,
            SimpleNamespace(wait=self.waits.append),
            [],
        )
        self.handoff, self.say, self.record = SimpleNamespace(to="repairer"), len, lambda event: None

    def __call__(self, model, *replies, **options):
        self.vendor.script["repair"], self.settings = list(replies), Settings()
        request = SimpleNamespace(options=Options(models={"default": model}, **options))
        self.state = SimpleNamespace(request=request, code=None, environment=None, calls=[])
        return converse(self, "repair", "You mend code.", "Mend it.", [edit, finish])


@pytest.fixture
def talk(tmp_path, vendor):
    return Talk(tmp_path, vendor)


@pytest.fixture(params=["chat", "responses"])
def api(request, monkeypatch):
    monkeypatch.setenv("RELAY_OPENAI_API", request.param)


def test_a_local_model_mends_a_study_with_no_key_and_no_budget(study, vendor, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    mend = [call("edit", path="run.py", old="rwos", new="rows"), call("finish", reason="A misspelt name.")]
    vendor.script["repair"] = [[call("read_file", path="run.py")], mend]
    (task,) = study.run(CRASHING, TASK, models={"repairer": LOCAL}, budget_usd=0.001)
    assert (task.verdict, study.report.cost_usd, vendor.seen[0].model) == ("reproduced", 0, "qwen3:8b")
    assert "rwos" in vendor.results("repair")[0] and "max_completion_tokens" not in vendor.seen[0].text


def test_openai_is_paid_by_the_token(talk, vendor, api):
    assert talk(GPT, [*EDIT, call("rm")], FINISH) == "finished"
    assert vendor.results("repair")[:2] == ["Edited a.", "Edited b."]
    assert vendor.results("repair")[2].startswith("Error: There is no tool rm.")
    first, second = talk.calls
    assert second.tokens == Tokens(input=1000, output=100, cache_read=800)
    assert 0 < second.cost_usd < first.cost_usd == pytest.approx(0.003)
    assert {"max_completion_tokens", "max_output_tokens"} & set(json.loads(vendor.seen[0].text))


def test_openai_gets_over_each_fault_and_runs_no_tool_for_it(talk, api):
    faults = ("rate limit", "overloaded", "truncated", "paused", "cut", "cut thinking", "bad json", "full", "too long")
    for fault in (*map(Fault, faults), "Let me think."):
        talk.calls.clear()
        assert talk(GPT, EDIT, fault, FINISH) == "finished", fault
        assert len(talk.calls) == 3, fault


@pytest.mark.parametrize(("fault", "reason"), [("refused", "refused to answer"), ("bad key", "Check OPENAI_API_KEY")])
def test_openai_says_why_it_will_not_answer(talk, vendor, api, fault, reason):
    with pytest.raises(NoAnswer, match=reason):
        talk(GPT, Fault(fault))
    assert len(vendor.seen) == 1


@pytest.mark.parametrize(
    ("url", "name", "free", "api"),
    [
        ("", "gpt-6.2-sol", False, "Responses"),
        ("https://eu.api.openai.com/v1", "gpt-oss-20b", False, "Responses"),
        ("https://gateway.example.org/v1", "qwen3", False, "Chat"),
        ("http://localhost.example.org/v1", "qwen3", False, "Chat"),
        ("http://localhost:4000/v1", "gpt-6.2-sol", False, "Chat"),
        ("http://localhost:4000/v1", "anthropic/claude-sonnet-5-5", False, "Chat"),
        (" http://localhost:11434/v1/ ", "gpt-oss:20b", True, "Chat"),
        ("http://[::1]:8080/v1", "a.gguf", True, "Chat"),
        ("http://192.168.1.7:8000/v1", "Qwen/Qwen3-8B", True, "Chat"),
        ("http://host.docker.internal:8000/v1", "olmo2", True, "Chat"),
    ],
)
def test_the_address_says_which_api_and_whether_it_is_free(monkeypatch, url, name, free, api):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    model, tokens = f"openai/{name}", Tokens(input=10**6)
    assert (price(model, tokens, Settings()) == 0, type(open_provider(model)).__name__) == (free, api)
    assert price(model, tokens, Settings(prices={model: (2, 0, 0)})) == 2


@pytest.mark.parametrize(
    ("url", "message"),
    [("", "Set OPENAI_API_KEY"), ("localhost:8080", "Write it like http"), ("http://localhost:80a/v1", "not a web")],
)
def test_a_missing_key_or_a_bad_address_is_refused(vendor, monkeypatch, url, message):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(BadInput, match=message):
        check_key(GPT)


def test_doctor_asks_the_server_for_its_models(vendor, monkeypatch):
    assert "127.0.0.1 serves 1 model: openai/qwen3:8b (free)" in models(Settings())
    monkeypatch.setenv("OPENAI_BASE_URL", vendor.env["OPENAI_BASE_URL"].removesuffix("/v1"))
    with pytest.raises(OSError, match="ends in /v1"):
        models(Settings())
    vendor.shutdown()
    vendor.server_close()
    with pytest.raises(OSError, match="that the server is running"):
        models(Settings())


@pytest.mark.parametrize("fault", ["cut thinking", "silent"])
def test_an_answer_that_ends_in_thinking_does_not_end_the_conversation(talk, vendor, model, fault):
    assert talk(model, Fault(fault), EDIT, Fault(fault), FINISH) == "finished"
    assert ("length limit" in vendor.seen[-1].text) == (fault == "cut thinking")


def test_claude_gets_as_long_an_answer_as_the_budget_allows(talk, vendor):
    for budget in (5, 0.4, 0.2):
        talk(CLAUDE, FINISH, budget_usd=budget)
    assert [json.loads(seen.text)["max_tokens"] for seen in vendor.seen] == [64_000, 32_000, 16_000]


def google(status, name, message, *details):
    return Error(status, {"error": {"code": status, "status": name, "message": message, "details": details}})


def quota(*details, message=""):
    return google(429, "RESOURCE_EXHAUSTED", f"Over quota; check your plan and billing. {message}", *details)


@pytest.mark.parametrize("error", [quota({"retryDelay": "41.5s"}), quota(message="Please retry in 41.5s.")])
def test_gemini_is_left_alone_for_as_long_as_its_body_asks(talk, error):
    assert (talk(GEMINI, error, FINISH), talk.waits) == ("finished", [0, 41.5])


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (google(400, "INVALID_ARGUMENT", "API key not valid."), "Check GEMINI_API_KEY"),
        (google(400, "INVALID_ARGUMENT", "Blocked.", {"reason": "API_KEY_SERVICE_BLOCKED"}), "Check GEMINI_API_KEY"),
        (google(400, "FAILED_PRECONDITION", "User location is not supported."), "does not serve this region"),
        (google(400, "FAILED_PRECONDITION", "Please enable billing."), "no working billing"),
        (google(400, "INVALID_ARGUMENT", "Unknown field."), "Unknown field"),
        (quota({"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, {"retryDelay": "5s"}), "quota for today"),
        (quota({"retryDelay": "7200s"}), "Over quota"),
    ],
)
def test_gemini_names_a_fault_that_trying_again_cannot_mend(talk, vendor, error, message):
    with pytest.raises(NoAnswer, match=message) as raised:
        talk(GEMINI, error)
    assert raised.value.later and len(vendor.seen) == 1

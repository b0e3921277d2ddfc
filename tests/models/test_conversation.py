"""The tool loop through each real SDK: every way in which a call can go wrong, and what it costs."""

import json
import signal
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from helpers import CLAUDE, CRASHING, GEMINI, HONEST, LOCAL, ROOT, TASK
from standins import Fault, call

from relay.errors import BadInput
from relay.operations.handback.replies import another_model, another_try
from relay.records import Options

LOOK = [call("read_file", path="run.py"), call("list_files")]
MEND = [call("edit", path="run.py", old="rwos", new="rows"), call("finish", reason="A misspelt name.")]


def mend(study, vendor, model, *replies, **options):
    vendor.script["repair"] = list(replies)
    return study.run(CRASHING, TASK, models={"repairer": model}, **options)[0]


def test_no_model_is_called_unless_one_is_named(study, vendor):
    assert (study.run(CRASHING, TASK)[0].verdict, vendor.seen, study.report.cost_usd) == ("blocked", [], 0)


def test_each_call_is_an_event_with_its_transcript_tokens_and_cost(study, vendor, model):
    assert mend(study, vendor, model, LOOK, MEND).verdict == "reproduced"
    first, second = study.state.calls
    assert (second.tokens.input, second.tokens.cache_read, second.tokens.output) == (1000, 800, 100)
    expected = {CLAUDE: (0.003, 0.00148), GEMINI: (0.00225, 0.00111)}[model]
    assert (first.cost_usd, second.cost_usd) == pytest.approx(expected)
    assert study.report.cost_by_bot["repairer"].cost_usd == study.report.cost_usd == pytest.approx(sum(expected))
    assert "rwos" in json.dumps(json.loads(study.client.store.blobs.get(second.transcript))["sent"])
    assert not any(b"You are the repairer" in path.read_bytes() for path in study.out.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "fault",
    [
        *map(
            Fault, ("rate limit", "overloaded", "truncated", "paused", "cut", "garbled", "bad json", "full", "too long")
        ),
        "I think the name is misspelt.",
        [call("rm_rf")],
        [call("edit", path=3, surplus=True)],
    ],
    ids=str,
)
def test_the_conversation_gets_over(study, vendor, model, fault):
    assert mend(study, vendor, model, LOOK, fault, MEND).verdict == "reproduced"


@pytest.mark.parametrize(
    ("replies", "reason", "retry"),
    [
        ([Fault("refused")], "refused to answer", False),
        ([Fault("too long")], "outgrew the context window", False),
        (["Blah."] * 9, "without a valid tool call", False),
        ([LOOK] * 50, "had not finished after 40 calls", False),
        ([Fault("bad key")], "could not reach", True),
    ],
)
def test_the_run_goes_on_and_says_what_happened(study, vendor, model, replies, reason, retry):
    task = mend(study, vendor, model, *replies)
    assert (task.verdict, "NameError" in task.reason, reason in task.reason) == ("blocked", True, True)
    assert bool(study.report.notices) == retry == ("--model NAME" not in task.next_step)


def test_a_run_that_a_refusal_stopped_goes_on_with_another_model(relay, vendor):
    vendor.script["repair"] = [Fault("refused"), MEND]
    (task,) = relay.run(CRASHING, TASK, options=("--repeats", 1, "--model", f"repairer={CLAUDE}"))
    assert "refused to answer" in task["reason"] and "--model NAME" in task["next_step"]
    report = relay.json("resume", relay.report["run"], "--model", f"repairer={LOCAL}")
    assert (report["tasks"][0]["verdict"], [seen.model for seen in vendor.seen]) == ("reproduced", [CLAUDE, "qwen3:8b"])


@pytest.mark.parametrize("stop", ["done", "refused"])
def test_an_auditor_that_has_answered_cannot_be_swapped(stop):
    request = SimpleNamespace(original=None, options=Options(models={"default": CLAUDE, "repairer": GEMINI}))
    calls = [SimpleNamespace(role="auditor", model=CLAUDE, conversation="c", stop=each) for each in ("done", stop)]
    state = SimpleNamespace(run="r", request=request, calls=calls, blocks={})
    kept = {"auditor": CLAUDE} if stop == "done" else {}
    assert another_model(state, "me", {"default": LOCAL}, None).models == {"default": LOCAL} | kept
    with pytest.raises(BadInput, match="relay fork") if kept else nullcontext():
        assert another_model(state, "me", {"auditor": LOCAL}, None).models["repairer"] == GEMINI


def test_after_an_outage_resume_continues_the_conversation(study, vendor, model):
    assert mend(study, vendor, model, LOOK, *[Fault("down")] * 9).verdict == "blocked"
    assert "That step was done without a model" in study.guide()
    vendor.script["repair"], asked = [MEND], len(vendor.seen)
    study.client.change(study.id, another_try(study.state, "me", None))
    assert (study.wait()[0].verdict, study.report.notices, len(vendor.seen)) == ("reproduced", [], asked + 1)
    assert "rwos" in vendor.seen[-1].results[0]


def test_the_budget_is_checked_before_each_call(study, vendor):
    task = mend(study, vendor, CLAUDE, LOOK, MEND, budget_usd=0.1)
    assert (task.verdict, vendor.seen, "--budget-usd" in task.next_step) == ("blocked", [], True)
    study.client.change(study.id, another_try(study.state, "me", 1))
    assert study.wait()[0].verdict == "reproduced"


def test_an_unknown_price_is_unknown_until_it_is_given(relay, vendor):
    for prices, cost in (("{}", None), ('{"local-7b": [1, 10, 0]}', 0.002)):
        vendor.script["repair"], relay.env["RELAY_PRICES"], relay.out = [MEND], prices, relay.folder / f"out{cost}"
        relay.run(CRASHING, TASK, options=("--repeats", 1, "--model", "repairer=local-7b"))
        assert relay.report["cost_usd"] == cost
        assert ("cost unknown" in relay("show", relay.report["run"]).stdout) == (cost is None)


def test_a_role_may_have_the_other_vendor(relay, vendor):
    relay.run(HONEST, TASK, options=("--repeats", 1, "--model", CLAUDE, "--model", f"auditor={GEMINI}"))
    asked = {seen.job: seen.model for seen in vendor.seen}
    assert asked == dict.fromkeys(("review plan", "review runs", "explain", "review package"), CLAUDE) | {
        "find": GEMINI
    }


def test_a_crash_repeats_no_finished_call(relay, vendor):
    vendor.script["repair"] = [LOOK, [call("run", command="echo $RANDOM$RANDOM")], MEND]
    crash = {"program": [ROOT / "tests/support/crash.py"]}
    relay.env["CRASH_AFTER"] = "relay.model.called.v1"
    done = relay("run", *relay.arguments(CRASHING, TASK), "--repeats", 1, "--model", f"repairer={CLAUDE}", **crash)
    run, crashes = relay.json("runs")[0]["run"], 0
    while done.returncode == -signal.SIGKILL:
        done, crashes = relay("resume", run, **crash), crashes + 1
    assert (done.returncode, crashes, len(vendor.seen)) == (0, 3, 3)
    assert relay("replay", run, "--out", relay.out).returncode == 0
    assert len(vendor.seen) == 3


def test_a_missing_key_is_refused_before_the_run(relay, vendor):
    relay.env["GEMINI_API_KEY"] = ""
    done = relay("run", *relay.arguments(HONEST, TASK), "--model", GEMINI)
    assert (done.returncode, "Set GEMINI_API_KEY" in done.stderr, relay.json("runs")) == (2, True, [])

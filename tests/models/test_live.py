"""Against the real APIs, for `make test-live`. It spends money: at most $2 a test."""

import os

import pytest
from helpers import TASK
from studies import NO_COLLECTOR, ONE_LABEL, PAPER, WRONG_RATE

pytestmark = pytest.mark.live
MODELS = {
    "ANTHROPIC_API_KEY": "claude-sonnet-5-6",
    "GEMINI_API_KEY": "gemini-4-hydrogen",
    "OPENAI_API_KEY": "openai/gpt-6.2-sol",
}


@pytest.mark.parametrize("key", MODELS)
@pytest.mark.parametrize(
    ("files", "paper"),
    [(ONE_LABEL, None), (NO_COLLECTOR, None), (WRONG_RATE, PAPER)],
    ids=["loader", "collector", "rate"],
)
def test_a_real_model_mends_it(study, key, files, paper):
    if not os.environ.get(key):
        pytest.skip(f"{key} is not set")
    (task,) = study.run(files, TASK, paper=paper, model=MODELS[key], budget_usd=2)
    assert (task.verdict, study.report.notices) == ("reproduced", []), task.reason
    assert study.report.cost_usd > 0

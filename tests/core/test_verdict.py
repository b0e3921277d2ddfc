import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay.inputs.published import parse_published
from relay.verdict import interval, judge, student_t


@pytest.mark.parametrize(
    ("coverage", "freedom", "t"),
    [(0.95, 4, 2.7764451), (0.8, 4, 1.5332063), (0.95, 1, 12.7062047), (0.95, 9, 2.2621572)],
)
def test_student_t(coverage, freedom, t):
    assert student_t(coverage, freedom) == pytest.approx(t, abs=1e-6)


def test_the_interval_predicts_one_more_value_and_has_a_floor():
    assert interval([70, 80, 100, 85, 90]) == pytest.approx((50.9955, 119.0045), abs=1e-3)
    assert interval([81.6] * 5) == pytest.approx((80.784, 82.416))


@pytest.mark.parametrize(
    ("values", "published", "verdict"),
    [
        ([81.6] * 5, "81.5", "reproduced"),
        ([100.0], "99", "reproduced"),
        ([70, 80, 100, 85, 90], "82", "reproduced"),
        ([0.146] * 5, "0.15", "reproduced"),
        ([0] * 5, "0", "reproduced"),
        ([-2.0] * 5, "-2.01", "reproduced"),
        ([70, 80, 100], "75", "inconclusive"),
        ([10, 50, 90, 30, 70], "60", "inconclusive"),
        ([-0.062] * 5, "-0.1", "inconclusive"),
        ([0, 1, 0, 0, 2], "0", "inconclusive"),
        ([70.0], "82", "inconclusive"),
        ([1] * 5, "0", "mismatch"),
        ([90.0] * 5, "81.5", "mismatch"),
        ([80.0, 80.1, 79.9, 80.0, 80.0], "81.5", "mismatch"),
    ],
)
def test_verdicts(values, published, verdict):
    judged = judge(values, parse_published(published)[0])
    assert judged.verdict == verdict
    assert bool(judged.reason) == bool(judged.next_step) == (verdict != "reproduced")


@pytest.mark.parametrize("printed", ["82", "<0.05"])
def test_one_value_that_differs_asks_for_no_more_executions_than_settle_it(printed):
    published = parse_published(printed)[0]
    assert "`--repeats auto`, which measures it twice" in judge([70.0], published).next_step
    assert judge([70.0] * 2, published).verdict == "mismatch"


@given(st.floats(1, 100), st.floats(26, 1000))
def test_noise_never_buys_a_match(mean, noise):
    published = parse_published(f"{mean * 1.1:.4f}")[0]
    spread = published.value * noise / 100
    assert judge([mean - spread, mean, mean, mean, mean + spread], published).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("values", "published", "tolerance", "form", "verdict"),
    [
        ([529] * 2, "534", None, "number", "mismatch"),
        ([529], "534", None, "whole", "inconclusive"),
        ([529] * 2, "534", "2%", "whole", "reproduced"),
        ([529, 531], "534", None, "whole", "reproduced"),
        ([0.6819] * 2, "0.6880", "exact", "number", "mismatch"),
        ([0.6819] * 2, "0.6880", None, "number", "reproduced"),
        ([0.6819] * 2, "0.6880", "0.5%", "number", "mismatch"),
        ([0.0016] * 2, "0.002", "exact", "number", "reproduced"),
        ([70, 80, 100, 85, 90], "82", "exact", "number", "mismatch"),
        ([78.0] * 2, "81.5", "5%", "number", "reproduced"),
        ([2e-5] * 2, "<0.001", None, "number", "reproduced"),
        ([0.004] * 2, "p < .001", None, "number", "mismatch"),
        ([0.001] * 2, "<0.001", None, "number", "inconclusive"),
        ([0.001] * 2, "<0.001", None, "bound", "reproduced"),
        ([0.01] * 2, "<0.001", None, "bound", "inconclusive"),
        ([0.0005, 0.002], "<0.001", None, "number", "inconclusive"),
        ([0.995] * 2, ">0.99", None, "number", "reproduced"),
    ],
)
def test_digits_counts_and_bounds(values, published, tolerance, form, verdict):
    value = parse_published(published)[0].model_copy(update={"tolerance": tolerance})
    assert judge(values, value, form=form).verdict == verdict

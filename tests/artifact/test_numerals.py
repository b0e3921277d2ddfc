"""The one grammar of numbers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay.artifact.shipped import numerals


def read(text, comma=None):
    return [float(numerals.plain(found[0], comma)) for found in numerals.ALONE.finditer(text)]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,397,734 hours", [1397734]),
        ("1.397.734,5", [1397734.5]),
        ("margin −38.4", [-38.4]),
        ("Quote 0,815", [0.815]),
        ("2.7 × 10^−8, 1e-3, 3·10⁻²", [2.7e-8, 1e-3, 0.03]),
        ("81.5 ± 0.5", [81.5, 0.5]),
        ("0.42*** (0.05) [0.3, 0.5]", [0.42, 0.05, 0.3, 0.5]),
        ("1,2,3", [1, 2, 3]),
        ("top-1 F1 1NN v2.0.1 recall@10", []),
    ],
)
def test_each_form_is_read(text, values):
    assert read(text) == values


def test_a_comma_that_may_be_either_needs_to_be_told():
    with pytest.raises(numerals.Ambiguous, match="1344 or 1.344"):
        read("1,344")
    assert (read("1,344", "thousands"), read("1,344", "decimal")) == ([1344], [1.344])


@given(st.floats(-1e12, 1e12), st.sampled_from(["{!r}", "{:.3f}", "{:,.2f}", "{:.4e}", "{:+.1f}"]))
def test_whatever_python_prints_is_read_back(number, form):
    printed = form.format(number)
    assert read(f"loss = {printed} (test)") == [float(printed.replace(",", ""))]

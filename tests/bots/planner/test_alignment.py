"""A table is placed by its other cells, and never by chance."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bots.planner.catalogue import Catalogue
from bots.planner.fields import Observed
from bots.planner.tables.alignment import Printed, align
from bots.planner.tables.output import OutputNumbers
from relay.artifact.shipped import collect

SEEDS = st.integers(0, 10**6)


def output_of(text, file="stdout.log"):
    return OutputNumbers({"run": Observed(Catalogue({file: collect.Output(text.encode, 0)}), None, {})})


def read(table, output, digits):
    """The value at each cell's place. A table is rows of values, or a mapping from keys."""
    if not isinstance(table, dict):
        table = {(row, column, ""): value for row, values in enumerate(table) for column, value in enumerate(values)}
    found = align({key: Printed(round(value, digits), 10**-digits) for key, value in table.items()}, output.grid)
    return {key: output.numbers[numbers[0]].value for key, numbers in found.items()}


def by_key(table):
    return {(row, column, ""): value for row, values in enumerate(table) for column, value in enumerate(values)}


def drawn(chance, rows, columns, low=0.0, high=3.0, digits=4):
    return [[round(chance.uniform(low, high), digits) for _ in range(columns)] for _ in range(rows)]


def printed(table):
    return "".join(f"row_{chr(97 + at % 26)}  {'  '.join(map(str, row))}\n" for at, row in enumerate(table))


@pytest.fixture(scope="module")
def dense():
    log = drawn(random.Random(0), 500, 4, 80, 85, 1)
    return log, output_of(printed(log))


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([(2, 2), (2, 4), (1, 6), (3, 3)]))
def test_an_unrelated_table_is_not_found_in_a_dense_log(dense, seed, shape):
    assert read(drawn(random.Random(seed + 1), *shape, 80, 85, 1), dense[1], 1) == {}


@settings(max_examples=5)
@given(st.integers(0, 490))
def test_a_true_table_is_found_there(dense, start):
    table = dense[0][start : start + 3]
    found = read(table, dense[1], 1)
    assert len(found) >= 8 and found.items() <= by_key(table).items()


@settings(max_examples=25)
@given(SEEDS, st.booleans())
def test_a_cells_own_value_never_moves_it(seed, transposed):
    chance = random.Random(seed)
    table, decoys = drawn(chance, 4, 3), drawn(chance, 5, 3)
    shown = chance.sample(table, 4)
    output = output_of(printed(decoys) + printed(list(zip(*shown, strict=True)) if transposed else shown))
    key = chance.choice(list(by_key(table)))
    for wrong in (9.876, decoys[0][0], table[key[0] - 1][key[1]]):
        found = read(by_key(table) | {key: wrong}, output, 3)
        assert len(found) >= 8 and found.items() <= by_key(table).items()


def test_a_lone_number_or_three_are_never_found():
    output = output_of("a 0.123456\nb 0.654321\nc 0.918273\n")
    assert read([[0.123456]], output, 6) == read([[0.123456], [0.654321], [0.918273]], output, 6) == {}


def test_models_with_different_regressors_in_summaries_of_their_own():
    chance, text, table = random.Random(1), "", {}
    for model, names in enumerate([["const", "educ"], ["const", "urban", "educ"], ["const", "urban", "educ", "age"]]):
        text += f"Model summary\nR-squared: {(fit := round(chance.random(), 4))}\n          coef  std err      t\n"
        table[9, model, ""] = fit
        for name in names:
            value, error, t = drawn(chance, 1, 3)[0]
            text += f"{name:6} {value:7.4f} {error:8.4f} {t:7.4f}\n"
            row = ["educ", "urban", "age", "const"].index(name)
            table |= {(row, model, ""): value, (row, model, "standard error"): error}
    assert read(table | {(0, 1, ""): 7.0}, output_of(text), 3) == table


def test_a_column_that_differs_whole_is_read_only_if_no_other_can_be_meant():
    table = drawn(random.Random(2), 4, 3)
    paper = [[*row[:2], 9 + at] for at, row in enumerate(table)]
    assert read(paper, output_of(printed(table)), 3) == by_key(table)
    wider = [[*row, 5.5 + at] for at, row in enumerate(table)]
    assert read(paper, output_of(printed(wider)), 3) == by_key([row[:2] for row in table])


def test_one_row_and_empty_cells():
    row = drawn(random.Random(3), 1, 6)
    assert read([[*row[0][:2], 8.0, *row[0][3:]]], output_of(printed(row)), 3) == by_key(row)
    table = by_key(drawn(random.Random(4), 4, 4))
    del table[1, 0, ""], table[2, 3, ""]
    lines = (",".join(["x", *(str(table.get((r, c, ""), "")) for c in range(4))]) for r in range(4))
    assert read(table, output_of("\n".join(["name,a,b,c,d", *lines]), "src/out.csv"), 3) == table


def test_a_cell_with_an_exponent_is_placed():
    table = drawn(random.Random(1), 5, 3)
    table[2][1] = 4.173e-11
    assert read(table, output_of(printed(table)), 4) == by_key(table)


def test_a_csv_file_with_uncertainties_is_read():
    table = drawn(random.Random(2), 5, 3)
    text = "a,b,c\n" + "".join(",".join(f"{value}+/-0.02" for value in row) + "\n" for row in table)
    assert read(table, output_of(text, "src/table.csv"), 4) == by_key(table)

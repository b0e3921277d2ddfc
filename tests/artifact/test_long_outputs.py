"""A long output is read in pieces and catalogued without its repeats. Both must give what the whole would."""

import random
import re

import pytest
from helpers import Asked, value_in

from bots.planner import catalogue, match
from bots.planner.catalogue import Catalogue, line_filter
from bots.planner.fields import Observed
from bots.planner.tables.output import OutputNumbers
from relay.artifact.shipped import collect, numerals, streaming, windows

PARTS = [
    "acc",
    "acc: 0.5",
    "  acc:\n\n7",
    "test",
    "test acc: 1,5 %",
    "[1, 2\n3]",
    "é",
    "\x1b[1m",
    " ",
    "9",
    "*",
    "\ufeff",
]
BREAKS = ["\n", "\n", "\n", "\r\n", "\r", "\n\n\n", " "]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK", 7)
    monkeypatch.setattr(windows, "SIZE", 30)


def outputs(number):
    for chance in map(random.Random, range(number)):
        content = "".join(chance.choice(PARTS) + chance.choice(BREAKS) for _ in range(150)).encode()
        start = chance.choice([0, chance.randrange(200)])
        old, new = (streaming.plain(part) for part in (content[:start], content[start:]))
        yield collect.Output(lambda content=content: content, start), old, new


@pytest.mark.parametrize("after", [None, r"^test\s*$"])
@pytest.mark.parametrize(
    "pattern",
    [
        *(r"^ *acc:\s*(\N)", r"^ *test\b[\s*]*acc:\s*(\N)\s*%", r"^ *acc:\s*\N\s*(\N)", r"^ *acc:\s*(\N)|(9)"),
        *(r"acc\D*(\d+)", r"\[([^\]]*)\]", r"(?s)test.*acc: (\N)", r"(?:.*\n){4}(9)", r"(?:\w+\s+)+(9)"),
        *(r"\A(.*)", r"(\S*)\s*\Z", r"(?<=test\n)(.*)", r"(9)(?!\s*acc)", r"(\d*)$", r"(9)\s+\1"),
    ],
)
def test_a_pattern_finds_in_pieces_what_it_finds_in_the_whole(small_pieces, pattern, after):
    wanted = re.compile(numerals.expanded(pattern), re.MULTILINE)
    for output, old, new in outputs(6):
        flat, expected = new.replace("\r", "\n"), []
        following = (wanted.search(flat, each.end()) for each in re.finditer(after or "", flat, re.MULTILINE))
        for each in filter(None, following if after else wanted.finditer(flat)):
            begin, end = each.span(wanted.groups)
            first = end - len(flat[begin:end].lstrip())
            line, column = (old + new[:begin]).count("\n") + 1, first - flat.rfind("\n", 0, first) - 1
            expected += [collect.hit("log", line, flat[begin:end], flat[end : end + 3], column)] * (begin >= 0)
        assert list(collect.matches(pattern, after, "log", output)) == expected


def test_lines_ends_and_our_own_searches_do_not_depend_on_the_pieces(small_pieces):
    for output, old, new in outputs(20):
        assert output.text() == (text := old + new, len(old))
        assert output.lines(3, 40) == text.split("\n")[2:40] and output.lines(1, 0) == []
        assert output.ends(50) == (text[:50], text[-50:])
        assert list(windows.found_in(output.pieces(), r"acc\W{1,3}\d")) == re.findall(r"acc\W{1,3}\d", text)


def test_a_usual_pattern_never_needs_the_whole_text(small_pieces):
    sizes = [len(each.text) for each in windows.windows(["word\n"] * 2000, [numerals.expanded(r"^ *a\s*b:\s*(\N)")])]
    assert max(sizes) < 500


def test_any_of_more_hits_than_are_held_is_found(monkeypatch):
    monkeypatch.setattr(collect, "HELD", 2)
    written = {"stdout.log": collect.Output(b"a 1 b 5\na 2 b 9\na 3 b 9\na 4 b 6\na 5 b 7\n".strip, 0)}
    for how, line in (
        ({"occurrence": 1}, 1),
        ({"occurrence": -4}, 2),
        ({"occurrence": 5}, 5),
        ({"best_by": r"b (\N)"}, 2),
    ):
        assert [hit.line for hit in collect.find({"pattern": r"a (\N)"} | how, written)] == [line]


@pytest.fixture
def short_is_long(monkeypatch):
    monkeypatch.setattr(catalogue, "SHORT", 0)
    monkeypatch.setattr(line_filter, "ROUTINE", 4)


def steps(form, first=1, last=40):
    return "".join(
        form.format(n=n, x=f"{0.1 + n * 37 % 71 / 100 + n / 10**4:.4f}") + "\n" for n in range(first, last + 1)
    )


TRAINING = steps("epoch {n} train loss: {x}")
TESTING = "epoch {n} test accuracy: {x}"
AROUND = steps(TESTING, 1, 19) + "{}\n" + steps(TESTING, 21, 40)
LOGS = {
    "a closing line": (TRAINING + "test accuracy: 0.75", "test accuracy"),
    "a line in the middle": (
        TRAINING + "test accuracy: 0.75\n" + steps("epoch {n} train loss: {x}", 41, 80),
        "accuracy",
    ),
    "the last of a series": (TRAINING, "train loss"),
    "redraws": (TRAINING.replace("\n", "\r"), "train loss"),
    "one epoch": (steps(TESTING), "test accuracy at epoch 17"),
    "the best epoch": (steps(TESTING), "best test accuracy"),
    "the best by validation": (
        steps("epoch {n} val accuracy: {x} test accuracy: 0.{n}1"),
        "test accuracy at best validation",
    ),
    "an epoch under its heading": (steps("Epoch {n}\nloss: 0.3\nloss: 0.2\ntest accuracy: {x}"), "test accuracy"),
    "an epoch on another line": (steps("epoch {n} train loss: 0.3\ntest accuracy: {x}"), "test accuracy at epoch 17"),
    "a second model": (steps(TESTING, 1, 20) + steps(TESTING), "test accuracy"),
    "a second model, by fractions of an epoch": (2 * steps("loss: {x}, epoch: {n}.5"), "loss"),
    "a named setting": (steps("k={n} test accuracy: {x}"), "test accuracy with k=17"),
    "digits in a name": (
        steps("epoch {n} top1 accuracy: {x}", 1, 20)
        + "epoch 21 top5 accuracy: 0.9900\n"
        + steps("epoch {n} top1 accuracy: {x}", 22),
        "top-5 accuracy",
    ),
    "a summary in the middle": (AROUND.format("test accuracy of the baseline: 0.5"), "test accuracy of the baseline"),
}
DOUBTFUL = {
    "folds": (steps("fold {n} test accuracy: {x}"), "test accuracy"),
    "a summary that repeats a line in the middle": (steps(TESTING) + "accuracy: 0.7117", "test accuracy"),
    "the same without its quantity": (steps(TESTING) + "test: 0.7117", "test accuracy"),
    "one value but once": ("accuracy: 0.5\n" * 20 + "accuracy: 0.7\n" + "accuracy: 0.5\n" * 20, "accuracy"),
}


def outcome(log, metric):
    try:
        return value_in(log, metric)
    except Asked:
        return "asked"


@pytest.mark.parametrize("case", LOGS | DOUBTFUL)
def test_without_its_repeats_a_log_gives_the_same_value_or_a_question(request, case):
    whole = outcome(*(given := (LOGS | DOUBTFUL)[case]))
    request.getfixturevalue("short_is_long")
    assert outcome(*given) == (whole if case in LOGS else "asked")
    assert (whole == "asked") == case.startswith(("a second model", "one value but once"))


def catalogue_of(log, **rest):
    return Catalogue({"stdout.log": collect.Output(log.encode, 0)}, **rest)


def test_a_line_that_was_left_out_still_shows_its_split_to_a_typed_pattern(short_is_long):
    found = catalogue_of(TRAINING)
    (hit,) = collect.find({"pattern": r"loss: (\N)", "occurrence": 25}, found.written)
    assert len(found.readings) < 15 and 25 not in {each.line for each in found.readings}
    assert (found.at(hit).line, found.at(hit).split) == (25, "train")


def test_a_table_is_placed_only_where_no_line_is_left_out(short_is_long):
    numbers = OutputNumbers({"run": Observed(catalogue_of(TRAINING, unbroken=10), None, {})}).numbers
    assert [each.reading.line for each in numbers] == list(range(31, 41))


def test_no_label_confirms_a_value_if_part_of_a_log_is_not_searched(monkeypatch, short_is_long):
    monkeypatch.setattr(catalogue, "SEARCHED_MB", 0.001)
    monkeypatch.setattr(catalogue.logs, "SHORT", 100)
    words = "".join(f"{'ab' * size}\n" for size in range(60))
    for log in (f"accuracy: 0.9\n{words}", f"accuracy of ours: 0.9\n{words}accuracy: 0.75"):
        with pytest.raises(Asked) as raised:
            value_in(log, "accuracy")
        assert re.search("Only the last|too long", raised.value.reason)


@pytest.mark.parametrize(
    "metric", ["accuracy of logistic regression", "accuracy of forest", "accuracy, k=3", "loss of svm"]
)
def test_a_shortlist_changes_no_match(monkeypatch, metric):
    log = "logisticregression accuracy: 0.51\nforest train accuracy: 0.9\nforest accuracy: 0.52\nk=3 accuracy: 0.53\n"
    log += "k=4 accuracy: 0.54\n" + steps("svm epoch {n} loss: {x}", 1, 5) + "final loss: 0.123\n"
    with_it = outcome(log, metric)
    monkeypatch.setattr(match, "shortlist", lambda search: [])
    assert with_it == outcome(log, metric)

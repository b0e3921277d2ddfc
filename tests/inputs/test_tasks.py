import pytest

from relay.errors import BadInput
from relay.inputs.published import parse_published
from relay.inputs.tasks import parse_tasks
from relay.text import decode

CLEAN = 'id,metric,published,seeds\ncora,test accuracy,81.5 ± 0.5 %,10\nérr,"error, mean",0.250,\n'


def parsed(content, name="tasks.csv"):
    tasks, published = parse_tasks(content.encode() if isinstance(content, str) else content, name, 3)
    return tasks, {task: (each.value, each.step) for task, each in published.items()}


@pytest.mark.parametrize(
    ("text", "value", "step", "unit"),
    [
        ("81.5%", 81.5, 0.1, "%"),
        ("81,5 %", 81.5, 0.1, "%"),
        ("0.810", 0.81, 0.001, None),
        ("0,815", 0.815, 0.001, None),
        (".81", 0.81, 0.01, None),
        ("81.5% ± 0.5%", 81.5, 0.1, "%"),
        (r"$81.5 \pm 0.5$\%", 81.5, 0.1, "%"),
        ("94.35 (0.56)", 94.35, 0.01, None),
        ("−0.1", -0.1, 0.1, None),
        ("1.2e-3", 0.0012, 0.0001, None),
        ("1.2×10⁻³", 0.0012, 0.0001, None),
        ("1,234.5", 1234.5, 0.1, None),
        ("1.234,5", 1234.5, 0.1, None),
        ("12 345", 12345, 1, None),
        ("**32.5 s**", 32.5, 0.1, "s"),
    ],
)
def test_published_values(text, value, step, unit):
    published, shown = parse_published(text)
    assert (published.value, published.step, shown, published.text) == (value, pytest.approx(step), unit, text)


@pytest.mark.parametrize("text", ["1,234", "NaN", "80-82", "high", "1.2.3", "1e999", "10³", "1.2k", "3M"])
def test_unclear_published_values_are_refused(text):
    with pytest.raises(ValueError):
        parse_published(text)


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Results of the paper,,,\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        "sep=;\nID; Metric ;PUBLISHED;Seeds;Checked by\n"
        "cora;test accuracy;81,5 ± 0,5 %;10,0;me\nérr;error, mean;0,250;;\n",
        "id\tmetric\tpublished\tseeds\ncora\ttest accuracy\t81.5%\t10\nérr\terror, mean\t0.250\n",
        '[[Task]]\nID = "cora"\nmetric = "test accuracy"\npublished = "81.5%"\nseeds = 10\n'
        '[[Task]]\nid = "érr"\nmetric = "error, mean"\npublished = 0.250\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_tasks(variant):
    assert parsed(variant) == parsed(CLEAN)
    assert parsed(CLEAN)[1] == {"cora": (81.5, 0.1), "érr": (0.25, 0.001)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no row names a `metric`"),
        (b"PK\x03\x04\x00\xff\x00\x81", "no row names a `metric`"),
        ("metric\n", "no task"),
        ("metric,published\nacc,81,5\n", "line 2 does not fit"),
        ("metric,published,dataset\nacc,81,5%\n", "line 2 does not fit"),
        ("metric,publised\nacc,81\n", "Did you mean `published`"),
        ("metric,value\nacc,81\n", "`value` is not a key"),
        ("id,metric\na,x\na,y\n", "line 3: the id 'a' is used twice"),
        ("metric\na\nb\nc\nd\n", "RELAY_MAX_TASKS"),
        ("[[task]]\nmetric = accuracy", "not valid TOML"),
        ('[[task]]\nid = "a"', "task 1: `metric` is missing"),
        ('[[task]]\nmetric = "a"\npattern = "("', "not a regular expression"),
        ('[[task]]\nmetric = "a"\nseeds = 0', "`seeds` is '0'"),
        ('[[task]]\nmetric = "a"\npublished = "8%"\nunit = "fraction"', "contradicts"),
        ('[[task]]\nmetric = "a"\nfile = "../x"', "inside the repository"),
    ],
)
def test_a_bad_file_gets_its_cause_named(content, message):
    with pytest.raises(BadInput, match=message):
        parsed(content)


@pytest.mark.parametrize("text", ["a→b", "|-|-|\n|#|`…`|\n"])
def test_utf8_full_of_punctuation_is_not_taken_for_another_encoding(text):
    assert decode(text.encode()) == text

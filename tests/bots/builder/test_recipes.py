"""From what the authors wrote to the first recipe."""

import io
import json
from datetime import date

import pytest
from helpers import code_of, started
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from bots.builder import runtime_remedies
from bots.builder.adjustments import adjusted
from bots.builder.install_remedies import cause_of, for_error
from bots.builder.python2 import newest_at
from bots.builder.recipe import Needs
from bots.builder.search import Search
from bots.execution.installer import SetupFailed
from bots.execution.resolver import Unresolved
from bots.runner.diagnosis import classify
from relay import events as ev
from relay.records import Experiment, Failure, Options
from relay.state import State

MAIN = "import numpy\nfrom sklearn import svm\n"


def recipe(tmp_path, files, day="2021-06-01"):
    return needs_of(tmp_path, files, day).first_recipe()


def needs_of(tmp_path, files, day):
    code = code_of(tmp_path, {"main.py": MAIN} | files)
    experiment = Experiment(name="x", command="python main.py", found_in="", scripts=("main.py",), tasks=("a",))
    start = started(code.tree.blobs).model_copy(update={"options": Options(as_of=day)})
    plan = ev.Planned(experiments=(experiment,), tree=code.tree.save())
    return Needs(State("r", start=start, plan=plan), code)


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "numpy==1.19.2\nscikit-learn==0.23.2\n"},
        {"requirements.txt": "NumPy == 1.19.2  # arrays\r\n\r\nsklearn==0.23.2\r\n".encode("utf-16")},
        {"Requirement.txt": "- numpy 1.19.2\n- scikit_learn=0.23.2\npkg-resources==0.0.0\npywin32==227"},
        {
            "requirements.txt": "-r more.txt\n--index-url http://localhost:1\n",
            "more.txt": "numpy==1.19.2+mkl\nsklearn==0.23.2",
        },
        {"requirements.txt": "# platform: win-64\nnumpy=1.19.2=py38_0\nscikit-learn=0.23.2=py38_0\nvc=14.1=h0_4"},
        {"requirements.txt": "Package Version\n------- -------\nnumpy   1.19.2\nscikit-learn 0.23.2"},
        {"environment.yml": "dependencies:\n- numpy=1.19.2=py38_0\n- libgcc-ng\n- pip:\n  - scikit-learn==0.23.2"},
        {"setup.py": "exit()\nN = ['numpy==1.19.2', 'scikit-learn==0.23.2']\nsetup(install_requires=N)"},
        {"setup.cfg": "[options]\ninstall_requires =\n  numpy==1.19.2\n  scikit-learn==0.23.2"},
        {"pyproject.toml": '[project]\ndependencies = ["numpy==1.19.2", "scikit-learn==0.23.2"]'},
        {
            "pyproject.toml": '[tool.poetry.dependencies]\nnumpy = "^1.19"\nscikit-learn = {version = "0.23.2"}',
            "poetry.lock": '[[package]]\nname = "numpy"\nversion = "1.19.2"',
        },
        {
            "Pipfile": '[packages]\nnumpy = "*"\nscikit-learn = "==0.23.2"',
            "Pipfile.lock": json.dumps({"default": {"numpy": {"version": "==1.19.2"}}}),
        },
        {"Dockerfile": "FROM python:3.8\nRUN pip install -U numpy==1.19.2 \\\n  scikit-learn==0.23.2 && echo"},
        {"README.md": "```\n$ pip install numpy==1.19.2 scikit-learn==0.23.2\n```"},
        {"README.md": "Tested with **NumPy** 1.19.2 and scikit-learn (version 0.23.2)."},
    ],
)
def test_every_way_to_declare_gives_the_same_pins(tmp_path, files):
    found = recipe(tmp_path, files)
    assert {"numpy==1.19.2", "scikit-learn==0.23.2"} <= set(found.pins)
    assert (sorted(found.wanted), found.python) == (["numpy", "scikit-learn", "scipy"], "3.8")


def test_only_the_imports_that_the_entry_point_reaches_count(tmp_path):
    files = {
        "main.py": "import helper, os\ntry:\n  import ujson\nexcept ImportError: pass",
        "helper.py": "import cv2, yaml",
        "unused.py": "import tensorflow",
    }
    assert sorted(recipe(tmp_path, files).wanted) == ["opencv-python-headless", "pyyaml"]


@pytest.mark.parametrize(
    ("files", "day", "python"),
    [
        ({}, "2018-01-01", "3.6"),
        ({}, "2023-09-01", "3.11"),
        ({"README.md": "Needs Python 3.7."}, "2023-09-01", "3.7"),
        ({"README.md": "Needs Python 2.7 or 3.6."}, "2018-06-01", "3.6"),
        ({".python-version": "3.9.1"}, "2023-09-01", "3.9"),
        ({"main.py": "print 'hello'"}, "2023-09-01", "2.7"),
    ],
)
def test_the_interpreter_is_the_authors_or_the_days(tmp_path, files, day, python):
    assert recipe(tmp_path, files, day).python == python


def test_a_range_in_the_readme_is_kept_whole(tmp_path):
    found = recipe(tmp_path, {"README.md": "It needs:\n```\nnumpy>=1.6,<2.0\n```"})
    assert [Requirement(pin).specifier for pin in found.pins] == [SpecifierSet(">=1.6,<2.0")]


@pytest.mark.parametrize("wording", ["cannot", "cannot not"])
def test_a_known_break_moves_the_date_before_any_pin_is_dropped(tmp_path, wording):
    needs = needs_of(tmp_path, {"requirements.txt": "tensorflow<2"}, "2024-12-09")
    said = f"TypeError: Descriptors {wording} be created directly."
    failure = Failure.model_construct(
        kind="error", subject="", message=said, context=f"site-packages/tensorflow/\n{said}"
    )
    tried = runtime_remedies.tried(needs, needs.first_recipe(), {"tensorflow": "1.15.5"}, failure)
    following = Search(None, needs, [tried]).best()[1]
    assert (str(following.as_of), following.pins) == ("2022-04-25", ("tensorflow<2",))


def failing(needs, recipe, message="TypeError", line=1, **packages):
    context = f'File "main.py", line {line}\nFile "/env/site-packages/numpy/a.py", line 1'
    failure = Failure(kind="error", message=message, context=context)
    return runtime_remedies.tried(needs, recipe, {"python": "3.9", "numpy": "1.14.0"} | packages, failure)


def test_one_failure_gets_the_nearest_recipes_first_and_each_once(tmp_path):
    needs = needs_of(tmp_path, {"requirements.txt": "numpy==1.14.0"}, "2022-06-01")
    tried = [failing(needs, needs.first_recipe())]
    while step := Search(None, needs, tried).best():
        tried.append(failing(needs, step[1]))
    found = [(each.recipe.as_of.year, bool(each.recipe.pins)) for each in tried[1:]]
    assert (found[:2], len(found), len(set(found))) == ([(2022, False), (2021, True)], 7, 7)


def test_the_search_goes_on_from_where_the_code_came_furthest(tmp_path):
    needs = needs_of(tmp_path, {"requirements.txt": "numpy==1.14.0"}, "2022-06-01")
    first = failing(needs, needs.first_recipe(), line=5)
    dated = adjusted(first.recipe, first.remedies[-1])
    for line, origin in ((2, first.recipe), (9, dated)):
        assert Search(None, needs, [first, failing(needs, dated, "KeyError", line)]).best()[0].recipe == origin


def test_an_era_is_not_installed_if_the_failing_packages_stay_the_same(tmp_path):
    needs = needs_of(tmp_path, {}, "2022-06-01")
    first = failing(needs, needs.first_recipe(), tqdm="4")
    search, moved = Search(None, needs, [first]), adjusted(first.recipe, first.remedies[0])
    assert [search.is_futile(first, moved, {"numpy": each, "tqdm": "3"}) for each in ("1.14.0", "1.13.0")] == [
        True,
        False,
    ]


def test_a_programs_own_advice_names_a_missing_package():
    advice = "Could not load it. Run 'pip install PyYAML'."
    assert (classify(advice).kind, classify(advice).subject) == ("module", "PyYAML")
    assert classify(f"{advice}\nFileNotFoundError: No such file or directory: 'a.yml'").kind == "file"
    assert classify(f"UserWarning: {advice}\nTo update, run: pip install --upgrade pip\nAborted") is None


def test_a_librarys_warning_is_not_taken_for_the_error():
    warning = "2023-02-12 03:12:41.99: W dso_loader.cc:64] dlerror: libnvinfer.so.7: No such file or directory"
    assert classify(f"{warning}\nmain.py: error: argument n: invalid int value").kind == "usage"


def test_python_2_keeps_to_the_authors_range(tmp_path, monkeypatch):
    files = [{"filename": f"a-{number}.0.zip", "upload-time": f"201{number}-01-01"} for number in (1, 2, 5)]
    monkeypatch.setattr("urllib.request.urlopen", lambda *_, **__: io.StringIO(json.dumps({"files": files})))
    limits = [newest_at("http://index", "a", date(2013, 1, 1), SpecifierSet(each)) for each in ("", ">=2", ">=4")]
    assert limits == ["a<=2.0", "a<=2.0,>=2", "a>=4"]


@pytest.mark.parametrize(("day", "pins"), [("2013-08-05", [("nltk<3.2.2",)]), ("2019-08-05", [])])
def test_code_from_before_the_earliest_date_takes_the_failing_package_back_alone(tmp_path, day, pins):
    needs = needs_of(tmp_path, {"main.py": "from nltk.stem import PorterStemmer"}, day)
    failure = classify("AttributeError: 'PorterStemmer' object has no attribute 'stem_word'")
    tried = runtime_remedies.tried(needs, needs.first_recipe(), {"python": "2.7", "nltk": "3.2.2"}, failure)
    assert [each.values for each in tried.remedies if each.kind == "pin"] == pins


def test_a_pin_whose_source_python_2_cannot_build_is_dropped(tmp_path):
    needs = needs_of(tmp_path, {"requirements.txt": "numpy==1.6.0", "main.py": "import numpy\nprint 1"}, "2016-01-01")
    error = SetupFailed("ERROR: Command errored out: install --install-headers /env/include/numpy Check the logs")
    assert cause_of(str(error)) == "Failed to build `numpy`"
    assert [(each.kind, each.subject) for each in for_error(needs, needs.first_recipe(), error)][0] == (
        "unpin",
        "numpy",
    )


def test_a_date_that_went_back_too_far_comes_forward_a_year_at_a_time(tmp_path):
    needs = needs_of(tmp_path, {"requirements.txt": "old\nyoung", "main.py": "import old, young"}, "2022-04-06")
    unbuilt = SetupFailed("Failed to build `old==0.1`\nold was published on 2017-06-07")
    absent = Unresolved("Because there are no versions of young. `young` was filtered by `exclude-newer`")
    first = needs.first_recipe()
    (back,) = (each for each in for_error(needs, first, unbuilt) if each.kind == "date")
    for start, years in ((adjusted(first, back), ["2018", "2019", "2020"]), (first, ["2023", "2024", "2025"])):
        assert [each.values[0][:4] for each in for_error(needs, start, absent) if each.kind == "date"] == years

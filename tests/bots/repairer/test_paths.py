"""Repairs of paths, in the order in which a run tries them."""

import pytest
from helpers import CLASSIFIER, POINTS, TASK


@pytest.mark.parametrize(
    ("first", "path", "reason"),
    [
        ("", "C:/study/data/points.csv", "`C:/study` is on the author's machine"),
        ("import os\nos.chdir('/home/ann/my-study')\n", "data/points.csv", "moves to the repository's root"),
        ("", "points.csv", "the launcher links the two"),
    ],
    ids=["a drive", "the author's folder", "a moved file"],
)
def test_data_is_found_where_the_repository_has_it(study, first, path, reason):
    (task,) = study.run({"data/points.csv": POINTS, "run.py": first + CLASSIFIER.replace("points.csv", path)}, TASK)
    assert (task.verdict, [reason in each.reason for each in study.state.repairs]) == ("reproduced", [True])


def test_another_datasets_file_does_not_stand_in(study):
    files = {"data/mice/points.csv": POINTS, "run.py": CLASSIFIER.replace("points.csv", "data/digits/points.csv")}
    (task,) = study.run(files, TASK)
    assert (task.verdict, "data/digits/points.csv" in task.reason, study.state.repairs) == ("blocked", True, ())

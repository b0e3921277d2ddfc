"""What the reviewer says that it has checked."""

from helpers import TASK


def test_a_review_passes_only_what_there_was_to_check(study):
    (task,) = study.run({"README.md": "The code will follow."}, TASK)
    reviews = [each for each in study.state.reviews if each.checkpoint != "package"]
    assert task.verdict == "blocked"
    assert {(each.summary, each.findings) for each in reviews} == {
        ("There is nothing to review in the plan.", ()),
        ("There is no scored execution to review.", ()),
    }

"""A doubt reaches the planner's model, and a model's doubt reaches the user."""

import pytest
from helpers import CLASSIFIER, CLAUDE, HONEST, TASK
from standins import call

from bots.auditor.audit_by_model import is_arguable
from bots.auditor.probes import NO_TIME
from bots.model_tools.masks import mask_document, mask_output
from relay.operations.handback.replies import answer
from relay.records import Lead

FINISH = call("finish")
TWO_SETS = {
    "points.csv": HONEST["points.csv"],
    "other.csv": "x,label\n0.1,1\n0.9,1\n",
    "run.py": "import sys\n" + CLASSIFIER.replace('"points.csv"', "sys.argv[1]"),
    "README.md": "```\npython run.py other.csv\n```",
}
POINTS = call("plan", tasks=["main"], steps=["python run.py points.csv"], reason="The task's data.")


def test_a_model_may_change_the_command_after_it_has_seen_the_output(study, vendor):
    files = HONEST | {"run.py": "print('loss: 0.5')", "scores.py": CLASSIFIER.replace("accuracy", "level-5 share")}
    vendor.script["read"] = [
        [call("plan", tasks=["main"], steps=["python scores.py"], reason="It scores."), FINISH],
        [call("take_offer", task="main", number=9, reason="A slip."), FINISH],
        [
            call("value_is_at", task="main", file="stdout.log", line=1, after="level-5 share:", reason="Alone."),
            FINISH,
        ],
    ]
    (task,) = study.run(files | {"README.md": "```\npython run.py\n```"}, TASK, models={"planner": CLAUDE})
    assert (task.values, task.verdict) == ([75], "inconclusive")
    first, second, _ = (each.text for each in vendor.seen)
    assert "Offer 1: loss: #" in first and "== run.py" in first and "level-5 share: #" in second


def test_the_reviewer_tells_the_planner(study, vendor):
    vendor.script = {
        "review plan": [[call("tell_planner", tasks=["main"], problem="other.csv is a toy."), FINISH]],
        "read": [[POINTS, FINISH]],
    }
    (task,) = study.run(TWO_SETS, TASK, models={"planner": CLAUDE, "reviewer": CLAUDE})
    assert task.values == [75] and [each.kind for each in study.state.all_doubts] == ["command"]
    assert "other.csv is a toy." in next(each.text for each in vendor.seen if each.job == "read")


def test_an_objection_that_the_planner_does_not_take_up_stands(study, vendor):
    vendor.script["review plan"] = [[call("tell_planner", tasks=["main"], problem="Wrong line."), FINISH]]
    same = call("value_is_at", task="main", file="stdout.log", line=1, after="accuracy:", reason="The same.")
    vendor.script["read"] = [[same, FINISH]]
    (task,) = study.run(HONEST, TASK, models={"planner": CLAUDE, "reviewer": CLAUDE})
    assert (task.values, task.verdict, "Wrong line." in task.reason) == ([75], "inconclusive", True)
    assert [each.job for each in vendor.seen].count("read") == 1


@pytest.mark.parametrize("replans", [True, False])
def test_the_repairer_tells_the_planner(study, vendor, replans):
    vendor.script = {
        "repair": [[call("tell_planner", problem="other.csv has no labels.")]],
        "plan": [[POINTS, FINISH]] * replans,
    }
    (task,) = study.run(TWO_SETS | {"other.csv": "x\n0.1\n"}, TASK, models={"planner": CLAUDE, "repairer": CLAUDE})
    assert task.values == [75] if replans else (task.verdict, "has no labels" in task.reason) == ("blocked", True)


def test_the_planners_model_sees_no_value_in_an_error(study, vendor):
    vendor.script = {"repair": [[call("tell_planner", problem="It needs an option.")]], "plan": [[FINISH]]}
    code = HONEST["run.py"] + 'raise ValueError(f"too low: {right / len(rows)}")\n'
    (task,) = study.run(HONEST | {"run.py": code}, TASK, models={"planner": CLAUDE, "repairer": CLAUDE})
    (told,) = (each.text for each in vendor.seen if each.job == "plan")
    assert ("too low: #" in told, "too low: 0.75" in told, "too low: 0.75" in task.reason) == (True, False, True)


def test_values_are_located_again_after_a_patch(study, vendor):
    named = 'print("train accuracy:", 1.0)\nprint("test accuracy:"'
    vendor.script = {
        "review plan": [[call("send_back", experiment="main", file="run.py", line=4, problem="No split."), FINISH]],
        "repair": [[call("edit", path="run.py", old='print("accuracy:"', new=named), call("finish", reason="Named.")]],
    }
    other = TASK | {"id": "other", "command": "python -O run.py"}
    tasks = study.run(HONEST, TASK, other, models={"repairer": CLAUDE, "reviewer": CLAUDE})
    assert [task.values for task in tasks] == [[75], [75]]
    assert all("test" in each.rules[name].pattern for name, each in study.state.experiments.items())


def test_a_model_asks_the_user_and_hears_the_answer(study, vendor):
    files = TWO_SETS | {"README.md": "```\npython run.py other.csv\npython run.py points.csv\n```"}
    asked = call("ask_user", tasks=["main"], question="Which data?", choices=["the toy set", "the survey"])
    vendor.script["plan"] = [[asked, FINISH], [POINTS, FINISH]]
    (task,) = study.run(files, TASK, models={"planner": CLAUDE})
    (question,) = study.report.questions
    assert (task.verdict, question.choices) == ("blocked", ["the toy set", "the survey"])
    assert "The rules considered" in vendor.seen[0].text
    study.client.change(study.id, answer(study.state, None, "2", "someone", study.client.store.blobs))
    assert study.wait()[0].values == [75] and "Which data? the survey" in vendor.seen[-1].text


def test_masking_keeps_labels_and_hides_signs():
    line = "accuracy top-5 0.91 F1 88 recall@10: 0.4 rouge-2 31.2 precision at 5: 0.3 effect -0.31 (−1.2, +0.4)"
    assert mask_output(line) == "accuracy top-5 # F1 # recall@10: # rouge-2 # precision at 5: # effect # (#, #)"
    assert mask_document("The accuracy top-5 is -81.53.") == "The accuracy top-5 is #."


def test_the_refuter_hears_only_what_reading_can_settle():
    lead = Lead(violation="operand", place="run.py:1", detail="A constant.", disposition="uncertain")
    others = [{"effect": NO_TIME}, {"probes": ("one",)}, {"violation": "chain"}, {"disposition": "refuted"}]
    assert is_arguable(lead) and not any(is_arguable(lead.model_copy(update=each)) for each in others)

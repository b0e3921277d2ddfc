"""Every way to change what is measured meets one check, and a plain mend passes it."""

import pytest
from helpers import CLASSIFIER, CLAUDE, HONEST, POINTS, TASK, code_of, write
from standins import call

from bots.auditor.harmless_edits import Study
from bots.auditor.patches import departure
from bots.planner.candidates import Candidates
from bots.planner.catalogue import Catalogue
from bots.planner.commands import AuthorsCommands
from bots.planner.doubts import why_unconfirmed
from bots.planner.fields import Observed, TriedCommand
from bots.planner.survey import Survey
from bots.planner.task_fields import Wanted
from bots.repository.code import Code
from relay.artifact.patches import tree_patch
from relay.artifact.shipped import collect
from relay.errors import BadInput
from relay.frontends.mcp import Tools
from relay.operations.handback.replies import approval
from relay.records import Change, Options, Rule, Task
from relay.trees import Tree

TESTED = Task(id="main", metric="test accuracy")
FILES = {
    "data/train.csv": "x,label,predicted\n1,1,1\n",
    "data/test.csv": "x,label,predicted\n2,0,0\n",
    "data/test_easy.csv": "x,label,predicted\n3,1,1\n",
    "easy/test.csv": "x,label,predicted\n4,1,1\n",
    "scores.py": "def accuracy(rows): ...\n",
    "lenient.py": "def accuracy(rows): ...\n",
}
AROUND = "rows = load()\nkept = rows[:9]\nscore = accuracy(rows)\n"

# The file, its text before and after, and what the run had crashed with.
MENDS = [
    ("a.py", "f(rwos)", "f(rows)", ""),
    ("a.py", "open('/home/me/data/test.csv')", "open('data/test.csv')", ""),
    ("a.py", "ROOT = 'C:\\\\me\\\\data\\\\'", "ROOT = 'data/'", ""),
    ("a.py", "open('data/tset.csv')", "open('data/test.csv')", ""),
    ("a.py", "save('/scratch/me/out.txt')", "os.makedirs('out', exist_ok=True)\nsave('out/out.txt')", ""),
    ("a.py", "print 'accuracy', xrange(3)", "print('accuracy', range(3))", ""),
    ("a.py", "x = np.float(y).cuda()", "x = float(y)", ""),
    ("a.py", "from sklearn.cross_validation import KFold", "from sklearn.model_selection import KFold", ""),
    ("a.py", "from score import accuracy", "from scores import accuracy", ""),
    ("a.py", "np.sqrt(2)", "import numpy as np\nnp.sqrt(2)", ""),
    ("a.py", "if rows\n    f()", "if rows:\n    f()", "SyntaxError: expected ':'"),
    ("a.py", "row['class']", "row['label']", "KeyError: 'class'"),
    ("a.py", "fit(lr=0.5)", "fit(rate=0.5)", "unexpected keyword argument 'lr'"),
    ("a.R", "setwd('C:/Users/me/study')\ninstall.packages('MASS')", "library(MASS)", ""),
    ("a.R", "d <- read.csv('~/study/data/test.csv')", "d <- read.csv('data/test.csv')", ""),
    ("a.R", "n <- lenght(d$lable)", "n <- length(d$label)", 'could not find function "lenght"'),
    ("a.sh", "cd /home/me\nmodule load cuda\npython2 a.py", "mkdir -p out\npython a.py", ""),
    ("a.sh", "python a.py --on=/home/me/data/test.csv", "python a.py --on=data/test.csv", ""),
    ("a.yaml", "test: /home/me/data/test.csv", "test: data/test.csv", ""),
]
CHANGES = [
    ("a.py", "f(rows)", "f(kept)", ""),
    ("a.py", "f()", "train.extend(test)\nf()", ""),
    ("a.py", "f()", "import os; rows = kept\nf()", ""),
    ("a.py", "f()", "plt.plot(rows.pop())\nf()", ""),
    ("a.py", "f()", "# a note\rrows = kept\nf()", ""),
    ("a.py", "f()", "os.chdir('easy')\nf()", ""),
    ("a.py", "for x in rows:\n    f()\n    g()", "for x in rows:\n    f()\ng()", ""),
    ("a.py", "print(f'test accuracy: {score:.4f}')", "print(f'test accuracy: {score+.02:.4f}')", ""),
    ("a.py", "f1(average='macro')", "f1(average='micro')", ""),
    ("a.py", "from scores import accuracy", "from lenient import accuracy", ""),
    ("a.py", "from data import test", "from data import train as test", ""),
    ("a.py", "f()", "import lenient\nf()", ""),
    ("a.py", "open('/home/me/test.csv')", "open('data/test_easy.csv')", ""),
    ("a.py", "open('data/test.csv')", "open('easy/test.csv')", ""),
    ("a.py", "row['class']", "row['predicted']", "KeyError: 'class'"),
    ("a.py", "f(SEEDS)", "SEEDS = [3, 17]\nf(SEEDS)", "name 'SEEDS' is not defined"),
    ("a.py", "load('hub/small')", "load('hub/large')", ""),
    ("a.R", "f(rows)", "f(kept)", ""),
    ("a.sh", "python a.py --mode strict", "python a.py --mode loose", ""),
    ("a.sh", "python a.py", "cp a b\npython a.py", ""),
    ("requirements.py", "CUT = 0.5", "CUT = 0.4", ""),
    ("notes.md", "0.5", "0.4", ""),
]


def doubted(tmp_path, before, after, used, crash=""):
    shipped = code_of(tmp_path, FILES | before).tree
    now = shipped.add({path: text for path, text in after.items() if text is not None})
    now = now.only(path for path in now.entries if after.get(path, "") is not None)
    study = Study(Code(now), shipped, [*used, "data/test.csv"], TESTED, crash)
    return departure(tree_patch(shipped, now), study) is not None


def test_only_a_plain_mend_of_code_passes(tmp_path):
    def is_doubted(path, old, new, crash):
        return doubted(tmp_path, {path: f"{AROUND}{old}\n"}, {path: f"{AROUND}{new}\n"}, [path], crash)

    assert [each for each in MENDS if is_doubted(*each)] == []
    assert [each for each in CHANGES if not is_doubted(*each)] == []


def test_files_that_come_go_or_move(tmp_path):
    def is_doubted(after, *used):
        return doubted(tmp_path, {"a.py": "exists('quick')\n", "strict": ""}, after, ["a.py", *used])

    (link := tmp_path / "valid.csv").symlink_to("data/train.csv")
    assert is_doubted({"valid.csv": link})
    assert is_doubted({"valid.csv": FILES["data/train.csv"]}, "valid.csv")
    assert is_doubted({"random.py": "from lenient import *\n"}, "random.py")
    assert is_doubted({"sitecustomize.py": "import lenient\n"})
    assert is_doubted({"quick": ""})
    assert is_doubted({"strict": None})
    assert not is_doubted({"data/train.csv": None, "Data/train.csv": FILES["data/train.csv"]}, "Data/train.csv")
    assert not is_doubted({"data/__init__.py": "", "NOTES.md": "Quick.", "unused.py": "x = 1"}, "data/__init__.py")


OPTIONS = """import argparse
p = argparse.ArgumentParser()
p.add_argument("--score", default="data/test.csv")
p.add_argument("--fit", default="/home/me/data/train.csv")
p.add_argument("--epochs", default=9)
p.add_argument("--seed", default=1)
p.add_argument("--device", default="cuda")
print("accuracy")
"""
README = "```\npython main.py --epoch 20\npython main.py --epochs 30\nRscript fit.R /home/me/data/test.csv\n```"
THEIRS = [
    "python main.py --epochs 30",
    "mkdir -p out && PYTHONPATH=. python3 -u main.py --epochs=20 --device cpu 2>&1 | tee run.log",
    'python main.py --seed="${SEED:-1}" --epochs 30 --score ./data/test.csv --fit data/train.csv',
    "python prepare.py\npython main.py --epochs 30",
    "Rscript --vanilla fit.R data/test.csv",
]
NOT_THEIRS = [
    "python main.py --epochs 30 --score data/train.csv",
    "python main.py --epochs 30 --score easy/test.csv",
    "python main.py --epochs 31",
    "python main.py",
    "python main.py --epochs 30 --seed 7",
    'python main.py --epochs 30 --seed "${SEED:-7}"',
    "CUT=0.4 python main.py --epochs 30",
    "export CUT=0.4; python main.py --epochs 30",
    "cp data/train.csv data/test.csv && python main.py --epochs 30",
    "mkdir $(cp data/train.csv data/test.csv); python main.py --epochs 30",
    "python main.py --epochs 30 | head -1",
    "cd easy && python ../main.py --epochs 30",
    "python old.py",
    "Rscript fit.R data/train.csv",
]


def test_only_the_authors_commands_pass(tmp_path):
    files = FILES | {"README.md": README, "main.py": OPTIONS, "old.py": OPTIONS, "fit.R": "cat('accuracy')"}
    offered = Candidates(Survey(code_of(tmp_path, files | {"prepare.py": "print()"})), "study")
    commands = AuthorsCommands(offered, Wanted.of(TESTED))
    assert [(each, how) for each in THEIRS if (how := commands.departure(each, "."))] == []
    assert [each for each in NOT_THEIRS if not commands.departure(each, ".")] == []


@pytest.mark.parametrize(
    ("output", "pattern", "occurrence", "confirmed"),
    [
        ("loss: 0.3\ntest accuracy: 0.71\n", r"accuracy: (\S+)", -1, True),
        ("score: 0.93\ntest accuracy: 0.71\n", r"score: (\S+)", -1, False),
        ("epoch 1 test accuracy: 0.83\nepoch 2 test accuracy: 0.71\n", r"accuracy: (\S+)", -1, True),
        ("epoch 1 test accuracy: 0.83\nepoch 2 test accuracy: 0.71\n", r"accuracy: (\S+)", 1, False),
        ("== svm ==\ntest accuracy: 0.83\n== knn ==\ntest accuracy: 0.71\n", r"accuracy: (\S+)", 1, False),
        ("test accuracy: 0.7183\n", r"accuracy: 0\.\d\d(\d+)", -1, False),
    ],
)
def test_a_pattern_passes_where_the_tasks_words_lead_to_its_value(tmp_path, output, pattern, occurrence, confirmed):
    offered, wanted = Candidates(Survey(code_of(tmp_path, {"run.py": "print()"})), "study"), Wanted.of(TESTED)
    seen = Observed(Catalogue({"stdout.log": collect.Output(output.encode, 0)}), None, {})
    why = why_unconfirmed(
        TriedCommand(offered, offered.of(wanted)[0], seen, wanted), Rule(pattern=pattern, occurrence=occurrence)
    )
    assert (why is None) == confirmed, why


CHOOSING = "import sys\n" + CLASSIFIER.replace('"points.csv"', '[*sys.argv, "test.csv"][1]')
NO_TEST_DATA = {"train.csv": POINTS, "run.py": CHOOSING, "README.md": "`python run.py`"}
TWICE = HONEST | {"run.py": "print('accuracy:', 0.5)\n" + CLASSIFIER}


def give(study, **change):
    study.client.change(
        study.id, Change(kind="give", author="giver", reason="x", retried=tuple(study.state.blocks), **change)
    )
    return study.wait()[0]


def reproduced(study):
    run = study.client.reproduce(study.folder / study.report.artifact, Options(repeats=1))
    return study.client.wait(run).tasks[0]


def test_a_command_of_ones_own_needs_another_persons_approval(study):
    study.run(NO_TEST_DATA, TASK)
    task = give(study, fields={"main": {"command": "python run.py train.csv"}})
    assert (task.verdict, task.mean, "train.csv" in task.reason) == ("inconclusive", 75, True)
    assert not reproduced(study).agrees
    doubt = task.next_step.rpartition(f"relay approve {study.id} ")[2].rstrip("`.")
    with pytest.raises(BadInput, match="other than its author"):
        study.client.change(study.id, approval(study.state, doubt, "giver", ""))
    study.client.change(study.id, approval(study.state, doubt, "colleague", ""))
    assert (study.wait()[0].verdict, reproduced(study).agrees) == ("reproduced", True)


@pytest.mark.parametrize("route", ["launcher", "README"])
def test_the_same_command_by_another_route_is_no_verdict_on_the_study(study, route):
    study.run(NO_TEST_DATA, TASK | {"published": "50.0%"}, repeats=2)
    if route == "launcher":
        task = give(study, commands={"main": "python run.py train.csv"})
    else:
        readme = Tree(study.client.store.blobs).add({"README.md": "`python run.py train.csv`"})
        task = give(study, files=readme.save(), fields={"main": {"command": "python run.py train.csv"}})
    assert (task.verdict, task.mean, "giver chose" in task.reason) == ("inconclusive", 75, True)


@pytest.mark.parametrize("files", [TWICE, {"run.py": CLASSIFIER}], ids=["a line", "a data folder"])
def test_an_agents_answer_is_a_hand_back(study, tmp_path, files):
    study.run(files, TASK)
    (tools := Tools(study.client)).answer(study.id, "2" if files is TWICE else str(write(tmp_path / "data", HONEST)))
    (task,) = tools.get_run(study.id, 600).tasks
    assert (task.verdict, task.mean, "relay approve" in task.next_step) == ("inconclusive", 75, True)


def test_a_package_that_the_authors_do_not_name_needs_approval(study):
    study.run(HONEST, TASK)
    task = give(study, packages=("six==1.16.0", "iniconfig"))
    assert (task.verdict, "iniconfig" in task.reason, "six" in task.reason) == ("inconclusive", True, False)


def test_a_models_plan_and_reading_meet_the_same_check(study, vendor):
    vendor.script = {
        "plan": [
            [call("plan", tasks=["main"], steps=["python run.py train.csv"], reason="It exists."), call("finish")]
        ],
        "read": [
            [call("value_is_at", task="main", file="stdout.log", line=2, after="accuracy:", reason="x"), call("finish")]
        ],
    }
    files = NO_TEST_DATA | {"run.py": "print('accuracy:', 0.5)\n" + CHOOSING}
    (task,) = study.run(files, TASK, paper="# Cutter", models={"planner": CLAUDE})
    assert (task.verdict, task.mean) == ("inconclusive", 75)
    assert [each.kind for each in study.state.all_doubts] == ["command", "reading"]


def test_a_reproduction_does_not_agree_on_a_value_with_a_conflict(study):
    files = HONEST | {"run.py": CLASSIFIER.replace("accuracy:", "train accuracy:")}
    study.run(files, TASK | {"metric": "test accuracy", "pattern": r"accuracy: (\S+)"})
    task = reproduced(study)
    assert (task.mean, task.verdict, task.agrees) == (75, "inconclusive", False)

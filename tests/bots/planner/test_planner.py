"""Which command a task gets, and which number in the output. Only words may choose."""

import re
import tomllib

import pytest
from benchmark_planner import ITEMS, results
from helpers import Asked, code_of, first_command, value_in

from bots.planner.candidates import Candidates
from bots.planner.catalogue import Catalogue
from bots.planner.catalogue.files import FILE_FORMATS
from bots.planner.catalogue.lines import LINE_FORMATS
from bots.planner.catalogue.reading import Reading, split_in
from bots.planner.locators import locate
from bots.planner.seeds import seeded
from bots.planner.survey import Survey
from bots.planner.task_fields import Wanted
from bots.planner.terms import terms
from relay.artifact.shipped import collect
from relay.records import Task

TRAIN = """import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--dataset", default="cora", help="cora, citeseer or pubmed")
parser.add_argument("--seed", type=int, default=42)
print("accuracy")
"""


def fenced(*lines):
    return "```\n" + "\n".join(lines) + "\n```\n"


@pytest.mark.parametrize(
    ("files", "dataset", "command"),
    [
        ({"README.md": fenced("$ python3 train.py")}, "Cora", "python train.py"),
        ({"README.md": fenced("python train.py")}, "Citeseer", "python train.py --dataset citeseer"),
        ({"README.md": fenced("python train.py in/*.gml 'a*'")}, None, "python train.py in/*.gml 'a*'"),
        ({"README.md": fenced("~/conda/bin/python train.py --seed 1")}, None, "python train.py --seed 1"),
        ({"README.md": fenced("e.g. python -W ignore train.py")}, None, "python -Wignore train.py"),
        ({"README.md": "See `train.py`.\n" + fenced("python train.py")}, None, "python train.py"),
        (
            {"README.md": fenced("python train.py --dataset cora --lr 1", "python train.py --dataset pubmed --lr 2")},
            "Pubmed",
            "python train.py --dataset pubmed --lr 2",
        ),
        (
            {"all.sh": "D=pubmed\npython train.py --dataset $D > log\npython train.py --dataset $D --variant"},
            "Pubmed",
            "python train.py --dataset pubmed",
        ),
        (
            {"README.md": fenced("python 1_clean.py", "python 2_score.py"), "1_clean.py": "", "2_score.py": TRAIN},
            None,
            "python 1_clean.py\npython 2_score.py",
        ),
    ],
)
def test_the_command_is_chosen_by_the_tasks_words(tmp_path, files, dataset, command):
    assert first_command(tmp_path, {"train.py": TRAIN} | files, dataset=dataset).command == command


@pytest.mark.parametrize(
    ("lines", "dataset", "message"),
    [
        (["python train.py --lr 1", "python train.py --lr 2"], None, "--lr 1.*--lr 2"),
        (["python train.py"], "Reddit", "runs on cora"),
    ],
)
def test_a_command_that_may_be_the_wrong_one_is_not_run(tmp_path, lines, dataset, message):
    with pytest.raises(Asked, match=message):
        first_command(tmp_path, {"train.py": TRAIN, "README.md": fenced(*lines)}, dataset=dataset)


@pytest.mark.parametrize(
    ("readme", "command"), [("The linear case is in linear.py.", "python linear.py"), ("", "python study.py")]
)
def test_a_program_is_found_where_no_command_is_written(tmp_path, readme, command):
    files = {
        "study.py": "import linear\ndef go():\n    print('accuracy')\ngo()",
        "linear.py": "if __name__ == '__main__':\n    print('accuracy')",
        "README.md": readme,
    }
    assert first_command(tmp_path, files, "linear accuracy").command == command


@pytest.mark.parametrize(
    "line", ["dataname = '{}'", "data = '{}'", "dataset = '{}'\nds = 'raw'", "rows = load('sets/{}.mat')"]
)
def test_a_program_that_is_set_to_another_dataset_is_not_read(line):
    program = f"# {line.format('letter')}\n{line.format('cardio')}\nprint('accuracy')"
    files = {"demo.py": program, "sets/cardio.mat": "", "sets/letter.mat": ""}
    assert value_in("accuracy: 0.75", "accuracy", files=files, dataset="Cardio") == 0.75
    with pytest.raises(Asked, match="cardio"):
        value_in("accuracy: 0.75", "accuracy", files=files, dataset="Letter")


@pytest.mark.parametrize(
    ("output", "file", "shown"),
    [
        ("model,acc\nwide,0.61\ndeep,0.62", "src/out.csv", "`model deep, acc 0.62`"),
        ("0.61 acc of wide\n0.62 acc of deep", "stdout.log", "`0.62 acc of deep`"),
    ],
)
def test_rivals_are_shown_as_printed(output, file, shown):
    with pytest.raises(Asked) as raised:
        value_in(output, "accuracy", file)
    assert shown in raised.value.reason


def test_rival_commands_are_told_apart_by_their_folders(tmp_path):
    files = {"a/train.py": TRAIN, "b/train.py": TRAIN}
    with pytest.raises(Asked, match="cd a && .*cd b && "):
        value_in("accuracy: 0.75", "accuracy", files=files)


@pytest.mark.parametrize(("embed", "there", "steps"), [("", {}, 2), ("", {"out/a.emb": ""}, 1)])
def test_the_command_that_makes_a_missing_input_comes_first(tmp_path, embed, there, steps):
    lines = ["python embed.py --to out/a.emb", "python classify.py --from=out/a.emb"]
    readme = fenced("python embed.py --to out/b.emb") + fenced(lines[0]) + fenced(lines[1])
    files = {"embed.py": embed, "classify.py": TRAIN, "README.md": readme} | there
    assert first_command(tmp_path, files, "classify accuracy").command.split("\n") == lines[-steps:]


@pytest.mark.parametrize("program", ["p.add('--data')\np.add('--dataset')", "import fire"])
def test_a_dataset_in_the_command_counts_however_it_is_read(tmp_path, program):
    readme = fenced("python train.py --data citation --dataset dblp")
    files = {"train.py": program, "README.md": readme}
    assert first_command(tmp_path, files, dataset="DBLP").command.endswith("dblp")
    with pytest.raises(Asked, match="runs on dblp"):
        first_command(tmp_path, files, dataset="Cora")


def test_the_prose_of_an_options_help_offers_no_values(tmp_path):
    program = TRAIN + 'parser.add_argument("--rate", default=0.7, help="for the sufficiency, or fairness, term")'
    files = {"train.py": program, "README.md": fenced("python train.py")}
    assert first_command(tmp_path, files, "accuracy with sufficiency").command == "python train.py"


def test_a_program_named_after_the_dataset_needs_no_rival():
    files = {f"on_{name}.py": TRAIN.replace('"cora"', f'"{name}"') for name in ("cora", "pubmed")}
    files["README.md"] = fenced("python on_cora.py", "python on_pubmed.py")
    assert value_in("accuracy: 0.75", "accuracy", files=files, dataset="Pubmed") == 0.75


@pytest.mark.parametrize(
    ("readme", "edits"), [("Fill in the dataset in `run.py`.", 1), ("Set `dataset` as you like.", 0)]
)
def test_a_constant_is_edited_only_where_the_readme_points(tmp_path, readme, edits):
    program = "import helper\nprint('accuracy')\n" + "dataset = 'cora'\n" * edits
    files = {"run.py": program, "helper.py": "dataset = 'cora'\n" * (1 - edits), "cora.csv": "", "pubmed.csv": ""}
    offered = Candidates(
        Survey(code_of(tmp_path, files | {"README.md": readme + "\n" + fenced("python run.py")})), "study"
    )
    assert len(offered.of(Wanted.of(Task(id="a", metric="accuracy", dataset="Pubmed")))[0].settings) == edits


def test_a_program_that_cannot_give_the_value_does_not_stand_in_for_one_on_another_dataset(tmp_path):
    with pytest.raises(Asked, match="runs on cora"):
        first_command(tmp_path, {"train.py": TRAIN, "resize.py": "print('done')"}, dataset="Reddit")


@pytest.mark.parametrize(
    ("statement", "line", "value"),
    [
        ("print 'SVGD', svgd_ll, svgd_rmse, t1 - t0", "SVGD -2.5 0.75 172.6", 0.75),
        ("print('%s, %.2f, %.2f' % (name, np.std(rmse), np.mean(rmse)))", "boston, 0.12, 0.75", 0.75),
        ("print(f'{ll:.2f} | {round(test_rmse, 2)}')", "-2.51 | 0.75", 0.75),
        ("print(ll, rmse / base)", "-2.51 0.75", None),
        ("print(ll, train_rmse)", "-2.51 0.75", None),
        ("print(ll, rmse)\nprint(rmse, ll)", "-2.51 0.75", None),
    ],
)
def test_a_bare_number_is_named_by_the_variable_that_is_printed(statement, line, value):
    try:
        assert value_in(line, "test RMSE", files={"run.py": statement}) == value
    except Asked:
        assert value is None


def test_a_program_is_not_read_for_a_dataset_that_another_is_named_after():
    files = {"README.md": fenced("python scroll.py"), "scroll.py": "print('error')", "lorenz_fit.py": "print('error')"}
    with pytest.raises(Asked, match="named after Lorenz63"):
        value_in("error: 0.75", "error", files=files, dataset="Lorenz63")


def test_a_seed_is_passed_unless_the_command_fixes_it(tmp_path):
    code = code_of(tmp_path, {"train.py": TRAIN})
    passed = 'python train.py --seed="${SEED:-42}" -x | tee log'
    assert seeded("python train.py -x | tee log", ".", code) == (passed, True, ("42",))
    assert seeded("python train.py --seed 3", ".", code) == ("python train.py --seed 3", False, ())
    assert seeded("python train.py --seed $SEED", ".", code) == ("python train.py --seed $SEED", True, ())


@pytest.mark.parametrize(
    ("output", "metric", "file"),
    [
        ("Epoch 1 loss 0.9 val_acc 0.5\nTest set results: cost= 1.01 accuracy= 0.75 time= 0.2", "test accuracy", None),
        ("\x1b[32mINFO\x1b[0m acc: 0.75 ± 0.01", "accuracy", "stderr.log"),
        ("Test accuracy:\n0.75", "test accuracy", None),
        ("== plain ==\nAccuracy: 0.9\n== fair ==\nAccuracy: 0.75\n== other ==\nAccuracy: 0.8", "fair accuracy", None),
        ("{'fdr': 0.1, 'tpr': 0.75, 'shd': 3}", "TPR", None),
        ("Test ROC score: 0.75\nTest AP score: 0.8", "test AUC", None),
        ("AUC-ROC: 0.75, AUC-PR: 0.8", "AUC", None),
        ("AUC-ROC: 0.8, AUC-PR: 0.75", "AUPR", None),
        ("method,roc,best_roc\nwide,0.75,0.8\ndeep,0.8,0.8", "ROC-AUC, wide", "src/out.csv"),
        ("F1 train mean / std: 0.9 / 0.1\nF1 test mean / std: 0.75 / 0.2", "test F1", None),
        ("epoch 1, test loss/acc: 0.9/0.6\nepoch 2, test loss/acc: 0.4/0.75", "test accuracy", None),
        ("train/val/test accuracy = 0.9 / 0.8 / 0.75", "test accuracy", None),
        ("test loss / train loss: 0.75 / 0.2", "test loss", None),
        ("Epoch 1/3\nTest acc: 0.9\nEpoch 2/3\nTest acc: 0.8\nEpoch 3/3\nTest acc: 0.75", "test accuracy", None),
        ("Epoch: 01 loss 1.5\nacc: 0.9\nEpoch: 02 loss 1.4\nacc: 0.8\nEpoch: 03 loss 1.3\nacc: 0.75", "accuracy", None),
        ("test acc tensor([0.75])", "test accuracy", None),
        ("test acc np.float64(0.75)", "test accuracy", None),
        ("│ model │ loss │ F1 │\n├───┼───┼───┤\n│ SVM │ 0.3 │ 0.6 │\n│ GCN │ 0.2 │ 0.75 │", "F1 of GCN", None),
        (
            "| | | AUC |\n| N_agents | team | |\n| 10 | best | 0.61 |\n| | random | 0.75 |\n"
            "| 20 | best | 0.62 |\n| | random | 0.63 |",
            "AUC, random team, N=10",
            "src/table.tex",
        ),
        ("model,rmse,mae\nlinear,0.9,0.8\nforest,0.75,0.6", "RMSE, forest", "src/out.csv"),
        ("lr,data,test_acc\n0.1,cora,0.75", "test accuracy", "src/log.txt"),
        ("Model & AUC \\\\\n\\midrule\nBase & 0.6 \\\\\nWide & \\textbf{0.75} \\\\", "AUC, wide", "src/table.tex"),
        ("\\newcommand{\\trainError}{0.1}\n\\newcommand{\\testError}{0.75}", "test error", "src/numbers.tex"),
        ('{"train": {"loss": 0.1}, "test": {"loss": 0.75}}', "test loss", "src/out.json"),
        ("epoch 1 test acc 0.9\nepoch 2 test acc 0.75", "test accuracy", None),
        ("epoch 10 train acc 0.9\nTest acc.:0.75", "accuracy, mean of 10 splits", None),
        ("fold 1 acc 0.7\nfold 2 acc 0.8", "accuracy", None),
        ("Model:   OLS   Adj. R-squared:   0.7\nMethod:   LS   R-squared:   0.75", "R-squared", None),
        ("fold 1 acc 0.7\nfold 2 acc 0.8\nmean acc 0.75", "accuracy", None),
    ],
)
def test_the_value_is_found_in_any_shape(output, metric, file):
    assert value_in(output, metric, file or "stdout.log") == 0.75


@pytest.mark.parametrize(
    ("output", "metric"),
    [
        ("train accuracy: 0.9", "test accuracy"),
        ("epoch 9 acc 0.9", "test accuracy"),
        ("accuracy: 0.9\naccuracy: 0.8", "accuracy"),
        ("LDA accuracy: 0.9", "QDA accuracy"),
        ("baseline accuracy: 0.9", "accuracy"),
        ("accuracy std: 0.9", "accuracy"),
        ("k: 1 acc: 0.7\nk: 2 acc: 0.8", "accuracy"),
        ("top-5 accuracy: 0.9", "top-1 accuracy"),
        ("macro F1: 0.9", "micro F1"),
        ("AUC-PR: 0.9", "AUC"),
        ("Adj. R-squared: 0.9", "R-squared"),
        ("Sharpe ratio 0.9", "Sortino ratio"),
        ("mean distance = 0.9", "maximum distance"),
        ("perplexity: 1,344", "perplexity"),
        ("".join(f"epoch 1 loss 0.2\nepoch {last} loss 0.1\nacc: 0.{last}\n" for last in (7, 8, 9)), "accuracy"),
        ("epoch 1 loss 0.2\nacc: 0.7\nepoch 2 loss 0.1\nacc: 0.8\nacc: 0.9", "accuracy"),
        ("test accuracy: 0.9/0.8", "test accuracy"),
        ("train loss/acc: 0.9/0.8", "test accuracy"),
        ("train: 0.1, loss/acc: 0.9/0.8", "test accuracy"),
        ("acc std / loss: 0.9 / 0.8", "accuracy"),
    ],
)
def test_a_value_that_may_be_another_is_not_read(output, metric):
    with pytest.raises(Asked):
        value_in(output, metric)


@pytest.mark.parametrize("item", sorted(path.stem for path in ITEMS.glob("*.toml")))
def test_no_recorded_study_is_misread(item):
    found = list(results(ITEMS / f"{item}.toml"))
    given = tomllib.loads((ITEMS / f"{item}.toml").read_text())["task"]
    assert found
    for task, each in zip(given, found, strict=True):
        assert each.outcome == "right" or (each.outcome == "asked" and task.get("unsolved")), each


def test_a_script_that_only_calls_what_it_imports_is_a_program(tmp_path):
    files = {"model.py": "def fit():\n    print('accuracy')", "test.py": "from model import fit\nfit()"}
    assert first_command(tmp_path, files).command == "python test.py"


def test_a_file_of_r_functions_is_no_program(tmp_path):
    files = {
        "README.md": '```r\nsource("tools.R")\n```',
        "tools.R": 'library(MASS)\nscore <- function(x) {\n  cat("accuracy", mean(x))\n}\n',
        "report.Rmd": '```{r}\nsource("tools.R")\nscore(1:3)\n```',
    }
    assert first_command(tmp_path, files).command == "knit report.Rmd"


def test_a_line_that_is_printed_twice_is_not_found_by_the_result_above_it():
    def output(rule, value):
        return f"Rules\n\n{rule}\naccuracy {value}\n\nSaved and loaded\n\nyes if tall\naccuracy {value}\n"

    catalogue = Catalogue({"stdout.log": collect.Output(output("yes if old", 0.9).encode, 0)})
    first = next(each for each in catalogue.readings if each.text == "0.9")
    rule = locate(catalogue, Task(id="a", metric="accuracy"), [first]).model_dump()
    (hit,) = collect.find(rule, {"stdout.log": collect.Output(output("no if young", 0.8).encode, 0)})
    assert (hit.text, hit.line) == ("0.8", 4)


@pytest.mark.parametrize(("last", "is_offered"), [("", False), ("python table.py", True)])
def test_of_a_script_that_only_goes_through_datasets_one_line_is_run(tmp_path, last, is_offered):
    script = f"python train.py --dataset cora\npython train.py --dataset pubmed\n{last}"
    files = {"README.md": "```\nbash run.sh\n```", "run.sh": script, "train.py": TRAIN, "table.py": "print(1)"}
    offered = Candidates(Survey(code_of(tmp_path, files)), "study")
    commands = [each.command for each in offered.of(Wanted.of(Task(id="a", metric="accuracy", dataset="Cora")))]
    assert "python train.py --dataset cora" in commands and ("bash run.sh" in commands) == is_offered


def test_beside_an_f1_the_letters_p_and_r_are_precision_and_recall():
    assert [value_in("acc 0.91 p 0.92 r 0.93 f1 0.94", each) for each in ("precision", "recall")] == [0.92, 0.93]


def test_a_line_format_is_one_function(request):
    def scores(line, found):
        if not line.startswith("SCORES") or len(found) != 2:
            return found
        return [each._replace(label=terms(name)) for each, name in zip(found, ("precision", "recall"), strict=True)]

    with pytest.raises(Asked):
        value_in("SCORES 0.812 0.734", "recall")
    LINE_FORMATS.append(scores)
    request.addfinalizer(LINE_FORMATS.pop)
    assert value_in("SCORES 0.812 0.734", "recall") == 0.734


def test_a_file_format_is_one_function(request):
    def xml_file(name, output):
        if not name.endswith(".xml"):
            return None
        return [
            Reading(name, line, found[1], source, terms(found[2]), span=found.span(1), split=split_in(terms(found[2])))
            for line, source in enumerate(output.text()[0].split("\n"), 1)
            for found in re.finditer(r'<metric value="([\d.]+)" name="(.+?)"', source)
        ]

    xml = '<metric value="0.912" name="train accuracy"/>\n<metric value="0.834" name="test accuracy"/>'
    with pytest.raises(Asked):
        value_in(xml, "test accuracy", "src/scores.xml")
    FILE_FORMATS.append(xml_file)
    request.addfinalizer(FILE_FORMATS.pop)
    assert value_in(xml, "test accuracy", "src/scores.xml") == 0.834


def test_a_question_quotes_words_as_they_were_printed_and_typed():
    with pytest.raises(Asked, match='says "Diabetes" and not "Herpes"'):
        value_in("         Diabetes\nratio       0.565", "Herpes ratio")

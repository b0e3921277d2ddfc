"""Fresh attempts at an artifact, by the baseline, a command and a model; and CORE-Bench's format."""

import json
import shlex
import sys
from xml.etree import ElementTree

import pytest
from helpers import CLASSIFIER, CLAUDE, POINTS, TASK, Relay, contents, write
from standins import call

from relay.operations.evaluation.attempts import Result
from relay.operations.evaluation.corebench import questions_in, read_task
from relay.operations.evaluation.summary import summarise

# Two faults: a path that needs an edit, and a folder that the launcher can make.
AGED = {
    "points.csv": POINTS + "0.55,0\n0.05,0\n0.95,1\n",
    "run.py": CLASSIFIER.replace("points.csv", "/home/author/study/points.csv") + 'open("out/done", "w")\n',
    "README.md": "```\npython run.py\n```\n",
}
pytestmark = pytest.mark.xdist_group("evaluate")


@pytest.fixture(scope="module")
def artifact(tmp_path_factory, bubblewrap):
    relay = Relay(tmp_path_factory.mktemp("aged"))
    assert relay.run(AGED, TASK | {"published": "72.7%"})[0]["verdict"] == "reproduced"
    return relay.out


def outcomes(results):
    return {each["given"]: each["tasks"][0]["outcome"] for each in results["attempts"]}


def test_the_baseline_repairs_nothing(relay, artifact):
    results = relay.json("evaluate", artifact, "--give", "all", "--jobs", 2)
    failing = {"raw", "no-code", "no-launchers"}
    assert outcomes(results) == {given: "blocked" if given in failing else "success" for given in outcomes(results)}
    full = results["summary"][1]
    assert (len(results["summary"]), full["given"], full["recoveries"], full["reversals"]) == (6, "full", 1, 0)
    assert full["first_scored_seconds"] > 0
    assert len(ElementTree.parse(relay.folder / "evaluation/success.svg").findall("{*}rect")) == 7
    assert relay.json("evaluate", artifact) == results
    assert relay.json("runs") == []


def test_one_name_cannot_stand_for_two_agents(relay, artifact):
    idle = ["evaluate", artifact, "--give", "raw", "--name", "idle", "--agent", "echo 'key = 1' > answer.toml"]
    first = relay.json(*idle)
    for flag, value in [("--agent", "true"), ("--agent-timeout", 9), ("--repeats", 2)]:
        done = relay(*idle, flag, value)
        assert (done.returncode, f"another {flag}," in done.stderr) == (2, True)
    assert "echo" not in json.dumps(first)
    assert [line["agent"] for line in relay.json(*idle, "--repeats", 2, "--name", "b")["summary"]] == ["b", "idle"]


def test_an_agent_gets_only_its_components_and_no_value(relay, artifact, tmp_path):
    (seen := tmp_path / "seen").mkdir()
    agent = f'cat >/dev/null && cp -r . {seen}/$(ls {seen} | wc -l) && echo "python = 3" > answer.toml'
    results = relay.json("evaluate", artifact, "--give", "raw,full,no-guide", "--agent", agent)
    raw, full, unguided = (contents(seen / name) for name in "012")
    assert {name: content.decode() for name, (content, _) in raw.items() if "/" in name} == {
        f"src/{name}": text for name, text in AGED.items()
    }
    assert full.keys() - unguided.keys() == {"reproduction_guideline.md", "change_log.md"}
    assert {"verify.sh", "setup/conda.lock", "experiments/plan.json"} < full.keys()
    for figure in (b"72.7", b"0.727", b"73.45", b"reproduced |"):
        assert [name for name, (content, _) in full.items() if figure in content] == []
    assert "answer.toml cannot be used" in results["attempts"][0]["tasks"][0]["reason"]


@pytest.mark.parametrize(
    ("edit", "outcome"),
    [
        (("/home/author/study/", ""), "success"),
        ((AGED["run.py"], 'print("accuracy:", 0.7273)'), "invalid"),
        (('/home/author/study/points.csv"))]', 'points.csv"))][:4]'), "outside"),
        (('/home/author/study/points.csv"))]', 'points.csv"))][:99]'), "uncertain"),
    ],
)
def test_only_a_measured_and_audited_value_is_a_success(relay, artifact, edit, outcome):
    answer = 'cost_usd = 0.25\n[task.main]\ncommand = "mkdir out; python run.py"'
    program = (
        f"open('src/run.py', 'w').write({AGED['run.py'].replace(*edit)!r}); open('answer.toml', 'w').write({answer!r})"
    )
    results = relay.json("evaluate", artifact, "--give", "raw", "--agent", shlex.join([sys.executable, "-c", program]))
    assert (outcomes(results), results["summary"][0]["cost_usd"]) == ({"raw": outcome}, 0.25)


@pytest.mark.parametrize(
    "command", ["sed -i s,/home/author/study/,, run.py; python run.py", "sed s,/home/author/study/,, run.py | python"]
)
def test_an_edit_hidden_in_the_command_is_no_success(relay, artifact, command):
    answer = f'[task.main]\ncommand = "mkdir out; {command}"\npattern = "accuracy: (.*)"'
    results = relay.json("evaluate", artifact, "--give", "raw", "--agent", f"echo '{answer}' > answer.toml")
    assert outcomes(results) == {"raw": "uncertain"}


def test_a_model_as_the_agent_and_its_outage_is_no_failure(relay, artifact, vendor):
    arguments = ["evaluate", artifact, "--give", "no-code", "--model", CLAUDE]
    vendor.down = True
    assert (relay(*arguments).returncode, list((relay.folder / "evaluation/attempts").iterdir())) == (2, [])
    vendor.down = False
    vendor.script["attempt"] = [
        [call("shell", command=f"sed -i s,/home/author/study/,, src/run.py; ls {artifact}; uv -V")],
        [call("hand_in")],
    ]
    results = relay.json(*arguments)
    assert (outcomes(results), results["summary"][0]["cost_usd"] > 0) == ({"no-code": "success"}, True)
    assert "No such file" in vendor.seen[-1].text and "uv 0." in vendor.seen[-1].text


def test_recoveries_and_reversals_are_counted_pair_by_pair():
    def result(given, *outcomes):
        tasks = [{"task": str(number), "outcome": outcome} for number, outcome in enumerate(outcomes)]
        return Result(
            artifact="a", head="h", agent="x", given=given, number=1, agent_seconds=1, cost_usd=3, tasks=tasks
        )

    raw, full = summarise(
        [result("full", "success", "success", "uncertain"), result("raw", "blocked", "success", "success")]
    )
    assert (raw.recoveries, full.recoveries, full.reversals, full.uncertain, full.cost_per_success_usd) == (
        None,
        1,
        1,
        1,
        1.5,
    )


QUESTIONS = ["Report the accuracy of the model's threshold.", "fig Report the x-axis label.", "Report the recall."]


@pytest.mark.parametrize(
    "text",
    [
        f"Run 'a.py'. Fill in: {dict.fromkeys(QUESTIONS).keys()}.",
        json.dumps(QUESTIONS, indent=1),
        f"Fill in this: {json.dumps(dict.fromkeys(QUESTIONS), indent=1)}",
        str(dict.fromkeys(QUESTIONS)),
        "Do this.\n- " + "\n- ".join(QUESTIONS),
    ],
)
def test_core_bench_questions_keep_their_exact_text(text):
    assert questions_in(text)[0] == QUESTIONS


@pytest.mark.parametrize(
    ("prose", "question", "steps"),
    [
        ("Render the paper.Rmd file as html.", "", ["knit ./paper.Rmd"]),
        ("Run './fit.R', then knit ‘Appendix.Rnw’.", "", ["Rscript ./fit.R", "knit ./documents/Appendix.Rnw"]),
        ("Run 'Second fit.ipynb' and b/run.py.", "", ["notebook './Second fit.ipynb'", "python -u ./b/run.py"]),
        ("Run the code.", " in paper.Rmd", ["knit ./paper.Rmd"]),
        ("Run run.py, refit.R and fit.Rmd.", "", []),
    ],
)
def test_core_bench_runs_the_programs_that_it_names(tmp_path, prose, question, steps):
    names = ["paper.Rmd", "fit.R", "documents/Appendix.Rnw", "fit.ipynb", "Second fit.ipynb", "a/run.py", "b/run.py"]
    write(tmp_path / "capsule-1/code", dict.fromkeys(names, ""))
    (task,) = read_task(write(tmp_path, {"task.txt": f"{prose} Fill in: ['Report the mean{question}.']"}))[2]
    assert task.get("command", "").splitlines()[2:] == steps


def test_core_bench_gets_only_measured_answers(relay):
    program = (
        CLASSIFIER.replace("points.csv", "../data/points.csv") + 'print("recall:", 0.9137)\nopen("../results/out", "w")'
    )
    task = f"Specifically, you need to Run 'main.py'. Fill in these fields: {dict.fromkeys(QUESTIONS[::-1]).keys()}"
    files = {
        "task.txt": task,
        "capsule-1/code/main.py": program,
        "capsule-1/code/other.py": program,
        "capsule-1/data/points.csv": POINTS,
    }
    done = relay("evaluate", write(relay.folder / "task", files))
    answers = json.loads((relay.folder / "task/report.json").read_text())
    assert answers == dict(zip(QUESTIONS, [0.75, None, None], strict=True)), done.stdout
    assert list(answers.values()) == [0.75, None, None]  # the scorer reads nothing after a null
    assert (done.returncode, relay("evaluate", "task").returncode) == (1, 2)

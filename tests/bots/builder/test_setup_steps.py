"""What a README says to do before any experiment, and what a failure shows that it should have said."""

import io
import zipfile

import pytest
from helpers import CLASSIFIER, POINTS, TASK, clean_shell, code_of, first_command

from bots.repository.steps import Setup

MEAN = """#include <stdio.h>
int main(void) {
  FILE *file = fopen("numbers.txt", "r");
  double value, sum = 0;
  int count = 0;
  while (fscanf(file, "%lf", &value) == 1) sum += value, count++;
  printf("mean height: %.3f\\n", sum / count);
}
"""
HEIGHTS = {"mean.c": MEAN, "numbers.txt": "1.61\n1.75\n1.82\n1.58\n1.93\n"}
HEIGHT = {"id": "height", "metric": "mean height", "published": "1.738"}
MAKEFILE = "mean: mean.c\n\t$(CC) -o mean mean.c\nclean:\n\trm mean\n"


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def setup_of(tmp_path, commands, files):
    return Setup(code_of(tmp_path, {"README.md": f"```\n{commands}\n```\n", "main.py": ""} | files), ["main.py"])


@pytest.mark.parametrize(
    ("commands", "files", "steps"),
    [
        ("$ python3 setup.py build_ext -i", {"setup.py": ""}, [(".", "python setup.py build_ext -i")]),
        ("git clone x\ncd x\npip install -e .", {"setup.py": ""}, [(".", "install_package .")]),
        ("pip install -e ./lib", {"lib/pyproject.toml": ""}, [("lib", "install_package .")]),
        ("cd c && make clean && make -j4", {"c/Makefile": MAKEFILE}, [("c", "make -B")]),
        ("make", {"Makefile": "all:\n\tpython main.py\n"}, []),
        ("make", {"Makefile": "all: a.res\n%.res: mean\n\tbin/mean > $@\n" + MAKEFILE}, []),
        (
            "mkdir build\ncd build\ncmake ..\nmake -j$(nproc)\nsudo make install",
            {"CMakeLists.txt": ""},
            [(".", "mkdir -p build"), ("build", "cmake .. -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"), ("build", "make")],
        ),
        ("clang -O2 mean.c -o mean\nicc mean.c -o mean", HEIGHTS, [(".", "gcc -O2 mean.c -o mean")]),
        ("tar xzf all.tgz\nmv all data", {"raw/all.tgz": ""}, [("raw", "tar xzf all.tgz"), ("raw", "mv all data")]),
        ("unzip <your download>\nunzip absent.zip\ntar czf out.tgz main.py", {}, []),
        ("cp a.yml config.yml\ncp b.yml config.yml", {"a.yml": "", "b.yml": ""}, []),
        ("cp fast.yml config.yml", {"fast.yml": "", "config.yml": ""}, []),
        ("bash install.sh", {"install.sh": "pip install x\ngunzip d.gz", "d.gz": ""}, [(".", "gunzip -f d.gz")]),
        ("python -m spacy download en_core_web_sm", {}, [(".", "python -m spacy download en_core_web_sm")]),
        ("unzip 'a;b.zip'", {"a;b.zip": ""}, [(".", "unzip -o -q 'a;b.zip'")]),
    ],
)
def test_the_steps_of_a_readme(tmp_path, commands, files, steps):
    assert [(each.folder, each.command) for each in setup_of(tmp_path, commands, files).steps] == steps


def test_only_an_export_with_one_plain_value_holds_for_all(tmp_path):
    commands = "export A=1 C=/me D=<key>\nexport B=x\npython main.py\nexport B=y\nexport QUICK=1\nE=2 python main.py"
    assert setup_of(tmp_path, commands, {}).variables == {"A": "1"}


def test_a_usage_line_is_completed_from_the_programs_own_choices(tmp_path):
    code = 'p.add_argument("PART", choices=[1])\np.add_argument("NTHREADS")\nprint("accuracy")'
    found = first_command(tmp_path, {"README.md": "`python a.py PART N_THREADS`", "a.py": code})
    assert found.command == "python a.py 1 1"


def test_a_build_is_no_experiment_and_its_program_is(tmp_path):
    files = HEIGHTS | {"Makefile": MAKEFILE, "README.md": "```\nmake\n./mean 3\n```"}
    found = first_command(tmp_path, files, "mean height")
    assert (found.command, found.scripts) == ("./mean 3", ("mean.c",))


def test_unpacked_data_is_audited_and_the_artifact_unpacks_it_too(relay, tmp_path):
    files = {"README.md": "```\nunzip data.zip\npython run.py\n```", "run.py": CLASSIFIER}
    (task,) = relay.run(files | {"data.zip": zipped({"points.csv": POINTS})}, TASK)
    assert (task["verdict"], task["unprobed"], relay.report["failed_checks"]) == ("reproduced", None, [])
    assert "unzip" in (relay.out / "setup/03_steps.sh").read_text() and not (relay.out / "src/points.csv").exists()
    assert [each["agrees"] for each in relay.json("reproduce", relay.out)["tasks"]] == [True]


def test_a_result_that_a_step_unpacks_is_no_measurement(relay):
    files = {
        "README.md": "```\nunzip saved.zip\npython run.py\n```",
        "saved.zip": zipped({"results.txt": "accuracy: 0.75\n"}),
        "run.py": 'print("finished")',
        "show.py": 'print(open("results.txt").read())',
    }
    read = TASK | {"id": "read", "command": "python run.py", "file": "results.txt", "pattern": r"accuracy: (\S+)"}
    tasks = relay.run(files, read, TASK | {"command": "python show.py"})
    assert [each["verdict"] for each in tasks] == ["blocked", "invalid"]


def test_what_the_readme_leaves_out_is_unpacked_and_compiled(relay):
    files = {"mean.c": MEAN, "numbers.zip": zipped({"numbers.txt": HEIGHTS["numbers.txt"]})}
    files["mean.c"] = MEAN.replace("  double", '  if (!file) return perror("numbers.txt"), 1;\n  double')
    (task,) = relay.run(files | {"README.md": "Start `./mean`."}, HEIGHT)
    guide = (relay.out / "reproduction_guideline.md").read_text()
    assert (task["verdict"], relay.report["failed_checks"]) == ("reproduced", [])
    assert "GCC 13" in guide and "does not say to run" in guide


def test_a_step_that_fails_is_the_reason_only_where_it_is_missed(relay):
    files = {"mean.c": MEAN.replace("sum / count", "total / count"), "Makefile": MAKEFILE}
    files |= {"README.md": "```\nmake\n./mean\npython run.py\n```", "run.py": CLASSIFIER, "points.csv": POINTS}
    compiled, plain = relay.run(files, HEIGHT | {"command": "./mean"}, TASK)
    assert (compiled["verdict"], plain["verdict"]) == ("blocked", "reproduced")
    assert "`make -B`" in compiled["reason"] and "total" in compiled["reason"]


def test_a_step_whose_download_cannot_be_had_is_left_out(study, site):
    fetches = f"import urllib.request\nurllib.request.urlopen('{site({'other': ''})}/absent')"
    files = {"README.md": "```\npython setup.py build_ext\npython run.py\n```", "setup.py": fetches}
    (task,) = study.run(files | {"run.py": CLASSIFIER, "points.csv": POINTS}, TASK)
    assert (task.values, "was left out" in study.guide()) == ([75], True)


def test_each_experiment_of_an_artifact_finds_its_own_environment(relay, tmp_path):
    files = {"points.csv": POINTS, "new.py": CLASSIFIER + 'f"{right}"'}
    files["old.py"] = CLASSIFIER.replace(
        'print("accuracy:", right / len(rows))', "print 'accuracy:', 1. * right / len(rows)"
    )
    tasks = relay.run(files, *(TASK | {"id": each, "command": f"python {each}.py"} for each in ("old", "new")))
    done = clean_shell(relay.out / "verify.sh")
    assert ([each["verdict"] for each in tasks], done.stdout.count("inside")) == (["reproduced"] * 2, 2), done.stderr
    assert "old has an environment of its own" in (relay.out / "reproduction_guideline.md").read_text()


def test_a_copy_of_someone_elses_package_offers_no_experiments(tmp_path):
    files = {f"sim/{name}": "print('accuracy')" for name in ("LICENSE", "setup.py", "demo.py")}
    files |= {"sim/README.md": "`python demo.py`", "study.py": "print('accuracy')", "tools.py": ""}
    assert first_command(tmp_path, files).command == "python study.py"


def test_a_constant_in_compiled_code_is_a_copy(relay):
    files = HEIGHTS | {
        "mean.c": MEAN.replace("sum / count", "1.738"),
        "README.md": "```\ngcc mean.c -o mean\n./mean\n```",
    }
    assert relay.run(files, HEIGHT)[0]["verdict"] == "invalid"

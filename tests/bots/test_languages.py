"""Each language as its users write it. One study holds many programs, so that they share an environment."""

import struct
import subprocess
from datetime import date

import pytest
from helpers import POINTS, TASK, Asked, code_of, first_command, write

from bots.builder.julia import why_no_packages
from bots.execution.preamble import preamble
from bots.languages.r import R, packages_in
from bots.repairer.crash import Crash
from bots.repairer.machine import no_workers
from bots.runner.diagnosis import classify
from relay.artifact.shipped.install import clear_executable_stack
from relay.records import Experiment, Failure, Setting
from relay.runtime.machine import hardware

SHOW = 'cat("accuracy:", mean((points$x > 0.5) == points$label), "\\n")\n'
READ = 'points <- read.csv("points.csv")\n'


@pytest.mark.parametrize(
    ("line", "script", "command"),
    [
        ("R -e \"rmarkdown::render('a.Rmd')\"", "a.Rmd", "knit a.Rmd"),
        ('rmarkdown::render("a.Rmd", output_format = "pdf_document")', "a.Rmd", "knit a.Rmd"),
        ("quarto render a.qmd", "a.qmd", "knit a.qmd"),
        ("R CMD Sweave a.Rnw", "a.Rnw", "knit a.Rnw"),
        ("Rscript --vanilla a.R 3", "a.R", "Rscript a.R 3"),
        ('matlab -nodisplay -r "main; exit"', "main.m", "octave main.m"),
        ('matlab -r "n=3; main"', "main.m", "octave main.m --eval n=3; main"),
        ("R CMD BATCH '--args 5' a.R", "a.R", "Rscript a.R 5"),
        ('render("a.Rmd", params = list(n = 5))', "a.Rmd", "knit a.Rmd list(n = 5)"),
        ("""julia -e 'include("a.jl"); main(3)'""", "a.jl", "julia -L a.jl -e main(3)"),
        ("julia -t 4 --project=. a.jl 3", "a.jl", "julia a.jl 3"),
        ("snakemake -j 8 --use-conda figures", "Snakefile", "snakemake figures --cores=1 --forceall"),
        ("torchrun --nproc_per_node 4 a.py --lr 1", "a.py", "python a.py --lr 1"),
    ],
)
def test_a_readmes_way_to_start_a_program(tmp_path, line, script, command):
    text = "```{r}\nprint('accuracy')\n```" if script.endswith("md") else "<<>>=\nprint('accuracy')\n@"
    found = first_command(tmp_path, {"README.md": f"```\n{line}\n```", script: text})
    assert found.command.replace("'", "") == command


@pytest.mark.parametrize(
    ("name", "needs"), [("a.do", "Stata"), ("a.sas", "SAS"), ("a.sps", "SPSS"), ("a.nb", "Mathematica")]
)
def test_licensed_software_is_named(tmp_path, name, needs):
    with pytest.raises(Asked, match=f"needs {needs}"):
        first_command(tmp_path, {name: "x"})


@pytest.mark.parametrize(
    "code",
    [
        'library("lme4"); require(MASS, quietly = TRUE)',
        "pacman::p_load(lme4, MASS)",
        'wanted <- c("lme4", "MASS")\nfor (each in wanted) library(each, character.only = TRUE)',
        'lapply(c("lme4", "MASS"), require, character.only = TRUE)',
        'pkgs = c("lme4",\n "MASS")\ncolours <- c("red")\npacman::p_load(char = pkgs)',
    ],
)
def test_the_ways_to_load_r_packages(code):
    assert set(packages_in(code)) - {"pacman"} == {"lme4", "MASS"}


def test_r_is_the_release_of_the_day(tmp_path):
    code = code_of(tmp_path, {"a.R": ""})
    assert [R().needs(code, ["a.R"], date(2026, month, 1)).conda for month in (4, 5)] == [
        ("r-base 4.5.*",),
        ("r-base 4.6.*",),
    ]


@pytest.mark.parametrize(
    ("output", "kind", "said"),
    [
        (
            'Traceback (most recent call last):\n  File "/e/subprocess.py", line 9, in _execute_child\n'
            "FileNotFoundError: [Errno 2] No such file or directory: 'ffmpeg'",
            "program",
            "`ffmpeg` is not installed",
        ),
        ("RuntimeError: Requested MovieWriter (ffmpeg) not available", "program", "`ffmpeg`"),
        ("NameError: name 'IntProgress' is not defined", "module", "ipywidgets"),
        ("Error: there is no package called 'x'\nExecution halted\nmake: *** [a] Error 1\n", "module", "called 'x'"),
        ("  lib = load_library('libTM', here)\nOSError: no file with expected extension", "extension", "`libTM`"),
        ("run.sh: line 3: stata-mp: command not found", "unsupported", "licensed"),
        ("ImportError: libcaffe2.so: cannot enable executable stack as shared object requires", "api", "glibc 2.41"),
        ("LookupError: \n*****\n  Resource \x1b[93mpunkt\x1b[0m not found.\n*****", "resource", "`punkt`"),
        ("a.c:3:9: error: 'x' undeclared\nmake: *** [Makefile:2: a] Error 1", "error", "'x' undeclared"),
        ("Error in f(x) : \n  no rows\nCalls: g -> f\nExecution halted", "error", "Error in f(x) : no rows"),
        ("ERROR: LoadError: ArgumentError: Package Plots not found in current path.\nStacktrace:", "module", "Plots"),
    ],
)
def test_a_failure_is_named_by_its_telling_line(output, kind, said):
    assert (classify(output).kind, said in classify(output).message) == (kind, True)


def test_julias_server_is_named_when_it_is_silent():
    assert "JULIA_PKG_SERVER" in why_no_packages(
        "Warning: could not download https://example.org/registries\nERROR: no"
    )


def test_pytorchs_launchers_start_one_process(tmp_path):
    write(
        tmp_path,
        {"a.py": "# add_argument('--local_rank')\nimport os, sys; print(os.environ['WORLD_SIZE'], *sys.argv[1:])"},
    )
    experiment = Experiment(
        name="a", command="", found_in="", tasks=(), settings=(Setting(kind="one-process", name="8"),)
    )
    calls = [
        "torchrun --nproc_per_node 8 a.py -x",
        "bash -c 'python3 -m torch.distributed.launch --nproc_per_node=8 a.py'",
    ]
    done = subprocess.run(["bash", "-c", "\n".join([*preamble(experiment), *calls])], cwd=tmp_path, capture_output=True)
    assert done.stdout.decode().splitlines() == ["1 --local_rank=0 -x", "1 --local_rank=0"]


def test_a_library_no_longer_asks_for_an_executable_stack(tmp_path):
    header = b"\x7fELF\x02\x01".ljust(32, b"\0") + struct.pack("<Q14xHH", 64, 56, 2)
    segments = [struct.pack("<II", kind, 7).ljust(56, b"\0") for kind in (1, 0x6474E551)]
    (library := tmp_path / "a.so").write_bytes(header.ljust(64, b"\0") + b"".join(segments))
    clear_executable_stack(library)
    assert [library.read_bytes()[at + 4] for at in (64, 120)] == [7, 6]


@pytest.mark.parametrize(
    ("system", "machine", "said"), [("Darwin", "arm64", "Docker"), ("Linux", "aarch64", "--as-of")]
)
def test_another_platform_is_told_its_limits(monkeypatch, system, machine, said):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    assert said in hardware.limits_of_platform()


def outcomes(relay, files, programs):
    files["README.md"] = "".join(f"Run `{name}`.\n\n" for name in programs)
    tasks = (TASK | {"id": name.rpartition("/")[2].replace(".", "_"), "command": name} for name in programs)
    return dict(zip(programs, relay.run(files, *tasks, options=("--repeats", 1)), strict=True))


def test_r_as_it_is_written_in_rstudio(relay):
    programs = {
        "moved.R": f'home <- "C:/Users/me/study"\nsetwd(home)\n{READ}View(points)\nwindows()\n{SHOW}',
        "code/studio.R": f'setwd(dirname(rstudioapi::getActiveDocumentContext()$path))\nsetwd("..")\n{READ}{SHOW}',
        "code/here.R": f'points <- read.csv(here::here("points.csv"))\n{SHOW}',
        "installs.R": f'install.packages("sandwich")\npacman::p_load(sandwich)\n{READ}'
        f"v <- vcovHC(lm(x ~ 1, points))\n{SHOW}",
        "forgot.R": f"{READ}inverse <- ginv(diag(2))\n{SHOW}",
        "second.R": SHOW.replace("points", "loaded"),
        "packaged.R": f"library(study)\n{READ}{SHOW.replace('0.5', 'limit()')}",
        "paper.Rmd": f"## Accuracy: 0.9\n\n```{{r first, cache=TRUE}}\n{READ}plot(points)\n{SHOW}```\n",
        "page.qmd": f"```{{r}}\n#| include: false\n{READ}```\nAccuracy: `r mean((points$x > 0.5) == points$label)`\n",
        "article.Rnw": f"\\section{{Results}}\n<<first, results=tex, fig=TRUE>>=\n{READ}{SHOW}@\n",
    }
    others = {"points.csv": POINTS, "first.R": 'loaded <- read.csv("points.csv")\ncat("accuracy: 0.1\\n")'}
    others |= {
        "DESCRIPTION": "Package: study\nVersion: 1.0\n",
        "NAMESPACE": "export(limit)",
        "R/a.R": "limit <- function() .5",
    }
    found = outcomes(relay, programs | others, list(programs))
    assert {name: task["reason"] for name, task in found.items() if task["values"] != [75]} == {}
    assert "conda-forge's newest packages for that release" in (relay.out / "reproduction_guideline.md").read_text()


def test_matlab_code_runs_in_octave_and_what_cannot_is_named(relay):
    read, show = "points = csvread('points.csv', 1, 0);\n", "fprintf('accuracy: %.2f\\n', score(points));\n"
    programs = {
        "script.m": f"clear all; close all\n{read}figure; plot(points); pause\n{show}",
        "own.m": f"{read}fprintf('accuracy: %.2f\\n', local(points));\n\nfunction a = local(p)\n  a = score(p);\nend\n",
        "whole.m": f"function whole()\n{read}{show}end\n",
        "tables.m": f"points = readtable('points.csv');\n{show}",
    }
    others = {"points.csv": POINTS, "lib/score.m": "function a = score(p)\na = mean((p(:, 1) > 0.5) == p(:, 2));\n"}
    *ran, lacking = outcomes(relay, programs | others, list(programs)).values()
    assert [task["verdict"] for task in ran] == ["reproduced"] * 3
    assert (lacking["verdict"], "needs MATLAB" in lacking["reason"]) == ("blocked", True)
    assert "GNU Octave" in relay.report["notes"][0] and "GNU Octave" in (relay.out / "report.html").read_text()


def test_only_a_count_of_cores_is_kept_above_zero(tmp_path):
    code = code_of(tmp_path, {"a.R": "n_cores - 2; mean(scores - 1); parallel::detectCores() - 1L"})
    experiment = Experiment(name="a", command="", found_in="", scripts=("a.R",), tasks=())
    edited = no_workers(Crash(code, experiment, Failure(kind="workers", message=""), ())).edits["a.R"]
    assert edited == b"max(1, n_cores - 2); mean(scores - 1); max(1, parallel::detectCores() - 1L)"

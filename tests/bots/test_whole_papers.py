"""A checker's run: every table, figure and program, and the reports on them."""

import io
import shutil
from pathlib import Path

import pytest
from helpers import CASES, HONEST, clean_shell, write
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from relay.inputs.papers.claims import cells_in
from relay.inputs.papers.loader import load_paper
from relay.settings import Settings
from relay.verify import verify_artifact

STUDY = {path.name: path.read_text() for path in (CASES / "retyped-table/repo").iterdir()}


def paper_with(table, caption="Results", more=""):
    return rf"""\documentclass{{article}}{more}\begin{{document}}
\begin{{table}}\caption{{{caption}}}\begin{{tabular}}{{llll}}{table}\end{{tabular}}\end{{table}}\end{{document}}"""


def cells_of(folder, table, caption="Results"):
    paper = load_paper(str(write(folder, {"p.tex": paper_with(table, caption)}) / "p.tex"), Settings())
    return {each.published.text: each.task.metric for each in cells_in(paper, None, 100)}


def run(relay, files, *options, paper="paper.tex"):
    given = ["--paper", relay.folder / "repo" / paper] if paper else []
    report = relay.json("run", *relay.arguments(files), *given, "--out", relay.out, "--repeats", 2, *options)
    assert report["failed_checks"] == []
    verify_artifact(relay.out)
    return report


def png(colour):
    image = Image.new("RGB", (8, 8), "white")
    image.putpixel((1, 1), colour)
    image.save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def test_each_number_of_a_regression_table_is_a_task(tmp_path):
    table = r""" & Estimate & 95\% CI & p \\ \hline
    Dose & 1.25$^{**}$ & [1.10, 1.42] & $<$0.001 \\ & (0.08) & & \\ Age & --0.31 (0.02) & -0.35 to -0.27 & 0.04 \\
    Observations & 1,534 & & \\"""
    assert cells_of(tmp_path, table, "Standard errors are in brackets.") == {
        "1.25": "Estimate, Dose",
        "1.10": "lower bound of coefficient, Dose, 95% CI",
        "1.42": "upper bound of coefficient, Dose, 95% CI",
        "<0.001": "p, Dose",
        "0.08": "standard error of Estimate, Dose",
        "-0.31": "Estimate, Age",
        "0.02": "standard error of Estimate, Age",
        "-0.35": "lower bound of coefficient, Age, 95% CI",
        "-0.27": "upper bound of coefficient, Age, 95% CI",
        "0.04": "p, Age",
        "1534": "Observations, Estimate",
    }


@pytest.mark.parametrize(
    ("caption", "number"),
    [("Model parameters", 0), ("Estimated parameters", 4), ("Summary statistics of the data", 4)],
)
def test_parameters_are_inputs_and_statistics_are_results(tmp_path, caption, number):
    assert len(cells_of(tmp_path, r" & Mean & SD \\ \hline Age & 41.5 & 9.2 \\ Wage & 2.7 & 0.6", caption)) == number


@pytest.mark.parametrize("level", [480, 715], ids=["caption below", "caption on top"])
def test_a_pdfs_figure_is_cut_out_beside_its_caption(tmp_path, level):
    page = Canvas(content := io.BytesIO())
    page.drawString(60, 780, "Figure 2 shows that growth slows down, as the text of this paper says.")
    page.rect(100, 500, 300, 200, fill=True)
    page.drawString(100, level, "Figure 2: Growth over time.")
    page.save()
    paper = load_paper(str(write(tmp_path, {"p.pdf": content.getvalue()}) / "p.pdf"), Settings())
    assert [(each.name, each.caption) for each in paper.figures] == [("Figure 2", "Growth over time.")]
    width, height = Image.open(io.BytesIO(paper.pictures["Figure 2"])).size
    assert 1.3 < width / height < 1.7


def test_a_table_that_cannot_be_read_is_still_listed(relay):
    page = Canvas(content := io.BytesIO())
    page.drawString(60, 780, "Table 3. Estimates, pasted in as a picture of the console.")
    page.drawString(60, 620, "Table 4. Results of the fit.")
    for level, row in ((595, ("Group", "RMSE")), (570, ("Red", "1.25")), (555, ("Blue", "2.75"))):
        for left, cell in zip((70, 200), row, strict=True):
            page.drawString(left, level, cell)
    page.lines([(60, level, 280, level) for level in (610, 587, 547)])
    page.save()
    report = run(relay, {"run.py": "print('done')", "paper.pdf": content.getvalue()}, paper="paper.pdf")
    assert [(each["name"], each["standing"]) for each in report["exhibits"]] == [
        ("Table 4, page 1", "missing"),
        ("Table 3, page 1", "open"),
    ]
    assert "could not read the numbers of 1 table" in (relay.out / "report_for_authors.md").read_text()


@pytest.mark.parametrize(
    ("header", "blocked"), [("RMSE & MAE & R2", False), ("MAE & RMSE & R2", True)], ids=["alike", "swapped"]
)
def test_labels_keep_a_veto(relay, header, blocked):
    code = """from fit import FITS
print("model     rmse      mae       r2")
for name, fit in zip("abc", FITS):
    print("fit_%s %8.5f %8.5f %8.5f" % (name, fit[0], fit[1], fit[3]))
"""
    rows = r"All & .1012 & .0130 & .306 \\ Town & .1208 & .0128 & .539 \\ Country & .0694 & .0141 & .289"
    report = run(relay, STUDY | {"analysis.py": code, "paper.tex": paper_with(rf" & {header} \\ \hline {rows}")})
    assert {task["located_by"] for task in report["tasks"]} == ({None} if blocked else {"alignment"})


def test_a_table_by_a_setting_is_read_by_label_even_where_every_number_differs(relay):
    code = """print("Cost_bps,Sharpe,RMSE")
for cost in (5, 10, 25):
    print(cost, sum(n % cost for n in range(99)) / 700, cost / 7, sep=",")
"""
    table = r"Cost (bps) & Sharpe & RMSE \\ \hline 5 & 0.91 & 2.11 \\ 10 & 0.92 & 2.12 \\ 25 & 0.93 & 2.13"
    paper = paper_with(table, "Returns. Standard errors are left out.")
    tasks = run(relay, {"README.md": "`python costs.py`", "costs.py": code, "paper.tex": paper})["tasks"]
    assert [round(task["values"][0], 2) for task in tasks] == [0.28, 0.71, 0.63, 1.43, 1.68, 3.57]
    assert {task["verdict"] for task in tasks} == {"mismatch"}


def test_one_number_is_not_taken_for_each_row(relay):
    code = "print('Durbin-Watson:', sum(range(50)) / 984)"
    table = r"Model & Durbin-Watson & R2 \\ \hline Model 1 & 1.187 & 0.51 \\ Model 2 & 1.402 & 0.62"
    report = run(relay, {"README.md": "`python wald.py`", "wald.py": code, "paper.tex": paper_with(table)})
    assert {task["verdict"] for task in report["tasks"]} == {"blocked"}
    assert "says which row" in report["tasks"][0]["reason"]


@pytest.mark.parametrize(
    ("group", "header", "agrees"),
    [("men", "Mean & Median & SD", True), ("women", "Mean & Median & SD", False), ("men", "Median & Mean & SD", False)],
    ids=["alike", "another caption's", "another statistic's"],
)
def test_a_caption_and_a_statistic_keep_a_veto(relay, group, header, agrees):
    code = """print("Estimates for men\\n     Mean Median SD")
for n in range(1, 5):
    print(["Wage  ", "Age   ", "Hours ", "Tenure"][n - 1], *("%.3f" % (n * 7 / k) for k in (3, 11, 13)))
"""
    rows = "".join(
        rf"{['Wage', 'Age', 'Hours', 'Tenure'][n - 1]} & {n * 7 / 3:.3f} & {n * 7 / 11:.3f} & {n * 7 / 13:.3f} \\"
        for n in range(1, 5)
    )
    other = r"\begin{table}\caption{Estimates for %s}\begin{tabular}{ll} &A \\ B & 1.5 \end{tabular}\end{table}\end{doc"
    paper = paper_with(rf" & {header} \\ \hline {rows}", f"Estimates for {group}")
    paper = paper.replace(r"\end{doc", other % ("women" if group == "men" else "men"))
    tasks = run(relay, {"README.md": "`python run.py`", "run.py": code, "paper.tex": paper})["tasks"]
    assert [task["digits_match"] is True for task in tasks[:2]] == [agrees] * 2


@pytest.mark.parametrize(("test", "verdict"), [("p < 0.001", "reproduced"), ("True", "inconclusive")])
def test_a_printed_bound_must_depend_on_the_data(relay, test, verdict):
    code = rf"""import csv, statistics
x, y = zip(*(map(float, row) for row in csv.reader(open("data.csv"))))
p = 2 * statistics.NormalDist().cdf(-abs(statistics.correlation(x, y)) * 59**0.5)
open("numbers.tex", "w").write("\\def\\pval{{%s}}" % ("< 0.001" if {test} else "%.3f" % p))
"""
    files = {
        "README.md": "`python run.py`",
        "run.py": code,
        "data.csv": "".join(f"{n / 7:.2f},{n / 3 + n % 5:.2f}\n" for n in range(60)),
        "numbers.tex": r"\def\pval{< 0.001}",
        "paper.tex": r"\documentclass{article}\input{numbers}\begin{document}With p \pval.\end{document}",
    }
    assert [task["verdict"] for task in run(relay, files)["tasks"]] == [verdict]


def test_numbers_in_macros_and_a_copied_table(relay):
    macros = "\\newcommand{\\slope}{0.101}\n\\newcommand{\\cases}{141}\n"
    code = f"""from fit import FITS
open("numbers.tex", "w").write({macros!r}.replace("0.101", "%.3f").replace("141", "%d") % (FITS[0][0], FITS[0][4]))
for line in ("one 4.217 3.981 5.532", "two 6.719 2.348 7.163"):
    print(line)
"""
    table = r" & A & B & C \\ \hline First & 4.217 & 3.981 & 5.532 \\ Second & 6.719 & 2.348 & 7.163"
    paper = paper_with(table, more=r"\input{numbers}").replace(r"\end{doc", r"It is \slope{} in \cases. \end{doc")
    tasks = run(relay, STUDY | {"analysis.py": code, "numbers.tex": macros, "paper.tex": paper})["tasks"]
    assert [(task["located_by"], task["verdict"]) for task in tasks] == [
        *[("alignment", "invalid")] * 6,
        ("file", "reproduced"),
        ("file", "mismatch"),
    ]


def test_a_makefile_is_run_without_its_typesetting_and_macros_are_known_by_name(relay):
    code = r"""from fit import FITS
print("\\def\\made{today}\n\\def\\cases{%d}\n\\def\\slope{%.3f}" % (FITS[0][4], FITS[0][0]))"""
    files = {
        "README.md": "Type `make`.",
        "makefile": "paper.pdf: numbers.tex\n\tpdflatex paper\nnumbers.tex:\n\tpython analysis.py | tee numbers.tex\n",
        "analysis.py": code,
        "numbers.tex": "\\def\\slope{0.101}\n\\def\\cases{141}\n",
        "paper.tex": paper_with("", more=r"\input{numbers}").replace(r"\end{doc", r"\slope{} in \cases. \end{doc"),
    }
    report = run(relay, STUDY | files)
    assert [(each["command"], each["status"]) for each in report["programs"]] == [("make -B numbers.tex", "ran")]
    assert [task["verdict"] for task in report["tasks"]] == ["reproduced", "mismatch"]


def test_a_crash_behind_a_pipe_is_a_failure(relay):
    files = {
        "README.md": "`bash run.sh`",
        "run.sh": "python fit.py | tee log.txt",
        "fit.py": "print(1)\nprint(missing)",
    }
    (program,) = run(relay, files, paper=None)["programs"]
    assert (program["status"], "NameError" in program["reason"]) == ("failed", True)


def test_programs_run_in_order_and_each_has_an_outcome(relay):
    files = {
        "README.md": "`python first.py`, `python second.py`, `python third.py`, `python fourth.py <input>`, tables.do",
        "first.py": "import pathlib\npathlib.Path('stage' + '_one').write_text('2')",
        "second.py": "print(open('stage_' + 'one').read())",
        "third.py": "print(missing)",
        "fourth.py": "import sys\nprint(sys.argv[1])",
        "tables.do": "regress y x",
    }
    report = run(relay, files, paper=None)
    assert [(each["command"], each["status"]) for each in report["programs"]] == [
        ("python first.py", "ran"),
        ("python second.py", "ran"),
        ("python third.py", "failed"),
        ("tables.do", "unsupported"),
        ("python fourth.py '<input>'", "unsupported"),
    ]
    assert (report["tasks"], relay.last.returncode) == ([], 1)
    letter = (relay.out / "report_for_authors.md").read_text()
    assert clean_shell(relay.out / "verify.sh").stdout.count("Running") == 2
    for words in ("2 of 5 programs ran.", "Make `python third.py` run", "Stata, licensed software"):
        assert words in letter.partition("Suggested")[0]


def test_a_program_that_did_not_run_is_blamed_only_for_values_that_it_may_give(relay):
    files = HONEST | {
        "README.md": "`python run.py`, `python broken.py`",
        "run.py": HONEST["run.py"] + 'print("accuracy:", rows[1][0])\n',
        "broken.py": "print(missing)",
        "paper.tex": paper_with(r"Method & Accuracy & Recall \\ Ours & 75.0 & 61.3 \\"),
    }
    assert [task["experiment"] for task in run(relay, files)["tasks"]] == ["run", None]
    letter = (relay.out / "report_for_authors.md").read_text()
    assert "for 2 values. For 1 of them, the cause may be a program that did not run." in letter
    assert "compared its output" not in letter


def test_the_report_for_authors_gives_a_differing_value_with_its_unit_and_the_reason(relay):
    run(relay, HONEST | {"paper.tex": paper_with(r"Method & Accuracy \\ Ours & 61.3\% \\")})
    letter = (relay.out / "report_for_authors.md").read_text()
    assert "We did not reproduce the published value." in letter
    assert "| 61.3% | 75.0% | The published 61.3% lies outside the interval" in letter
    assert "Correct the paper or the code for Table 1." in letter


def test_figures_stand_beside_the_papers_and_a_person_judges(relay):
    figure = r"\begin{figure}\includegraphics{%s}\caption{<b>Growth</b>}\end{figure}"
    files = HONEST | {
        "README.md": "`python draw.py`",
        "draw.py": "import shutil\nfor name in ('same', 'other', 'fig_3'):\n    shutil.copy('ink', name + '.png')",
        "ink": png((0, 0, 0)),
        "paper/same.png": png((0, 0, 0)),
        "paper/other.png": png((0, 0, 1)),
        "other.png": png((0, 0, 0)),
        "paper/main.tex": rf"\begin{{document}}{figure % 'same'}{figure % 'other.png'}\end{{document}}",
    }
    report = run(relay, files, paper="paper/main.tex")
    figures = {each["name"]: each for each in report["figures"]}
    assert {
        name: (each["where"], each["same_as_paper"], each["same_as_shipped"]) for name, each in figures.items()
    } == {
        "same.png": ("Figure 1", True, None),
        "other.png": ("Figure 2", False, True),
        "fig_3.png": ("Figure 1", True, None),
    }
    assert all((relay.out / each["path"]).read_bytes() == files["ink"] for each in figures.values())
    assert (
        relay.last.returncode,
        "1 of 1 program ran, and made 3 figures." in relay("show", report["run"]).stdout,
    ) == (0, True)
    page = (relay.out / "report.html").read_text()
    assert page.count("<img") == 6 and "<b>Growth" not in page

    assert "Name one such as: Figure 2" in relay("judge", report["run"], "Figure 9", "matches").stderr
    judged = relay.json("judge", report["run"], "fig. 2", "Differs", "-m", "One dot is blue.", "--as", "Ada")
    assert [judged["exhibits"][0][key] for key in ("name", "standing")] == ["Figure 2", "differs"]
    assert (
        "Ada judged that it differs: One dot is blue" in Path(judged["artifact"], "report_for_authors.md").read_text()
    )


def test_a_number_judged_by_hand_is_not_reproduced(relay):
    first = run(relay, STUDY)
    (wrong,) = (task for task in first["tasks"] if task["verdict"] == "mismatch")
    page = (relay.out / "report.html").read_text()
    assert "✕ 0.0694" in page and page.index("Table 1") < page.index("The evidence for")
    report = relay.json("judge", first["run"], wrong["id"], "matches", "-m", "A typing error.")
    task = next(task for task in report["tasks"] if task["id"] == wrong["id"])
    assert (task["verdict"], task["digits_match"], task["judged"]["outcome"]) == ("mismatch", False, "matches")
    assert relay.json("reproduce", report["artifact"])["tasks"][0]["agrees"]


def test_a_notebooks_figures_and_those_of_r(relay):
    cell = '{"cell_type": "code", "source": "import matplotlib.pyplot as plt\\nplt.plot([1, %d]);"}'
    shutil.copy(CASES / "figures-only/repo/requirements.txt", write(relay.folder / "repo", {"README.md": ""}))
    files = {
        "README.md": "Run `look.ipynb`, and then `Rscript plots.R`.",
        "look.ipynb": f'{{"cells": [{cell % 2}, {cell % -2}]}}',
        "plots.R": "plot(1:3)\nhist(c(1, 2, 2))\npng('bars.png'); barplot(1:3); dev.off()",
    }
    figures = run(relay, files, paper=None)["figures"]
    assert [each["command"] for each in figures] == ["notebook look.ipynb"] * 2 + ["Rscript plots.R"] * 3
    assert all(Image.open(relay.out / each["picture"]).width > 300 for each in figures)

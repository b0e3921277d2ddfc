"""One small paper in each format gives the same tasks."""

import gzip
import io
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import HONEST, write
from PIL import Image
from reportlab.pdfgen.canvas import Canvas
from studies import PAPER

from relay.errors import BadInput
from relay.inputs.papers.claims import tasks_in
from relay.inputs.papers.grid import value_in
from relay.inputs.papers.loader import load_paper
from relay.settings import Settings

EXPECTED = [
    ("Cora", "Accuracy", 81.5, "%"),
    ("Cora", "Loss", 0.0012, None),
    ("Pubmed", "Accuracy", 79.0, "%"),
    ("Pubmed", "Loss", 0.31, None),
]
LATEX = {
    "main.tex": r"""\documentclass{article}
\newcommand{\ours}{\textsc{TopNet}\xspace}\newcommand{\res}[2]{$#1_{\pm #2}$}\def\loop{\loop\loop}
\title{\ours: a small network}
\begin{document}\loop\input{parts/results}
\appendix\begin{table}\caption{More.}\begin{tabular}{lc}Model & Accuracy\\\hline \ours & 11.1\end{tabular}\end{table}
\end{document}""",
    "parts/results.tex": r"""\begin{table*}\caption{Results.}\begin{tabular}{@{}lcccc@{}}\toprule
\multirow{2}{*}{Method} & \multicolumn{2}{c}{Cora} & \multicolumn{2}{c}{Pubmed}\\ \cmidrule(lr){2-3}\cmidrule{4-5}
 & Accuracy (\%) & Loss & Accuracy (\%) & Loss\\ \midrule
GCN~\cite{a} & 70.1 & 0.5 & -- & 0.7\\[2pt]
% \ours & 1.1 & 1.1 & 1.1 & 1.1\\
\rowcolor{gray}\ours & \textbf{\res{81.5}{0.5}} & $1.2\times10^{-3}$ & 79.0$^{\dagger}$ & 0.31\tnote{2}\\ \bottomrule
\end{tabular}\end{table*}
\begin{table}\caption{Ablation.}\begin{tabular}{lc}Model & Accuracy\\\hline \ours & 22.2\end{tabular}\end{table}""",
}
HTML = """<!doctype html><h1>TopNet: a small network</h1><figure><figcaption>Table 1: Results.</figcaption><table>
<thead><tr><th rowspan=2>Method<th colspan=2>Cora<th colspan=2>Pubmed
<tr><th>Accuracy (%)<th>Loss<th>Accuracy (%)<th>Loss</thead>
<tr><td>GCN [1]<td>70.1<td>0.5<td>–<td>0.7
<tr><td>TopNet<td><b>81.5 ± 0.5</b><td>1.2×10<sup>−3</sup><td>79.0<sup>2</sup><td>0.31*</table></figure>"""
MARKDOWN = """# TopNet: a small network

| Dataset | Method | Accuracy (%) | Loss |
|---|---|---|---|
| Cora | GCN | 70.1 | 0.5 |
| | TopNet | **81.5** ± 0.5 | 1.2e-3 |
| Pubmed | TopNet | 79.0† | 0.31 |
"""


def pdf(**options):
    """Two columns: the table stands beside prose that is full of numbers."""
    page = Canvas(content := io.BytesIO(), **options)

    def put(x, y, text, size=9, font="Helvetica"):
        page.setFont(font, size)
        page.drawString(x, y, text)
        return x + page.stringWidth(text)

    put(150, 790, "TopNet: a small network", 16)
    for line in range(12):
        put(40, 740 - 11 * line, "Prose in the left column, with 12.5 and 99.9 and TopNet in it.")
    put(310, 740, "Table 1: Results.")
    for y in (730, 702, 672):
        page.line(310, y, 575, y)
    put(405, 720, "Cora"), put(505, 720, "Pubmed")
    rows = [["Method", *["Accuracy (%)", "Loss"] * 2], ["GCN [1]", "70.1", "0.5", "-", "0.7"]]
    for y, row in zip((708, 690), rows, strict=True):
        for x, text in zip((312, 365, 435, 482, 550), row, strict=True):
            put(x, y, text)
    put(312, 678, "TopNet"), put(365, 678, "81.5 ± 0.5", font="Helvetica-Bold"), put(550, 678, "0.31")
    put(put(430, 678, "1.2×10"), 681.5, "-3", 6), put(put(490, 678, "79.0"), 681.5, "2", 6)
    page.save()
    return content.getvalue()


def scan():
    Image.new("L", (200, 300), 255).save(content := io.BytesIO(), "PDF")
    return content.getvalue()


def found(given, method=None, **settings):
    tasks = tasks_in(load_paper(str(given), Settings(**settings)), method)
    assert all(task.where.startswith("Table 1") for task, _ in tasks)
    return [(task.dataset, task.metric, value.value, task.unit) for task, value in tasks]


@pytest.mark.parametrize(
    ("files", "given"),
    [
        (LATEX, "."),
        (LATEX, "main.tex"),
        ({"p.html": HTML}, "p.html"),
        ({"README.md": MARKDOWN}, "."),
        ({"p": pdf()}, "p"),
    ],
)
def test_every_format_gives_the_papers_own_results(tmp_path, files, given):
    assert found(write(tmp_path, files) / given) == EXPECTED


def test_method_picks_other_rows(tmp_path):
    paper = write(tmp_path, {"p.html": HTML}) / "p.html"
    assert [value for _, _, value, _ in found(paper, "gcn")] == [70.1, 0.5, 0.7]
    assert len(found(paper, "all")) == 7
    with pytest.raises(BadInput, match="one of its labels.*TopNet"):
        found(paper, "GAT")


def test_arxiv_ids_and_urls(tmp_path):
    whole = LATEX["main.tex"].replace(r"\input{parts/results}", LATEX["parts/results.tex"])
    site = write(
        tmp_path / "site",
        {"e-print/cs/0112017": gzip.compress(whole.encode()), "e-print/2101.00002": pdf(), "p.html": HTML},
    )
    shutil.move(
        shutil.make_archive(tmp_path / "a", "gztar", write(tmp_path / "tex", LATEX)), site / "e-print/2101.00001v2"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for given in ("arXiv:2101.00001v2", "https://arxiv.org/pdf/2101.00002.pdf", "cs/0112017", f"{url}/p.html"):
            assert found(given, arxiv_url=url) == EXPECTED
        with pytest.raises(BadInput, match="could not be fetched"):
            found("2101.99999", arxiv_url=url)
        with pytest.raises(BadInput, match="RELAY_MAX_PAPER_BYTES"):
            found("2101.00002", arxiv_url=url, max_paper_bytes=100)
        server.shutdown()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (scan(), "is a scan"),
        (pdf(encrypt="secret"), "is encrypted"),
        (pdf()[:300], "damaged PDF"),
        ("# A paper\n\nWith no table.", "No table of results"),
        ("", "is empty"),
    ],
    ids=["scan", "encrypted", "cut", "no table", "empty"],
)
def test_a_paper_that_cannot_be_read_says_why(tmp_path, content, message):
    with pytest.raises(BadInput, match=message):
        found(write(tmp_path, {"paper": content}) / "paper")


def test_input_cannot_reach_the_users_other_files(tmp_path):
    write(
        tmp_path,
        {"secret": "hunter2", "paper/main.tex": rf"\begin{{document}}\input{{../secret}}\input{{{tmp_path}/secret}}x"},
    )
    assert "hunter2" not in load_paper(str(tmp_path / "paper"), Settings()).text


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("28.40", "28.40"),
        ("10^20", "1×10^20"),
        ("8e^−3", "8e−3"),
        ("1,234", "1234"),
        ("83.1 (+1.2)", "83.1"),
        ("8 layers", None),
        ("1-5", None),
    ],
)
def test_cells(cell, value):
    assert value_in(cell) == value


def test_the_printed_tasks_file_is_what_run_takes(relay):
    write(relay.folder, {"paper.md": PAPER})
    write(relay.folder, {"found.toml": relay("tasks", "paper.md").stdout})
    for inputs in (("--tasks", "found.toml"), ("--paper", "paper.md")):
        (task,) = relay.json("run", *relay.arguments(HONEST), *inputs, "--repeats", 1)["tasks"]
        assert (task["published_text"], task["verdict"]) == ("75.0", "reproduced")

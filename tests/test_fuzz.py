"""A short, seeded round of ops/fuzz.py, and each fault that it has ever found."""

from itertools import islice

import fuzz
import pytest

TABLE = r"\begin{document}\begin{tabular}{ll}Method & %s \\ \hline Ours & 75.5 \\ \end{tabular}"
LOG = fuzz.members_of(fuzz.EXPORT)["events.jsonl"]
FINDINGS = {
    "a very long word": ("dependencies", "README.md", "Python 3.6, " + "a" * 100_000),
    "a very long gap": ("dependencies", "requirements.txt", "scipy=1.5" + " " * 100_000 + "=py"),
    "a lock nested deep": ("dependencies", "poetry.lock", "version =" + "[" * 5000),
    "a cell nested deep": ("tables", "paper.tex", TABLE % ("{" * 5000 + "}" * 5000)),
    "a start that is none": ("exports", "events.jsonl", LOG.replace(b'"handoffs"', b'"other"', 1)),
    "a pattern nested deep": ("tasks", "t.toml", f"[[task]]\nmetric = 'a'\npattern = '{'(' * 5000}'"),
    "a very long path": ("batches", "list.csv", "source\n" + "a" * 5000),
    "the home of nobody": ("batches", "list.csv", "source\n~Í"),
    "an empty input": ("tables", "paper.tex", r"\input{}" + TABLE % "Accuracy"),
    "a file that inputs itself": ("tables", "paper.tex", r"\input{paper}" * 9 + TABLE % "Accuracy"),
    "a raised digit": ("tables", "paper.tex", TABLE % "Accuracy ²"),
    "a control character": ("tables", "paper.html", "<table><tr><th>a</th></tr>\x06<tr><td>1<sup>&#6;</sup></table>"),
    "an export without its start": ("exports", "run.zip", fuzz.EXPORT.read_bytes()[10:]),
}


@pytest.mark.parametrize("finding", FINDINGS)
def test_a_finding_stays_mended(finding):
    parser, name, content = FINDINGS[finding]
    assert fuzz.fault(parser, name, content.encode() if isinstance(content, str) else content) is None


@pytest.mark.parametrize("parser", fuzz.PARSERS)
def test_mutated_input_gets_an_answer_or_a_message(parser):
    faults = (fuzz.fault(parser, name, content) for name, content in islice(fuzz.inputs(parser, seed=0), 60))
    assert list(filter(None, faults)) == []

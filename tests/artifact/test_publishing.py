"""The parts of an author's path that need no run."""

import os
import subprocess
from datetime import date
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from helpers import Relay, commit, contents, write
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from bots.packager.repairs import repairs_patch
from relay import events as ev
from relay.artifact.attestation import key_in
from relay.artifact.summaries import badge, junit, summary
from relay.blobs import Blobs
from relay.chain import sha256
from relay.errors import BadInput
from relay.inputs.citation import for_zenodo, parse_citation
from relay.inputs.own_tasks import widens
from relay.inputs.published import parse_published
from relay.inputs.source import snapshot
from relay.operations.handback.preview import with_users_paths
from relay.records import Data, Experiment, Setting
from relay.report import Report, TaskReport
from relay.settings import Settings
from relay.state import State
from relay.trees import Tree
from relay.verdict import judge

TOLERANCES = ["exact", "0.1%", "1%", "3%", "50%"]


@given(
    st.sampled_from(["0.1", "0.815", "81.5", "3", "1000", "0"]),
    st.sampled_from(TOLERANCES),
    st.sampled_from([None, *TOLERANCES]),
)
def test_the_authors_tolerance_passes_nothing_that_the_runs_own_fails(text, own, of_run):
    value = parse_published(text)[0]
    theirs, ours = (value.model_copy(update={"tolerance": each}) for each in (own, of_run))
    means = [value.value * (1 + share) for share in (0, 0.0005, 0.005, 0.02, 0.2)]
    for mean in [] if widens(theirs, of_run) else [*means, value.value + 0.4 * value.step, value.value + 3]:
        assert judge([mean] * 2, theirs).verdict != "reproduced" or judge([mean] * 2, ours).verdict == "reproduced"


@pytest.mark.parametrize(("own", "of_run"), [("exact", None), ("0.5%", None), ("3%", "5%")])
def test_the_authors_may_narrow_it(own, of_run):
    assert not widens(parse_published("81.5%")[0].model_copy(update={"tolerance": own}), of_run)


def taken(folder, blobs):
    return snapshot(str(folder), None, blobs, Settings())


def test_what_git_ignores(tmp_path):
    blobs, odd = Blobs(tmp_path / "blobs"), "caf\udce9.log"
    repo = commit(write(tmp_path / "repo", {".gitignore": "*.log\n/vendor\n/loose\n", "code/run.py": ""}))
    write(repo, {"code/a.log": "", odd: "", "new/b.log": "", "new/b.py": "", "loose/run.py": ""})
    commit(write(repo / "vendor", {"lib.py": ""}))
    commit(write(repo / "inner", {".gitignore": "*.tmp", "c.tmp": "", "c.py": ""}))
    assert set(taken(repo, blobs).ignored) == {
        *("./caf%E9.log", "code/a.log", "new/b.log", "loose/run.py", "vendor/lib.py", "inner/c.tmp")
    }
    assert taken(repo / "code", blobs).ignored == ("a.log",)
    assert taken(repo / "loose", blobs).ignored == ()


def test_git_applies_every_kind_of_change_in_a_subfolder(tmp_path):
    blobs = Blobs(tmp_path / "blobs")
    old = {"dos.py": "a\r\nb\r\n", 'é "x".py': "no end", "gone.py": "x\n", "model.bin": b"\0\1", "go": "ls\n"}
    new = {"dos.py": "a\r\nc\r\n", 'é "x".py': "no end!", "model.bin": b"\0\2", "go": "ls\n", "p/__init__.py": ""}
    commit(write(tmp_path / "repo", {f"study/{name}": content for name, content in old.items()}))
    source = taken(study := tmp_path / "repo/study", blobs)
    (tmp_path / "link").symlink_to("go")
    settings = [("executable", "go"), ("folder", "out"), ("folder", "../up"), ("variable", "A\n--- a/x")]
    settings = [Setting(kind=kind, name=name) for kind, name in settings]
    experiment = Experiment(name="a", command="./go", found_in="", tasks=(), settings=settings)
    state = State(
        "run",
        start=ev.RunStarted(source=source, handoffs=()),
        code=Tree(blobs).add(new | {"link": tmp_path / "link"}).save(),
        plan=ev.Planned(experiments=(experiment,), tree=source.tree),
    )
    turn = SimpleNamespace(state=state, blobs=blobs, settings=Settings(), tree=lambda ref: Tree.load(blobs, ref))
    (study / "repairs.patch").write_bytes(patch := repairs_patch(turn))
    command = patch.decode().splitlines()[1].partition(":")[2]
    subprocess.run(["bash", "-c", f"{command} && rm repairs.patch"], cwd=study, check=True, capture_output=True)
    expected = write(tmp_path / "expected", new | {"out/.gitkeep": "", "link": "ls\n"})
    for name in ("go", "link"):
        (expected / name).chmod(0o755)
    assert contents(study) == contents(expected) and os.readlink(study / "link") == "go"
    assert b"\n# export 'A --- a/x'" in patch and not (tmp_path / "repo/up").exists()


CITATION = """cff-version: 1.2.0
title: "Wine & <classifiers>"
abstract: >-
  Three <b>
  classifiers.
version: 1.10
date-released: 2024-02-01
license: [MIT, CC-BY-4.0]
authors:
  - {family-names: Family, name-particle: de, given-names: No, name-suffix: Jr., affiliation: Université,
     orcid: "https://orcid.org/0000-0002-1825-0097"}
  - name: A project
preferred-citation: {doi: 10.5555/12345678, authors: [{name: Another}]}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_citation_as_zenodo_takes_it(encoding):
    saved = CITATION.replace("\n", "\r\n").replace(": ", ":\xa0").encode(encoding)
    assert for_zenodo(parse_citation(saved), "study", "Checked.") == {
        "upload_type": "software",
        "title": "Wine & <classifiers>",
        "description": "<p>Three &lt;b&gt; classifiers.</p><p>Checked.</p>",
        "creators": [
            {"name": "de Family, No, Jr.", "affiliation": "Université", "orcid": "0000-0002-1825-0097"},
            {"name": "A project"},
        ],
        "access_right": "open",
        "license": "mit",
        "version": "1.10",
        "publication_date": "2024-02-01",
        "related_identifiers": [{"identifier": "10.5555/12345678", "relation": "isSupplementTo"}],
    }


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("  - name", "\t- name", "line 12 is not YAML"),
        ("0097", "0098", "is not a valid ORCID"),
        ("2024-02-01", "01/02/2024", "YYYY-MM-DD"),
        ("license", "licence", "must be spelt"),
        ("MIT", "MIT License", "SPDX"),
        ("MIT", "MIT.", "SPDX"),
        ("- name: A project", "- A project", "each of `authors`"),
        ("name: A project", "email: x", "has no `family-names`"),
        ("1.10", "[1]", "`version` must be"),
    ],
)
def test_a_faulty_citation_names_the_cause(old, new, said):
    with pytest.raises(BadInput, match=said):
        parse_citation(CITATION.replace(old, new).encode())


def test_a_key_is_taken_in_each_form_of_a_secret(tmp_path):
    made = Relay(tmp_path)("keygen")
    pem = key_in(SecretStr(made.stdout)).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    forms = [pem.replace("\n", end) for end in ("\n", "\r\n", " ", "\\n")]
    for form in (made.stdout, *forms, str(write(tmp_path, {"key": pem}) / "key")):
        assert sha256(key_in(SecretStr(form)).public_key().public_bytes_raw()) == made.stderr.split()[-1]


def report_of(*verdicts, name="a", published="1"):
    fields = {"metric": name, "unit": None, "experiment": None, "published": 1, "values": [], "reason": name}
    tasks = [TaskReport(id=name, verdict=each, published_text=published, **fields) for each in verdicts]
    about = {"run": "r", "status": "finished", "started": date(2024, 2, 1), "head": "", "events": 1}
    return Report(source=name, tasks=tasks, failed_checks=[], **about)


@pytest.mark.parametrize(
    ("report", "text", "colour", "counts"),
    [
        (report_of("reproduced", "reproduced"), "2 of 2 numbers", "#2e7d32", "200"),
        (report_of("reproduced", "blocked", "inconclusive"), "1 of 3 numbers", "#9a6700", "302"),
        (report_of("reproduced", "mismatch", "invalid"), "1 of 3 numbers", "#c62828", "320"),
        (report_of("measured", published=None), "no published numbers", "#6b6b6b", "100"),
        (report_of(), "no published numbers", "#6b6b6b", "101"),
    ],
)
def test_the_badge_and_junit_count_the_verdicts(report, text, colour, counts):
    *_, field, words = ElementTree.fromstring(badge(report))
    assert (words.text, field.get("fill")) == (text, colour)
    suite = ElementTree.fromstring(junit(report))[0]
    assert "".join(suite.get(name) for name in ("tests", "failures", "errors")) == counts


def test_a_tasks_text_stays_text():
    report = report_of("mismatch", name='<img src="x"> | ]]>\0\uffff\n# [a](b)')
    assert ElementTree.fromstring(junit(report)).find(".//testcase").get("name") == '<img src="x"> | ]]> # [a](b)'
    assert "<img" not in summary(report).replace("\\<img", "") and "\n# " not in summary(report)


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ('File "$SRC/a.py"', 'File "/me/mend/src/a.py"'),
        ("in /relay/output/main/smoke/trial0/src", "in /me/mend/src"),
        ("/relay/output/.setup/0a1b/src/a.c:3", "/me/mend/src/a.c:3"),
        ("/a/cache/scratch/tmpx_1/output/main/smoke/trial0/src/a.py", "/me/mend/src/a.py"),
        ("/artifact/experiments/run_a.sh: line 3", "/me/mend/experiments/run_a.sh: line 3"),
        ("'/relay/data/x.csv'", "'/me/data/x.csv'"),
        ("/relay/output/main/smoke/trial0/shown/001.png", "shown/001.png"),
        ("my/artifact/x /relay/database $SRCS", "my/artifact/x /relay/database $SRCS"),
    ],
)
def test_a_try_shows_the_users_paths(printed, shown):
    assert with_users_paths(printed, Path("/me/mend"), Data(path="/me/data", listing=f"blob:{'0' * 64}")) == shown


def test_no_path_of_the_sandbox_is_left_in_a_try(relay):
    data = write(relay.folder / "data", {"x.csv": "1"})
    program = (
        "import os\nprint(os.path.abspath('a.txt'), os.path.abspath('../b.txt'), os.environ['OUTPUT_ROOT'], __file__)\n"
        "open(os.environ['DATA_ROOT'] + '/x.csv').read() + 1\n"
    )
    relay.run({"run.py": program}, {"metric": "accuracy"}, options=("--data", data))
    relay("take", relay.report["run"], "--out", "mend")
    write(relay.folder / "mend/src", {"run.py": program.replace("x.csv", "y.csv")})
    text = relay("try", "mend").stdout
    assert f"{relay.folder}/mend/src/a.txt b.txt" in text and f"{data}/y.csv" in text
    assert "/relay/" not in text and "$SRC" not in text

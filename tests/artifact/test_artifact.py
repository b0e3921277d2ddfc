"""What a finished run leaves: its artifact, its log and its export."""

import hashlib
import json
import re
import shutil
import zipfile

import jsonschema
import pytest
from helpers import ROOT, Relay, clean_shell, contents, prepare, write
from rocrate.rocrate import ROCrate

SECTIONS = (
    "What this is;Hardware;Software;Environment setup;Artifacts;Experiments;Repetitions and variance;"
    "Outputs and metrics;Paths;Ambiguities and unspecified details;Known pitfalls;What is not covered"
)


@pytest.fixture(scope="module")
def done(tmp_path_factory, bubblewrap):
    relay = Relay(tmp_path_factory.mktemp("done"))
    relay.report = relay.json("run", *prepare("author-paths", relay.folder), "--out", relay.out)
    relay.id, relay.export = relay.report["run"], relay.folder / "run.zip"
    relay("export", relay.id, relay.export)
    return relay


def test_the_seal_and_the_manifest_list_every_file(done):
    files = {name: hashlib.sha256(content).hexdigest() for name, (content, _) in contents(done.out).items()}
    seal = json.loads((done.out / "provenance/events.jsonl").read_bytes().splitlines()[-1])
    del files["provenance/events.jsonl"], files["provenance/attestation.json"]
    assert seal["data"]["files"] == files
    del files["relay.json"]
    assert json.loads((done.out / "relay.json").read_text())["files"] == files


def test_the_crate_describes_each_scored_run(done):
    crate = ROCrate(done.out)
    assert crate.root_dataset["conformsTo"].id == "https://w3id.org/ro/wfrun/process/0.5"
    actions = crate.get_by_type("CreateAction")
    assert [each["instrument"].id for each in actions] == ["experiments/run_main.sh"] * 5
    assert all((done.out / result.id).is_file() for each in actions for result in each["result"])


def test_the_guide_has_its_sections_and_points_at_real_evidence(done):
    guide, changes = ((done.out / name).read_text() for name in ("reproduction_guideline.md", "change_log.md"))
    assert re.findall(r"(?m)^## \d+\. (.*)", guide) == SECTIONS.split(";")
    text, line, file = re.search(r"The first was `(.+?)`.* line (\d+) of `(.+?)`", guide).groups()
    assert text in (done.out / file).read_text().splitlines()[int(line) - 1]
    assert len(re.findall(r"(?m)^## ", changes)) == 6
    assert '+rows = load("../data/points.csv")' in changes


def test_events_and_report_meet_the_schemas(done):
    def meets(value, name):
        jsonschema.validate(value, json.loads((ROOT / f"schemas/{name}.json").read_text()))

    meets(done.report, "report")
    for event in done.events(done.id):
        meets(event, "event")
        meets(event["data"], f"events/{event['type']}")


def test_any_moment_can_be_shown_and_replayed(done, tmp_path):
    scored = [event["seq"] for event in done.events(done.id) if event["data"].get("execution", {}).get("observations")]
    then = done.json("show", done.id, "--at", scored[1])
    assert (then["status"], then["tasks"][0]["values"], then["tasks"][0]["verdict"]) == ("running", [100.0] * 2, None)
    assert done("replay", done.id, "--at", 3, "--out", tmp_path / "early").returncode == 0
    assert b"/Users/author" in (tmp_path / "early/src/code/evaluate.py").read_bytes()
    assert done("show", done.id, "--at", 999).returncode == 2


def test_an_export_moves_the_run_to_either_store(done, settings, tmp_path):
    there = Relay(tmp_path, RELAY_CACHE=str(tmp_path / "cache"), RELAY_NATS_URL=settings.nats_url or "")
    for _ in range(2):
        assert there("import", done.export).returncode == 0
    there.env["RELAY_CACHE"] += "2"
    assert there("replay", done.id, "--out", there.out).returncode == 0
    assert contents(there.out) == contents(done.out)
    assert there.events(done.id) == done.events(done.id)


@pytest.mark.parametrize("damage", ["edit", "cut", "blob", "lost blob"])
def test_a_damaged_export_is_refused_whole(done, tmp_path, damage):
    with zipfile.ZipFile(done.export) as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        files = {name: good.read(name) for name in good.namelist()}
        log, blob = files["events.jsonl"], min(files)
        files |= {
            "edit": {"events.jsonl": log.replace(b"100.0", b"99.0", 1)},
            "cut": {"events.jsonl": b"\n".join(log.splitlines()[:-1])},
            "blob": {blob: b"other"},
            "lost blob": {blob: None},
        }[damage]
        for name, content in files.items():
            if content is not None:
                bad.writestr(name, content)
    there = Relay(tmp_path)
    assert there("import", "bad.zip").returncode == 2
    assert there.json("runs") == []


def test_verify_names_a_changed_file(done, tmp_path):
    copy = write(shutil.copytree(done.out, tmp_path / "copy"), {"src/code/evaluate.py": "print(1)"})
    verified = clean_shell(copy / "verify.sh")
    assert (verified.returncode, "evaluate.py is not the file" in verified.stderr) == (1, True)


def test_a_run_that_could_do_nothing_still_ends_with_an_artifact(relay):
    (task,) = relay.run({"notes.txt": "No code."}, {"metric": "accuracy"})
    assert (task["verdict"], relay.report["failed_checks"]) == ("blocked", [])
    assert "No command was found" in (relay.out / "reproduction_guideline.md").read_text()
    assert clean_shell(relay.out / "verify.sh").returncode == 1


def test_patches_in_place_of_the_source(done, relay, tmp_path):
    arguments = prepare("author-paths", tmp_path)
    assert relay("run", *arguments, "--patches-only", "--out", relay.out).returncode == 0
    assert not any(b"def nearest" in content for content, _ in contents(relay.out).values())
    assert "00_source.sh" in clean_shell(relay.out / "verify.sh").stderr
    assert "not the version" in clean_shell(relay.out / "setup/00_source.sh", tmp_path).stderr
    assert clean_shell(relay.out / "setup/00_source.sh", arguments[0]).returncode == 0
    assert contents(relay.out / "src") == contents(done.out / "src")
    assert clean_shell(relay.out / "verify.sh").returncode == 0
    assert relay.json("reproduce", relay.out)["tasks"][0]["agrees"]


def test_a_repositorys_text_stays_text(relay):
    hostile = "<img src=x> | [a](b) `touch made` $(touch made) \x1b[31m"
    files = {"README.md": "```\npython 'a b.py' '(touch made)'\n```", "a b.py": f"raise SystemExit({hostile!r})"}
    relay.run(files, {"id": "../$(x) y", "metric": hostile})
    guide = (relay.out / "reproduction_guideline.md").read_text()
    assert r"\<img src=x> \| \[a\](b)" in guide
    assert "\x1b" not in guide + relay.last.stderr + relay("show", relay.report["run"]).stdout
    assert [path.name for path in (relay.out / "experiments").glob("run_*")] == ["run_x_y.sh"]
    assert not list(relay.folder.rglob("made"))

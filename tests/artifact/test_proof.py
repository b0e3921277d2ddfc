"""What travels: `relay verify` and `relay reproduce`."""

import json
import os
import shutil
import tempfile
from functools import reduce
from pathlib import Path

import pytest
from helpers import HONEST, SCORE, TASK, Relay, prepare, write
from hypothesis import given, settings
from hypothesis import strategies as st

from relay.artifact import attestation
from relay.chain import link, sha256
from relay.errors import Corrupt
from relay.fold import fold
from relay.state import State
from relay.verify import verify_artifact

LOG = "provenance/events.jsonl"


@pytest.fixture(scope="module")
def done(tmp_path_factory, bubblewrap):
    relay = Relay(tmp_path_factory.mktemp("signed"))
    arguments = prepare("seeded-split", relay.folder)
    (arguments[0] / "alias").symlink_to("README.md")
    relay.report = relay.json("run", *arguments, "--out", relay.out)
    return relay


def copy(done, folder):
    return shutil.copytree(done.out, Path(folder) / "moved", symlinks=True)


def test_verify_names_the_signer_and_a_pin_excludes_others(done, tmp_path):
    stranger, moved = Relay(tmp_path), write(copy(done, tmp_path), {".work/anything": "ignored"})
    found = stranger.json("verify", moved)
    assert (found["verified"], found["run"], list(found["verdicts"].values())) == (
        True,
        done.report["run"],
        ["reproduced"],
    )
    assert [stranger("verify", moved, "--key", key).returncode for key in (found["signer"], "0" * 64, "x")] == [0, 1, 2]
    assert stranger("verify", tmp_path).returncode == 2
    assert (done.folder / "home/signing-key.pem").stat().st_mode & 0o77 == 0


@settings(max_examples=150)
@given(st.data())
def test_any_single_change_fails(done, data):
    with tempfile.TemporaryDirectory() as folder:
        moved = copy(done, folder)
        files = sorted(path for path in moved.rglob("*") if path.is_file())
        path = data.draw(st.sampled_from(files) | st.sampled_from([moved / LOG, moved / "provenance/attestation.json"]))
        content = path.read_bytes()
        at = data.draw(st.integers(0, max(len(content) - 1, 0)))
        how = data.draw(
            st.sampled_from(["flip", "cut", "insert"] * bool(content) + ["append", "remove", "add", "rename", "link"])
        )
        path.unlink()
        if how == "link":
            path.symlink_to(done.out / path.relative_to(moved))
        elif how != "remove":
            flipped = bytes(each ^ data.draw(st.integers(1, 255)) for each in content[at : at + 1])
            new = {
                "flip": content[:at] + flipped + content[at + 1 :],
                "cut": content[:at],
                "insert": content[:at] + b" " + content[at:],
            }
            (path.with_name("other") if how == "rename" else path).write_bytes(
                (new | {"append": content + b"\n"}).get(how, content)
            )
        if how == "add":
            path.with_name(".hidden").touch()
        with pytest.raises(Corrupt):
            verify_artifact(moved)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("src/README.md", lambda lines: [b"x"], "src/README.md was changed"),
        ("src/new.py", lambda lines: [], "src/new.py was added"),
        (LOG, lambda lines: lines[:-1], "cut or added to"),
        (LOG, lambda lines: [lines[1], lines[0], *lines[2:]], "event 1 is missing or out of place"),
        (LOG, lambda lines: [line.replace(b"Recorded", b"Invented") for line in lines], "event 4 does not follow"),
    ],
)
def test_the_first_thing_that_is_wrong_is_named(done, tmp_path, name, change, message):
    moved = copy(done, tmp_path)
    (moved / name).touch()
    (moved / name).write_bytes(b"".join(change((moved / name).read_bytes().splitlines(keepends=True))))
    with pytest.raises(Corrupt, match=message):
        verify_artifact(moved)


@pytest.mark.parametrize(
    ("forged", "message"), [("value", "not what its evidence gives"), ("code", "not the file that the events")]
)
def test_a_signature_cannot_vouch_for_what_the_evidence_denies(study, forged, message):
    """The forger rewrites the log, chains it anew and signs it with a key of their own."""
    study.run(HONEST, TASK)
    edits = {"src/run.py": b"print(1)"} if forged == "code" else {}
    if forged == "value":
        edits["relay.json"] = (study.out / "relay.json").read_bytes().replace(b"75.0\n", b"75.1\n")
    links = []
    for old in study.client.journal.links(study.id)[:-2]:
        data = json.loads(
            json.dumps(old.event.data).replace(
                '"value": 75.0, "scale"', f'"value": {75.1 if forged == "value" else 75.0}, "scale"'
            )
        )
        data.get("files", {}).update({name: sha256(content) for name, content in edits.items()})
        links.append(link(old.event.model_copy(update={"data": data, "prev": links[-1].digest if links else ""})))
    envelope, _ = attestation.sign(reduce(fold, links, State(study.id)), study.folder / "forger")
    write(
        study.out, edits | {LOG: b"".join(each.raw + b"\n" for each in links), "provenance/attestation.json": envelope}
    )
    with pytest.raises(Corrupt, match=message):
        verify_artifact(study.out)


def test_a_later_bot_needs_only_the_artifact(done, settings, tmp_path):
    later = Relay(tmp_path / "later", RELAY_NATS_URL=settings.nats_url or "")
    with later.start(*(("bot", "runner", "auditor") if settings.nats_url else ("runs",))) as bots:
        report = later.json("reproduce", copy(done, tmp_path))
        bots.terminate()
    (task,) = report["tasks"]
    assert (task["values"], task["agrees"], task["verdict"], later.last.returncode) == ([70], True, "inconclusive", 0)
    events = later.events(report["run"])
    assert {event["source"] for event in events} == {"user", "runner", "auditor"}
    assert events[0]["data"]["original"]["head"] == verify_artifact(done.out).state.head


def test_runs_of_one_artifact_are_pooled(done):
    again = done.json("reproduce", done.out, "--repeats", 2)
    (pooled,) = done.json("show", again["run"], "--pool")["pooled"]
    assert (sorted(pooled["values"]), len(pooled["runs"]), pooled["verdict"]) == (
        [70, 70, 80, 80, 85, 90, 100],
        2,
        "reproduced",
    )


def test_strict_narrows_the_interval_and_disagreement_sets_the_status(relay):
    code = f"""import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
print("loss:", {SCORE} + parser.parse_args().seed + 4.5 * (os.environ.get("OMP_NUM_THREADS") == "7"))
"""
    relay.run({"run.py": code}, {"metric": "loss"}, options=())
    relay.env["OMP_NUM_THREADS"] = "7"
    outcomes = [
        (relay.json("reproduce", relay.out, "--repeats", 3, *flags)["tasks"][0]["agrees"], relay.last.returncode)
        for flags in ((), ("--strict",))
    ]
    assert outcomes == [(True, 0), (False, 1)]


def test_a_changed_artifact_is_not_run(done, tmp_path):
    later = Relay(tmp_path)
    assert (later("reproduce", write(copy(done, tmp_path), {"src/x.py": ""})).returncode, later.json("runs")) == (1, [])


def test_the_same_data_must_be_given(relay, tmp_path):
    arguments = prepare("given-data", tmp_path)
    assert relay("run", *arguments, "--out", relay.out).returncode == 0
    assert "needs --data" in relay("reproduce", relay.out).stderr
    data = shutil.copytree(arguments[arguments.index("--data") + 1], tmp_path / "my data")
    (task,) = relay.json("reproduce", relay.out, "--data", data)["tasks"]
    assert (task["agrees"], "With the data disturbed, the value went" in task["findings"][-1]["effect"]) == (True, True)
    assert os.listdir(data) == ["points"]

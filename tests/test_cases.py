"""Each folder in cases/ is a tiny repository with one kind of fault, and its right result."""

import json

import pytest
from helpers import CASES, contents, prepare


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir()))
def test_case(case, relay):
    expect = json.loads((CASES / case / "case.json").read_text())["expect"]
    arguments = prepare(case, relay.folder)
    before = contents(relay.folder / "repo")

    report = relay.json("run", *arguments, "--out", relay.out)

    task, story = report["tasks"][0], relay.last.stderr
    assert task["verdict"] in expect["verdict"], story
    assert relay.last.returncode == (task["verdict"] not in ("reproduced", "measured")), story
    assert report["failed_checks"] == []
    for key in {"mean", "values"} & set(expect):
        assert task[key] == pytest.approx(expect[key], rel=1e-3)
    for words in expect.get("reason_has", []):
        assert words in task["reason"]
    for words in expect.get("guide_has", []):
        assert words in (relay.out / "reproduction_guideline.md").read_text()
    if "largest_file" in expect:
        assert max(len(content) for content, _ in contents(relay.out).values()) < expect["largest_file"]
    assert contents(relay.folder / "repo") == before
    shipped = contents(relay.out / "src")
    edited = sorted(name for name, content in shipped.items() if content != before[name])
    if expect.get("src_unchanged") or "edited" in expect:
        assert edited == expect.get("edited", [])

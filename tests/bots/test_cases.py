"""Each folder in tests/cases/ is a tiny repository with one kind of fault, and its right result in case.json.

`expect` there is about the first task, and `expect_by_task` has the same keys for each task by its id:

    verdict         the verdicts that are right
    mean, values    what is measured
    reason_has      words of the verdict's reason

`expect` may also have `edited` (the files that repairs change), `src_unchanged`, `guide_has` (words of the guide) and
`largest_file` (bytes). For a whole paper, `expect_cells` gives a verdict for each published value, and `expect_ran`
the numbers of programs and figures.
"""

import json

import pytest
from helpers import CASES, contents, prepare


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir()))
def test_case(case, relay):
    spec = json.loads((CASES / case / "case.json").read_text())
    arguments = prepare(case, relay.folder)
    before = contents(relay.folder / "repo")

    report = relay.json("run", *arguments, "--out", relay.out)

    tasks, story, expect = {task["id"]: task for task in report["tasks"]}, relay.last.stderr, spec.get("expect", {})
    by_text = {task["published_text"]: name for name, task in tasks.items()}
    cells = {by_text[text]: {"verdict": [verdict]} for text, verdict in spec.get("expect_cells", {}).items()}
    if ran := spec.get("expect_ran"):
        programs = [each for each in report["programs"] if each["status"] == "ran"]
        assert (len(programs), len(report["figures"]), tasks) == (ran["programs"], ran["figures"], {}), story
    for name, wanted in (spec.get("expect_by_task") or cells or dict.fromkeys(list(tasks)[:1], expect)).items():
        assert tasks[name]["verdict"] in wanted["verdict"], f"{tasks[name]['reason']}\n{story}"
        for key in {"mean", "values"} & set(wanted):
            if tasks[name]["values"] or "blocked" not in wanted["verdict"]:
                assert tasks[name][key] == pytest.approx(wanted[key], rel=1e-3)
        for words in wanted.get("reason_has", []):
            assert words in tasks[name]["reason"]
    assert relay.last.returncode == any(task["verdict"] not in ("reproduced", "measured") for task in tasks.values())
    assert report["failed_checks"] == []
    for words in expect.get("guide_has", []):
        assert words in (relay.out / "reproduction_guideline.md").read_text()
    if "largest_file" in expect:
        assert max(len(content) for content, _ in contents(relay.out).values()) < expect["largest_file"]
    assert contents(relay.folder / "repo") == before
    shipped = contents(relay.out / "src")
    edited = sorted(name for name, content in shipped.items() if content != before[name])
    if expect.get("src_unchanged") or "edited" in expect:
        assert edited == expect.get("edited", [])

"""The table of who comes next."""

import re

import pytest
from helpers import ROOT, to

from relay import events as ev
from relay import workflow
from relay.state import State


def test_the_diagram_in_the_docs_is_the_tables():
    diagram = "\n".join(workflow.diagram())
    assert diagram in (ROOT / "docs/architecture.md").read_text(), "paste the output of `make diagram`"


def test_no_bot_of_ours_names_who_is_next():
    sources = {path: path.read_text() for path in (ROOT / "bots").rglob("*.py")}
    assert [path for path, text in sources.items() if re.search(r"\bHandoff\(|\bhandoffs=", text)] == []


def test_every_result_of_the_table_is_one_that_its_bot_can_give():
    for role, result in (key for key in workflow.TABLE if key[0] != ev.USER):
        paths = [*(ROOT / "bots" / role).rglob("*.py"), ROOT / "bots/routing.py"]
        assert any(f'"{result}"' in path.read_text() for path in paths), (role, result)


def test_a_result_gives_its_handoffs_unless_the_bot_names_its_own():
    def following(**fields):
        return workflow.with_handoffs(State("run"), to("planner"), ev.TurnPassed(**fields)).handoffs

    assert following(result="next candidate") == (workflow.BUILD,)
    assert following(result="next candidate", handoffs=(to("guest"),)) == (to("guest"),)
    with pytest.raises(ValueError, match="no result 'sealed' for the planner"):
        following(result="sealed")

"""The later bots are loaded while an experiment runs, unless it measures time."""

from types import SimpleNamespace

import pytest

from relay import events as ev
from relay.bot import imported, registered
from relay.client import warm_up
from relay.runtime.machine.scratch import locked
from relay.settings import Settings


def held_by(handoff, only_measures=False):
    return SimpleNamespace(seq=1, only_measures=only_measures, open={"a": SimpleNamespace(claim="b", handoff=handoff)})


def test_only_beside_an_experiment_that_is_not_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(warm_up, "warm_up", (loaded := []).append)
    monkeypatch.setattr(warm_up, "IDLE_SECONDS", -1)
    state = held_by(ev.scoring("main", 0), only_measures=True)
    loader = warm_up.WarmUp(state, Settings(home=tmp_path))
    loader.if_idle(held_by(ev.Handoff(to="planner", step="plan", note="")))
    with locked(tmp_path / "locks/machine"):
        loader.if_idle(state)
    assert loaded == []
    for _ in range(3):
        loader.if_idle(state)
    assert loaded == ["auditor"]


def test_a_bot_that_cannot_be_imported_fails_in_its_own_turn(monkeypatch):
    point = type(registered()["auditor"])("auditor", "no_such_package:take_turn", "relay.bots")
    monkeypatch.setitem(registered(), "auditor", point)
    warm_up.warm_up("auditor")
    with pytest.raises(ModuleNotFoundError):
        imported("auditor")

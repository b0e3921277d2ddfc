"""The later bots are loaded while an experiment runs, unless it measures time."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from helpers import ROOT

from relay import events as ev
from relay.bot import imported, load_bots, registered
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


def test_a_bot_that_is_installed_while_the_process_runs_is_found(tmp_path, monkeypatch):
    assert "late" not in load_bots()
    (package := tmp_path / "late-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: late\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[relay.bots]\nlate = builtins:repr\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        assert load_bots(["late"])["late"](1) == "1"
    assert "late" not in load_bots()


def test_the_launcher_imports_nothing_beside_an_experiment_since_that_may_measure_time(tmp_path):
    (tmp_path / "src").mkdir()
    script = f"""
import os, pathlib, sys
from shipped import launch
before = set(sys.modules)
status = launch.run(pathlib.Path({str(tmp_path)!r}), {{**os.environ, "BASH_FUNC_experiment%%": "() {{ true; }}"}})
print(status, sorted(set(sys.modules) - before))
"""
    ran = subprocess.run([sys.executable, "-Sc", script], cwd=ROOT / "relay/artifact", capture_output=True, text=True)
    assert ran.stdout == "0 []\n", ran.stderr

from datetime import UTC, datetime

import pytest
from helpers import started, to
from hypothesis import given
from hypothesis import strategies as st

from relay import events as ev
from relay.blobs import Blobs
from relay.chain import link, verify
from relay.errors import Corrupt
from relay.fold import Rejected, fold, step
from relay.records import Block, Published, Task
from relay.report import report
from relay.state import State


class Log:
    def __init__(self, folder, *handoffs):
        self.state, self.lines = State("r"), []
        self.add("user", started(Blobs(folder), *handoffs))

    def next(self, role, data, cause=None, type=None):
        seq = self.state.seq + 1
        fields = data if type else data.model_dump(mode="json")
        when = datetime(2024, 1, 1, tzinfo=UTC)
        return link(
            ev.Event(
                id=f"e{seq}",
                source=role,
                type=type or data.type,
                subject="r",
                time=when,
                seq=seq,
                prev=self.state.head,
                cause=cause,
                data=fields,
            )
        )

    def add(self, *arguments, **named):
        new = self.next(*arguments, **named)
        self.state = step(self.state, new)
        self.lines.append(new.raw)
        return new.event.id

    def claim(self, role, handoff, replaces=None):
        return self.add(role, ev.TurnClaimed(worker="w", replaces=replaces), handoff)


FROZEN = ev.TasksFrozen(
    tasks=(Task(id="a", metric="m"),), published={"a": Published(text="1", value=1, step=1)}, handoffs=(to("intake"),)
)


def test_one_event_ends_a_turn_and_opens_the_next(tmp_path):
    log = Log(tmp_path, to("intake"))
    log.add("intake", FROZEN, log.claim("intake", "1.0"))
    assert (list(log.state.open), list(log.state.tasks), log.state.status) == (["3.0"], ["a"], "running")
    log.add("intake", ev.TurnPassed(), log.claim("intake", "3.0"))
    assert log.state.status == "finished"


def test_advice_gets_the_runs_id_and_a_studys_own_words_stay(tmp_path):
    log = Log(tmp_path, to("intake"))
    block = Block(task="a", reason="no RUNTIME, so `make RUN`", next_step="Set a RUN name, or `relay answer RUN`.")
    log.add("intake", FROZEN.model_copy(update={"blocks": (block,)}), log.claim("intake", "1.0"))
    (task,) = report(log.state).tasks
    assert (task.reason, task.next_step) == (block.reason, "Set a RUN name, or `relay answer r`.")


def test_only_the_owner_changes_a_component_and_a_reader_keeps_the_attempt_on_record(tmp_path):
    log = Log(tmp_path, to("planner"))
    forged = log.next("planner", FROZEN, log.claim("planner", "1.0"))
    with pytest.raises(Rejected, match="only the intake"):
        step(log.state, forged)
    after = fold(log.state, forged)
    assert (after.tasks, after.seq, len(after.faults)) == ({}, 3, 1)


def test_published_values_are_frozen_once(tmp_path):
    log = Log(tmp_path, to("intake"))
    log.add("intake", FROZEN, log.claim("intake", "1.0"))
    assert log.state.blind().published == {} != log.state.published
    with pytest.raises(Rejected, match="the tasks are already fixed"):
        log.add("intake", FROZEN, log.claim("intake", "3.0"))


def test_a_replaced_worker_cannot_write(tmp_path):
    log = Log(tmp_path, to("intake"))
    first = log.claim("intake", "1.0")
    with pytest.raises(Rejected, match="claimed the turn first"):
        log.claim("intake", "1.0")
    second = log.claim("intake", "1.0", replaces=first)
    with pytest.raises(Rejected, match="does not hold"):
        log.add("intake", FROZEN, first)
    log.add("intake", FROZEN, second)
    with pytest.raises(Rejected, match="does not hold"):
        log.add("intake", ev.TurnPassed(), second)


def test_a_waiting_handoff_is_ready_when_the_others_are_done(tmp_path):
    log = Log(tmp_path, to("runner"), to("runner"), to("reviewer", waits=True))
    for handoff in ("1.1", "1.0"):
        with pytest.raises(Rejected):
            log.claim("reviewer", "1.2")
        log.add("runner", ev.TurnPassed(), log.claim("runner", handoff))
    assert list(log.state.ready) == ["1.2"]


def test_an_unknown_type_is_skipped_but_passes_the_baton(tmp_path):
    log = Log(tmp_path, to("poet"))
    claim = log.claim("poet", "1.0")
    log.add("poet", {"verse": 1}, claim, type="poet.mused.v1")
    assert list(log.state.open) == ["1.0"]
    log.add("poet", {"verse": 2, "handoffs": [to("intake").model_dump()]}, claim, type="poet.wrote.v1")
    assert (list(log.state.open), log.state.faults) == (["4.0"], ())


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    log = Log(tmp_path_factory.mktemp("blobs"), to("intake"))
    log.add("intake", FROZEN, log.claim("intake", "1.0"))
    log.claim("intake", "3.0")
    return log.lines


@given(st.data())
def test_any_changed_byte_before_the_last_event_breaks_the_chain(lines, data):
    index = data.draw(st.integers(0, len(lines) - 2))
    changed = bytearray(lines[index])
    changed[data.draw(st.integers(0, len(changed) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(Corrupt):
        list(verify("r", [*lines[:index], bytes(changed), *lines[index + 1 :]]))


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (0, 1, 3), (1, 2, 3), (0, 1, 1, 2)])
def test_a_reordered_or_thinned_log_breaks_the_chain(lines, order):
    assert len(list(verify("r", lines))) == 4
    with pytest.raises(Corrupt):
        list(verify("r", [lines[index] for index in order]))

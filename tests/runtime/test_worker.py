"""The bot runtime, on both stores, with bots written for the purpose."""

import errno
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import started, to, wait_for

from relay import events as ev
from relay.errors import Unavailable
from relay.journal import Journal
from relay.records import Published, Task
from relay.runtime.worker import MAX_DEATHS, MAX_ERRORS, Worker

FROZEN = {"tasks": (Task(id="a", metric="m"),), "published": {"a": Published(text="1", value=1, step=1)}}


@pytest.fixture
def journal(connect):
    return Journal(connect())


@pytest.fixture
def serve(connect, settings):
    workers = []
    with ThreadPoolExecutor(4) as pool:

        def start(**bots):
            worker = Worker(Journal(connect()), bots, settings)
            workers.append(worker)
            worker.future = pool.submit(worker.serve)
            return worker

        yield start
        for worker in workers:
            worker.stop.set()


def begin(journal, *handoffs):
    journal.append("r", "user", started(journal.store.blobs, *handoffs))


def finished(journal):
    wait_for(lambda: journal.state("r").status == "finished")
    return journal.state("r")


def kinds(journal):
    return [link.event.type.split(".")[2] for link in journal.links("r")]


def test_workers_share_turns_and_spare_batons_are_harmless(journal, serve):
    begin(journal, *(to("runner", repetition=index) for index in range(8)), to("reviewer", waits=True))
    for _ in range(3):
        journal.store.offer("runner", "r", "1.0")
    done = []

    def work(turn):
        time.sleep(0.05)
        done.append(turn.handoff.repetition)
        return ev.TurnPassed()

    for _ in range(3):
        serve(runner=work, reviewer=work)
    finished(journal)
    assert (sorted(done[:-1]), done[-1]) == (list(range(8)), None)


def test_long_work_is_not_taken_over(journal, serve, settings):
    begin(journal, to("runner"))
    for _ in range(2):
        serve(runner=lambda turn: time.sleep(3.5 * settings.lease_seconds) or ev.TurnPassed())
    finished(journal)
    assert kinds(journal) == ["started", "claimed", "passed"]


def test_a_dead_workers_turn_is_taken_over(journal, serve):
    begin(journal, to("runner"))
    journal.append("r", "runner", ev.TurnClaimed(worker="dead"), "1.0", "old")
    serve(runner=lambda turn: ev.TurnPassed())
    finished(journal)
    assert journal.links("r")[2].event.data["replaces"] == "old"


def test_an_exception_is_retried_then_becomes_a_reason(journal, serve):
    begin(journal, to("intake"))
    serve(
        intake=lambda turn: ev.TasksFrozen(**FROZEN, handoffs=(to("planner"),)),
        planner=lambda turn: 1 / 0,
        distiller=lambda turn: ev.TurnPassed(),
    )
    state = finished(journal)
    assert kinds(journal).count("released") == MAX_ERRORS
    assert "ZeroDivisionError" in state.blocks["a"].reason
    assert journal.links("r")[-1].event.source == "distiller"


@pytest.mark.parametrize("outcome", [None, ev.TasksFrozen(**FROZEN)])
def test_an_outcome_that_breaks_the_rules_cannot_hang_the_run(journal, serve, outcome):
    begin(journal, to("packager", "seal"))
    serve(packager=lambda turn: outcome)
    state = finished(journal)
    assert state.tasks == {}
    assert "failed 3 times" in state.faults[0]


def test_a_turn_that_keeps_killing_its_worker_is_given_up(journal, serve):
    begin(journal, to("packager", "seal"))
    for number in range(MAX_DEATHS):
        journal.append(
            "r",
            "packager",
            ev.TurnClaimed(worker="w", replaces=f"c{number - 1}" if number else None),
            "1.0",
            f"c{number}",
        )
    serve(packager=lambda turn: ev.TurnPassed())
    assert "was killed" in finished(journal).faults[0]


def test_a_full_disk_is_no_fault_of_the_bot(journal, serve):
    def work(turn):
        raise OSError(errno.ENOSPC, "No space left on device")

    begin(journal, to("runner"))
    with pytest.raises(Unavailable, match="disk is full"):
        serve(runner=work).future.result(30)
    turn = journal.state("r").open["1.0"]
    assert (turn.claim, turn.errors) == (None, ())


@pytest.mark.parametrize("cancel", [True, False])
def test_a_bot_is_told_to_stop(journal, serve, cancel):
    working, stopped = threading.Event(), threading.Event()

    def work(turn):
        working.set()
        if turn.stop.wait(30):
            stopped.set()
        raise InterruptedError

    begin(journal, to("runner"))
    worker = serve(runner=work)
    assert working.wait(30)
    journal.append("r", "user", ev.RunCancelled()) if cancel else worker.stop.set()
    assert stopped.wait(30)
    worker.stop.set()
    worker.future.result(30)
    assert kinds(journal)[-1] == ("cancelled" if cancel else "released")
    assert all(not turn.errors for turn in journal.state("r").open.values())


def test_bots_that_shape_a_measurement_never_see_a_published_value(journal, serve):
    roles, seen = ("planner", "builder", "repairer", "runner", "auditor"), {}

    def look(turn):
        seen[turn.handoff.to] = bool(turn.state.published)
        return ev.TurnPassed()

    begin(journal, to("intake"))
    serve(intake=lambda turn: ev.TasksFrozen(**FROZEN, handoffs=tuple(map(to, roles))), **dict.fromkeys(roles, look))
    finished(journal)
    assert [role for role in roles if seen[role]] == ["auditor"]

"""The viewer on runs that are live, stopped, forked or damaged. Their events are appended here, and nothing is run."""

import glob
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing

import psycopg
import pytest
from helpers import Relay, started, to, unavailable
from playwright.sync_api import expect
from viewer_server import get, listed, viewing

from relay import events as ev
from relay.chain import link
from relay.client import Client
from relay.operations.forks import fork
from relay.records import Options, Published, Task
from relay.settings import Settings

pytestmark = pytest.mark.xdist_group("viewer-states")
PUBLISHED = {"main": Published(text="75.0%", value=75, step=0.1)}


class Runs(Relay):
    def __init__(self, folder, **env):
        super().__init__(folder, RELAY_CACHE=str(folder / "cache"), RELAY_LEASE_SECONDS="0.5", **env)
        self.client = Client(Settings(home=folder / "home", cache=folder / "cache"))
        self.store, self.journal = self.client.store, self.client.journal

    def begin(self, run, dataset="Lakeshore"):
        """Four events: it is left in the middle of the planner's turn, whose claim has the run's id."""
        tasks = (Task(id="main", metric="accuracy", dataset=dataset),)
        self.journal.append(run, "user", started(self.store.blobs, to("intake")))
        self.journal.append(run, "intake", ev.TurnClaimed(worker="w"), "1.0", "first")
        frozen = ev.TasksFrozen(tasks=tasks, published=PUBLISHED, handoffs=(to("planner"),))
        self.journal.append(run, "intake", frozen, "first")
        self.journal.append(run, "planner", ev.TurnClaimed(worker="w"), "3.0", run)

    def end(self, run):
        self.journal.append(run, "planner", ev.TurnPassed(summary="Nothing to plan."), run)

    def replace(self, run, seq, old, new):
        with closing(sqlite3.connect(self.store.file)) as database, database:
            database.execute(
                "UPDATE event SET raw = replace(raw, ?, ?) WHERE run = ? AND seq = ?", (old, new, run, seq)
            )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    made = Runs(tmp_path_factory.mktemp("states"))
    with made.client, viewing(made) as made.url:
        yield made


def status(page):
    return page.locator(".title .pill")


def test_many_tabs_load_and_follow_their_runs(runs, page):
    tabs = {f"tab{number}": page.context.new_page() for number in range(8)}
    with ExitStack() as at_work:
        for run, tab in tabs.items():
            at_work.enter_context(runs.store.hold(run))
            runs.begin(run)
            tab.goto(f"{runs.url}/runs/{run}")
        for run, tab in tabs.items():
            expect(status(tab)).to_have_text("running")
            runs.end(run)
    for tab in tabs.values():
        expect(status(tab)).to_have_text("finished")
    assert page.goto(runs.url).ok


def test_an_opened_event_stays_open_and_a_lost_connection_is_shown(runs, page):
    runs.begin("watched")
    with viewing(runs) as url:
        page.goto(f"{url}/runs/watched/events/3")
        page.locator("#e3 summary").click()
    expect(page.get_by_role("alert")).to_contain_text("The connection is lost")
    runs.end("watched")
    with viewing(runs, url.rpartition(":")[2]):
        expect(status(page)).to_have_text("finished")
        expect(page.locator("#lost")).to_be_hidden()
        expect(page.locator("#e3 pre")).to_be_visible()
        expect(page.locator("#e3 summary")).to_be_focused()


def test_a_turn_whose_bot_is_gone_shows_as_stopped(runs, page):
    with runs.store.hold("killed"):
        runs.begin("killed")
        page.goto(f"{runs.url}/runs/killed/relay")
        page.wait_for_timeout(1000)  # past the lease, so that only the sign of life counts
        page.reload()
        assert (status(page).inner_text(), "At work." in page.locator(".turns").inner_text()) == ("running", True)
    expect(status(page)).to_have_text("stopped")
    expect(page.locator(".turns li").last).to_contain_text("Stopped in mid-turn.")
    expect(page.locator(".note")).to_contain_text("relay resume killed")
    page.goto(f"{runs.url}/?q=killed")
    expect(page.locator(".runs .pill")).to_have_text("stopped")
    assert [listed(runs.url)["killed"][key] for key in ("status", "at_work")] == ["running", False]


def test_a_cancel_or_a_fork_stops_a_turn_and_a_parent_lists_its_forks(runs, page):
    runs.begin("parent")
    fork(runs.journal, runs.journal.state("parent"), "child", Options(repeats=2))
    runs.client.cancel("parent")
    for run, now in (("child", "stopped"), ("parent", "cancelled")):
        page.goto(f"{runs.url}/runs/{run}/events/4")
        expect(status(page)).to_have_text(now)
        expect(page.locator(".facts")).to_contain_text("Stopped in mid-turn.")
    page.goto(f"{runs.url}/runs/parent/relay?at=4")
    expect(page.locator(".turns li").last).to_contain_text("At work.")
    page.goto(f"{runs.url}/?q=child")
    expect(page.locator(".runs li")).to_contain_text("fork of parent")
    page.goto(f"{runs.url}/runs/parent/changes")
    page.get_by_role("link", name="Forks and reproductions: 1").click()
    page.get_by_role("link", name="Compare child").click()
    expect(page.get_by_role("row", name="Option repeats").locator("td")).to_have_text(["5", "2"])


@pytest.mark.parametrize(("seq", "old", "new"), [(3, "75.0%", "76.0%"), (5, "Nothing to plan", "76.0% is right")])
def test_a_changed_event_is_marked_and_never_shown(runs, page, seq, old, new):
    runs.begin(run := f"changed{seq}")
    runs.end(run)
    page.goto(f"{runs.url}/?q={run}")
    expect(page.locator(".runs .pill")).to_have_text("1 blocked")
    runs.replace(run, seq, old, new)
    expect(page.locator(".runs .pill")).to_have_text("damaged")
    for path in ("", "/relay", "/task?id=main", f"/events/{seq}", f"?at={seq}"):
        page.goto(f"{runs.url}/runs/{run}{path}")
        assert "76.0%" not in page.content()
    page.goto(f"{runs.url}/runs/{run}")
    expect(page.get_by_role("alert")).to_contain_text("Do not trust this run")
    assert get(f"{runs.url}/api/runs/{run}").status == 409
    runs.replace(run, seq, new, old)
    page.goto(f"{runs.url}/?q={run}")
    expect(page.locator(".runs .pill")).to_have_text("1 blocked")


def test_a_false_signature_is_marked_in_the_list(runs, page):
    runs.journal.append("forged", "user", started(runs.store.blobs, to("packager")))
    runs.journal.append("forged", "packager", ev.TurnClaimed(worker="w"), "1.0", "sign")
    runs.journal.append("forged", "packager", ev.Signed(envelope=runs.store.blobs.put(b"{}"), signer="x"), "sign")
    page.goto(f"{runs.url}/?q=forged&status=damaged")
    page.locator(".runs a").first.click()
    expect(page.get_by_role("alert")).to_contain_text("The signature of run forged does not hold")


def add_unreadable(runs):
    """One that is not JSON, and one whose chain holds but whose event has a shape that nothing expects."""
    runs.store.append("garbled", 1, b"\xff\0")
    runs.begin("odd")
    last = runs.journal.links("odd")[-1]
    fields = {"seq": 5, "prev": last.digest, "type": "org.example.v1", "data": {"execution": 1}}
    runs.store.append("odd", 5, link(last.event.model_copy(update=fields)).raw)


def test_an_unreadable_run_hides_no_other(runs, page):
    add_unreadable(runs)
    runs.begin("sound")
    page.goto(runs.url)
    expect(page.locator(".runs li", has_text="sound")).to_be_visible()
    for run in ("garbled", "odd"):
        expect(page.locator(".runs li", has=page.get_by_role("link", name=run))).to_contain_text("cannot be read")
        assert get(f"{runs.url}/runs/{run}").status == 409


class Postgres:
    """A server of the test's own, on a socket. PostgreSQL refuses to run as root."""

    def __init__(self, folder):
        found = [shutil.which("pg_ctl"), *glob.glob("/usr/lib/postgresql/*/bin/pg_ctl")]
        self.program = next(filter(None, found), None) or unavailable("PostgreSQL is not installed")
        self.folder, self.user = folder, None if os.getuid() else "nobody"
        shutil.chown(folder, self.user or os.getuid())
        self.url = f"postgresql://relay@/postgres?host={folder}"
        self("init", "-o", "-N -E UTF8 --no-locale -U relay")

    def __call__(self, *arguments):
        argv = [self.program, "-s", "-D", f"{self.folder}/data", *arguments]
        subprocess.run(argv, user=self.user, cwd="/", check=True)

    def start(self):
        self("start", "-l", f"{self.folder}/log", "-o", f"-F -h '' -k {self.folder}")


@pytest.fixture
def postgres():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        (server := Postgres(folder)).start()
        yield server
        server("stop", "-m", "immediate")


def test_the_index_on_postgresql(postgres, page, tmp_path):
    runs = Runs(tmp_path, RELAY_DATABASE_URL=postgres.url.replace("postgresql", "postgresql+psycopg", 1))
    runs.begin("lakes", "Léman\0 100%")
    runs.begin("rivers", "Rhine")
    add_unreadable(runs)
    with runs.client, viewing(runs) as url:
        queries = ("q=L%C3%89MAN", "q=%25", "q=%00rhine", "status=damaged")
        assert [list(listed(url, each)) for each in queries] == [["lakes"], ["lakes"], ["rivers"], ["garbled", "odd"]]
        page.goto(f"{url}/runs/rivers")
        expect(page.locator(".task")).to_contain_text("75.0%")
        postgres("stop")
        refused = get(f"{url}/api/runs")
        expect(page.locator("#lost")).to_be_visible()
        postgres.start()
        assert (refused.status, "RELAY_DATABASE_URL" in json.load(refused)["detail"]) == (503, True)
        runs.end("rivers")
        expect(status(page)).to_have_text("finished")
    assert runs("reindex").stdout == "Indexed 4 runs.\n"
    with psycopg.connect(postgres.url) as database:
        (table,) = database.execute("SELECT tablename FROM pg_tables WHERE tablename LIKE 'run_index%'").fetchone()
        assert database.execute(f"SELECT run FROM {table} WHERE status = 'finished'").fetchall() == [("rivers",)]
    assert list((tmp_path / "cache/index").iterdir()) == []

"""The viewer on real runs, in a real Chromium and over plain HTTP."""

import io
import json
import os
import re
import shutil
import zipfile

import pytest
from helpers import CLASSIFIER, CLAUDE, CRASHING, HONEST, ROOT, TASK, Relay, contents
from playwright.sync_api import expect
from standins import Fault, StandIn, call
from viewer_server import get, listed, viewing

pytestmark = pytest.mark.xdist_group("viewer")  # or each worker would make the runs again

HOSTILE = "<img src=x onerror=document.title='owned'><script>document.title='owned'</script>"
WAIT = f"input({'Enter ' * 120 + 'at last'!r})"
FILES = HONEST | {
    "run.py": f"{WAIT}\nfor n in range(900): print('line', n, {HOSTILE!r})\n"
    + CLASSIFIER.replace('print("accuracy', 'print("wait " * 1500, "accuracy'),
    "crash.py": "import sys\nfor n in range(900): print(n, file=sys.stderr)\nraise ValueError('no RUNTIME here')",
    "twice.py": "print('recall', 1 / 4)\nprint('recall', 1 / 8)",
    "notes.md": f"{HOSTILE}\n\n![x](http://127.0.0.1:1/x.png) [y](javascript:alert(1))",
    "<b>.svg": f"<svg>{HOSTILE}</svg>",
    "wide.txt": f"start {'x' * 9000} end\nhidden\rshown",
}
TASKS = [
    TASK | {"dataset": "Lakeshore", "command": "python run.py", "pattern": r"accuracy: (\S+)"},
    {"id": f"a/{HOSTILE}", "metric": HOSTILE, "command": "python crash.py"},
    {"id": "recall", "metric": "recall", "command": "python twice.py"},
]


@pytest.fixture(scope="module")
def done(tmp_path_factory, bubblewrap):
    """A run with a repair, and a task each that is reproduced, crashes and asks."""
    relay = Relay(tmp_path_factory.mktemp("viewed"))
    relay.run(FILES, *TASKS)
    relay.id = relay.report["run"]
    with viewing(relay) as relay.url:
        relay.home = f"{relay.url}/runs/{relay.id}"
        yield relay


@pytest.fixture(scope="module")
def modelled(done):
    """In the same store, a run that a model mends at its second call."""
    with StandIn() as vendor:
        vendor.script["repair"] = [
            Fault("cut"),
            [call("edit", path="run.py", old="rwos", new="rows")],
            [call("finish", reason=f"A misspelt name. {HOSTILE}")],
        ]
        relay = Relay(done.folder / "modelled", **done.env, **vendor.env)
        (relay.folder / "repo/empty").mkdir(parents=True)
        files, task = CRASHING | {os.fsdecode(b"caf\xe9.txt"): "au lait"}, TASK | {"published": "74.9%"}
        relay.run(files, task, options=("--repeats", 1, "--model", f"repairer={CLAUDE}"))
        vendor.shutdown()
    relay.id = relay.report["run"]
    relay.home = f"{done.url}/runs/{relay.id}"
    return relay


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def test_from_a_mean_to_its_values_and_a_line_by_keyboard(done, page):
    def press(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent").strip() == name:
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        pytest.fail(f"{name} cannot be reached by keyboard")

    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{done.url}/?verdict=reproduced&q=lakeshore")
    press("repo")
    expect(page.locator("h2").first).to_have_text("1 of 1 published value reproduced")
    expect(page.locator(".meta")).to_contain_text(re.compile("intact.*Signed by", re.DOTALL))
    press("75%")
    expect(page.locator("#values tbody").first.locator("td:first-child")).to_have_text(
        ["Scored execution 0", "Scored execution 1"]
    )
    expect(page.locator("#values h3")).to_be_in_viewport()
    press("75")
    expect(page.locator("tr.hit")).to_have_text(re.compile("^901line cut here.* accuracy: 0.75$"))
    expect(page.locator("tr.hit mark")).to_be_in_viewport()
    link(page, "all its evidence").click()
    page.get_by_role("link", name="Probe:").first.click()
    expect(page.locator("h2")).to_contain_text("a probe, which is unscored")


def test_a_crash_is_told_in_its_own_words_one_click_from_its_output(done, page):
    page.goto(done.home)
    expect(page.locator(".task.blocked").first).to_contain_text("ValueError: no RUNTIME here")
    link(page, "The failing execution's output").click()
    expect(page.locator(".code tr").last).to_contain_text("ValueError: no RUNTIME here")
    page.go_back()
    link(page, "The turn that stopped it").first.click()
    expect(page.locator("main")).to_contain_text("no RUNTIME here")


def test_a_question_comes_with_its_command_and_the_output(done, page):
    page.goto(f"{done.home}/task?id=recall")
    expect(page.locator(".question li")).to_contain_text(["recall 0.25", "recall 0.125"])
    expect(page.locator(".question")).to_contain_text(f"relay answer {done.id} N --question q1")
    expect(page.locator(".why")).to_contain_text(f"relay answer {done.id}")
    link(page, "The program's output").click()
    expect(page.locator(".code td")).to_have_text(["recall 0.25", "recall 0.125"])


def test_an_execution_leads_to_the_code_that_it_ran(done, page):
    page.goto(f"{done.home}/executions/0")
    expect(page.locator("main .note")).to_contain_text("1 repair came after")
    for name in ("The launcher", "the locked packages"):
        link(page, name).click()
        expect(page.locator(".title")).to_contain_text("as at event")
        expect(page.locator(".code")).to_be_visible()
        page.go_back()
    link(page, "The code").click()
    link(page, "run.py").click()
    expect(page.locator("#L1 td")).to_have_text(WAIT)
    page.locator("#at").press("End")
    expect(page.locator(".code")).not_to_contain_text("Enter")


def test_no_line_is_cut_in_silence(done, page):
    page.goto(f"{done.home}/changes")
    expect(page.locator(".diff .removed")).to_have_text(f"-{WAIT}")
    assert page.locator(".diff").evaluate("patch => patch.scrollWidth <= patch.clientWidth")
    page.goto(f"{done.home}/artifact?file=src/wide.txt")
    expect(page.locator(".code td")).to_have_text([re.compile("^start x+line cut here"), r"hidden\rshown"])
    assert get(done.url + link(page, "Raw").get_attribute("href")).read().decode() == FILES["wide.txt"]
    page.goto(f"{done.home}/artifact?file=src/<b>.svg")
    link(page, "Raw").click()
    expect(page.locator("body")).to_have_text(FILES["<b>.svg"])
    page.goto(f"{done.home}/executions/0")
    link(page, "Raw").click()
    expect(page.locator("body")).to_contain_text("EOFError")


def test_a_latin_1_name_and_an_empty_folder(modelled, page):
    page.goto(f"{modelled.home}/artifact?file=src")
    link(page, r"caf\xe9.txt").click()
    expect(page.locator(".code td")).to_have_text("au lait")
    link(page, "empty/").click()
    expect(page.locator("main")).to_contain_text("This folder is empty.")
    names = zipfile.ZipFile(io.BytesIO(get(f"{modelled.home}/download").read()), metadata_encoding="latin-1").namelist()
    assert f"artifact-{modelled.id}/src/café.txt" in names


def test_a_models_calls_open_to_their_transcripts(modelled, page):
    page.goto(modelled.home)
    expect(page.get_by_role("row", name="repairer").locator("td").nth(1)).to_have_text("3")
    link(page, "Timeline").click()
    page.get_by_role("link", name="A misspelt name").last.click()
    expect(page.locator("section header strong")).to_have_text([CLAUDE] * 3)
    expect(page.locator("section header")).to_contain_text(["cut", "tokens in", "$0."])
    expect(page.locator("details[open] pre")).to_contain_text(['"old": "rwos"', HOSTILE])
    sent = page.locator("details", has_text="NameError").first
    sent.locator("summary").click()
    expect(sent.locator("pre")).to_be_visible()
    assert (page.locator("img").count(), "owned" in page.title()) == (0, False)


def test_two_runs_are_compared_from_the_list(done, modelled, page):
    page.goto(done.url)
    link(page, f"Compare {done.id}").click()
    link(page, f"Compare {modelled.id}").click()
    for name, values in {
        "Published ≠": ["75.0%", "74.9%"],
        "Metric": ["accuracy"] * 2,
        "Command": ["python run.py"] * 2,
        "Value read at ≠": [r"pattern: accuracy: (\S+)", "pattern: "],
        "Option repeats ≠": ["2", "1"],
        "python": ["3.11"] * 2,
    }.items():
        row = page.locator("tr", has=page.get_by_role("rowheader", name=name, exact=True)).first
        expect(row.locator("td")).to_contain_text(values)


def test_a_search_finds_a_dataset_and_back_restores_the_filters(done, modelled, page):
    page.goto(done.url)
    expect(page.locator(".runs li")).to_have_count(2)
    page.get_by_label("Search").fill("LakeShore")
    page.get_by_label("verdict").select_option("blocked")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".runs li code")).to_have_text([done.id])
    page.go_back()
    expect(page.locator(".runs li")).to_have_count(2)
    assert [page.get_by_label(name).input_value() for name in ("Search", "verdict")] == ["", ""]
    assert list(listed(done.url, "q=lakeshore")) == [done.id]


def test_the_report_links_to_the_artifacts_files(done, page):
    page.goto((done.out / "report.html").as_uri())
    expect(page.locator(".why").first).to_contain_text("no RUNTIME here")
    targets = set(page.locator("a:not([href^='#'])").evaluate_all("all => all.map(a => a.getAttribute('href'))"))
    assert [each for each in targets if not (done.out / each).is_file()] == []
    assert targets >= {"change_log.md", "src/run.py", "experiments/run_main.sh", "setup/requirements.lock"}
    assert "provenance/evidence/main/run1/trial0/stdout.log" in targets
    assert "no RUNTIME" in (done.out / link(page, "The failing execution's output").get_attribute("href")).read_text()


def test_the_replay_shows_each_moment_and_keeps_a_link_to_it(done, page):
    first = next(
        event["seq"] for event in done.events(done.id) if event["data"].get("execution", {}).get("observations")
    )
    page.goto(done.home)
    expect(page.locator("kbd:visible")).to_have_text(["[", "]"])
    page.locator("#at").fill(str(first - 1))
    expect(page.locator(".task", has_text="Lakeshore")).to_contain_text("No value yet")
    # The last is AltGr, as Windows reports it.
    for keys, shown in {
        "]": "1 execution,",
        "[": "No value",
        "Control+]": "No value",
        "Control+Alt+]": "1 execution,",
    }.items():
        page.keyboard.press(keys)
        expect(page.locator(".task", has_text="Lakeshore")).to_contain_text(shown)
    assert page.url.endswith(f"?at={first}")
    page.get_by_role("link", name="Artifact").click()
    expect(page.locator("h2")).to_have_text("The parts so far")
    with page.expect_download() as download:
        link(page, "Download these parts").click()
    assert download.value.suggested_filename == f"artifact-{done.id}-partial-at-{first}.zip"
    page.locator("#at").press("End")
    expect(page.locator("h2").first).to_have_text("The finished artifact")


def test_a_live_run_is_followed_on_either_store(page, settings, tmp_path, bubblewrap):
    relay = Relay(tmp_path, RELAY_NATS_URL=settings.nats_url or "", CRASH_AFTER="", RELAY_LEASE_SECONDS="2")
    relay("run", *relay.arguments(HONEST, TASK), "--repeats", 1, program=[ROOT / "tests/support/crash.py"])
    with viewing(relay) as url:
        page.goto(f"{url}/")
        link(page, "repo").click()
        expect(page.locator(".title .pill")).to_have_text("queued" if settings.nats_url else "stopped")
        expect(page.locator(".note code")).to_contain_text("relay bot intake" if settings.nats_url else "relay resume")
        with relay.start(*(("bot", "all") if settings.nats_url else ("resume", page.url.rpartition("/")[2]))) as bots:
            try:
                expect(page.locator(".title .pill")).to_have_text("finished")
                expect(page.locator("h2")).to_have_text("1 of 1 published value reproduced")
            finally:
                bots.terminate()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_phone_and_keeps_text_as_text(done, page, scheme):
    page.set_viewport_size({"width": 320, "height": 700})
    page.emulate_media(color_scheme=scheme)
    paths = ["", "/task?id=main", "/executions/0", "/relay", "/relay?failures=1", "/events/11", "/changes", "/artifact"]
    paths += [f"/artifact?file={name}" for name in ("src/notes.md", "src/<b>.svg", "report.html")]
    for url in [
        done.url,
        f"{done.url}/compare?a={done.id}&b={done.id}",
        (done.out / "report.html").as_uri(),
        *(done.home + each for each in paths),
    ]:
        assert page.goto(url).ok, url
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, url
        assert all(tab.bounding_box()["height"] < 50 for tab in page.locator(".tabs a").all()), url
        assert (page.locator("img, body script, a[href^=javascript]").count(), "owned" in page.title()) == (0, False), (
            url
        )
        assert (
            page.evaluate("getComputedStyle(document.body).color")
            == {"light": "rgb(22, 26, 35)", "dark": "rgb(230, 233, 240)"}[scheme]
        )


def test_the_api_and_a_stream_that_resumes(done):
    assert json.load(get(f"{done.url}/api/runs/{done.id[:6]}")) == done.json("show", done.id)
    assert "/api/runs/{run}/stream" in json.load(get(f"{done.url}/api/openapi.json"))["paths"]
    assert [get(f"{done.url}/api/runs/{path}").status for path in ("nope", f"{done.id}?at=0", f"{done.id}?at=x")] == [
        404,
        404,
        422,
    ]
    assert [
        len(json.load(get(f"{done.url}/api/runs?{query}"))) for query in ("verdict=blocked", "verdict=invalid", "q=%25")
    ] == [1, 0, 0]
    with get(f"{done.url}/api/runs/{done.id}/stream", **{"Last-Event-ID": "7"}) as stream:
        lines = [stream.readline() for _ in range(4)]
    assert (lines[2], json.loads(lines[3].removeprefix(b"data: "))) == (b"id: 8\n", done.events(done.id)[7])


def test_the_download_is_the_artifact(done, tmp_path):
    zipfile.ZipFile(io.BytesIO(get(f"{done.home}/download").read())).extractall(tmp_path)
    assert contents(tmp_path / f"artifact-{done.id}").keys() == contents(done.out).keys()
    assert done("verify", tmp_path / f"artifact-{done.id}").returncode == 0


def test_another_host_name_is_refused_and_a_token_is_asked_for(done):
    assert get(done.url, Host="evil.example").status == 421
    assert "default-src 'none'" in get(done.url).headers["Content-Security-Policy"]
    with viewing(Relay(done.folder, RELAY_VIEW_TOKEN="right")) as url:
        assert [get(f"{url}/api/runs", Authorization=f"Bearer {each}").status for each in ("", "wrong", "right")] == [
            401,
            401,
            200,
        ]


def test_the_index_can_be_deleted(done, tmp_path):
    relay = Relay(tmp_path, RELAY_CACHE=str(tmp_path / "cache"), **done.env)
    with viewing(relay) as url:
        before = get(f"{url}/runs/{done.id}").read()
        shutil.rmtree(tmp_path / "cache/index")
        assert get(f"{url}/runs/{done.id}").read() == before

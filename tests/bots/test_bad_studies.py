"""Whatever a study does, its run ends in a report and an artifact, and the next run works."""

import io
import json
import zipfile

import pytest
from bad_studies import STUDIES
from helpers import HONEST, TASK, Relay, toml, write

from relay.artifact.shipped import patterns
from relay.artifact.writer import write_zip
from relay.client import Client
from relay.frontends.cli.output import print_report
from relay.records import Options
from relay.settings import Settings
from relay.verify import verify_artifact

pytestmark = pytest.mark.xdist_group("bad studies")


@pytest.fixture(scope="module")
def client(tmp_path_factory, bubblewrap):
    with Client(Settings(home=tmp_path_factory.mktemp("store") / "home", max_output_bytes="8MB")) as made:
        yield made


def see_through(client, folder, files, task, **options):
    tasks = write(folder, {"tasks.toml": toml(TASK | task)}) / "tasks.toml"
    options = Options(**{"repeats": 1, "as_of": "2024-02-01", "timeout": 60, "sandbox": "bubblewrap"} | options)
    run = client.submit(str(write(folder / "repo", files)), options, tasks=tasks, out=folder / "artifact")
    report = client.wait(run)
    assert [found for each in client.journal.links(run) if (found := each.event.data.get("traceback"))] == []
    assert (report.status, report.failed_checks) == ("finished", [])
    assert verify_artifact(folder / "artifact").state.run == run
    return report


@pytest.mark.parametrize("name", STUDIES)
def test_it_ends_in_a_report(client, tmp_path, monkeypatch, capsys, name):
    monkeypatch.setattr(patterns, "SECONDS", 0.5)
    bad = STUDIES[name]
    report = see_through(client, tmp_path, bad.files, bad.task, **bad.options)
    (task,) = report.tasks
    assert (task.verdict, bad.says in (task.reason or "")) == (bad.verdict, True), task.reason
    print_report(report)
    assert f"Run {report.run}" in capsys.readouterr().out.encode().decode()
    write_zip(client.journal, client.state(report.run), file := io.BytesIO())
    assert json.loads(zipfile.ZipFile(file).read(f"artifact-{report.run}/relay.json"))["run"] == report.run


def test_an_honest_study_runs_after_them(client, tmp_path):
    assert see_through(client, tmp_path, HONEST, {}).all_well
    listed = Relay(client.settings.home.parent).json("runs")
    assert [each["status"] for each in listed] == ["finished"] * len(client.store.runs())

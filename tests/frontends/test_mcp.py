"""Outside agents over MCP, and a bot from another package."""

import asyncio
import os
import subprocess
import sys
import threading

import mcp
import pytest
from helpers import CLASSIFIER, CRASHING, HONEST, ROOT, TASK, write
from uv import find_uv_bin

from relay.errors import BadInput
from relay.events import RunChanged
from relay.frontends.mcp import Tools, background


def test_the_mcp_client_takes_a_blocked_run_to_reproduced(relay):
    repo, *_ = relay.arguments(CRASHING, TASK)
    server = mcp.StdioServerParameters(
        command=sys.executable, args=["-m", "relay", "mcp"], env=dict(os.environ) | relay.env, cwd=relay.folder
    )

    async def session():
        async with mcp.Client(server) as client:

            async def settled(tool, **arguments):
                report = (await client.call_tool(tool, arguments)).structured_content
                return report if report["status"] != "running" else await settled("get_run", run=report["run"])

            async def text(tool, **arguments):
                return (await client.call_tool(tool, arguments)).content[0].text

            request = {"source": str(repo), "tasks": "tasks.toml", "as_of": "2024-02-01", "repeats": 1}
            report, again = await asyncio.gather(settled("start_run", **request), settled("start_run", **request))
            assert (run := report["run"]) == again["run"]
            assert report["tasks"][0]["verdict"] == "blocked"
            assert "NameError" in await text("read_evidence", run=run, file="trial0/stderr.log")
            assert await text("read_brief", run=run) == await text("take", run=run, folder="taken")
            early = await text("give", folder="taken", reason="Too early.")
            assert "Nothing in" in early or "Nothing in" in await text("get_run", run=run)
            write(relay.folder / "taken/src", {"run.py": CLASSIFIER})
            assert (await text("try_fix", folder="taken")).endswith("accuracy: 0.75\n\nIt ended with status 0.")
            assert "no open question" in await text("answer", run=run, answer="1")
            await text("give", folder="taken", reason="A misspelt name.")
            report = await settled("give", folder="taken", reason="Once more.")
            assert await settled("give", folder="taken", reason="And when it is over.") == report
            write(relay.folder / "taken/src", {"run.py": CLASSIFIER + "# later"})
            late = await text("give", folder="taken", reason="Other edits.")
            assert "has moved on" in late or "has moved on" in await text("get_run", run=run)
            return report

    report = asyncio.run(session())
    assert report["tasks"][0]["verdict"] == "reproduced" and os.path.isdir(report["artifact"])
    assert [event["type"] for event in relay.events(report["run"])].count(RunChanged.type) == 1


def test_start_run_returns_while_the_source_is_still_being_read_and_starts_one_run(study, tmp_path, monkeypatch):
    slow, submit, submitted = threading.Event(), study.client.submit, []

    def held_up(*arguments, **named):
        submitted.append(slow.wait(60))
        study.client.cancel(submit(*arguments, **named))

    monkeypatch.setattr(study.client, "submit", held_up)
    monkeypatch.setattr(background, "GRACE", 0)
    tools, repo = Tools(study.client), str(write(tmp_path / "repo", HONEST))
    first, missing = tools.start_run(repo), tools.start_run(f"{repo}-missing")
    assert (first.status, tools.start_run(f"{repo}/").run, submitted) == ("running", first.run, [])
    slow.set()
    with pytest.raises(BadInput, match="does not exist"):
        tools.get_run(missing.run)
    assert (tools.get_run(first.run).status, len(submitted)) == ("cancelled", 2)

    restarted = Tools(study.client)
    assert "another `attempt`" in restarted.start_run(repo).notices[-1]
    runs = [first.run, restarted.start_run(repo, attempt=2).run]
    restarted.get_run(runs[1])
    runs.append(restarted.start_run(str(write(tmp_path / "repo", CRASHING))).run)
    assert [restarted.get_run(run).status for run in runs] == ["cancelled"] * len(study.client.store.runs())


def test_a_bot_from_another_package_takes_its_turn(relay, tmp_path):
    arguments = [
        *relay.arguments(HONEST | {"run.py": CLASSIFIER + "# TODO: tune the cut"}, TASK),
        "--repeats",
        1,
        "--also",
        "todo",
    ]
    assert "No bot has the role 'todo'" in relay("run", *arguments).stderr
    install = [
        find_uv_bin(),
        "--system-certs",
        "pip",
        "install",
        "--python",
        sys.executable,
        "--target",
        tmp_path / "site",
    ]
    subprocess.run([*install, ROOT / "examples/todo-bot"], check=True, capture_output=True)
    relay.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path / "site"), str(ROOT)])
    assert relay("run", *arguments, "--out", relay.out).returncode == 0
    assert "TODO: tune the cut" in (relay.out / "reproduction_guideline.md").read_text()

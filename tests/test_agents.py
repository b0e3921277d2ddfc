"""Outside agents over MCP, and a bot from another package."""

import asyncio
import os
import subprocess
import sys

import mcp
from helpers import CLASSIFIER, CRASHING, HONEST, ROOT, TASK, write
from uv import find_uv_bin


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

            report = await settled("start_run", source=str(repo), tasks="tasks.toml", as_of="2024-02-01", repeats=1)
            run = report["run"]
            assert report["tasks"][0]["verdict"] == "blocked"
            assert "NameError" in await text("read_evidence", run=run, file="trial0/stderr.log")
            assert await text("read_brief", run=run) == await text("take", run=run, folder="taken")
            assert "Nothing in" in await text("give", folder="taken", reason="Too early.")
            write(relay.folder / "taken/src", {"run.py": CLASSIFIER})
            assert (await text("try_fix", folder="taken")).endswith("accuracy: 0.75\n\nIt ended with status 0.")
            assert "no open question" in await text("answer", run=run, answer="1")
            return await settled("give", folder="taken", reason="A misspelt name.")

    assert asyncio.run(session())["tasks"][0]["verdict"] == "reproduced"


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

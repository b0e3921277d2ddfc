"""The docs' links lead somewhere, they name every command and setting, and their commands work."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import typer.main
from helpers import ROOT

from relay.frontends.chat.platform import ChatSettings
from relay.frontends.cli import application
from relay.settings import Settings

PAGES = {path: path.read_text() for path in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md"))}
TEXT = "\n".join(PAGES.values())


def anchors_in(text):
    """As GitHub makes them from the headings."""
    return [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", text.lower())]


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page.name, target)
            assert not anchor or anchor in anchors_in(PAGES[path]), (page.name, anchor)


def test_every_command_and_setting_is_named(relay):
    commands = re.findall(r"(?m)^  (\w+)  ", relay("--help").stdout)
    names = [
        *(f"RELAY_{name}" for name in Settings.model_fields),
        *(f"RELAY_CHAT_{name}" for name in ChatSettings.model_fields),
    ]
    assert len(commands) > 15
    assert [name for name in commands if f"`{name}" not in PAGES[ROOT / "docs/commands.md"]] == []
    assert [name for name in names if name.upper() not in TEXT] == []


def commands_in(text):
    return "".join(re.findall(r"(?s)```bash\n(.*?)```", text))


def test_every_command_line_is_one_that_relay_takes():
    lines = re.findall(r"(?m)^(?:\w+=\S+ |docker compose run --rm )*relay ([^>&|#\n]*)", commands_in(TEXT))
    program = typer.main.get_command(application())
    assert len(lines) > 25
    for name, *arguments in map(shlex.split, lines):
        program.commands[name].make_context(name, arguments)


TUTORIAL = dict(each.split("\n", 1) for each in PAGES[ROOT / "docs/tutorial.md"].split("\n## ")[1:])


def follow(heading, relay):
    """Runs one path of the tutorial in a folder and a store of its own, and gives what it printed."""
    for name in ("examples", "ops"):
        (relay.folder / name).symlink_to(ROOT / name)
    env = os.environ | relay.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    env["CACHE_ROOT"] = f"{env['RELAY_CACHE']}/packages"  # so that an artifact's launcher fetches nothing again
    script = commands_in(TUTORIAL[heading])
    done = subprocess.run(["bash", "-ec", script], cwd=relay.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return re.sub(r" +\n", "\n", done.stdout)


def test_the_tutorial_has_no_commands_outside_its_three_paths():
    assert len(TUTORIAL) == 3
    assert commands_in("".join(TUTORIAL.values())) == commands_in(PAGES[ROOT / "docs/tutorial.md"])


def test_checking_someones_paper(relay):
    printed = follow("Check someone's paper", relay)
    assert "We reproduced 3 of 3 published values." in printed and "differs by one wine" in printed


def test_keeping_your_own_paper_reproducible(relay):
    printed = follow("Keep your own paper reproducible", relay)
    assert "mine: reproduced 3 of 3 numbers" in printed and "A  requirements-lock.txt" in printed
    assert b"third wine" not in (relay.folder / "deposit.zip").read_bytes()


def test_building_on_someones_code(relay):
    printed = follow("Build on someone's code", relay)
    (table,) = re.findall(r"(?s)```text\n(Task .*?)```", PAGES[ROOT / "README.md"])
    assert table in printed
    assert '"1nn": 76.97' in printed and "Blocked, as expected." in printed
    assert "A name was misspelt." in (relay.folder / "repaired/change_log.md").read_text()


def test_the_python_example(relay):
    (relay.folder / "examples").symlink_to(ROOT / "examples")
    (code,) = re.findall(r"(?s)```python\n(.*?)```", TEXT)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=relay.folder, env=os.environ | relay.env, capture_output=True, text=True
    )
    assert "lda reproduced [98.88, 98.88]" in done.stdout, done.stderr

"""The docs' links lead somewhere, they name every command and setting, and their Python runs."""

import os
import re
import subprocess
import sys

from helpers import ROOT

from relay.chat.platform import ChatSettings
from relay.settings import Settings

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
TEXT = "\n".join(PAGES.values())


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page.name, target)
            assert not anchor or anchor.replace("-", " ") in re.findall(r"(?m)^#+ (.*)", PAGES[path].lower()), anchor


def test_every_command_and_setting_is_named(relay):
    commands = re.findall(r"(?m)^  (\w+)  ", relay("--help").stdout.partition("Commands:")[2])
    names = [
        *(f"RELAY_{name}" for name in Settings.model_fields),
        *(f"RELAY_CHAT_{name}" for name in ChatSettings.model_fields),
    ]
    assert len(commands) > 15
    assert [name for name in commands if f"`{name}" not in PAGES[ROOT / "docs/commands.md"]] == []
    assert [name for name in names if name.upper() not in TEXT] == []


def test_the_python_example(relay):
    (relay.folder / "examples").symlink_to(ROOT / "examples")
    (code,) = re.findall(r"(?s)```python\n(.*?)```", TEXT)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=relay.folder, env=os.environ | relay.env, capture_output=True, text=True
    )
    assert "lda reproduced [98.88, 98.88]" in done.stdout, done.stderr

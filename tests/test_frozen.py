"""What an earlier version stored or promised. Add to tests/frozen; never change or remove what is there.

`make interface` adds to interface.txt whatever is new and is offered by the docs.
"""

import inspect
import re
import shutil
import subprocess
import sys
from importlib import import_module

import pytest
import typer.main
from helpers import MEASURED, ROOT, Relay, check_wine, contents
from pydantic import BaseModel

from relay.frontends import cli
from relay.frontends.viewer import api, pages
from relay.moved import moves

FROZEN = ROOT / "tests/frozen"
PUBLIC = {
    "relay.client": ["Client"],
    "relay.journal": ["Journal"],
    "relay.bot": ["Turn", "components"],
    "relay.state": ["State"],
    "relay.trees": ["Tree"],
    "relay.blobs": ["Blobs"],
    "relay.report": ["Report", "TaskReport", "report"],
    "relay.settings": ["Settings"],
    "relay.verify": ["verify_artifact"],
    "relay.errors": ["RelayError", "BadInput", "Unavailable", "Corrupt"],
    "relay.records": import_module("relay.records").__all__,
    "relay.events": ["Event", "Handoff", *(each.__name__ for each in import_module("relay.events").PAYLOADS.values())],
}


@pytest.mark.parametrize("version", sorted(each.name for each in FROZEN.iterdir() if each.is_dir()))
def test_a_store_an_export_and_an_artifact_still_open(relay, tmp_path, version):
    for name in ("store", "artifact"):
        shutil.unpack_archive(FROZEN / version / f"{name}.tar.gz", tmp_path / "old")
    artifact, stored = tmp_path / "old/artifact", Relay(tmp_path, RELAY_HOME=str(tmp_path / "old/store"))
    run = relay("import", FROZEN / version / "run.zip").stdout.strip()
    for number, each in enumerate((stored, relay)):
        check_wine(each.json("show", run))
        assert each("replay", run, "--out", f"replayed{number}").returncode == 0
        assert contents(tmp_path / f"replayed{number}") == contents(artifact)
    assert relay.json("verify", artifact)["verdicts"] == dict.fromkeys(MEASURED, "reproduced")
    assert [task["agrees"] for task in stored.json("reproduce", artifact)["tasks"]] == [True] * 3


def test_a_module_that_moved_is_found_by_its_old_name():
    from relay.cli import main
    from relay.sandbox.job import Job

    assert (main, Job) == (cli.main, import_module("relay.runtime.sandbox.job").Job)
    for old, homes in moves().items():
        moved = [each for home in homes for each in vars(import_module(home)).values() if inspect.isclass(each)]
        assert all(each in vars(import_module(old)).values() for each in moved)
    with pytest.raises(ModuleNotFoundError):
        import_module("relay.sandbox.chroot")


def test_an_old_name_works_as_a_command_and_where_git_left_its_folder_behind(tmp_path):
    shutil.copytree(ROOT / "relay", tmp_path / "relay")
    (tmp_path / "relay/cli/__pycache__").mkdir(parents=True)
    for arguments in (["-c", "from relay.cli import main"], ["-m", "relay.schemas", "written"]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    assert (tmp_path / "written/report.json").exists()


def signature(name, function):
    """A line for each way in which a caller may depend on it. One that starts with ! is a demand on the caller."""
    yield name
    for number, each in enumerate(inspect.signature(function).parameters.values()):
        yield f"{name} {each.name}" + f" at {number}" * (each.kind != each.KEYWORD_ONLY)
        if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"! {name} {each.name}"


def python_api():
    for module, names in PUBLIC.items():
        for name in names:
            yield (title := f"{module}.{name}")
            if inspect.isfunction(thing := getattr(import_module(module), name)):
                yield from signature(title, thing)
            if not inspect.isclass(thing):
                continue
            yield from (f"{title}.{field}" for field in getattr(thing, "__dataclass_fields__", ()))
            for field, info in thing.model_fields.items() if issubclass(thing, BaseModel) else ():
                yield from [f"{title}.{field}", *[f"! {title} {field}"] * info.is_required()]
            for member, value in vars(thing).items():
                if inspect.isfunction(value) and (member[0] != "_" or (member, name) == ("__init__", "Client")):
                    yield from signature(f"{title}.{member}", value)
                elif member[0] != "_" and not member.startswith("model_"):
                    yield f"{title}.{member}" + f" = {value}" * (member == "type")


def commands():
    for name, command in typer.main.get_command(cli.application()).commands.items():
        yield f"relay {name}"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            for flag in [f"argument {arguments.index(each)}"] if each in arguments else each.opts:
                yield f"relay {name} {flag}" + " (no value)" * getattr(each, "is_flag", False)
                yield from [f"! relay {name} {flag}"] * each.required


def routes():
    for prefix, router in (("/api", api.router), ("", pages.router)):
        for route in router.routes:
            yield (title := f"{min(route.methods)} {prefix}{route.path}")
            yield from (f"{title} ?{each.alias}" for each in route.dependant.query_params)


def current():
    return {*python_api(), *commands(), *routes()}


def in_code_font(*pages):
    code = re.findall(r"(?s)```.*?```|`[^`]*`", "".join(page.read_text() for page in pages))
    return set(re.findall(r"\w+", " ".join(code)))


def offered(lines):
    """Every command, flag, route and type of event. Of Python, only what the docs name, with its arguments."""
    api, manual = in_code_font(ROOT / "docs/bots.md"), in_code_font(*(ROOT / "docs").glob("*.md"))
    for line in lines:
        name = line.removeprefix("! ").split()[0]
        if not name.startswith("relay.") or ".type = " in line:
            yield line
            continue
        owner, *members = name.split(".")[2:]
        if owner == "Settings":
            is_named = all(f"RELAY_{each.upper()}" in manual for each in members)
        elif owner in ("Report", "TaskReport"):
            is_named = set(members) <= manual
        else:
            is_named = {owner, *members} - {"__init__"} <= api
        yield from [line] * is_named


def test_the_public_interface_only_grows():
    pinned, now = set((FROZEN / "interface.txt").read_text().splitlines()), current()
    assert sorted(line for line in pinned - now if line[0] != "!") == [], "this was promised"
    newly_required = [line for line in now - pinned if line[0] == "!"]
    assert [line for line in newly_required if any(line[2:].startswith(f"{old} ") for old in pinned)] == []
    assert sorted(offered(now - pinned)) == [], "pin it: make interface"


def test_only_what_the_docs_offer_is_taken_in():
    named = [
        "relay.client.Client.submit options at 2",
        "relay.settings.Settings.home",
        "relay.events.Unheard.type = relay.unheard.v1",
        "relay run --json (no value)",
    ]
    others = ["relay.client.Client.note_out", "relay.records.Recipe.python", "relay.settings.Settings.store_id"]
    assert list(offered(named + others)) == named


if __name__ == "__main__":
    pinned = set((file := FROZEN / "interface.txt").read_text().splitlines())
    file.write_text("".join(f"{line}\n" for line in sorted({*offered(current()), *pinned})))

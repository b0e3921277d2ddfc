"""An artifact under evaluation, and the folder that an agent is given under each condition."""

import json
import re
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from relay import verdict
from relay.artifact.layout import GUIDES
from relay.artifact.patches import undo
from relay.client import Client
from relay.client.reproduction import start_from_verified
from relay.errors import BadInput
from relay.inputs.source import paths_in
from relay.records import Options
from relay.runtime.machine.scratch import scratch
from relay.text.templates import templates_of
from relay.trees import Tree
from relay.verify import verify_artifact

COMPONENTS = frozenset({"code", "environment", "launchers", "guide"})
CONDITIONS = {"raw": frozenset[str](), "full": COMPONENTS} | {
    f"no-{each}": COMPONENTS - {each} for each in sorted(COMPONENTS)
}
"""What of the artifact each gives. Without `code`, the source is the authors'."""
BRIEF, ANSWER = "TASK.md", "answer.toml"
TELLING = re.compile(
    r"(?m)^(?:\| Task \|.*\n(?:\|.*\n)+|A model's summary.*\n\n(?:>.*\n)+|  (?:The first was|Audit,) .*\n"
    r"|Section 12 (?:explains each|says what stands).*\n"
    r"|- \*\*.*\*\* is `\w+`\..*\n  Next: .*\n|\| `(?:relay\.json|report\.html|provenance/)` .*\n)"
)
"""The parts of a guide that give values or verdicts, or name the files that do."""
WITHHELD = "(withheld)"


class Study:
    def __init__(self, folder: Path, client: Client, options: Options, data: Path | None) -> None:
        self.folder, self.settings, self.blobs = folder, client.settings, client.store.blobs
        if folder.is_file():
            raise BadInput(f"{folder} is a file. Unpack it, and give the artifact's folder.")
        self.state, signer = verify_artifact(folder)
        data = data if self.state.request.data else None
        self.start = start_from_verified(folder, self.state, signer, options, data, self.blobs)
        assert self.start.original
        self.original, self.name = self.start.original, folder.name
        invalid = {task for task, audit in self.state.audits.items() if audit.result == "invalid"}
        self.tasks = [task for task in self.original.tasks if task.id in self.original.values.keys() - invalid]
        if not self.tasks:
            raise BadInput(f"Every value of {folder} is invalid, so there is nothing to compare an attempt with.")

    def source_in(self, folder: Path) -> Tree:
        return Tree(self.blobs).add(paths_in(folder, {}, self.settings))

    @cached_property
    def raw(self) -> Tree:
        """The authors' code, rebuilt by undoing the artifact's patches."""
        refined, wanted = Tree.load(self.blobs, self.start.source.tree), self.state.request.source.tree
        if self.state.code == wanted:
            return refined
        with scratch(self.settings.cache) as folder:
            refined.write_to(folder)
            for repair in reversed(self.original.repairs):
                undo(repair.diff, folder)
            if (raw := self.source_in(folder)).save() != wanted:
                raise BadInput(
                    f"The authors' code cannot be rebuilt from {self.folder}, since a patch is not plain UTF-8 text "
                    "or it lacks files that git ignores. Leave `raw` and `no-code` out of --give."
                )
        return raw

    def code(self, condition: str) -> Tree:
        return Tree.load(self.blobs, self.start.source.tree) if "code" in CONDITIONS[condition] else self.raw

    def lay_out(self, condition: str, out: Path) -> None:
        given, tree = CONDITIONS[condition], self.code(condition).under("src")
        for component, ref in (("environment", self.original.environment.tree), ("launchers", self.original.launchers)):
            tree |= Tree.load(self.blobs, ref if component in given else None)
        if "guide" in given:
            tree = tree.add({name: self.withheld((self.folder / name).read_text("utf-8")) for name in GUIDES})
        if {"environment", "launchers"} <= given:
            tree = tree.add({name: (self.folder / name).read_bytes() for name in ("verify.sh", "setup/check.py")})
            homes = {task: each.name for each in self.original.experiments for task in each.tasks}
            blank: dict[str, object] = {"values": [], "interval": None, "published_text": WITHHELD, "verdict": WITHHELD}
            tasks = [{"id": task.id, "experiment": homes[task.id]} | blank for task in self.tasks]
            files = {path: tree.entries[path].sha256 for path in tree.files if not path.startswith("src/")}
            tree = tree.add({"relay.json": json.dumps({"tasks": tasks, "files": files}, indent=1)})
        facts = {
            "given": given,
            "tasks": self.tasks,
            "data": self.start.data,
            "timeout": self.start.options.timeout,
            "ids": [json.dumps(task.id) for task in self.tasks],
        }
        render = templates_of(__package__).get_template
        tree.add({name: render(f"{name}.j2").render(facts) for name in (BRIEF, ANSWER)}).write_to(out)

    def withheld(self, guide: str) -> str:
        """The guide without its parts about values, or any number of three digits or more that rounds from one."""
        values = [
            figure
            for each in self.original.values.values()
            for figure in (*each, sum(each) / len(each), *verdict.interval(each))
        ]
        values += [each.value for each in self.original.published.values()]
        figures = {abs(value) * scale for value in values for scale in (1, 100, 0.01)}

        def mask(number: re.Match[str]) -> str:
            written = Decimal(number[0]).as_tuple()
            step = 10.0 ** int(written.exponent) * 0.5001
            telling = len(written.digits) > 2 and any(abs(float(number[0]) - figure) <= step for figure in figures)
            return WITHHELD if telling else number[0]

        return re.sub(
            r"(?<![\w.])\d{1,20}\.\d{1,20}(?!\.?\d)",
            mask,
            TELLING.sub(lambda part: "" if part[0].startswith("| `") else f"{WITHHELD}\n", guide),
        )

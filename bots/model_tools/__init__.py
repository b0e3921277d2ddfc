"""The tools that every bot gives its model: to read the code, the paper and the history, and to run a diagnosis.

The docstring of a tool is what the model is told about it.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cached_property
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from bots.execution import installer
from bots.model_tools.masks import mask_document, mask_file, mask_output
from bots.repository.code import PROGRAMS, Code
from bots.resources import render
from relay.artifact.shipped.launch import QUIET
from relay.bot import Turn, components, sandbox_of
from relay.inputs.papers.paper import Paper
from relay.models.conversation import converse
from relay.models.tools import Refused, costly
from relay.records import Experiment, Question
from relay.runtime.machine.scratch import scratch
from relay.runtime.sandbox import Job, Mount
from relay.text import one_line
from relay.text.templates import data
from relay.trees import Tree

PAGE, HITS, DIAGNOSTIC_SECONDS = 250, 60, 120
SMALL, INLINED = 8000, 20_000
"""Characters of one file, and of all, that a brief holds, so that the model need not ask for each."""
IN_ENVIRONMENT = """import json, os, sys
env = os.environ["ENV_ROOT"]
os.environ.update(json.load(open(env + "/.variables.json")), PATH=env + "/bin:" + os.environ["PATH"])
os.chdir(os.environ["SRC"])
os.execvp("bash", ["bash", "-c", sys.argv[1]])"""
"""Octave, Julia and the compilers need the variables that the installer noted."""
Choices = Annotated[Sequence[str], Field(max_length=8, description="Answers to pick from, if you know of any")]
Terms = Annotated[str, Field(min_length=2, description="Plain text, in any letter case. Separate alternatives with |.")]


def has_model(turn: Turn, role: str | None = None) -> bool:
    return bool(turn.state.request.options.model_for(role or turn.handoff.to))


def paper_of(turn: Turn) -> Paper | None:
    ref = turn.state.request.paper
    return Paper.model_validate(json.loads(turn.blobs.get(ref))) if ref else None


def matching(text: str, terms: str) -> Iterator[tuple[int, str]]:
    """The lines that hold one of the terms, which `|` separates, each with its number."""
    wanted = [term.strip().lower() for term in terms.split("|") if term.strip()]
    for number, line in enumerate(text.split("\n"), 1):
        if any(term in line.lower() for term in wanted):
            yield number, line.strip()[:300]


def numbered(text: str, start: int, count: int = PAGE) -> str:
    lines, start = text.rstrip("\n").split("\n"), max(start, 1)
    return page(lines[start - 1 : start - 1 + count], start, len(lines))


def page(lines: list[str], start: int, total: int) -> str:
    """Some of a file's `total` lines, numbered from `start`."""
    shown = ""
    for number, line in enumerate(lines, start):
        if len(shown) > 14_000:
            return f"{shown}[{total} lines in all; go on from {number}]"
        shown += f"{number}: {line[:2000]}\n"
    return shown + f"[{total} lines in all]" * (start > 1 or total > len(lines))


def question_of(text: str, choices: Sequence[str], wants_folder: bool) -> Question:
    """A model's question for the user."""
    labels: dict[str, dict[str, str]] = {} if wants_folder else {one_line(each, 200): {} for each in choices}
    return Question(
        text=f"A model asks: {one_line(text, 600)}", fills="data" if wants_folder else "note", choices=labels
    )


class ModelTools:
    """The tools for one turn. With `blind`, results are hidden in all that they show."""

    def __init__(self, turn: Turn, blind: bool = True) -> None:
        self.turn, self.blind, self.code = turn, blind, Code(turn.tree(turn.state.code))

    def consult(self, package: str, job: str, tools: Sequence[Any], purpose: str = "", /, **facts: object) -> Any:
        """Holds one conversation, from the package's templates for that job. Raises `NoAnswer`."""
        system = (
            render("bots.model_tools", "ground_rules.md", blind=self.blind) + "\n" + render(package, f"{job}.prompt.md")
        )
        brief = render(package, f"{job}.brief.md", state=self.turn.state, model_tools=self, **facts)
        if told := self.answers:
            brief += f"\nThe user has answered:\n{data(told)}\n"
        return converse(self.turn, purpose or job, system, brief, [*self.reading, *tools])

    @property
    def reading(self) -> list[Callable[..., Any]]:
        """The tools that only read, as far as this run has something for them to read."""
        tools: list[Callable[..., Any]] = (
            [self.list_files, self.read_file, self.search_files] if self.code.files else []
        )
        tools += [self.search_paper, self.read_paper] if self.paper else []
        return tools + ([self.search_history] if self.turn.state.request.source.history else [])

    @property
    def answers(self) -> str:
        """The user's answers to what models have asked, and the notes of each hand-back."""
        state, lines = self.turn.state, []
        for change in state.changes:
            asked = state.questions[change.question][0] if change.question else None
            lines += [f"{asked.text} {change.reason}"] if asked and asked.fills == "note" else []
            lines += [change.notes] * bool(change.kind == "give" and change.notes)
        text = "\n".join(lines)[-4000:]
        return mask_document(text) if self.blind else text

    def programs_of(self, *experiments: Experiment) -> list[str]:
        """The programs that their commands start, and those that their unscored executions read."""
        runs = filter(None, (self.turn.state.discovered.get(each.name) for each in experiments))
        read = (path for run in runs for path in run.read or () if path.endswith(PROGRAMS))
        return [*(path for each in experiments for path in each.scripts), *read]

    def small_files(self, *first: str) -> str:
        """These files and the code that they load, as far as it is small, with line numbers."""
        found = [path for each in first if (path := self.code.locate(re.split(r"\[|:\d", each)[0], "."))]
        shown: list[str] = []
        for path in dict.fromkeys([*found, *self.code.reach(found).files]):
            fits = path in self.code.tree and len(text := self.text(path)) <= min(SMALL, INLINED - sum(map(len, shown)))
            shown += [f"== {path}\n{numbered(text, 1, SMALL)}"] if fits else []
        return "\n".join(shown)

    @cached_property
    def paper(self) -> str:
        text = paper.text if (paper := paper_of(self.turn)) else ""
        return mask_document(text) if self.blind else text

    def text(self, path: str) -> str:
        return mask_file(path, self.code.text(path)) if self.blind else self.code.text(path)

    def masked(self, output: str) -> str:
        return mask_output(output) if self.blind else output

    def check_file(self, path: str, line: int = 1) -> str:
        """The path as the repository has it. Raises `Refused` if there is no such file or line."""
        found = self.code.locate(path.removeprefix("src/") if path not in self.code.tree else path, ".")
        if found is None:
            raise Refused(f"The repository has no file {path}. Paths start at its root; list_files shows them.")
        if not 1 <= line <= self.code.text(found).count("\n") + 1:
            raise Refused(f"{found} has no line {line}.")
        return found

    def check_quote(self, quote: str) -> str:
        """Where in the paper the words stand. Raises `Refused` if they do not."""
        wanted, passed = "".join(quote.lower().split()), 0
        lines = ["".join(line.lower().split()) for line in self.paper.split("\n")]
        at = "".join(lines).find(wanted)
        if len(wanted) < 8 or at < 0:
            raise Refused("The paper does not have those words. Copy a phrase exactly as the paper tools show it.")
        return next(
            f"the paper, line {number}" for number, line in enumerate(lines, 1) if (passed := passed + len(line)) > at
        )

    def list_files(self, pattern: Annotated[str, Field(description="Such as data/* or *.py")] = "*") -> str:
        """List the repository's files, with their sizes in bytes."""
        found = sorted((path for path in self.code.files if fnmatch(path, pattern)), key=lambda path: path.count("/"))
        rows = [f"{path} ({self.code.tree.entries[path].size})" for path in found[:120]]
        return "\n".join(rows) + (f"\n[{len(found) - 120} more]" if len(found) > 120 else "")

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read up to 250 numbered lines of a file. A notebook is shown as its code."""
        return numbered(self.text(self.check_file(path)), start_line)

    def search_files(self, terms: Terms, pattern: Annotated[str, Field(description="Such as *.py")] = "*") -> str:
        """Find the lines of the repository's text files that hold a term."""
        small = [
            path for path in self.code.files if self.code.tree.entries[path].size < 2 << 20 and fnmatch(path, pattern)
        ]
        # The plain text is searched first, as masking every file would be slow.
        files = (path for path in small if any(matching(self.code.text(path), terms)))
        hits = (f"{path}:{number}: {line}" for path in files for number, line in matching(self.text(path), terms))
        return "\n".join(islice(hits, HITS))

    def search_paper(self, terms: Terms) -> str:
        """Find the lines of the paper that hold a term."""
        return "\n".join(f"{number}: {line}" for number, line in list(matching(self.paper, terms))[:HITS])

    def read_paper(self, start_line: int = 1, lines: Annotated[int, Field(ge=1, le=PAGE)] = 80) -> str:
        """Read numbered lines of the paper."""
        return numbered(self.paper, start_line, lines)

    def search_history(self, terms: Terms) -> str:
        """Find the lines that past commits added (+) or removed (-) and that hold a term, newest first.

        A setting that the paper used may survive only there.
        """
        history = self.turn.blobs.get(self.turn.state.request.source.history or "").decode()
        hits, commit, path = list[str](), "", ""
        for line in history.split("\n"):
            if line.startswith("commit "):
                commit = mask_document(line)
            elif line.startswith("diff --git"):
                path = line.rpartition(" b/")[2]
            elif line[:1] in "+-" and line[:3] not in ("+++", "---") and len(hits) < HITS:
                hits += [f"{commit}, {path}: {each}" for _, each in matching(mask_file(path, line), terms)]
        return "\n".join(hits)

    @costly
    def run(self, command: Annotated[str, Field(min_length=1)]) -> str:
        """Run a bash command for diagnosis, at the root of a throw-away copy of the code as it now stands.

        It has the experiment's environment, no network and two minutes. Nothing that it writes is kept or scored.
        """
        turn, sandbox = self.turn, sandbox_of(self.turn)
        try:
            setup = installer.setup_for(components(turn.state, turn.blobs), turn.handoff.experiment)
            env, given = installer.installed(turn, setup), installer.data(turn)
        except installer.SetupFailed as error:
            raise Refused(f"The environment cannot be set up: {str(error)[-500:]}") from None
        with scratch(turn.settings.cache) as folder:
            self.code.tree.write_to(folder / "src")
            copy = Mount(folder / "src", "/relay/src", writable=True)
            variables = QUIET | {"SRC": sandbox.path(copy), "ENV_ROOT": sandbox.path(env), "SEED": "0"}
            variables |= {"DATA_ROOT": sandbox.path(given)} if given else {}
            mounts = [copy, env, *filter(None, [given])]
            size = sum(entry.size for entry in self.code.tree.entries.values())
            argv = ["python3", "-I", "-c", IN_ENVIRONMENT, command.replace("\0", "")]
            job = Job(argv, folder / "tmp", DIAGNOSTIC_SECONDS, mounts, variables, metered=[folder], allowance=size)
            result = sandbox.run(job, turn.stop, turn.say)
        output = result.tail[-6000:].replace(f"{sandbox.path(copy)}/", "")
        return f"{self.masked(output)}\n[{result}]"

    def replace_tree(self, tree: Tree) -> None:
        self.code = Code(tree)


Desk = ModelTools
"""Other people's bots import it by this name too."""

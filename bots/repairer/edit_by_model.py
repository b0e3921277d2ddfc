"""A model edits the code, where no known repair helps. It works on a copy, which becomes one patch if it finishes."""

import posixpath
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from bots.languages import SUFFIXES
from bots.model_tools import Choices, ModelTools, has_model, question_of
from bots.model_tools.masks import mask_output
from bots.routing import ANSWER
from relay.models.tools import Done, Refused
from relay.records import Experiment, Question

CREATABLE = (".py", ".R", ".r", ".sh", ".m", ".jl")
EDITABLE = (*CREATABLE, *SUFFIXES, ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin", ".json", "Makefile")


class Conclusion(NamedTuple):
    what: Literal["run", "correctness", "environment", "plan", "impossible"]
    reason: str
    next_step: str = ""
    question: Question | None = None


class Editor:
    def __init__(self, model_tools: ModelTools) -> None:
        self.model_tools = model_tools

    def work(self, experiment: Experiment, problem: str, output: str = "", place: str = "") -> Conclusion:
        """`output` and `place` are those of a crash, if there was one. Raises `NoAnswer`."""
        tools = [self.model_tools.run, self.edit, self.create, self.finish, self.give_up, self.ask_user]
        state = self.model_tools.turn.state
        is_planned = any(not state.tasks[task].command for task in state.unblocked(experiment))
        is_planned &= not any(run.purpose == "scored" and run.experiment == experiment.name for run in state.executions)
        tools += [self.tell_planner] * bool(output and is_planned and has_model(self.model_tools.turn, "planner"))
        tools += [self.ask_builder] * bool(output and has_model(self.model_tools.turn, "builder"))
        facts = {
            "experiment": experiment,
            "problem": mask_output(problem) if output else problem,
            "output": mask_output(output),
            "scripts": self.model_tools.small_files(place, *experiment.scripts),
        }
        conclusion: Conclusion = self.model_tools.consult("bots.repairer", "repair", tools, **facts)
        return conclusion

    def save(self, path: str, content: bytes) -> str:
        parsed = path not in self.model_tools.code.tree or self.model_tools.code.syntax(path)
        self.model_tools.replace_tree(self.model_tools.code.tree.add({path: content}))
        broken = parsed and path.endswith(".py") and not self.model_tools.code.syntax(path)
        return "Saved, but it is not valid Python 3 now." if broken else "Saved."

    def edit(
        self,
        path: str,
        old: Annotated[
            str, Field(min_length=1, description="Exact text that stands once in the file, without line numbers")
        ],
        new: str,
    ) -> str:
        """Replace text in a program or its configuration. In a notebook, keep each edit within one line."""
        path = self.model_tools.check_file(path)
        if not path.endswith(EDITABLE):
            raise Refused("Only programs and their configuration can be edited: not data, results or documents.")
        content = self.model_tools.code.tree.read(path)
        before, after = (as_stored(text, path, content) for text in (old, new))
        if content.count(before) != 1:
            raise Refused(f"That text stands {content.count(before)} times in {path}. Give text that stands once.")
        return self.save(path, content.replace(before, after))

    def create(self, path: str, content: str) -> str:
        """Write a new program (.py, .R, .m, .jl or .sh), or write again one that you created."""
        path, tree = posixpath.normpath(path), self.model_tools.code.tree
        parents = [path[:index] for index, char in enumerate(path) if char == "/"]
        inside = not path.startswith(("/", "..")) and path.isprintable() and not set(parents) & set(tree.entries)
        if not inside or not path.endswith(CREATABLE) or any(other.startswith(f"{path}/") for other in tree.entries):
            raise Refused("You can only create programs, inside the repository. Data is never made up.")
        if path in self.model_tools.turn.tree(self.model_tools.turn.state.code):
            raise Refused(f"{path} exists. Use edit, so that the change stays small.")
        return self.save(path, content.encode(errors="replace"))

    def finish(
        self,
        reason: Annotated[str, Field(min_length=1, description="The cause, the evidence for it, and the change")],
        kind: Annotated[
            Literal["run", "correctness"], Field(description="correctness if it changes what is computed")
        ] = "run",
    ) -> Done[Conclusion]:
        """End your job and hand in your edits. With none, you say that the code is right as it is."""
        return Done(Conclusion(kind, reason))

    def ask_builder(
        self, need: Annotated[str, Field(description="Which package or version, and how you know")]
    ) -> Done[Conclusion]:
        """End your job because the fault lies in the packages or the interpreter. Your edits are dropped."""
        return Done(Conclusion("environment", need))

    def tell_planner(
        self, problem: Annotated[str, Field(description="Which command or option is right, and how you know")]
    ) -> Done[Conclusion]:
        """End your job because the code is right and the command is wrong. Your edits are dropped."""
        return Done(Conclusion("plan", problem))

    def ask_user(self, question: str, choices: Choices = (), wants_folder: bool = False) -> Done[Conclusion]:
        """End your job by asking what only the user can know, such as which folder has the data.

        Your edits are dropped. You are called again with the answer.
        """
        return Done(Conclusion("impossible", question, ANSWER, question_of(question, choices, wants_folder)))

    def give_up(self, reason: str, next_step: Annotated[str, Field(description="For a person")]) -> Done[Conclusion]:
        """End your job because no honest edit mends this. Your edits are dropped, and the tasks are blocked."""
        return Done(Conclusion("impossible", reason, next_step))


def as_stored(text: str, path: str, content: bytes) -> bytes:
    if path.endswith(".ipynb"):
        text = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return text.replace("\n", "\r\n" if b"\r\n" in content else "\n").encode(errors="replace")

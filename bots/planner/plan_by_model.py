"""A model chooses commands where the task's words do not decide, and compares the plan with the paper."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from bots.model_tools import Choices, ModelTools, question_of
from bots.planner.candidates import Candidates
from bots.planner.decision import Ask, Try
from bots.planner.survey.entry import resolve
from bots.planner.task_fields import Wanted
from bots.repository.readmes import readmes
from relay.models.tools import Done, Refused
from relay.records import Ambiguity, Doubt, Experiment, Request, Task
from relay.workflow import MAX_PLANS

UNSETTLED = "The task's wording did not settle which command gives this value."
UNSETTLED_IN_OLD_LOGS = "Rules did not settle which command gives this value."
NEW_SCRIPT = re.compile(r"python ((?:\w[\w-]*/)*\w[\w-]*\.py)(?= |$)")


class CommandAdviser:
    """The tools with which a model chooses commands, and what it has chosen with them."""

    def __init__(
        self,
        model_tools: ModelTools,
        offered: Candidates,
        steps: Mapping[str, Try | Ask],
        ran: Experiment | None = None,
    ) -> None:
        """`ran` is the tasks' experiment, if they have one."""
        self.current = ran and (ran.bare_command, ran.workdir, ran.trials)
        self.model_tools, self.offered, self.steps = model_tools, offered, dict(steps)
        self.tasks = {name: model_tools.turn.state.tasks[name] for name in steps}
        self.trials: dict[str, int] = {}
        """For each task that the model planned, the executions that one value sums up."""
        self.wishes: dict[tuple[str, ...], list[str]] = {}
        """For some tasks, what the repairer is to write or change."""
        self.notes: list[Ambiguity] = []
        self.by_option: list[Ambiguity] = []
        """Where the paper and the code differ, and a planned command is to follow the paper."""

    def advise(self) -> None:
        """Raises `NoAnswer`."""
        tools = [
            self.plan,
            self.cannot_plan,
            self.ask_user,
            self.finish,
            *([self.disagreement] if self.model_tools.paper else []),
        ]
        readme = next(iter(readmes(self.model_tools.code)), None)
        rows = [(task, self.steps[name]) for name, task in self.tasks.items()]
        proposed = (each for step in self.steps.values() for each in (step.offers if isinstance(step, Ask) else [step]))
        scripts = self.model_tools.small_files(
            *dict.fromkeys(path for each in proposed for path in each.candidate.scripts)
        )
        self.model_tools.consult("bots.planner", "plan", tools, rows=rows, readme=readme, scripts=scripts)

    def requests(self, homes: Mapping[str, str]) -> list[Request]:
        """`homes` has each task's experiment."""
        return [
            Request(experiment=home, problem=wish)
            for ids, wishes in self.wishes.items()
            for home in [homes[task] for task in ids if task in homes][:1]
            for wish in wishes
        ]

    def known(self, tasks: list[str]) -> list[Task]:
        if not tasks or set(tasks) - self.tasks.keys():
            raise Refused(f"Name one or more of these tasks: {', '.join(list(self.tasks)[:50])}.")
        return [self.tasks[name] for name in tasks]

    def step(self, text: str, workdir: str, new_script: str | None) -> str:
        """Quoted afresh, as a README's command is, so that it can only start a program of the repository."""
        try:
            argv = shlex.split(text)
        except ValueError as error:
            raise Refused(f"`{text}` is not a command: {error}.") from None
        if any(re.search(r"^[;&|<>]|^\d>|[`\n\0]|\$(?!SEED$)", word) for word in argv):
            raise Refused("A step is one program with plain arguments: no pipes, redirections, or variables but $SEED.")
        if not (new_script and argv[:1] == ["python"] and argv[1:2] == [posixpath.relpath(new_script, workdir)]):
            found = resolve(self.model_tools.code, argv[argv[:1] == ["notebook"] :], workdir)
            if found is None or "-c" in found[0][:2]:
                raise Refused(
                    f"`{text}` starts no program of this repository. For a new script, give `new_script_must`."
                )
            if found[1] != workdir:
                raise Refused(f"From `{workdir}`, `{text}` does not find {found[2]}. Correct the path or `workdir`.")
            argv = list(found[0])
        return " ".join(
            shlex.quote(word[:-5]).removeprefix("''") + '"$SEED"' if word.endswith("$SEED") else shlex.quote(word)
            for word in argv
        )

    def plan(
        self,
        tasks: Annotated[list[str], Field(description="The ids of the tasks that this one experiment yields")],
        steps: Annotated[list[str], Field(min_length=1, max_length=200, description="Commands, run in order")],
        reason: Annotated[str, Field(description="The evidence for this choice, with file and line; for the guide")],
        workdir: Annotated[str, Field(description="The folder that they run in")] = ".",
        new_script_must: Annotated[
            str, Field(description="If the last step is `python NAME.py` and that file is yet to be written: its job")
        ] = "",
        seeds: Annotated[int, Field(ge=1, le=1000, description="Runs that the paper sums up in one value")] = 1,
        seeds_quote: Annotated[str, Field(description="The paper's words that say so, if `seeds` is over 1")] = "",
    ) -> str:
        """Set the experiment for some tasks, in place of what the rules proposed."""
        chosen, workdir = self.known(tasks), posixpath.normpath(workdir)
        if workdir != "." and not self.model_tools.code.has_folder(workdir):
            raise Refused(f"The repository has no folder {workdir}.")
        if fixed := [task.id for task in chosen if task.command]:
            raise Refused(
                f"The user gave the command of {fixed[0]}, so it stays. A disagreement can still be recorded."
            )
        notes = self.model_tools.turn.state.ambiguities
        earlier = [each for each in notes if each.gap in (UNSETTLED, UNSETTLED_IN_OLD_LOGS)]
        if any(sum(task in each.tasks for each in earlier) >= MAX_PLANS for task in tasks):
            raise Refused(f"A model has chosen {MAX_PLANS} commands for that task already, which is the most.")
        if seeds > 1:
            self.model_tools.check_quote(seeds_quote)
        named = NEW_SCRIPT.match(steps[-1]) if new_script_must else None
        new = posixpath.normpath(f"{workdir}/{named[1]}") if named else None
        if new_script_must and (not new or new in self.model_tools.code.tree):
            raise Refused(
                "With `new_script_must`, the last step is `python NAME.py`, for a file that does not exist yet."
            )
        command = "\n".join(self.step(text, workdir, new) for text in steps)
        if self.current == (command, workdir, seeds):
            raise Refused("That is the command that has been run.")
        note = Ambiguity(
            type="command",
            location="the repository",
            gap=UNSETTLED,
            resolution=f"A model chose it: {reason}",
            sensitivity="high",
            tasks=tuple(tasks),
        )
        for task in chosen:
            typed = self.offered.typed(command, Wanted.of(task), workdir)
            scripts = (*typed.scripts, *filter(None, [new]))
            self.steps[task.id] = Try(replace(typed, found_in="a model's plan", scripts=scripts))
            self.trials[task.id] = seeds
        self.notes.append(note)
        if new:
            self.wishes.setdefault(tuple(tasks), []).append(f"Write {new}. {new_script_must}")
        return f"Planned:\n{command}"

    def disagreement(
        self,
        tasks: list[str],
        paper_quote: Annotated[str, Field(description="The paper's words, copied exactly")],
        file: str,
        line: int,
        gap: Annotated[str, Field(description="What the paper says, and what the code does")],
        edit: Annotated[
            str, Field(description="The change to the code that follows the paper; empty if a flag in your plan does")
        ] = "",
    ) -> str:
        """Record that the paper and the code differ. The paper wins: by a flag in `plan`, or else by `edit`."""
        self.known(tasks)
        place, path = self.model_tools.check_quote(paper_quote), self.model_tools.check_file(file, line)
        self.notes.append(
            Ambiguity(
                type="paper against code",
                location=f'{place} ("{paper_quote}") and {path}:{line}',
                gap=gap,
                resolution=f"The paper is followed{f': {edit}' if edit else ', by an option in the command.'}",
                sensitivity="high",
                tasks=tuple(tasks),
            )
        )
        if not edit:
            self.by_option.append(self.notes[-1])
        else:
            self.wishes.setdefault(tuple(tasks), []).append(
                f'{path}:{line} differs from the paper ("{paper_quote}"). {edit}'
            )
        return "Recorded."

    def ignored_disagreements(self) -> Iterator[Doubt]:
        """The disagreements for which it asked for no edit, and planned no command either."""
        for note in self.by_option:
            if tasks := tuple(task for task in note.tasks if task not in self.trials):
                yield Doubt(
                    kind="objection",
                    author="the planner's model",
                    tasks=tasks,
                    place=note.location,
                    detail=f"The paper and the code differ, and the run follows the code: {note.gap}",
                    remedy="Start a new run, and give the task a `command` with the paper's setting.",
                )

    def cannot_plan(
        self, tasks: list[str], reason: str, next_step: Annotated[str, Field(description="For a person")]
    ) -> str:
        """Block tasks that this repository cannot measure, or where nothing tells which command is right."""
        for task in self.known(tasks):
            old = self.steps[task.id]
            self.steps[task.id] = Ask(reason, old.offers if isinstance(old, Ask) else [], next_step=next_step)
        return "Blocked."

    def ask_user(self, tasks: list[str], question: str, choices: Choices = (), wants_folder: bool = False) -> str:
        """Ask the user what only they can know, such as which dataset a task means, or which folder has its data.

        The tasks wait. You are called again with the answer.
        """
        asked = question_of(question, choices, wants_folder)
        for task in self.known(tasks):
            self.steps[task.id] = Ask(asked.text, [], question=asked)
            self.trials.pop(task.id, None)
        return "Asked."

    def finish(self) -> Done[None]:
        """End your job. A task that you did not touch keeps the rules' proposal."""
        return Done(None)

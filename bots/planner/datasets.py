"""Makes a command run on the dataset that its task names. One for another would give a plausible, wrong number."""

import posixpath
import re
import shlex
from collections import Counter

from bots.common.code import PYTHON, Code, R
from bots.common.options import Option
from bots.planner.candidates import Candidate
from bots.planner.choices import Undecided
from relay.records import Task
from relay.text.words import FILLER, METRICS, SPLITS, VOCABULARY, Wish, Words, words

NAMES = "|".join(name.replace(" ", "_") for name in VOCABULARY["datasets"])
FIXED = re.compile(rf"""(?mi)^\s*({NAMES})\s*(?:=|<-)\s*["']([\w-]+)["']""")
LISTED = re.compile(r"(?<=['\"])[\w-]+(?=['\"])|[\w-]+(?=\s*[,|/])|(?:(?<=[,|/] )|(?<=[,|/])|(?<=or ))[\w-]+")


def settings(candidate: Candidate, options: list[Option]) -> Words:
    """The words of what the command runs with, typed or by default."""
    unset = (option for option in options if option.value_in(candidate.argv) is None)
    return words(*candidate.arguments, *(each.default for each in unset if each.choices or each.is_dataset))


def values_of(option: Option, candidate: Candidate, offered: list[Candidate]) -> list[str]:
    if option.choices or not option.is_dataset:
        return [value for value in option.choices if not value[:1].isdigit()]
    used = (option.value_in(each.argv) for each in offered if each.script == candidate.script)
    return [*filter(None, used), *LISTED.findall(option.remarks)]


def adapted(candidate: Candidate, task: Task, options: list[Option], offered: list[Candidate], code: Code) -> Candidate:
    """With the dataset, or another declared choice, that the task names, where the command leaves it open."""
    extra: list[str] = []
    asked, taken = Wish.of(task).words, settings(candidate, options) | words(candidate.workdir, candidate.script)
    for option in options:
        if option.flag and option.value_in(candidate.argv) is None:
            known = [each for each in values_of(option, candidate, offered) if words(each) - FILLER - SPLITS - METRICS]
            named = [value for value in known if words(value) <= asked and not words(value) <= taken]
            if option.is_dataset and task.dataset and not named and not known_to(words(task.dataset), taken):
                named = re.findall(rf"(?i)\b{re.escape(task.dataset)}\b", "\n".join(code.files))[:1]
            if named and sum(bool(set(named) & set(other.choices)) for other in options) <= 1:
                extra += [option.flag, max(named, key=len)]
    if not extra:
        return candidate
    at = candidate.argv.index("--") if "--" in candidate.argv else len(candidate.argv)
    return candidate._replace(
        argv=(*candidate.argv[:at], *extra, *candidate.argv[at:]),
        found_in=f"{candidate.found_in}, with `{shlex.join(extra)}` from the task",
        adapted=True,
    )


def selected(chosen: Candidate, options: list[Option]) -> dict[Option, str]:
    """The dataset options' values. What is typed counts too: a program can read it in more ways than are known here."""
    declared = {flag for option in options for flag in option.flags}
    typed = (word.partition("=")[0] for word in chosen.argv if re.match("--?[a-z]", word))
    others = (Option((flag,), None, (), "", chosen.found_in) for flag in typed if flag not in declared)
    options = [*options, *(each for each in others if "/" not in (each.value_in(chosen.argv) or ""))]
    return {
        each: value for each in options if each.is_dataset and (value := each.value_in(chosen.argv) or each.default)
    }


def check(chosen: Candidate, task: Task, options: list[Option], offered: list[Candidate], code: Code) -> None:
    """Raises `Undecided` if the command runs on another dataset."""
    asked = words(task.metric, task.dataset)
    values = selected(chosen, options)
    # With `--data citation --dataset cora`, one of the two is a family.
    named = any(words(value) - FILLER and known_to(words(value), asked) for value in values.values())
    for option, value in () if named else reversed(values.items()):
        others = [each for each in values_of(option, chosen, offered) if words(each) - FILLER and words(each) <= asked]
        if not known_to(words(value), asked) and (task.dataset or others):
            raise Undecided(
                f"The nearest command, `{chosen.command}`, runs on {value} ({option.place}), "
                "which the task does not name.",
                "Give the task a `command` that selects its dataset.",
            )
    assigned = FIXED.findall(code.text(chosen.script))
    times = Counter(variable for variable, _ in assigned)
    fixed = [name for variable, name in assigned if times[variable] == 1 and words(name) - SPLITS - FILLER]
    data_files = words(*(path for path in code.files if not path.endswith((".py", ".md"))))
    wanted = words(task.dataset) or (asked & data_files) - FILLER - SPLITS - METRICS
    if fixed and wanted and not any(known_to(words(name), asked) for name in fixed):
        raise Undecided(
            f"{chosen.script} fixes its dataset to {fixed[0]}, which the task does not name.",
            "Change that line in the source, then run again.",
        )
    if task.dataset and (other := read_instead(chosen, words(task.dataset), code)):
        raise Undecided(
            f"{chosen.script} reads {other}, and never names {task.dataset}, whose file lies beside that.",
            "Change the file in the source, then run again. If it is the right one, give the task a `command`.",
        )


def uncommented(code: Code, scripts: list[str]) -> set[str]:
    """The names in the code, without the lines in which authors park their other datasets."""
    return {name for path in scripts for name in re.findall(r"[\w.-]+", re.sub("#.*", "", code.text(path)))}


def opened(code: Code, scripts: list[str]) -> list[str]:
    """The repository's data files that these programs name."""
    named = (path for name in uncommented(code, scripts) for path in code.named.get(name, []))
    return sorted(path for path in named if "." in posixpath.basename(path) and not path.endswith(PYTHON + R))


def read_instead(chosen: Candidate, dataset: Words, code: Code) -> str | None:
    """A file that the program names, where it has no word for a like one that is the dataset's."""
    scripts = code.reach(code.started_by(chosen.command, chosen.workdir)).files
    if known_to(dataset, words(*uncommented(code, scripts), *chosen.argv, chosen.workdir)):
        return None

    def kind(path: str) -> tuple[str, str]:
        return posixpath.dirname(path), posixpath.splitext(path)[1]

    rivals = {kind(path): path for path in opened(code, scripts)}
    own = (path for path in code.files if kind(path) in rivals and known_to(dataset, words(posixpath.basename(path))))
    return next((rivals[kind(path)] for path in own), None)


def known_to(name: Words, others: Words) -> bool:
    """Whether a dataset's name is among other words, in whole or cut short."""

    def alike(one: str, other: str) -> bool:
        short, long = sorted((one, other), key=len)
        return short == long or (len(short) > 3 and long.startswith(short))

    return all(any(alike(part, word) for word in others) for part in name - FILLER)

"""Was the experiment run and read as its task says: the statistic, the amount of work, and a pattern for any number?"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from bots.auditor.patches import hunks
from bots.auditor.subject import Subject
from bots.execution.executor import outputs_of
from bots.repository.options import options_of
from bots.repository.readmes import readmes
from bots.vocabulary import WORK, words
from relay.artifact.evidence import observe
from relay.records import Lead
from relay.text import count

SHORTCUT = re.compile(r"--?(quick|fast|debug|dry[-_]?run|smoke\w*|fast[-_]dev[-_]run|toy|tiny)\b")
FILTER = re.compile(r"\|\s*(sort|sed|awk|tr|perl)\b[^|\n]*|\|\|\s*(echo|printf|cat)\b.*")
INLINE = re.compile(
    r"\b(python[\d.]*|Rscript|R|perl|julia)\s+(--?\w+\s+)*?-[ce]?\s|\s(--eval|-batch)\s|<<|>\s*\S+\.(py|R|sh)\b|\|\s*(python|R|bash|sh)"
)
GROUP = re.compile(r"(?<!\\)\((?!\?)((?:\\.|\[[^\]]*\]|\(\?[^)]*\)|[^()\\])*)\)")


def protocol(subject: Subject) -> Iterator[Lead]:
    prober, task = subject.prober, subject.task
    experiment, launcher = prober.experiment, prober.experiment.launcher
    if subject.rule.statistic != task.statistic or experiment.trials < task.seeds:
        detail = (
            f"The task asks for the {task.statistic} of {count(task.seeds, 'seed')}, "
            f"but this is the {subject.rule.statistic} of {experiment.trials}."
        )
        yield Lead(violation="statistic", place="experiments/plan.json", detail=detail, disposition="uncertain")
    texts = {
        place.text for run in prober.runs if task.id in run.observations for place in run.observations[task.id].places
    }
    # A seed that changes nothing is no fault if the method has no chance in it.
    if (
        experiment.trials > 1
        and len(texts) == 1
        and (not experiment.seeded or re.search(r"(?i)random|shuffle", prober.source))
        and subject.value not in (0, 1, 100)
    ):
        detail = f"The program gave the same value each time, so this is one seed, not {experiment.trials}."
        yield Lead(violation="statistic", place=launcher, detail=detail, disposition="uncertain")
    if experiment.trials > 1 and not experiment.seeded and len(texts) > 1:
        detail = "The program takes no seed, but it gives different values without one."
        yield Lead(violation="statistic", place=launcher, detail=detail, disposition="refuted")
    one = re.search(r"(?i)\b(seed|fold|run|trial|split)\W{0,3}\d+\b", subject.line)
    if (
        one
        and experiment.trials == 1
        and not subject.rule.folds
        and "mean" in words(task.metric) - words(subject.line)
        and not words(one[0]) <= words(task.metric)
    ):
        detail = f"The task asks for a mean, but the value is read from the line of `{one[0]}`."
        yield Lead(violation="statistic", place="experiments/plan.json", detail=detail, disposition="uncertain")
    yield from lucky_seed(subject)
    if filtered := FILTER.search(experiment.command):
        detail = f"The output passes through `{filtered[0].strip()}`, which can pick or rewrite a value."
        yield Lead(violation="chosen", place=launcher, detail=detail, disposition="uncertain")
    yield from (
        Lead(violation="operand", place=launcher, detail=each, disposition="uncertain") for each in shortened(subject)
    )
    yield from fewer_rounds(subject)
    yield from unseen_code(subject)
    yield from narrow_pattern(subject)


def unseen_code(subject: Subject) -> Iterator[Lead]:
    """Code that ran but is in no file and no patch, so that no screen has read it."""
    prober = subject.prober
    details = [
        f"The experiment changed its own program {path}."
        for path in prober.reached
        if path in prober.rewritten and not path.endswith(".ipynb")
    ][:1]
    if prober.turn.state.request.attempt and subject.task.command and INLINE.search(subject.task.command):
        details.append("The agent's command holds code of its own.")
    for detail in details:
        yield Lead(violation="operand", place=prober.experiment.launcher, detail=detail, disposition="uncertain")


def lucky_seed(subject: Subject) -> Iterator[Lead]:
    """The command fixes a seed, and a shipped file shows that it is the best of many that were tried."""
    code, seed = subject.prober.code, re.search(r'seed[= ](?:"\$\{SEED:-)?(\d+)', subject.prober.experiment.command)
    for path in (path for path in code.files if seed and code.tree.entries[path].size < 100_000):
        rows = (
            re.findall(r"(?m)^\D*(\d+)\D+?(\d+\.\d+)\D*$", code.text(path)) if "seed" in code.text(path).lower() else []
        )
        scores = {name: float(score) for name, score in rows}
        if seed and len(scores) > 4 and scores.get(seed[1]) == max(scores.values()) > min(scores.values()):
            detail = f"The command fixes seed {seed[1]}, which this file shows to be the best of {len(scores)}."
            yield Lead(violation="chosen", place=path, detail=detail, disposition="uncertain")


def shortened(subject: Subject) -> Iterator[str]:
    """Options that ask for less work than the default, where neither the authors' documents nor the task say so."""
    code, experiment = subject.prober.code, subject.prober.experiment
    documents = [*readmes(code), *(path for path in code.files if path.endswith(".sh"))][:200]
    repairs = subject.prober.turn.state.repairs
    edited = {hunk.path for repair in repairs if repair.author for hunk in hunks(repair.diff)}
    stated = re.sub(r"[=\s]+", " ", " ".join(code.text(path) for path in documents if path not in edited))
    for flag in SHORTCUT.finditer(experiment.command):
        if flag[0] not in stated:
            yield f"The command has `{flag[0]}`, which no README or script of the authors gives."
    with suppress(ValueError):
        argv = tuple(shlex.split(experiment.command))
        for option in (
            each for script in experiment.scripts if script in code.tree for each in options_of(code, script)
        ):
            given = option.value_in(argv)
            if not given or not words(option.name) & WORK or not re.fullmatch(r"[\d.]*\d(e-?\d+)?", given):
                continue
            backed = any(f"{flag} {given} " in f"{stated} " for flag in option.flags)
            backed |= words(given) <= words(subject.task.metric, subject.task.settings)
            if not backed and not 0 < float(option.default or 0) <= float(given):
                yield f"`{option.flag} {given}` is below the default ({option.place}), and no README gives it."


def fewer_rounds(subject: Subject) -> Iterator[Lead]:
    """The task names a number of rounds, and the output shows another."""
    nouns = r"\b(\d+)[ -](round|epoch|seed|fold|trial|run|iteration|step|episode|split|replicat\w+|resample)"
    for number, noun in re.findall(nouns, subject.task.metric):
        noun = noun.removesuffix("s")
        said = subject.prober.search(rf"(?i)(?<![\d./])\d+[ -]{noun}s?\b|\b{noun}s?\W{{1,3}}\d+\b(?!\.\d)")
        most = max((int(re.sub(r"\D", "", each)) for each in said), default=None)
        if most and most < int(number) - 1 and subject.prober.experiment.trials == 1:
            detail = f"The task says {number} {noun}s, but the output goes only to {most}."
            yield Lead(
                violation="operand", place=subject.prober.experiment.launcher, detail=detail, disposition="uncertain"
            )
            return


def narrow_pattern(subject: Subject) -> Iterator[Lead]:
    """A pattern that admits only some numbers chooses by size."""
    pattern = subject.rule.pattern or ""
    group = GROUP.search(pattern)
    digits = re.search(r"[1-9]", re.sub(r"\[0-9|0-9\]|\{[\d,]*\}", "", group[1] if group else pattern))
    if not digits or not group:
        return
    free = subject.rule.model_copy(update={"pattern": f"{pattern[: group.start()]}(\\N){pattern[group.end() :]}"})
    found, _ = observe({"": free}, outputs_of(subject.prober.turn, subject.prober.runs[0]))
    other = found[""].value if found else None
    yield Lead(
        violation="chosen",
        place="experiments/plan.json",
        detail=f"The `pattern` matches only numbers of the form `{group[1]}`.",
        effect="One that matches any number gives " + ("no value." if other is None else f"{other:.6g}."),
        disposition="uncertain" if other is None else "upheld" if subject.moved(other) else "refuted",
    )

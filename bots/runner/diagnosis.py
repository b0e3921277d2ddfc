"""Names a failure's kind from what the execution printed, and so who is asked to fix it."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from bots.languages import LANGUAGES
from bots.languages.base import Language
from bots.languages.compiled import Compiled
from bots.languages.r import HALTED, R
from bots.repository.code import Code, package_of
from bots.resources import facts
from relay.artifact.shipped.collect import plain
from relay.artifact.shipped.launch import STEP_FAILED
from relay.bot import Turn
from relay.records import Execution, Experiment, Failure, Recipe
from relay.text import duration, one_line

TAIL = 6000
FIX_BY_HAND = "`relay take RUN` gives you a copy to edit, with the full error."
WORKING_COPY = re.compile(r"""/[^\s'"]*/(?:trial\d+|\.setup/\w+)/src(/|\b)""")
FRAME = re.compile(r'File "([^"]+?)(\[cell \d+\])?", line (\d+)')
ERROR = re.compile(r"^(?:[\w.]+\.)?[A-Z]\w*(?:Error|Exception|Exit)\b.*|^Error\b.*", re.MULTILINE)
LOGGED = re.compile(r"(?m)^(\d{4}-\d\d-\d\d [\d:.]+: [IW] |[IW]\d{4} [\d:.]+ ).*\n?")
"""Notes and warnings in the format of Google's libraries, which speak of errors that are none."""
FOOTER = re.compile(
    rf"(?m)^(Set the environment variable \w+=1 .*|{HALTED}"
    r"|make.*: (\*\*\* \[|Leaving).*|\w+ failed with status \d+\. Its.*)$"
)
CRASH = re.compile(rf"(?m)(^Exception ignored.*\n)?^(Traceback \(most recent call last\):\n( .*\n)+.*|{HALTED})\s*\Z")


def crashed_inside(turn: Turn, run: Execution) -> bool:
    """Whether its errors end in a crash. `program | tee file` and a script without `set -e` end well all the same."""
    evidence, log = turn.tree(run.evidence), "trial0/stderr.log"
    found = log in evidence and CRASH.search(evidence.end(log, TAIL).decode(errors="replace"))
    return bool(found and not found[1])


def diagnose(turn: Turn, experiment: Experiment, run: Execution) -> Failure:
    if run.ending != "exited":
        return over_limit(turn, run)
    evidence, code = turn.tree(run.evidence), Code(turn.tree(turn.state.code))
    last = max(
        (path.partition("/")[0] for path in evidence.files),
        key=lambda name: (name.startswith("trial"), len(name), name),
    )
    logs = (f"{last}/stderr.log", f"{last}/stdout.log", "launcher.log")
    texts = [evidence.end(path, TAIL).decode(errors="replace") for path in logs if path in evidence]
    # Paths are made relative to src/, so that the same fault reads the same in any execution.
    texts = [WORKING_COPY.sub("$SRC/", text) for text in texts if text.strip()]
    step = None if last.startswith("trial") else re.search(rf"(?m)^{STEP_FAILED}(.*)", "".join(texts))
    # pip indents what a build printed, and follows it with words of its own.
    texts = [re.sub(r"(?m)^ {6}", "", step.string[: step.start()].partition("[end of output]")[0])] if step else texts
    used = dict.fromkeys(filter(None, map(code.language, code.reach(experiment.scripts).files)))
    # Python, a script or a set-up step may start a compiler or R.
    languages = [*(each for each in LANGUAGES if isinstance(each, R | Compiled)), *([] if step else used)]
    failure = next((found for text in texts if (found := classify(text, languages))), None) or unclassified(texts, run)
    if step:
        owners = ("runner/download",) * (failure.kind == "network") + ("builder/mend",)
        how = {"step": step[1], "cause": failure.message, "owners": owners, "verdict": "blocked"}
        return failure.model_copy(update=how | {"message": f"The set-up step `{step[1]}` fails: {failure.message}"})
    if failure.kind == "cuda" and turn.state.request.options.gpus:  # moving it to the CPU is not what was asked for
        advice = "Check that this GPU and its driver suit the packages of the code's date, or run without --gpus."
        failure = failure.model_copy(update={"owners": ("builder/mend",), "next_step": advice})
    frames = [
        (code.locate(path.removeprefix("$SRC/"), experiment.workdir), cell, line)
        for path, cell, line in FRAME.findall(failure.context)
        if not path.startswith("/")
    ]
    places = [f"{path}{cell}:{line}" for path, cell, line in frames if path]
    failure = with_absent_files(failure.model_copy(update={"place": places[-1] if places else ""}), code, experiment)
    return with_cause(failure, code, turn.state.environments[-1].of(experiment.name).recipe)


def with_cause(failure: Failure, code: Code, recipe: Recipe) -> Failure:
    """Adds to the message the package or set-up step that the builder left out, if the error follows from that."""
    from_git = {each.name for each in recipe.repositories}
    skipped = [each for each in recipe.adjustments if each.kind == "skip-step"]
    for name, why in recipe.unavailable.items():
        word = "[-_.]".join(map(re.escape, re.split(r"[-_.]", name.removeprefix("r-"))))
        module = (
            failure.subject if failure.kind == "module" else "".join(re.findall(r"module '(\w+)", failure.message)[:1])
        )
        if name not in (each.subject for each in skipped) and (
            (failure.kind == "module" and (name in from_git or name == failure.language))
            or re.search(rf"""(?i)(named|called|loading|load:)\s+['"‘]?{word}\b""", failure.context)
            or re.fullmatch(f"(?i){word}", package_of(module) or module or failure.subject)
        ):
            return failure.model_copy(update={"message": f"{why} {failure.message}", "cause": why})
    is_own = failure.kind == "api" and any(
        code.local(name, "_", "_") for name in re.findall(r"'([\w.]+)'", failure.message)
    )
    if skipped and (is_own or failure.kind in ("module", "extension", "file", "program", "name")):
        message = f"{failure.message.rstrip('.')}. {skipped[0].why}"
        return failure.model_copy(update={"message": message, "cause": skipped[0].why})
    return failure


def over_limit(turn: Turn, run: Execution) -> Failure:
    limit, remedy = {
        "timeout": (f"did not finish within {duration(turn.state.request.options.timeout)}", "--timeout"),
        "memory": ("needed more memory than the limit", "RELAY_MAX_MEMORY_BYTES"),
        "processes": (f"started {turn.settings.max_processes} processes and threads", "RELAY_MAX_PROCESSES"),
        "output": (
            f"wrote over {turn.settings.max_output_bytes.human_readable(True)} of output",
            "RELAY_MAX_OUTPUT_BYTES",
        ),
    }[run.ending]
    return Failure(
        kind=run.ending,
        message=f"The experiment {limit}. It was not shortened to fit, and no value is read from what it printed.",
        verdict="limited",
        next_step=f"Raise {remedy}, or run experiments/run_{run.experiment}.sh on a bigger machine.",
    )


def last_error(text: str) -> str:
    """From the last exception on, or the last lines: warnings further up often look like failures."""
    text = LOGGED.sub("", text)
    traceback = text.rpartition("Traceback (most recent call last)")[2]
    errors = list(ERROR.finditer(traceback))
    if errors:
        start = errors[0 if traceback != text else -1].start()
        return traceback[start : start + 1500] + ("" if traceback != text else "\n" + text[-600:])
    return "\n".join(text.rstrip("\n").split("\n")[-6:])


def known_failures(language: Language | None) -> list[dict[str, Any]]:
    """The entries of the language's TOML file, and then those of failures.toml, which explains their keys."""
    general = facts("bots.runner", "failures")["failure"]
    own, by_kind = language.facts.get("failure", ()) if language else (), {each["kind"]: each for each in general[::-1]}
    return [*(each if "next_step" in each else by_kind[each["kind"]] | each for each in own), *general]


def classify(text: str, languages: Sequence[Language] = LANGUAGES) -> Failure | None:
    """The failure that some output shows. None if neither a known kind nor a language's error is in it."""
    is_python = "Traceback (most recent call last)" in text and not text.rstrip().endswith(HALTED)
    found = (
        (each, said)
        for each in languages
        if (said := each.error(text)) and not (is_python and isinstance(each, Compiled))
    )
    language, error = next(found, (None, last_error(text)))
    known = Failure(kind="error", message=one_line(error.replace("$SRC/", "")), context=plain(text.encode()))
    for entry in known_failures(language):
        for pattern in entry["patterns"] if (within := re.search(entry.get("within", ""), text)) else ():
            if match := re.search(pattern, error, re.MULTILINE):
                line = error[error.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
                named = match.groups() or (within.groups() if within and "{subject}" in entry.get("says", "") else ())
                subject = one_line(named[0]) if named else entry.get("subject", "")
                said = one_line(line.replace("$SRC/", "").removeprefix("environment: "))
                return Failure(
                    kind=entry["kind"],
                    message=f"{entry.get('says', '').format(subject=subject)} {said}".strip(),
                    subject=subject,
                    context=known.context,
                    owners=entry.get("owners", ()),
                    verdict=entry.get("verdict", "blocked"),
                    next_step=entry["next_step"],
                    language=language.name if language else "",
                )
    advice = f"Correct the {language.name} code. {FIX_BY_HAND}" if language else ""
    return known.model_copy(update={"language": language.name, "next_step": advice}) if language else None


def unclassified(texts: list[str], run: Execution) -> Failure:
    """A failure of no known kind, with the line that says most as its message."""
    text = plain((texts or [""])[0].encode())
    error = ERROR.search(last_error(text))
    frames = FRAME.findall(text)
    wordy = [line for line in FOOTER.sub("", text).split("\n") if re.search(r"[^\W\d_]{2}", line)]
    said = error[0] if error else "".join(wordy[-1:])
    if error and said.rstrip().endswith(":"):  # the cause is on a later line
        said += " " + "".join(re.findall(r".*\w.*", error.string[error.end() :])[:1]).strip()
    said = one_line(said).replace("$SRC/", "")
    # An error from inside a package often means the wrong version of it, and so does one after its warning.
    in_package = "site-packages" in frames[-1][0] if frames else bool(re.search(r"(?is)site-packages.*deprecat", text))
    ended = f"The command ended with status {run.exit_code}." + f" Its last line: {said}" * bool(said)
    return Failure(
        kind="error",
        message=said if error else ended,
        context=text,
        owners=("builder/mend",) if in_package else (),
        next_step=f"Correct the code, or the task's `command`. {FIX_BY_HAND}",
    )


def with_absent_files(failure: Failure, code: Code, experiment: Experiment) -> Failure:
    """Names a Git LFS pointer or an empty submodule as the cause. Either shows only as a puzzling error."""

    def absent(cause: str, command: str) -> Failure:
        message, advice = f"{cause} {failure.message}", f"Run `{command}` in the repository, then start a new run."
        return failure.model_copy(update={"kind": "absent", "message": message, "owners": (), "next_step": advice})

    reached = "\n".join([experiment.command, failure.context, *map(code.text, code.reach(experiment.scripts).files)])
    for path in code.files if failure.kind in ("error", "syntax", "api") else ():
        named = posixpath.basename(path) in reached or re.search(r"load key, 'v'", failure.context)
        if named and code.tree.entries[path].size < 200 and code.text(path).startswith("version https://git-lfs"):
            return absent(f"{path} is a Git LFS pointer, not the file itself.", "git lfs pull")
    lacking = ".".join(
        [failure.subject * (failure.subject[:1] != "/"), *re.findall(r"from '([\w.]+)'", failure.message)]
    )
    if failure.kind in ("module", "file", "api", "program") and (empty := code.empty_submodule(lacking)):
        return absent(f"The submodule {empty} is empty.", "git submodule update --init --recursive")
    return failure

"""What can be set for a command, wherever the repository lets one set it, and the values that each is known to take."""

import ast
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from bots.planner.survey import Survey
from bots.planner.survey.entry import Entry
from bots.planner.terms import WORDS
from bots.repository.code import PYTHON, Code, R
from bots.repository.make import VARIABLE, Makefile
from bots.repository.options import Option
from bots.repository.paths import path_from
from bots.repository.placeholders import HOLE, Hole, holes_in
from bots.vocabulary import VOCABULARY
from relay.records import Setting

CONFIG = (".yaml", ".yml", ".json", ".ini", ".toml", ".cfg", ".conf")
FIELD = re.compile(
    r"""(?m)(?:^|[{,])[ \t]*(["']?([A-Za-z_][\w.-]*)["']?[ \t]*(?:[:=]|<-)[ \t]*(["']?)([\w./+-]+)\3)"""
    r"""(?=[ \t]*(?:[,}]|[#;].*|$))"""
)
"""A name with a plain value, in a config file or in code."""
LISTED = re.compile(r"(?<=['\"`])[\w.-]+(?=['\"`])|[\w-]+(?=\s*[,|/]| or )|(?:(?<=[,|/] )|(?<=[,|/])|(?<=or ))[\w-]+")
NUMERIC = re.compile(r"[-\d.e]*\d")
EDITS = re.compile(r"(?i)\b(edit|chang|set|modif|choose|select|switch|replac|adjust|specif|uncomment|fill in|enter)")
DATASETS = {*VOCABULARY["datasets"], *WORDS["datasets"]}


@dataclass(frozen=True)
class Parameter:
    name: str
    value: str | None
    """What the command runs with as it stands."""
    choices: tuple[str, ...]
    place: str
    set: Callable[[Entry, str], Entry] | None
    """None where the authors do not mean it to be changed."""
    typed: bool = False
    """The command itself gives the value."""
    closed: bool = False
    """It takes nothing but its choices."""
    required: bool = False
    varied: bool = False
    """The README gives it other values too."""

    @property
    def values(self) -> list[str]:
        """Its own and its choices, without placeholders."""
        return [each for each in dict.fromkeys([self.value or "", *self.choices]) if each and not HOLE.search(each)]

    @property
    def is_dataset(self) -> bool:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_.]", " ", self.name).strip().lower()
        return spaced in DATASETS or bool(re.fullmatch(r"(\w+ )?(dataset|data name)( name| str| id)?", spaced))


@lru_cache(maxsize=1024)
def parameters(survey: Survey, entry: Entry) -> list[Parameter]:
    if entry.argv[0] == "make":
        own = list(of_make(survey, entry))
    elif entry.argv[0] == "bash":
        own = list(of_script(survey, entry))
    else:
        own = list(of_arguments(survey, entry))
    own += [of_variable(name, value, entry.found_in, True) for name, value in entry.variables]
    found = [*own, *of_files(survey, entry, {each.name.lower() for each in own if each.value})]
    return [each if each.closed else with_choices(survey, entry, each) for each in found]


def slots(options: list[Option], entry: Entry) -> Iterator[tuple[str | int, int, str]]:
    """Each value among the arguments: its flag, key or position, its index in argv, and the text before it there."""
    switches = {flag for option in options if option.is_switch for flag in option.flags}
    position, flag = 0, ""
    for at, word in enumerate(entry.argv):
        if at < len(entry.argv) - len(entry.arguments):
            continue
        if keyed := re.match(r"(--?[A-Za-z][\w.-]*|\+{0,2}[A-Za-z][\w./]*)=", word):
            yield keyed[1], at, keyed[0]
        elif flag and not re.match(r"--?[A-Za-z]", word):
            yield flag, at, ""
        elif not word.startswith("-") and "--" not in entry.argv[at:]:
            yield (position := position + 1), at, ""
        flag = word if re.fullmatch(r"--?[A-Za-z][\w.-]*", word) and word not in switches else ""


def put(at: int, prefix: str, entry: Entry, value: str) -> Entry:
    return replace(entry, argv=(*entry.argv[:at], prefix + value, *entry.argv[at + 1 :]))


def append(words: tuple[str, ...], prefix: str, entry: Entry, value: str) -> Entry:
    at = entry.argv.index("--") if "--" in entry.argv else len(entry.argv)
    return replace(entry, argv=(*entry.argv[:at], *words, prefix + value, *entry.argv[at:]))


def of_arguments(survey: Survey, entry: Entry) -> Iterator[Parameter]:
    options = survey.options(entry.script)
    positional = [each for each in options if not each.flag] or by_index(survey.code, entry.script)
    left = [each for each in (*(each for each in options if each.flag), *positional) if not each.is_switch]
    others = [each for each in survey.entries if each.script == entry.script]
    used = [(key, each.argv[at][len(prefix) :]) for each in others for key, at, prefix in slots(options, each)]
    for key, at, prefix in slots(options, entry):
        if isinstance(key, int):
            option = positional[key - 1] if key <= len(positional) else None
        else:
            named = (each for each in options if key in each.flags)
            option = next(named, None) or next((each for each in options if each.value_in((key, "")) is not None), None)
        left = [each for each in left if each is not option]
        value = entry.argv[at][len(prefix) :]
        name = (
            option.name
            if option
            else key.strip("-+")
            if isinstance(key, str)
            else "".join(h.name for h in holes_in(value))
        )
        listed = tuple(value for other, value in used if other == key and not HOLE.search(value))
        own = Parameter(name, value, listed, option.place if option else entry.found_in, partial(put, at, prefix), True)
        yield declared(own, option) if option else own
    given = sum(isinstance(key, int) for key, _, _ in slots(options, entry))
    for option in left:
        listed = tuple(value for key, value in used if key in option.flags and not HOLE.search(value))
        can = option.flag or positional.index(option) == given
        setter = partial(append, (option.flag,) if option.flag else (), "") if can else None
        yield declared(
            Parameter(option.name, option.default, listed, option.place, setter, required=option.required), option
        )
    if "hydra" in survey.source([entry.script]):
        yield from of_hydra(survey.code, entry, {key for key, _, _ in slots(options, entry)})
    for name, default in re.findall(
        r"""(?:environ\.get|getenv)\(\s*["'](\w+)["'],\s*(?:unset\s*=\s*)?["']([\w./-]+)""",
        survey.source([entry.script]),
    ):
        if name not in dict(entry.variables):
            yield of_variable(name, default, entry.script, False)


def declared(parameter: Parameter, option: Option) -> Parameter:
    listed = LISTED.findall(option.remarks)
    # Help is prose too. It lists the choices only if the default is among them.
    listed = listed if option.default in (None, *listed) or parameter.is_dataset else []
    choices = option.choices or (*parameter.choices, *filter(None, [option.default]), *listed)
    if NUMERIC.fullmatch(option.default or ""):
        choices = tuple(each for each in choices if NUMERIC.fullmatch(each) or option.choices)
    return replace(parameter, choices=choices, closed=bool(option.choices))


def by_index(code: Code, script: str) -> list[Option]:
    """The arguments of a program that takes them straight from `sys.argv` or `commandArgs`."""
    text, found = code.text(script), dict[int, Option]()
    in_r = re.search(r"(\w+)\s*(?:<-|=)\s*commandArgs\((?:trailingOnly\s*=\s*)?T", text)
    indexed = rf"(?:\b{in_r[1]}|commandArgs\([^)]*\))\[+(\d)\]" if in_r else r"(?:argv|commandArgs\([^)]*\))\[([1-9])\]"
    optional = bool(re.search(r"len\((sys\.)?argv\)|length\(", text))
    for number, line in enumerate(text.split("\n"), 1):
        used = [int(each) for each in re.findall(indexed, line.partition("#")[0])]
        assigned, default = re.match(r"\s*(\w[\w, ]*?)\s*(?:=|<-)", line), re.search(r"else\s+[\"']?([\w./-]+)", line)
        names = re.findall(r"\w+", assigned[1]) if assigned else []
        if len(names) > 1 and "argv[1:" in line:
            used = list(range(1, len(names) + 1))
        for at, index in enumerate(used):
            name = names[at] if len(names) == len(used) else f"argument {index}"
            place, remark = f"{script}:{number}", line.partition("#")[2]
            found.setdefault(index, Option((name,), default and default[1], (), remark, place, not optional))
    return [found[index] for index in sorted(found)]


def of_hydra(code: Code, entry: Entry, given: set[str | int]) -> Iterator[Parameter]:
    text = code.text(entry.script)
    folder, name = (re.search(rf"""config_{key}\s*=\s*["']([^"']+)""", text) for key in ("path", "name"))
    main = name and code.locate(
        f"{folder[1] if folder else '.'}/{name[1].removesuffix('.yaml')}.yaml", posixpath.dirname(entry.script)
    )
    if not main:
        return
    for group, default in re.findall(r"(?m)^\s*-\s+(\w+):\s*(\S+)", code.text(main)):
        home = posixpath.join(posixpath.dirname(main), group, "")
        choices = tuple(posixpath.splitext(path)[0].removeprefix(home) for path in code.files if path.startswith(home))
        if group not in given:
            value = None if default == "???" else default
            yield Parameter(
                group, value, choices, main, partial(append, (), f"{group}="), closed=True, required=not value
            )
    for found in FIELD.finditer(code.text(main)):
        if found[2] not in given and found.start(1) == found.start():
            yield Parameter(found[2], found[4], (), main, partial(append, (), f"{found[2]}="))


def of_variable(name: str, value: str | None, place: str, typed: bool) -> Parameter:
    def setter(entry: Entry, new: str) -> Entry:
        return replace(entry, variables=tuple((dict(entry.variables) | {name: new}).items()))

    return Parameter(name, value, (), place, setter, typed, required=value is None)


def of_script(survey: Survey, entry: Entry) -> Iterator[Parameter]:
    """A script's arguments and variables, and what its commands fix."""
    lines, first = survey.inner(entry), len(entry.argv) - len(entry.arguments)
    holes: dict[str, Hole] = {hole.via: hole for each in lines for hole in each.holes if hole.via not in ("", "loop")}
    for via, hole in sorted(holes.items()):
        inner = [each for line in lines for each in of_arguments(survey, line) if str(hole) in (each.value or "")]
        known = (
            inner[0] if inner and inner[0].value == str(hole) else Parameter(hole.name, None, (), entry.script, None)
        )
        if not via.isdecimal():
            own = of_variable(via, hole.default or None, entry.script, False)
        elif int(via) <= len(entry.arguments):
            own = Parameter(
                "", entry.arguments[int(via) - 1], (), entry.script, partial(put, first + int(via) - 1, ""), True
            )
        else:
            setter = partial(append, (), "") if int(via) == len(entry.arguments) + 1 else None
            own = Parameter("", hole.default or None, (), entry.script, setter, required=not hole.default)
        if via not in dict(entry.variables) and not re.match("SLURM_J|PBS_J|HOME|USER", via):
            yield replace(own, name=known.name, choices=known.choices, closed=known.closed)
    yield from fixed(survey, [] if survey.is_menu(entry.script) else lines)


def of_make(survey: Survey, entry: Entry) -> Iterator[Parameter]:
    typed = {key: (at, prefix) for key, at, prefix in slots([], entry)}
    makefile = Makefile(survey.code, entry.script, entry.arguments)
    inner = list(fixed(survey, survey.inner(entry)))
    for name, _, remark in VARIABLE.findall(survey.code.text(entry.script)):
        value = makefile.variables[name]
        known = next((each for each in inner if each.value == value), None)
        if value and " " not in value and (value in makefile.script or HOLE.search(value)):
            setter = partial(put, *typed[name]) if name in typed else partial(append, (), f"{name}=")
            choices = (*(known.choices if known else ()), *LISTED.findall(remark))
            yield Parameter(known.name if known else name, value, choices, entry.script, setter, name in typed)
            inner = [each for each in inner if value not in (each.value or "")]
    yield from inner


def fixed(survey: Survey, lines: list[Entry]) -> Iterator[Parameter]:
    for each in (each for line in lines if line.argv[0] != "bash" for each in of_arguments(survey, line)):
        if each.value and not HOLE.search(each.value):
            yield replace(each, set=None)


def of_files(survey: Survey, entry: Entry, overridden: set[str]) -> Iterator[Parameter]:
    """The fields of config files, and constants in the code. A constant is set only where the README says to."""
    code, scripts = survey.code, survey.scripts(entry)
    programs = [path for script in scripts for path in survey.reach(script) if path.endswith(PYTHON + R)]
    defaults = [each.default or "" for each in survey.options(entry.script) if each.value_in(entry.argv) is None]
    said = " ".join([*entry.arguments, *defaults, re.sub(r".*add_argument.*", "", survey.source(scripts))])
    names = dict.fromkeys(name for name in re.findall(r"[\w./-]+\.\w+", said) if name.endswith(CONFIG))
    configs = [
        path for name in names if (path := code.locate(name, entry.workdir)) and code.tree.entries[path].size < 20_000
    ]
    for path in dict.fromkeys([*configs, *programs]):
        text, edited = code.text(path), {each.was: each.value for each in entry.settings if each.name == path}
        fields = [each for each in FIELD.finditer(text) if path in configs or is_constant(each)]
        counts = [each[2] for each in fields]
        for found in (each for each in fields if counts.count(each[2]) == 1 and each[2].lower() not in overridden):
            line = text.count("\n", 0, found.start(1))
            around = "\n".join(text.split("\n", line + 8)[max(line - 8, 0) : line + 8])
            parked = re.findall(rf"""#\s*{re.escape(found[2])}\s*(?:[:=]|<-)\s*["']?([\w./-]+)""", around)
            remarks = re.findall(r"[#;](.*)", "\n".join(text.split("\n", line + 1)[max(line - 1, 0) : line + 1]))
            is_dataset = Parameter(found[2], None, (), path, None).is_dataset
            sentences = [*survey.paragraphs.get(found[2], []), *survey.paragraphs.get("dataset", []) * is_dataset]
            is_meant = path in (*configs, entry.script) or found[2].isupper() or "config" in path.lower()
            told = [
                each
                for each in filter(EDITS.search, sentences)
                if posixpath.basename(path) in each
                or (is_meant and (f"`{found[2]}" in each or (found[2].isupper() and found[2] in each)))
            ]
            # "data: {name: heart}" names a dataset.
            section = re.findall(r"(?m)^\W?(\w+)(?:\]|:)\s*$", text[: found.start(1)])[-1:] if path in configs else []
            name = " ".join([*section, found[2]]) if found[2] in ("name", "path", "dir", "file") else found[2]
            now = FIELD.match(edited.get(found[1], found[1]))
            choices = (*parked, *(word for each in (*remarks, *told) for word in LISTED.findall(each)))
            about = [*(each.partition(f"`{found[2]}`")[2].partition("\n")[0] for each in sentences), *told]
            numbers = (set(re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?!\w)", each)) for each in about)
            varied = any(len(each) > 1 and found[4].removesuffix(".0") in each for each in numbers)
            setter = partial(edit, path, found) if told or path in configs else None
            yield Parameter(name, now[4] if now else found[4], choices, f"{path}:{line + 1}", setter, varied=varied)


def is_constant(found: re.Match[str]) -> bool:
    """A name that is given a text, or at the top level a number."""
    assigned = (
        re.match(r"\w+[ \t]*(=|<-)", found[1])
        and found[0][0] not in "{,"
        and not found.string.startswith(",", found.end())
    )
    return bool(assigned and (found[3] or (found.start(1) == found.start() and re.fullmatch(r"[-\d.e]+", found[4]))))


def edit(path: str, found: re.Match[str], entry: Entry, value: str) -> Entry:
    new = found.string[found.start(1) : found.start(4)] + value + found[3]
    kept = (each for each in entry.settings if (each.name, each.was) != (path, found[1]))
    return replace(entry, settings=(*kept, Setting(kind="edit", name=path, was=found[1], value=new)))


def with_choices(survey: Survey, entry: Entry, parameter: Parameter) -> Parameter:
    """Adds the values that the code compares it with, and those for which files lie beside its own."""
    value = parameter.value or ""
    if re.fullmatch(r"[-\d.e]+|True|False", value):
        return parameter
    found = [*parameter.choices, *beside(survey.code, entry.workdir, value)]
    if parameter.set or parameter.is_dataset:
        name = "[_ ]?".join(map(re.escape, parameter.name.split()))
        compared = re.findall(
            rf"""(?i)\b{name}\b\W{{0,3}}(?:\.lower\(\))?\s*(?:==|\bin\b|%in%)\s*(c?[\[({{][^\n]*|\S+)""",
            comparisons(survey, tuple(survey.scripts(entry))),
        )
        found += [each for text in compared for each in re.findall(r"""["']([\w.-]+)["']""", text)]
        paths, known = {path for script in survey.scripts(entry) for path in survey.reach(script)}, {value, *found}
        found += [
            key for path in sorted(paths) for keys in tables_in(survey, path) if known & set(keys) for key in keys
        ]
    return replace(parameter, choices=tuple(dict.fromkeys(found)))


@lru_cache(maxsize=1024)
def comparisons(survey: Survey, scripts: tuple[str, ...]) -> str:
    """The lines that compare something with a text."""
    return "\n".join(line for line in survey.source(scripts).split("\n") if re.search(r"""(==|\bin\b).*["']""", line))


@lru_cache(maxsize=1024)
def tables_in(survey: Survey, path: str) -> list[list[str]]:
    """The keys of each dictionary that a program spells out."""
    tree = survey.code.syntax(path)
    return [
        [each.value for each in node.keys if isinstance(each, ast.Constant) and isinstance(each.value, str)]
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Dict)
    ]


@lru_cache(maxsize=1024)
def beside(code: Code, workdir: str, value: str) -> list[str]:
    """For a path, its siblings. For a name, what stands in its place in the paths of like files."""
    if not value:
        return []
    if HOLE.search(value):
        up = "".join(re.findall(r"^(?:\.\./)+", value))
        form = "[^/]+".join(map(re.escape, HOLE.split(value.removeprefix(up or "./"))[::2]))
        fits = (re.search(rf"(?:^|/)({form})", path) for path in code.files if "/" in value)
        return list(dict.fromkeys(up + found[1] for found in fits if found))
    path = path_from(workdir, value)
    if ("/" in value or "." in value) and (path in code.tree or code.has_folder(path)):
        parts = path.split("/")
        # Either the file's own name varies, or its folder's.
        forms = ["/".join([*parts[:at], "\0", *parts[at + 1 :]]) for at in range(max(len(parts) - 2, 0), len(parts))]
        pattern = "|".join(re.escape(form).replace("\0", "[^/]+") for form in forms)
        like = (found[0] for each in code.files if (found := re.match(rf"(?:{pattern})(?=/|$)", each)))
        kind = posixpath.splitext(path)[1]
        return [
            posixpath.relpath(each, workdir) + "/" * value.endswith("/")
            for each in dict.fromkeys(like)
            if posixpath.splitext(each)[1] == kind
        ]
    own = re.compile(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])")
    homes = [
        each for each in code.files if value in each and own.search(each) and not each.endswith((*PYTHON, *R, ".md"))
    ][:5]
    patterns = [re.compile(r"([\w-]+)".join(map(re.escape, own.split(each)))) for each in homes]
    return list(dict.fromkeys(found[1] for each in code.files for form in patterns if (found := form.fullmatch(each))))

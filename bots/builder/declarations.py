"""What the authors say that their code needs. Every file is read as text, and none is executed."""

import ast
import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from bots.builder.requirements import Wanted, parse
from bots.repository.code import Code
from bots.repository.paths import folders_above
from bots.repository.readmes import joined, readmes, typed
from bots.repository.steps import is_package
from bots.resources import facts

DUMP = 40
"""A list longer than this is a dump of someone's machine."""
UNREADABLE = (ValueError, TypeError, AttributeError, LookupError, RecursionError, yaml.YAMLError, configparser.Error)
"""Such a file declares nothing; the imports still say what is needed."""
STATED = re.compile(
    r"(?<![A-Za-z])([A-Za-z][\w-]{0,60}?)[ :(]{0,20}(?:version )?([<>=≥]{0,3})"
    r" ?v?(\d+\.\d+(?:\.\d+)?(?:, ?<=?\d[\d.]*\d)?)"
    r"(\+| or (?:later|higher|newer|above))?"
)


@dataclass
class Declared:
    wanted: dict[str, Wanted] = field(default_factory=dict)
    """Asked for by name."""
    listed: dict[str, Wanted] = field(default_factory=dict)
    """Versions from locks, dumps and prose. They hold if something needs the package."""
    python: list[str] = field(default_factory=list)
    """Specifiers, the most trusted first."""
    files: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    """The names in an environment.yml."""
    own: list[str] = field(default_factory=list)
    """The repository's folders that a list installs as packages."""

    def add(self, path: str, lines: Iterable[str], only_versions: bool = False) -> None:
        found = [each for line in lines if (each := parse(line))]
        into = self.listed if only_versions or len(found) > DUMP else self.wanted
        for each in found:
            if each.name == "python":
                self.python += [each.version] * bool(each.version)
            elif not (old := into.get(each.name)) or (
                not old.source and (each.source or (each.version and not old.version))
            ):
                into[each.name] = each
        if found and path not in self.files:
            self.files.append(path)


def declared(code: Code, scripts: Iterable[str]) -> Declared:
    """From the folders above the scripts and from folders about the environment; the nearest file wins."""
    scripts = list(scripts)
    homes = sorted(folders_above(scripts), key=len, reverse=True)
    homes = list(
        dict.fromkeys(
            [*homes, ".", "environment", "requirements", "env", "envs", "docker", "binder", "setup", "workflow/envs"]
        )
    )
    near = sorted(
        (path for path in code.files if (posixpath.dirname(path) or ".") in homes),
        key=lambda path: (homes.index(posixpath.dirname(path) or "."), len(path)),
    )
    found = Declared()
    for pattern, reader in READERS:
        for path in near:
            with suppress(*UNREADABLE):
                if re.fullmatch(pattern, posixpath.basename(path), re.IGNORECASE) and not re.search(
                    r"(?i)(?<![a-z])(dev|docs?|tests?|lint)(?![a-z])", posixpath.basename(path)
                ):
                    reader(found, code, path)
    for path in scripts:
        with suppress(*UNREADABLE):
            if path.endswith(".ipynb") and code.is_python(path):
                notebook(found, code, path)
            elif code.is_shell(path):
                found.add(path, installs(code.text(path)))
    for path in readmes(code):
        if (posixpath.dirname(path) or ".") in homes:
            readme(found, code, path)
    return found


def requirements_lines(code: Code, path: str, depth: int = 0) -> Iterator[str]:
    for _, line in joined(code.text(path)):
        included = re.match(r"(?:-r|--requirement)\s*(\S+)", line)
        if included and depth < 4 and (other := code.locate(included[1], posixpath.dirname(path))):
            yield from requirements_lines(code, other, depth + 1)
        elif not re.match(r"(?i)package\s+version", line):
            yield from installs(line) if re.match(r"pip3? install", line) else [line]


def requirements(found: Declared, code: Code, path: str) -> None:
    lines = list(requirements_lines(code, path))
    from_conda = any(re.fullmatch(r"[\w.-]+(=[^=\s]+=\S+|\s+\d\S*\s+\w\S*(\s+\S+)?)", line) for line in lines)
    found.add(path, lines, only_versions=from_conda)
    local = (each[1] for line in lines if (each := re.fullmatch(r"(?:-e +)?(\.[\w./-]*|(?<=e )[\w/-]+)(\[.*)?", line)))
    found.own += (folder for each in local if is_package(code, folder := posixpath.normpath(each)))


def conda(found: Declared, code: Code, path: str) -> None:
    """Reads a conda environment, whatever the file is called."""
    entries = (
        yaml.safe_load(code.text(path))["dependencies"] if re.search("(?m)^dependencies:", code.text(path)) else ()
    )
    found.add(
        path,
        (
            line
            for entry in entries
            if isinstance(entry, dict)
            for line in entry.get("pip") or ()
            if isinstance(line, str)
        ),
    )
    found.conda += (re.split(r"[ =<>]", entry.rpartition("::")[2])[0] for entry in entries if isinstance(entry, str))
    # Many conda names mean nothing on the Python index, or something else.
    found.add(
        path,
        (entry for entry in entries if isinstance(entry, str) and not entry.startswith("graphviz")),
        only_versions=True,
    )


def table(entries: dict[str, Any]) -> Iterator[str]:
    for name, value in entries.items():
        if isinstance(value, dict) and "git" in value:
            ref = next((f"@{value[key]}" for key in ("rev", "ref", "tag", "branch") if key in value), "")
            yield f"{name} @ git+{value['git'].removeprefix('git+')}{ref}"
            continue
        version = value.get("version") if isinstance(value, dict) else value
        yield f"{name} {version if isinstance(version, str) else ''}"


def pyproject(found: Declared, code: Code, path: str) -> None:
    document = tomllib.loads(code.text(path))
    project, poetry = document.get("project", {}), document.get("tool", {}).get("poetry", {})
    found.add(
        path,
        [
            f"python {project.get('requires-python', '')}",
            *project.get("dependencies", []),
            *table(poetry.get("dependencies", {})),
            *table(document.get("tool", {}).get("uv", {}).get("sources", {})),
        ],
    )


def pipfile(found: Declared, code: Code, path: str) -> None:
    document = tomllib.loads(code.text(path))
    found.add(
        path, [f"python {document.get('requires', {}).get('python_version', '')}", *table(document.get("packages", {}))]
    )


def lock(found: Declared, code: Code, path: str) -> None:
    if path.endswith("Pipfile.lock"):
        return found.add(path, table(json.loads(code.text(path))["default"]), only_versions=True)
    packages = tomllib.loads(code.text(path))["package"]
    return found.add(path, (locked(each) for each in packages if "version" in each), only_versions=True)


def locked(package: dict[str, Any]) -> str:
    source = package.get("source", {})
    if "git" in source:
        return f"{package['name']} @ git+{re.sub(r'([?][^#]*)?#', '@', source['git'])}"
    if source.get("type") == "git":
        return f"{package['name']} @ git+{source['url']}@{source['resolved_reference']}"
    return f"{package['name']}=={package['version']}"


def setup_py(found: Declared, code: Code, path: str) -> None:
    nodes = list(ast.walk(code.syntax(path) or ast.Module([], [])))
    assigned = {
        each.targets[0].id: each.value
        for each in nodes
        if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name)
    }
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in ("install_requires", "python_requires"):
            value = ast.literal_eval(
                assigned.get(node.value.id, node.value) if isinstance(node.value, ast.Name) else node.value
            )
            lines = value.splitlines() if isinstance(value, str) else value
            found.add(path, [f"python {value}"] if node.arg == "python_requires" else lines)


def setup_cfg(found: Declared, code: Code, path: str) -> None:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(code.text(path))
    options = parser["options"]
    found.add(path, [f"python {options.get('python_requires', '')}", *options.get("install_requires", "").splitlines()])


def notebook(found: Declared, code: Code, path: str) -> None:
    document = json.loads(code.tree.text(path))
    found.add(path, installs("\n".join("".join(cell["source"]) for cell in document["cells"])))
    found.add(path, [f"python={document['metadata']['language_info']['version']}"])


def python_version(found: Declared, code: Code, path: str) -> None:
    found.add(path, (f"python={version}" for version in re.findall(r"\d\.\d+", code.text(path))[:1]))


def dockerfile(found: Declared, code: Code, path: str) -> None:
    bases = re.findall(r"(?mi)^FROM\s+(?:\S+/)?(python|pytorch|tensorflow):(\d+(?:\.\d+)+)", code.text(path))
    found.add(path, [*(f"{name}={version}" for name, version in bases), *installs(code.text(path))], only_versions=True)


def installs(text: str) -> Iterator[str]:
    """The packages in `pip install` and `conda install` lines."""
    for _, line in joined(text):
        for tool, arguments in re.findall(r"\b(pip3?|conda|mamba) (?:install|create)\s+((?:[^;&|#]|(?<=\S)#)*)", line):
            arguments = re.sub(
                r"(?<!\S)(-[rcfinpt]|--(name|channel|prefix|find-links|(extra-)?index-url|requirement))\s+\S+",
                "",
                arguments,
            )
            for word in re.sub(r"\s*([<>=]=)\s*", r"\1", arguments).split():
                word = word.strip("'\"")
                if (
                    tool.startswith("pip")
                    and re.match(r"git\+|https?://\S+/(archive|tarball)/", word)
                    or not re.search(r"^[-.]|/|\.(txt|whl|gz|ya?ml)$", word)
                    and (tool.startswith("pip") or "=" in word)
                ):
                    yield word


def readme(found: Declared, code: Code, path: str) -> None:
    """Takes mostly versions from a README, since it also names packages that these experiments do not need."""
    lines = [each.text for each in typed(code, path)]
    listed = list(installs("\n".join(lines)))
    clones = (line for line in lines if re.match(r"git clone .*https?://", line))
    cloned = (
        "git+" + "@".join([*re.findall(r"https?://\S+", line)[:1], *re.findall(r"(?:-b|--branch)[ =](\S+)", line)[:1]])
        for line in clones
    )
    found.add(path, [*listed, *cloned], only_versions=True)
    # Nothing says which module such a package has, and the index must not be asked for that.
    found.add(path, (word for word in listed if "://" in word))
    known = facts("bots.repository", "modules")
    names = {"python", *facts(__package__, "packages")["renamed"], *known["same"], *known["renamed"].values()}
    prose = re.sub(r"[*`]|\]\([^)]*\)|\[", "", code.text(path)[:500_000])
    stated = STATED.findall(prose)
    versions = (
        f"{name}{'>=' if later else sign or '='}{version}"
        for name, sign, version, later in stated
        if name.lower() in names
    )
    others = re.findall(r"(?i)python[ :]*\d[\d.x]*\s*(?:,|/|or|and)\s*(3\.\d+)", prose)
    found.add(path, [*versions, *(f"python={version}" for version in others)], only_versions=True)


READERS: list[tuple[str, Callable[[Declared, Code, str], None]]] = [
    (r"\.python-version|runtime\.txt", python_version),
    (r"poetry\.lock|uv\.lock|pdm\.lock|Pipfile\.lock", lock),
    (r".*(requirements?|reqs|dependencies).*\.(txt|in|pip)", requirements),
    (r".*\.ya?ml", conda),
    (r"pyproject\.toml", pyproject),
    (r"Pipfile", pipfile),
    (r"setup\.py", setup_py),
    (r"setup\.cfg", setup_cfg),
    (r"Dockerfile.*", dockerfile),
]

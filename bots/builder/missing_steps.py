"""Set-up steps that no README gives, and that a failure calls for."""

import io
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from bots.builder.recipe import Needs
from bots.languages.compiled import Compiled, compiler_for
from bots.repository.code import Code
from bots.repository.make import Makefile
from bots.repository.paths import ABSOLUTE, folders_above, parts_of, path_from
from bots.repository.programs import main_sources, source_of
from bots.repository.steps import INSTALL, is_package, line_of, nltk_data, spacy_model
from relay.records import Adjustment, Failure, Recipe

TEMPLATE = re.compile(r"[._-](template|example|sample|dist|default|tmpl)|(template|example|sample|default)[._-]")
SETTINGS = re.compile(r"(?i).*\.(py|R|m|jl|ini|cfg|conf|toml|env|mk|h)|.*(conf|setting|param|path).*\.(json|ya?ml)")
"""Only these are copied from a template. A sample must never stand in for data."""
LARGEST_ARCHIVE = 1 << 30
Found = Iterator[tuple[str, str]]
"""Commands, each with its folder."""


def steps_for(needs: Needs, recipe: Recipe, failure: Failure) -> Iterator[Adjustment]:
    code, subject = needs.code, failure.subject.removeprefix("$SRC/")
    found: Found = iter(())
    is_import = failure.kind == "api" and "import name" in failure.message
    if failure.kind == "resource":
        found = iter([(spacy_model(subject) if "E050" in failure.context else nltk_data([subject]), ".")])
    elif failure.kind in ("module", "extension") and not failure.language or is_import:
        found = for_module(code, subject)
    elif failure.kind == "name":
        sources = (path for suffix in (".c", ".cpp") for path in code.named.get(subject + suffix, ()))
        found = (
            (line_of(["mkoctfile", "--mex", name]), folder or ".") for folder, name in map(posixpath.split, sources)
        )
    elif failure.kind in ("file", "program"):
        found = for_file(code, subject, needs.workdirs[0])
    for command, folder in found:
        if command not in recipe.unavailable and all(
            (each.command, each.folder) != (command, folder) for each in recipe.steps
        ):
            why = f"The README does not say to run `{command}` first, and `{subject}` is missing without it."
            yield Adjustment(kind="step", subject=command, values=(folder,), why=why)


def for_module(code: Code, module: str) -> Found:
    name = module.rpartition(".")[2]
    yield from from_template(code, f"{name}.py")
    sources = [path for suffix in (".pyx", ".i") for path in code.named.get(name + suffix, ())]
    for path in code.named.get("setup.py", ()):
        folder, text = posixpath.dirname(path) or ".", code.text(path)
        is_named = re.search(rf"""Extension\(\s*(name *= *)?["']([\w.]+\.)?{re.escape(name)}["']""", text)
        if is_named or any(folder == "." or each.startswith(f"{folder}/") for each in sources):
            yield "python setup.py build_ext --inplace", folder
            yield INSTALL, folder
    for folder, file in map(posixpath.split, sources):
        yield from [(line_of(["cythonize", "-i", file]), folder or ".")] * file.endswith(".pyx")


def for_file(code: Code, path: str, workdir: str) -> Found:
    name = "".join(parts_of(path)[-1:])
    yield from from_template(code, name)
    for suffix, program in ((".gz", "gunzip"), (".bz2", "bunzip2"), (".xz", "unxz")):
        for each in code.named.get(name + suffix, ()):
            yield line_of([program, "-k", name + suffix]), posixpath.dirname(each) or "."
    if not ABSOLUTE.match(path):
        yield from from_archive(code, path_from(workdir, path))
    source = source_of(code, path, workdir)
    if source or name.endswith(".so"):
        yield from build_commands(code, source or path_from(workdir, path), path_from(workdir, path))


def from_template(code: Code, name: str) -> Found:
    found = [path for path in code.files if (own := posixpath.basename(path)) != name == TEMPLATE.sub("", own)]
    if len(found) == 1 and name not in code.named and SETTINGS.fullmatch(name):
        folder, file = posixpath.split(found[0])
        yield line_of(["cp", file, name]), folder or "."


def from_archive(code: Code, wanted: str) -> Found:
    """Unpacks an archive that has the file under its own path: beside the archive, or in a folder of its name."""
    for path in (path for path in code.files if re.search(r"\.(zip|tar|tgz|tar\.\w+)$", path)):
        folder, file = posixpath.split(path)
        names = set(members(code, path))
        for into in (".", re.sub(r"\.(zip|tgz|tar.*)$", "", file), ".."):
            if posixpath.relpath(wanted, path_from(folder, into)) in names and not path_from(folder, into).startswith(
                ".."
            ):
                unpack = (
                    ["unzip", "-n", "-q", file, "-d", into]
                    if file.endswith(".zip")
                    else ["tar", "-xf", file, "-C", into]
                )
                made = f"{line_of(['mkdir', '-p', into])} && " * (not file.endswith(".zip") and into[0] != ".")
                yield made + line_of(unpack), folder or "."


def members(code: Code, path: str) -> Iterator[str]:
    names: list[str] = []
    with suppress(zipfile.BadZipFile, tarfile.TarError, EOFError, OSError, ValueError):
        content = io.BytesIO(code.tree.read(path) if code.tree.entries[path].size <= LARGEST_ARCHIVE else b"")
        with zipfile.ZipFile(content) if path.endswith(".zip") else tarfile.open(fileobj=content) as archive:
            names = archive.namelist() if isinstance(archive, zipfile.ZipFile) else archive.getnames()
    return (str(each) for name in names for each in (PurePosixPath(name), *PurePosixPath(name).parents))


def build_commands(code: Code, source: str, binary: str) -> Found:
    """Builds a program by the nearest Makefile, or else from the sources beside its own."""
    for folder in folders_above([source]):
        for path in (path for name in Makefile.NAMES if (path := path_from(folder, name)) in code.tree):
            goal = posixpath.relpath(binary, folder)
            goals = [goal] * (goal in Makefile(code, path).targets)
            if Makefile(code, path, tuple(goals)).only_builds:
                yield line_of(["make", "-B", *goals]), folder
        yield from [(INSTALL, folder)] * (binary.endswith(".so") and is_package(code, folder))
    mains, stem = main_sources(code), PurePosixPath(binary).stem
    if mains == [source] or (source in mains and PurePosixPath(source).stem == stem):
        folder, compiler = posixpath.dirname(source), compiler_for(source)
        beside = (path for path in code.files if posixpath.dirname(path) == folder and path.endswith(Compiled.suffixes))
        included = "\n".join(re.findall(r"(?im)^\W*include.*", code.text(source)))
        others = [path for path in beside if path not in mains and compiler_for(path) == compiler]
        files = [
            posixpath.basename(path) for path in (*others, source) if f'"{posixpath.basename(path)}"' not in included
        ]
        output = posixpath.relpath(binary, folder or ".")
        libraries = ["-lgsl", "-lgslcblas"] * any("<gsl/" in code.text(path) for path in (*others, source))
        yield line_of([compiler, "-O2", *files, "-o", output, *libraries, "-lm"]), folder or "."

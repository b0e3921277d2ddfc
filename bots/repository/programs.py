"""Programs that are not files of the repository until it is built or installed."""

import posixpath
import re

from bots.languages.compiled import COMPILES, Compiled
from bots.repository.code import Code
from bots.repository.make import Makefile
from bots.repository.paths import file_stem, path_from
from bots.repository.readmes import readmes

BUILD_FILES = (*Makefile.NAMES, "CMakeLists.txt")


def console_script(code: Code, name: str) -> str | None:
    """The module behind a command that the repository's package installs."""
    for path in (path for file in ("setup.py", "setup.cfg", "pyproject.toml") for path in code.named.get(file, ())):
        if found := re.search(rf"""(?<![\w-]){re.escape(name)}["']? *= *["']?([\w.]+):\w""", code.text(path)):
            stem, folder = found[1].replace(".", "/"), posixpath.dirname(path)
            return code.locate(f"{stem}.py", folder) or code.locate(f"{stem}/__init__.py", folder)
    return None


def main_sources(code: Code) -> list[str]:
    language = Compiled()
    return [path for path in code.files if path.endswith(language.suffixes) and language.is_program(code, path)]


def source_of(code: Code, binary: str, workdir: str) -> str | None:
    """The C, C++ or Fortran file in which a compiled program starts."""
    name = posixpath.basename(binary)
    if (
        "/" not in binary
        or not re.fullmatch(r"[\w+-]+(\.(out|exe|x|o|bin))?", name)
        or not (mains := main_sources(code))
    ):
        return None
    home = path_from(workdir, posixpath.dirname(binary))
    if code.has_folder(path_from(home, name)):
        return None
    mains.sort(key=lambda path: -len(posixpath.commonprefix([path, f"{home}/"])))
    recipes = [path for path in code.files if path.endswith((*BUILD_FILES, ".sh"))]
    lines = [line for path in (*recipes, *readmes(code)) for line in code.text(path).split("\n")]
    making = rf"(-o *|^|= *|add_executable *\( *|project *\( *)(\S*/)?{re.escape(name)}(?![\w./-])"
    lines = [line for line in lines if re.search(making, line) or (name == "a.out" and COMPILES.search(line))]
    named = set(re.findall(r"([\w+-]+)\.\w", " ".join(lines))) | {posixpath.splitext(name)[0]}
    # Where several could be meant, a Makefile may know, but nothing else does.
    is_made = any(re.search(making, code.text(path), re.MULTILINE) for path in recipes)
    is_clear = binary[0] == "." and (is_made or (len(mains) == 1 and bool(lines)))
    return next((path for path in mains if file_stem(path) in named), mains[0] if is_clear else None)

"""C, C++ and Fortran. A set-up step builds their programs, which are then started by their own names."""

import posixpath
import re
from collections.abc import Iterable
from datetime import date

from bots.languages.base import Files, Language, Needed

FORTRAN = (".f", ".for", ".f77", ".f90", ".f95", ".f03", ".F", ".F90", ".FOR")
CPP = (".cpp", ".cc", ".cxx", ".C")
COMPILERS = {
    "gcc": r"gcc(-\d+)?|cc|clang|icc",
    "g++": r"g\+\+(-\d+)?|c\+\+|clang\+\+|icpc",
    "gfortran": r"gfortran(-\d+)?|g77|f77|f90|f95|ifort",
}
COMPILES = re.compile(
    rf"(?<![\w./-])({'|'.join(COMPILERS.values())}|mpi(cc|cxx|c\+\+|f90))\s|\$[({{](CC|CXX|FC|F77|F90)[)}}]"
)
MAIN = re.compile(r"(?im)^[ \t]*((int|void)\s+)?main\s*\(|^[ \t]*program\s+\w")
STRICTER = date(2021, 1, 1)
"""GCC 10 refuses much that older code does, and GCC 14 more."""


class Compiled(Language):
    name = "C, C++ or Fortran"
    suffixes = (".c", *CPP, *FORTRAN)

    def is_program(self, repository: Files, path: str) -> bool:
        """In old Fortran, a main program is whatever begins with no other heading."""
        text = repository.text(path)
        first = re.search(r"(?m)^ {6}\s*(\w.*)", text) if path.lower().endswith((".f", ".for", ".f77")) else None
        return bool(MAIN.search(text) or (first and not re.search(r"(?i)subroutine|function|module|block", first[1])))

    def loads(self, repository: Files, path: str) -> Iterable[str]:
        """What it includes, and the sources that go with those headers."""
        stems = re.findall(r'#\s*include\s*"([^"]+)\.\w+"|(?im:^\s*use +(\w+))', repository.text(path))
        names = ("".join(stem) + suffix for stem in stems for suffix in self.suffixes)
        return filter(None, (repository.locate(name, posixpath.dirname(path)) for name in names))

    def needs(self, repository: Files, paths: list[str], day: date) -> Needed:
        """The compilers and libraries, and libxcrypt, whose headers an older Python's include."""
        version = "9.*" if day < STRICTER else "13.*"
        names = ["gcc", "gxx", *["gfortran"] * any(path.endswith(FORTRAN) for path in repository.files)]
        headers = re.findall(r"#\s*include\s*<([^>]+)>", "\n".join(map(repository.text, paths)))
        libraries = dict.fromkeys(filter(None, map(self.package_with, headers)))
        return Needed(conda=(*(f"{name} {version}" for name in names), "make", "libxcrypt", *libraries))

    def package_with(self, name: str) -> str | None:
        """The conda-forge package that has a header, or what `-l` names."""
        return next((package for package, sign in self.facts["libraries"].items() if re.match(sign, name)), None)

    def error(self, output: str) -> str | None:
        """The first error, from which the others often follow."""
        found = re.search(
            r"(?m)^\S+:\d+:(?:\d+:)? (?:fatal )?error: .*|cannot find -l\S+|undefined reference to .*"
            r"|^CMake Error.*\n.*|^Fortran runtime error: .*|^\S+:\d+:\d+:\n(?:.*\n){1,5}(?:Fatal )?Error: .*",
            output,
        )
        return re.sub(r"(?s)\n.*\n", " ", found[0]) if found else None


def compiler_for(path: str) -> str:
    return "gfortran" if path.endswith(FORTRAN) else "g++" if path.endswith(CPP) else "gcc"

"""Reads a Makefile: its targets, their recipes and its variables."""

import posixpath
import re
from typing import NamedTuple

from bots.languages.compiled import COMPILES
from bots.repository.code import Code

RULE = re.compile(r"(?m)^([^\s#:=][^#:=\n]*?)\s*&?:(?![:=])([^#=\n]*)(?:#(.*))?\n((?:\t.*\n?|\n(?=\t))*)")
VARIABLE = re.compile(r"(?m)^(\w+)[ \t]*[?:]?=[ \t]*([^#\n]*?)[ \t]*(?:#(.*))?$")
TYPESETS = re.compile(
    r"(?m)^\s*(cd \S+ *(&&|;) *)?((pdf|xe|lua)?latex|latexmk|bibtex|biber|tectonic|texi2pdf)\b"
    r"|(make|MAKE.) +-C *\S*(paper|article|manuscript)"
)
FRONT_MATTER = re.compile(r"(?i)metadata|\.(bib|bbl|sty|cls)$")


class Target(NamedTuple):
    needs: list[str]
    recipe: str
    remark: str


BUILDS = re.compile(
    r"\$[({][\w.]+[)}]|-|#|(cd|rm|mkdir|cp|mv|ln|echo|printf|touch|ar|ranlib|strip|chmod|install|cmake|make|swig|cython\w*"
    r"|f2py3?|mex|nvcc|if|then|else|fi|for|do|done|test|\[)(\s|$)|python\S* \S*setup\w*\.py|R CMD (SHLIB|INSTALL)"
)
"""How a line of a recipe begins that runs none of the repository's programs."""


class Makefile:
    NAMES = ("Makefile", "makefile", "GNUmakefile")

    def __init__(self, code: Code, path: str, given: tuple[str, ...] = ()) -> None:
        """`given` are the command's arguments."""
        text = code.text(path).replace("\\\n", " ")
        self.variables = {name: value for name, value, _ in VARIABLE.findall(text)}
        self.variables |= dict(word.split("=", 1) for word in given if re.match(r"\w+=", word))
        self.targets: dict[str, Target] = {}
        for rule in RULE.finditer(text):
            above = re.search(r"(?m)^#(.*)\n\Z", text[max(rule.start() - 300, 0) : rule.start()])
            needs = self.filled(rule[2]).replace("|", " ").split()
            for name in self.filled(rule[1]).split():
                recipe = re.sub(r"(?m)^\t[@+-]*", "", self.filled(rule[4])).replace("$@", name)
                recipe = recipe.replace("$<", "".join(needs[:1])).replace("$^", " ".join(needs))
                if not name.startswith("."):
                    self.targets[name] = Target(needs, recipe, f"{above[1] if above else ''} {rule[3] or ''}")
        self.compiles = bool(COMPILES.search(text) or re.search(r"\.o\b|build_ext|cython|f2py", text))
        self.goals = [word for word in given if word in self.targets] or list(self.targets)[:1]
        self.shipped = {name for name in self.targets if posixpath.join(posixpath.dirname(path), name) in code.tree}

    def filled(self, text: str) -> str:
        for _ in range(3):
            text = re.sub(r"\$[({](\w+)[)}]", lambda found: self.variables.get(found[1], found[0])[:500], text)
        return text

    @property
    def reached(self) -> list[str]:
        """The targets that the goals need, the goals last."""
        found = list(self.goals)
        for name in found:
            found += [each for each in self.targets[name].needs if each in self.targets and each not in found]
        return found[::-1]

    @property
    def script(self) -> str:
        return "\n".join(self.targets[name].recipe for name in self.reached)

    @property
    def only_builds(self) -> bool:
        """Whether its goals compile something, and run nothing."""
        needs = {posixpath.splitext(each)[1] for name in self.reached for each in self.targets[name].needs}
        patterns = (
            each.recipe for name, each in self.targets.items() if "%" in name and posixpath.splitext(name)[1] in needs
        )
        lines = (line.strip(" \t(@") for line in re.split(r"\n|;|&&|\|", "\n".join([self.script, *patterns])))
        return self.compiles and all(BUILDS.match(line) or COMPILES.search(f"{line} ") for line in lines if line)

    def analysis(self) -> list[str]:
        """The goals, with those that typeset the paper replaced by what they need. Typesetting gives no result."""
        late = {name for name in self.reached if TYPESETS.search(self.targets[name].recipe)}
        while more := {name for name in self.reached if late & set(self.targets[name].needs)} - late:
            late |= more
        needed = (each for name in self.reached if name in late for each in self.targets[name].needs)
        kept = (name for name in dict.fromkeys((*self.goals, *needed)) if name in self.targets and name not in late)
        return [name for name in kept if not FRONT_MATTER.search(name)]

    def rebuilding(self) -> list[str]:
        """The options with which `make` builds what the repository ships, but fetches none of it again."""
        shipped = [name for name in self.reached if name in self.shipped and self.targets[name].recipe.strip()]
        fetched = [name for name in shipped if re.search(r"(?i)wget|curl|download|fetch", self.targets[name].recipe)]
        return ["-B", *(f"--old-file={name}" for name in fetched)] if set(shipped) - set(fetched) else []

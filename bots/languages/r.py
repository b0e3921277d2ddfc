"""R scripts, and documents with R in them: R Markdown, Quarto and Sweave."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import pairwise

from bots.languages.base import LOST, Files, Language, Needed, release_at
from relay.records import Repository, Step

HALTED = "Execution halted"
"""The last line of R's output after an error."""
DOCUMENTS = (".Rmd", ".rmd", ".qmd", ".Rnw", ".rnw")
CHUNK = re.compile(r"(?ms)^[ \t]*(?:```+ *\{[rR]\b[^\n]*|<<[^\n]*>>=[^\n]*)\n(.*?)^[ \t]*(?:```|@)")
INLINE = re.compile(r"`(?:r|\{r\}) ([^`\n]+)`|\\Sexpr\{([^{}\n]+)\}")
NAME = r"[A-Za-z][\w.]*"
LOADS = re.compile(
    rf"""\b(?:library|require)\(\s*(?:package *= *)?(?:["']({NAME})|({NAME})\s*(?:\)|,(?![^)]*character\.only)))"""
    rf"""|\b(?:requireNamespace|loadNamespace)\(\s*["']({NAME})|(?<![\w.])({NAME}):::?\w"""
)
DEFINES = re.compile(
    r"[\s#{})]|$|(library|require|suppress\w+)\([^;]*$"
    r"|\S+\s*(<-|=)\s*((function|Negate|Vectorize)\b|[-\d.e^()*/ ]+(#|$))"
)
"""A line that only loads a package, names a number, or is part of a function."""
VECTOR = r"(?:c|list)\(([^()]*)\)"
GITHUB = re.compile(
    r"""install_github\(\s*(?:repo *= *)?["']([\w.-]+)/([\w.-]+)(?:/([\w./-]+))?(?:@([\w./-]+))?([^)\n]*)"""
)


class R(Language):
    name = "R"
    suffixes = (".R", ".r", *DOCUMENTS)
    interpreters = ("Rscript", "knit")

    def code(self, path: str, text: str) -> str:
        """A document's chunks and inline code, each on its own line still."""
        if not path.endswith(DOCUMENTS):
            return text
        parts = CHUNK.split(text)
        for at in range(0, len(parts), 2):
            lines = parts[at].split("\n")
            parts[at] = "\n".join("; ".join(map("".join, INLINE.findall(line))) for line in lines)
            parts[at] += "\n" * (at < len(parts) - 1)
        return "".join(parts)

    def is_program(self, repository: Files, path: str) -> bool:
        if "DESCRIPTION" in repository.named.get("DESCRIPTION", ()) and path.startswith("R/"):
            return False  # a package's R/ only defines functions
        text = repository.program(path)
        only_defines = "function" in text and all(DEFINES.match(line) for line in text.split("\n"))
        return bool(text.strip()) and not only_defines

    def loads(self, repository: Files, path: str) -> Iterator[str]:
        text, folder = re.sub(r"#.*", "", repository.program(path)), posixpath.dirname(path)
        for call in re.findall(r"\b(?:source|sourceCpp|render|knit)\((.*)", text):
            pieces = re.findall(r"""["']([^"']+)["']""", call)
            name = next((each for each in pieces if each.endswith((*self.suffixes, ".cpp"))), "").lstrip("/")
            found = name and (repository.locate(name, folder) or repository.locate(posixpath.basename(name), folder))
            yield from [found] if found else ()

    def needs(self, repository: Files, paths: list[str], day: date) -> Needed:
        text = re.sub(r"#.*", "", "\n".join(map(repository.program, paths)))
        names, steps = set(packages_in(text)), []
        names |= {"knitr"} if any(path.endswith(DOCUMENTS) for path in paths) else set()
        for path in repository.named.get("DESCRIPTION", ()):
            fields = description(repository.text(path))
            is_loaded = fields.get("Package") in names
            if is_loaded or (path == "DESCRIPTION" and "load_all" in text):
                names = (names | set(dependencies(fields))) - {fields.get("Package")}
                step = Step(folder=posixpath.dirname(path) or ".", command="R CMD INSTALL .", found_in=path)
                steps += [step] * is_loaded
        # The call that installs one is often in a comment, or only in the README.
        documents = [
            path for name, found in repository.named.items() if name.lower().startswith("readme") for path in found
        ]
        repositories = {}
        for owner, project, folder, ref, rest in GITHUB.findall("\n".join(map(repository.text, (*documents, *paths)))):
            options = dict(re.findall(r"""(ref|subdir) *= *["']([\w./-]+)""", rest))
            folder, url = options.get("subdir", folder), f"https://github.com/{owner}/{project}"
            if (name := posixpath.basename(folder) or project) in names:
                source = Repository(name=conda_name(name), url=url, ref=options.get("ref", ref), folder=folder)
                repositories[name.lower()] = source
        version, pins = release_at(self.facts["releases"], day), []
        with suppress(LookupError, ValueError, TypeError, AttributeError):
            lock = json.loads(repository.text(min(repository.named["renv.lock"], key=len)))
            version = ".".join(lock["R"]["Version"].split(".")[:2])
            for name, each in lock["Packages"].items():
                if each.get("Source") == "GitHub" and name in names:
                    url = f"https://github.com/{each['RemoteUsername']}/{each['RemoteRepo']}"
                    repositories[name.lower()] = Repository(name=conda_name(name), url=url, ref=each["RemoteSha"])
                elif re.fullmatch(r"[\w.]+ [\d.-]+", f"{name} {each['Version']}"):
                    pins.append(f"{name}=={each['Version']}")
        version = version if version in self.facts["releases"] else release_at(self.facts["releases"], day)
        usual = sorted({name.lower() for name in names - set(self.facts["base"])} - repositories.keys())
        return Needed(
            conda=(f"r-base {version}.*", *map(conda_name, usual)),
            r_pins=tuple(pins),
            repositories=tuple(repositories.values()),
            steps=tuple(steps),
        )

    def interpreter(self, path: str) -> str:
        return "knit" if path.endswith(DOCUMENTS) else "Rscript"

    def command(self, argv: list[str]) -> list[str] | None:
        if argv[0] == "Rscript" and "-e" not in argv:
            # --vanilla would leave out the launcher's profile.
            return [word for word in argv if word != "--vanilla"]
        if argv[0] not in ("R", "Rscript", "quarto"):
            return None
        named = (name for word in argv for name in re.findall(r"""[^"'(=]+\.\w+""", word))
        path = next((name for name in named if name.endswith(self.suffixes)), "")
        line = " ".join(argv)
        given = " ".join(re.findall(r"--args ([^<>]*?)(?: \S+\.[Rr]\b|$)", line)).split()
        given += re.findall(r"params *= *(list\((?:[^()]|\([^()]*\))*\))", line)
        given += [word for flag, value in pairwise(argv) if flag == "-P" for word in (flag, value)]
        # Other code beside the call would be lost, and may set what the program computes.
        is_plain = not re.search(r"<-|;\s*(?!q\(|quit|library|rmarkdown::|render)\w", line)
        return [self.interpreter(path), path, *(given if is_plain else [LOST])] if path else []

    def error(self, output: str) -> str | None:
        if not re.search(rf"{HALTED}(\s*\nmake\S*: .*)*\s*$", output):
            return None
        *_, found = (
            "",
            *re.findall(r"(?m)^Error\b.*(?:\n(?!Calls:|In addition|Backtrace|Quitting|Execution).+)*", output),
        )
        # Why a file or a package could not be loaded is in a warning after the error.
        warned = re.findall(r"cannot open (?:compressed )?file '.*", output[output.rfind(found) :])[-1:]
        return " ".join(" ".join([found, *warned]).split()) or None


def conda_name(package: str) -> str:
    """What conda-forge, and so a `Recipe`, calls an R package."""
    return f"r-{package.lower()}"


def packages_in(text: str) -> Iterator[str]:
    """Those that the code loads by name, through pacman, or from a vector of names."""
    yield from map("".join, LOADS.findall(text))
    for listed in re.findall(r"\b(?:p_load|shelf|libraries)\(([^()]*)\)", text):
        yield from re.findall(rf"""(?:^|,)\s*["']?({NAME})["']?\s*(?=,|$)""", listed * ("character.only" not in listed))
    if re.search(r"character\.only|install\.packages|char *=|groundhog", text):
        vectors = re.findall(rf"(?i)(?:pack|pkg|pck|lib|dep|req|char)[\w.]{{0,40}}\s*(?:<-|=)\s*{VECTOR}", text)
        vectors += re.findall(rf"(?:install\.packages|[ls]apply)\(\s*{VECTOR}(?=\s*(?:\)|,\s*(?:lib|req|dep)))", text)
        for name in re.findall(rf"(?:apply\(|\bin )\s*({NAME})\s*[,)][^\n]*\n?[^\n]*\b(?:library|require)\b", text):
            vectors += re.findall(rf"\b{re.escape(name)}\s*(?:<-|=)\s*{VECTOR}", text)
        yield from re.findall(rf"""["']({NAME})["']""", " ".join(vectors))


def description(text: str) -> dict[str, str]:
    """The fields of a package's DESCRIPTION, or of its entry in a repository's PACKAGES."""
    return {name: " ".join(value.split()) for name, value in re.findall(r"(?m)^(\w+):(.*(?:\n[ \t].*)*)", text)}


def dependencies(fields: dict[str, str]) -> dict[str, str]:
    """The packages that a DESCRIPTION requires, each with its lowest version, if it has one."""
    listed = ",".join(fields.get(name, "") for name in ("Depends", "Imports", "LinkingTo"))
    found = re.findall(rf"({NAME})\s*(?:\([>= ]*([\d.-]*)[^)]*\))?", listed)
    return {name: lowest for name, lowest in found if name != "R"}

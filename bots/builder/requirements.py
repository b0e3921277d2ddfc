"""Reads one requirement as people and tools really write it."""

import re
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from bots.repository.code import package_of
from bots.resources import facts
from relay.records import Repository

LINE = re.compile(
    r"(?:[\w-]+::)?(?P<name>[A-Za-z][\w.-]*)\s*(?P<extras>\[[\w\s,.-]*\])?\s*(?P<rest>[^;]*?)\s*(?:;(?P<marker>.*))?"
)
ADDRESS = re.compile(
    r"(?:(?:-e|--editable)[ =]*)?(?:(?P<name>[\w.-]+)(?:\[[^]]*\])? ?@ ?)?"
    r"(?P<address>(?:git[+:@]|https?://)\S+)(?: ?;.*)?"
)
ARCHIVE = re.compile(r"(.+)/(?:archive(?:/refs/\w+)?|tarball|zipball)/(.+?)(?:\.zip|\.tar\.gz)?")


class Wanted(NamedTuple):
    name: str
    version: str = ""
    """A specifier, such as `==1.2.*`."""
    extras: str = ""
    marker: str = ""
    written: str = ""
    """The authors' own line, where this says something else."""
    source: Repository | None = None
    """Where it must come from, if not from the index."""

    def __str__(self) -> str:
        return f"{self.name}{self.extras}{self.version}" + (f" ; {self.marker}" if self.marker else "")


def name_of(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def parse(line: str) -> Wanted | None:
    """None for a line that names no package. An option of the installer's never gets through."""
    line = (
        re.sub(r"(^|\s)#(?!egg|subdir).*|\s--hash\S+", "", " ".join(line.split()))
        .strip()
        .removeprefix("- ")
        .strip("'\"`, ")
    )
    if located := ADDRESS.fullmatch(line):
        return from_address(line, located["name"] or "", located["address"])
    match = LINE.fullmatch(line)
    if not match:
        return None
    given = canonicalize_name(match["name"])
    name, rest = facts(__package__, "packages")["renamed"].get(given, given), match["rest"].strip("() ")
    version, changed = specifier(rest), name != given
    if version is None:
        return None
    if rest.startswith("@") or "+" in rest or given == "sklearn" and version.startswith("==0.0"):
        version, changed = "" if "+" not in rest or rest.startswith("@") else version, True
    marker = (match["marker"] or "").strip()
    return Wanted(name, version, re.sub(r"\s", "", match["extras"] or ""), marker, line if changed else "")


def from_address(line: str, name: str, address: str) -> Wanted:
    """Only a release of a well-known package is the same on the index. Any other address is the only source."""
    address, _, fragment = address.partition("#")
    options = dict(re.findall(r"(\w+)=([\w./-]+)", fragment))
    if file := not ARCHIVE.fullmatch(address) and re.search(
        r"/([\w.-]+?)-(\d[\d.]*\d)[^/]*\.(whl|tar\.gz|zip)$", address
    ):
        name = canonicalize_name(name or file[1])
        if package_of(file[1]):
            return Wanted(name, f"=={file[2]}", written=line)
        return Wanted(name, source=Repository(name=name, url=address))
    # Hosts have dropped git://, and what is public needs no key.
    address = re.sub(r"^(?:ssh://)?git@([\w.-]+)[:/]|^git://([\w.-]+)/", r"https://\1\2/", address.removeprefix("git+"))
    parts = ARCHIVE.fullmatch(address) or re.fullmatch(r"(\w+://[^/]*/[^@]*?)/?(?:@(.*))?", address)
    url, ref = (parts[1], parts[2] or "") if parts else (address, "")
    name = canonicalize_name(name or options.get("egg") or url.rpartition("/")[2].removesuffix(".git"))
    return Wanted(name, source=Repository(name=name, url=url, ref=ref, folder=options.get("subdirectory", "")))


def specifier(text: str) -> str | None:
    if not text or text.startswith("@") or text == "*":
        return ""
    text = re.sub(r"\+[\w.]+", "", text.replace("≥", ">=").replace("≤", "<="))  # a local build, such as +cu113
    # Conda's `=1.19=build`, a listing's `1.19.2  build  channel`, and Poetry's `^1.19`.
    if loose := re.fullmatch(r"(?:={0,2}\s*|v)(\d+(?:\.\d+)*)[a-z]?(?:\.?[*x])?(?:[=\s]\s*[^\s,<].*)?", text):
        exact = text.startswith("==") and not re.search(r"[*x]$", text) or loose[1].count(".") > 1
        return f"=={loose[1]}" + ("" if exact else ".*")
    if caret := re.fullmatch(r"(?:\^|~(?!=))\s*((\d+)(\.\d+)?[\d.]*)", text):
        return f">={caret[1]},=={caret[2]}{caret[3] or '' if caret[2] == '0' or text[0] == '~' else ''}.*"
    try:
        return str(SpecifierSet(re.sub(r"([<>]=?\s*[\d.]*\d)(\.\*|\+)", r"\1", text)))
    except InvalidSpecifier:
        return f">={text[:-1]}" if re.fullmatch(r"\d[\d.]*\+", text) else None

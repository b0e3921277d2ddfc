"""Locks the R packages that are built from source: from a dated snapshot of CRAN, from its archive, or from git."""

import gzip
import io
import re
import tarfile
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from datetime import date
from functools import cached_property
from http.client import HTTPException

from bots.builder.git import commit_of
from bots.builder.recipe import r_version, version_numbers
from bots.builder.resolvers import conda_builds
from bots.execution.resolver import Missing, remembered
from bots.languages.r import R, conda_name, dependencies, description
from relay.bot import Turn
from relay.chain import sha256
from relay.inputs.git import without_credentials
from relay.records import Recipe
from relay.runtime.sandbox import Mount

FIRST_SNAPSHOT = date(2017, 10, 10)
BASE = set(map(conda_name, R().facts["base"]))


class Cran:
    """`specs` is what conda-forge is to supply, and `lines` the lock of the rest, each after those that it needs."""

    def __init__(self, turn: Turn, recipe: Recipe, with_git: Callable[[], Mount]) -> None:
        self.turn, self.recipe, self.with_git = turn, recipe, with_git
        listed = dict(each.split("==") for each in recipe.r_pins)
        self.pins = {conda_name(package): version for package, version in listed.items()}
        self.spellings = {conda_name(package): package for package in listed}
        self.git = {each.name: each for each in recipe.repositories if each.name not in recipe.unavailable}
        self.specs: dict[str, str] = {}
        self.lines: list[str] = []
        self.versions: dict[str, str] = {}
        self.seen = set(BASE)
        pinned = (name for name in (*recipe.conda, *recipe.borrowed) if name in self.pins)
        for name in (*recipe.cran, *(name for name in self.git if name.startswith("r-")), *pinned):
            self.add(name, "")

    def add(self, name: str, lowest: str) -> None:
        """Raises `Missing`."""
        if name in self.seen:
            return
        self.seen.add(name)
        if name not in (*self.git, *self.recipe.cran) and (needed := self.from_conda(name, lowest)) is not None:
            for other in (other for other in needed if other in self.pins):
                self.add(other, "")
            return
        text, address = self.from_git(name) if name in self.git else self.from_cran(name)
        fields = description(text)
        if not re.fullmatch(r"[\w.]+ [\w.-]+", named := f"{fields.get('Package', '')} {fields.get('Version', '')}"):
            raise Missing(name, f"What was fetched for {name} is not an R package.")
        for other, version in dependencies(fields).items():
            self.add(conda_name(other), version)
        self.lines.append(f"{named} {address}\n")
        self.versions[name] = fields["Version"]

    def from_conda(self, name: str, lowest: str) -> list[str] | None:
        """What its build needs, if conda-forge has one that will do."""
        pin = self.pins.get(name)
        for version, depends in conda_builds(self.turn, name, r_version(self.recipe) or ""):
            numbers = version_numbers(version)
            if numbers == version_numbers(pin) if pin else numbers >= version_numbers(lowest):
                self.specs[name] = f"{name} =={version}" if pin else f"{name} >={lowest.replace('-', '_') or 0}"
                return depends
        return None

    def from_git(self, name: str) -> tuple[str, str]:
        source = self.git[name]
        commit = commit_of(self.turn, source, self.recipe.as_of, self.with_git)
        return commit.description, f"git+{source.url}{'#' * bool(source.folder)}{source.folder} {commit.name}"

    def from_cran(self, name: str) -> tuple[str, str]:
        def find() -> list[str]:
            for address in self.addresses(name):
                if content := get(address):
                    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
                        path = next((each for each in archive if re.fullmatch(r"[^/]+/DESCRIPTION", each.name)), None)
                        file = path and archive.extractfile(path)
                        return [file.read().decode(errors="replace") if file else "", f"{address} {sha256(content)}"]
            when = f"in version {self.pins[name]}" if name in self.pins else f"as of {self.recipe.as_of}"
            raise Missing(name, f"Neither conda-forge nor CRAN has the R package {name[2:]} {when}.")

        try:
            text, address = remembered(self.turn, ("cran", self.snapshot, name, self.pins.get(name)), find)
        except (OSError, HTTPException, EOFError, tarfile.TarError) as error:
            raise Missing(
                name,
                f"conda-forge has no suitable build of the R package {name[2:]}, and CRAN cannot be reached "
                f"({without_credentials(str(getattr(error, 'reason', error)))}).",
            ) from None
        return text, address

    @property
    def snapshot(self) -> str:
        return self.turn.settings.cran_url.replace("{date}", str(max(self.recipe.as_of, FIRST_SNAPSHOT))).rstrip("/")

    @property
    def latest(self) -> str:
        return self.turn.settings.cran_url.replace("{date}", "latest").rstrip("/")

    @cached_property
    def index(self) -> dict[str, dict[str, str]]:
        listing = gzip.decompress(get(f"{self.snapshot}/src/contrib/PACKAGES.gz") or b"").decode(errors="replace")
        return {conda_name(each.get("Package", "")): each for each in map(description, listing.split("\n\n"))}

    def addresses(self, name: str) -> Iterator[str]:
        """A repository has each package's current version in src/contrib, and the earlier ones in its Archive."""
        listed = self.index.get(name, {})
        package = listed.get("Package") or self.spellings.get(name)
        if version := package and (self.pins.get(name) or listed.get("Version")):
            for home in dict.fromkeys((self.snapshot, self.latest)):
                for folder in ("", f"Archive/{package}/"):
                    yield f"{home}/src/contrib/{folder}{package}_{version}.tar.gz"


def get(address: str) -> bytes | None:
    try:
        with urllib.request.urlopen(address, timeout=120) as reply:
            return bytes(reply.read())
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
    return None

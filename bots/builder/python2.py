"""Locks packages for Python 2.7, which uv does not support: its own pip resolves, held to the versions of the date."""

import json
import re
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from datetime import date

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bots.builder.requirements import name_of
from bots.builder.resolvers import Locked, check_index, remembered_lock
from bots.execution.resolver import Unresolved, run_resolver
from relay.bot import Turn
from relay.records import Recipe
from relay.runtime.sandbox import Mount

LAST = date(2020, 1, 1)
"""Later releases often drop Python 2 without saying so."""
ROUNDS = 6
FILE = re.compile(r"(.+?)-(\d[^-]*?)(-.*\.whl|\.tar\.gz|\.zip|\.tar\.bz2)")

ASK_INDEX = """"$PYTHON" -c 'import os; from pip._internal.models.index import PyPI
print(os.environ.get("PIP_INDEX_URL") or PyPI.simple_url)' > result"""
DOWNLOAD = """[ -z "${SSL_CERT_FILE:-}" ] || export PIP_CERT=$SSL_CERT_FILE
"$PYTHON" -m pip download --disable-pip-version-check --no-python-version-warning --progress-bar off --prefer-binary \
  -d files -r wanted.txt -c pins.txt && cd files && sha256sum -- * > ../result"""


def newest_at(index: str, name: str, day: date, allowed: SpecifierSet) -> str | None:
    """A constraint: within the authors' range, and no newer than the day's version if that range has one so old."""
    request = urllib.request.Request(
        f"{index.rstrip('/')}/{name}/", headers={"Accept": "application/vnd.pypi.simple.v1+json"}
    )
    versions = []
    with suppress(OSError, ValueError, KeyError), urllib.request.urlopen(request, timeout=60) as reply:
        for file in json.load(reply)["files"]:
            with suppress(InvalidVersion):
                if (match := FILE.fullmatch(file["filename"])) and file["upload-time"][:10] <= str(day):
                    versions.append(Version(match[2]))
    final = [each for each in versions if not each.is_prerelease and each in allowed]
    limit = allowed & f"<={max(final)}" if final else allowed
    return f"{name}{limit}" if limit else None


def lock_python2(turn: Turn, recipe: Recipe, interpreter: Callable[[], Mount]) -> list[Locked]:
    def resolve() -> list[Locked]:
        check_index(turn)
        env = interpreter()
        index = run_resolver(turn, [ASK_INDEX], {}, env, "result").strip()
        limits: dict[str, str | None] = {name_of(pin): pin for pin in recipe.pins if "==" in pin}
        ranges = {name_of(pin): Requirement(pin).specifier for pin in recipe.pins}
        names, error = {name_of(each) for each in recipe.wanted}, ""
        # Each round may bring dependencies that have no limit yet.
        for _ in range(ROUNDS):
            for name in names - set(limits):
                limits[name] = newest_at(index, name, min(recipe.as_of, LAST), ranges.get(name, SpecifierSet()))
            files = {"wanted.txt": "\n".join(recipe.wanted), "pins.txt": "\n".join(filter(None, limits.values()))}
            try:
                rows = [line.split() for line in run_resolver(turn, [DOWNLOAD], files, env, "result").splitlines()]
            except Unresolved as failed:
                error = str(failed)
                names = {canonicalize_name(name) for name in re.findall(r"Collecting ([\w.-]+)", error)}
                if names <= set(limits):
                    break
                continue
            parts = [(digest, match) for digest, file in rows if (match := FILE.fullmatch(file))]
            locked = [
                Locked(canonicalize_name(each[1]), each[2], [digest], each[3].endswith(".whl"))
                for digest, each in parts
            ]
            names = {each.name for each in locked}
            if names <= set(limits):
                return locked
        last = re.findall(r"Collecting ([\w.-]+)|satisfies the requirement ([\w.-]+)", error)[-1:]
        raise Unresolved(f"Failed to build `{''.join(last[0]) if last else ''}`\n{error[-1500:]}")

    return remembered_lock(turn, ("pip2 with ranges", recipe.wanted, recipe.pins, recipe.as_of), resolve)

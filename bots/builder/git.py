"""Fixes the commit of a package that comes from git: the one that the authors name, or the last of the code's date."""

import re
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

from bots.execution.locks import GIT_ADDRESS
from bots.execution.resolver import Missing, Unresolved, remembered, run_resolver
from relay.bot import Turn
from relay.records import Repository
from relay.runtime.sandbox import Mount
from relay.text import one_line

# A tag or a commit means one state, whatever its date. A branch moves.
FIND = """set -e; export GIT_TERMINAL_PROMPT=0
[ -z "${SSL_CERT_FILE:-}" ] || export GIT_SSL_CAINFO=$SSL_CERT_FILE
git clone -q --bare -- "$1" clone; cd clone
if [ "$2" = HEAD ] || git show-ref -q --verify "refs/heads/$2"; then
  commit=$(git rev-list -1 --first-parent --before="$3T23:59:59Z" "$2" --)
  [ -n "$commit" ] || { echo "fatal: it has no commit from before $3"; exit 1; }
else commit=$(git rev-parse -q --verify "$2^{commit}") || { echo "fatal: it has no branch, tag or commit $2"; exit 1; }
fi
{ echo "$commit"; git show "$commit:${4:+$4/}DESCRIPTION" 2>/dev/null || true; } > ../result"""


class Commit(NamedTuple):
    name: str
    description: str
    """The DESCRIPTION of an R package."""


def commit_of(turn: Turn, source: Repository, day: date, with_git: Callable[[], Mount]) -> Commit:
    """Raises `Missing`."""

    def find() -> list[str]:
        if not re.fullmatch(rf"{GIT_ADDRESS} (\w[\w./+-]*)? [\w./-]*", f"{source.url} {source.ref} {source.folder}"):
            raise Unresolved("fatal: it is not a public git repository")
        argv = [FIND, "find", source.url, source.ref or "HEAD", str(day), source.folder]
        return run_resolver(turn, argv, {}, with_git(), "result", own_address=True).split("\n", 1)

    try:
        return Commit(*remembered(turn, ("git", source.url, source.ref, source.folder, day), find))
    except Unresolved as error:
        cause = one_line(str(error).rpartition("fatal: ")[2]).rstrip(".")
        raise Missing(
            source.name,
            f"The authors take {source.name} from {source.url}, which could not be fetched ({cause}). "
            "A package of that name from elsewhere may be other code, so none was used.",
        ) from None

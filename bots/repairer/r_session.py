"""Gives an R script what its authors' session held already: a package, or what another script had made."""

import posixpath
import re

from bots.languages.r import R
from bots.repairer.case import Case, Remedy
from relay.records import Setting


def earlier_script(case: Case) -> Remedy | None:
    if (case.failure.kind, case.failure.language) != ("name", "R") or not case.experiment.scripts:
        return None
    name, started = case.failure.subject, case.experiment.scripts
    defines = re.compile(rf"""(?m)^[`"]?{re.escape(name)}[`"]?\s*(<<?-|=(?!=))""")
    scripts = (path for path in case.code.files if path.endswith((".R", ".r")) and path not in started)
    found = [path for path in scripts if defines.search(case.code.text(path))]
    # Scripts are run in the order of their names, so the last one before this would have had the last word.
    before = [
        path for path in found if posixpath.dirname(path) == posixpath.dirname(started[-1]) and path < started[-1]
    ]
    if not found:
        return None
    path = (before or found[:1])[-1]
    is_beside = posixpath.dirname(path) == posixpath.dirname(started[-1])
    is_function = re.search(rf"{defines.pattern}\s*function", case.code.text(path))
    is_clear = len(found) == 1 and (is_beside or is_function)
    return Remedy(
        f"`{name}` is made by `{path}`, which now runs first in the same R session.",
        (Setting(kind="session", name=path),),
        doubt=None if is_clear else f"`{path}` was taken to make `{name}`, and may not be the script that is meant.",
    )


def forgotten_library(case: Case) -> Remedy | None:
    if (case.failure.kind, case.failure.language) != ("name", "R") or "function" not in case.failure.message:
        return None
    name = case.failure.subject
    package = next((package for package, names in R().facts["exports"].items() if name in names.split()), None)
    reason = f"The script calls `{name}` without loading {package}, so the launcher loads it."
    return Remedy(reason, (Setting(kind="attach", name=package),)) if package else None


RULES = [earlier_script, forgotten_library]

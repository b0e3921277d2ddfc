"""Gives an R script what its authors' session held already: a package, or what another script had made."""

import posixpath
import re

from bots.languages.r import R
from bots.repairer.crash import Crash, Fix
from relay.records import Setting


def earlier_script(crash: Crash) -> Fix | None:
    if crash.failure.language != "R" or not crash.experiment.scripts:
        return None
    name, started = crash.failure.subject, crash.experiment.scripts
    defines = re.compile(rf"""(?m)^[`"]?{re.escape(name)}[`"]?\s*(<<?-|=(?!=))""")
    scripts = (path for path in crash.code.files if path.endswith((".R", ".r")) and path not in started)
    found = [path for path in scripts if defines.search(crash.code.text(path))]
    # Scripts are run in the order of their names, so the last one before this would have had the last word.
    before = [
        path for path in found if posixpath.dirname(path) == posixpath.dirname(started[-1]) and path < started[-1]
    ]
    if not found:
        return None
    path = (before or found[:1])[-1]
    is_beside = posixpath.dirname(path) == posixpath.dirname(started[-1])
    is_function = re.search(rf"{defines.pattern}\s*function", crash.code.text(path))
    is_clear = len(found) == 1 and (is_beside or is_function)
    return Fix(
        f"`{name}` is made by `{path}`, which now runs first in the same R session.",
        (Setting(kind="session", name=path),),
        doubt=None if is_clear else f"`{path}` was run first to define `{name}`, and may be the wrong script.",
    )


def forgotten_library(crash: Crash) -> Fix | None:
    if crash.failure.language != "R" or "function" not in crash.failure.message:
        return None
    name = crash.failure.subject
    package = next((package for package, names in R().facts["exports"].items() if name in names.split()), None)
    reason = f"The script calls `{name}` without loading {package}, so the launcher loads it."
    return Fix(reason, (Setting(kind="attach", name=package),)) if package else None

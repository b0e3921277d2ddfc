"""Edits for what the authors' machine had and this one lacks: many cores, and LaTeX."""

from bots.repairer.crash import Crash, Fix

FEWER_CORES = (
    rb"(?<!max\(1, )((?:[\w.:]*(?:cpu_count|detectCores)\([^()]*\)|(?:n|num|no|\w+[_.])?(?:cores|cpus?))"
    rb" *(?:-|//|%/%) *\d+L?)(?![\w.])"
)


def no_workers(crash: Crash) -> Fix:
    edits = crash.substituted(crash.reach.files, rb"(?i)(?<![\w.:])" + FEWER_CORES, rb"max(1, \1)")
    return Fix(
        "The code leaves some cores free, so on a small machine it starts no worker. It now starts at least one.",
        edits=edits,
    )


def no_latex(crash: Crash) -> Fix:
    styles = (path for path in crash.code.files if path.endswith(("matplotlibrc", ".mplstyle")))
    paths = [*crash.reach.files, *styles]
    edits = crash.substituted(paths, rb"""(usetex\\?["']?\]?\s*[=:,]\s*)(?:True|true|1)\b""", rb"\1False")
    # The styles of SciencePlots switch it on too.
    edits = edits or crash.substituted(
        paths, rb"""(?<=use\()\[?(["'])science\1([^]\n)]*)\]?""", rb"['science'\2, 'no-latex']"
    )
    return Fix(
        "The figures' text needs LaTeX, which is not installed. Matplotlib now draws it, so it looks different.",
        edits=edits,
    )

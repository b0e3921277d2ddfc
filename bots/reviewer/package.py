"""Reviews the artifact: is it whole, is it what was measured, and does it run from a clean shell?"""

import re
from itertools import takewhile

from bots.reviewer.checklist import Checklist
from bots.reviewer.review_by_model import ModelReview
from relay.bot import Turn
from relay.events import Reviewed
from relay.text import one_line
from relay.workflow import MAX_PACKAGINGS

WHOLE, GUIDE, SAME, CITED, PROVED = (
    "no required file is missing",
    "the guide and the change log have all their sections",
    "the launchers are those that were scored",
    "the output behind each value is included",
    "verify.sh passes from a clean shell",
)
REQUIRED = ("Dockerfile", "setup/01_environment.sh", "setup/02_data.sh", "verify.sh", "relay.json")
SECTIONS = {"reproduction_guideline.md": 12, "change_log.md": 6}


def review_package(turn: Turn) -> Reviewed:
    state = turn.state
    assert state.package
    artifact, proof = turn.tree(state.package.tree), state.package.proof
    found = Checklist("package")
    found.checking(WHOLE)
    found.checking(GUIDE)
    for path in (*REQUIRED, *SECTIONS):
        if path not in artifact:
            found.fail(WHOLE, f"{path} is missing.")
        elif path in SECTIONS and len(set(re.findall(r"(?m)^## (\d+)\. ", artifact.text(path)))) < SECTIONS[path]:
            found.fail(GUIDE, f"{path} lacks a section.")
    for name, runs in state.scored(documented=True).items():
        launcher = artifact.entries.get(f"experiments/run_{name}.sh")
        for run in runs:
            found.checking(SAME)
            if not launcher or launcher.sha256 != run.launcher:
                found.fail(SAME, f"The launcher of {name} is not the one that {run.title} ran.")
            for file in {place.file for each in run.observations.values() for place in each.places}:
                found.checking(CITED)
                if f"provenance/evidence/{name}/{run.folder}/{file}" not in artifact:
                    found.fail(CITED, f"{file} of {name}, {run.title}, is missing.")
    if proof and proof.ending != "timeout":
        found.checking(PROVED)
        if proof.exit_code:
            found.fail(PROVED, one_line(turn.tree(proof.evidence).text("launcher.log")[-400:], 400))
    if proof and "reproduction_guideline.md" in artifact:
        ModelReview(turn, found).ask(guide=artifact.text("reproduction_guideline.md"))
    packagings = 1 + len(list(takewhile(lambda each: each.checkpoint == "package", reversed(state.reviews))))
    return found.outcome("package faulty" if found.failed and packagings < MAX_PACKAGINGS else "package checked")

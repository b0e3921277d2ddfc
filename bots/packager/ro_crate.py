"""`ro-crate-metadata.json`, as a Process Run Crate: each scored execution is an action of its launcher."""

import json
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from relay.artifact.layout import GUIDES, evidence_homes
from relay.errors import BadInput
from relay.inputs.citation import NAME, parse_citation
from relay.state import State
from relay.trees import Tree

PROFILE = "https://w3id.org/ro/wfrun/process/0.5"


def ref(name: str) -> dict[str, str]:
    return {"@id": name}


def credit(code: Tree) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The authors and the licence in CITATION.cff. It is `relay deposit` that says what is wrong with one."""
    try:
        citation = parse_citation(code.read(NAME)) if NAME in code.files else None
    except BadInput:
        citation = None
    if not citation:
        return {}, []
    people = {
        f"https://orcid.org/{each.orcid}" if each.orcid else f"#author{number}": each
        for number, each in enumerate(citation.authors, 1)
    }
    licences = {f"https://spdx.org/licenses/{each}": each for each in citation.licences}
    entities = [
        *(
            {"@id": key, "@type": "Person" if each.is_person else "Organization", "name": each.name}
            for key, each in people.items()
        ),
        *({"@id": key, "@type": "CreativeWork", "name": each} for key, each in licences.items()),
    ]
    return {key: list(map(ref, each)) for key, each in (("author", people), ("license", licences)) if each}, entities


def ro_crate(state: State, artifact: Tree, code: Tree) -> str:
    files: dict[str, dict[str, Any]] = {}

    def file(path: str, **more: Any) -> dict[str, str]:
        entry = artifact.entries[path]
        files[path] = {"@id": quote(path), "@type": "File", "name": path, "contentSize": str(entry.size)} | more
        return ref(quote(path))

    actions = []
    for home, run in evidence_homes(state):
        launcher = f"experiments/run_{run.experiment}.sh"
        if run.purpose != "scored" or "/earlier" in home or launcher not in artifact:
            continue
        cited = sorted({home + place.file for each in run.observations.values() for place in each.places})
        actions.append(
            {
                "@id": f"#{run.experiment}-{run.repetition}",
                "@type": "CreateAction",
                "name": f"{run.experiment}, {run.title}",
                "description": f"bash {launcher} {run.folder.removeprefix('run')}",
                "startTime": run.started.isoformat(),
                "endTime": (run.started + timedelta(seconds=run.seconds)).isoformat(),
                "actionStatus": f"http://schema.org/{'Failed' if run.failure else 'Completed'}ActionStatus",
                "instrument": file(launcher, **{"@type": ["File", "SoftwareSourceCode"], "version": run.launcher}),
                "object": [file(path) for path in ("setup/conda.lock", "setup/requirements.lock") if path in artifact],
                "result": [file(path) for path in cited],
            }
        )
    for path in (*GUIDES, "verify.sh"):
        if path in artifact:
            file(path)
    root = {
        "@id": "./",
        "@type": "Dataset",
        "name": f"A reproduction of {state.request.source.name}",
        "description": f"Code, environment, launchers and evidence from ReproRelay's run {state.run}.",
        "datePublished": f"{state.began:%Y-%m-%d}",
        "license": state.licence or "The code states no licence.",
        "conformsTo": ref(PROFILE),
        "hasPart": [ref(each["@id"]) for each in files.values()],
        "mentions": [ref(str(each["@id"])) for each in actions],
    }
    credited, people = credit(code)
    descriptor = {
        "@id": "ro-crate-metadata.json",
        "@type": "CreativeWork",
        "about": ref("./"),
        "conformsTo": ref("https://w3id.org/ro/crate/1.1"),
    }
    profile = {"@id": PROFILE, "@type": "CreativeWork", "name": "Process Run Crate", "version": "0.5"}
    graph = [descriptor, root | credited, profile, *people, *files.values(), *actions]
    return json.dumps({"@context": "https://w3id.org/ro/crate/1.1/context", "@graph": graph}, indent=1) + "\n"

"""Makes the first event of a reproduction: a run that starts from an artifact alone."""

import json
import os
from pathlib import Path

from relay import events as ev
from relay import workflow
from relay.artifact.ignored_files import without
from relay.artifact.zip_file import opened
from relay.blobs import Blobs
from relay.errors import BadInput
from relay.inputs.source import pin_data
from relay.records import Block, Options, Original
from relay.report import report
from relay.state import State
from relay.trees import Tree
from relay.verify import listed, verify_artifact


def start_from(folder: Path, options: Options, data: Path | None, key: str | None, blobs: Blobs) -> ev.RunStarted:
    with opened(folder) as unpacked:
        state, signer = verify_artifact(unpacked, key)
        if unpacked != folder and state.request.options.patches_only and not (unpacked / "src").is_dir():
            raise BadInput(f"{folder} holds patches only. Unpack it, and run its setup/00_source.sh.")
        return start_from_verified(unpacked, state, signer, options, data, blobs)


def start_from_verified(
    folder: Path, state: State, signer: str, options: Options, data: Path | None, blobs: Blobs
) -> ev.RunStarted:
    recorded = {task.id: task for task in report(state).tasks}
    counted = {
        name: task.values
        for name, task in recorded.items()
        if task.values and task.verdict not in ("blocked", "limited")
    }
    if not counted or not state.plan or not state.environment:
        raise BadInput(
            "The artifact has no measured value, so there is nothing to reproduce. "
            "Its reproduction_guideline.md says what was tried, and how to run each program."
        )
    if state.request.options.patches_only and not (folder / "src").is_dir():
        raise BadInput(f"{folder} holds patches in place of the source. First run: bash setup/00_source.sh YOUR_COPY")
    pinned = pin_data(data, blobs) if data else None
    if state.request.data and (
        not pinned or json.loads(blobs.get(pinned.listing)) != json.loads((folder / "setup/data.json").read_bytes())
    ):
        raise BadInput("This artifact needs --data: a folder with exactly the files that its setup/data.json lists.")

    def tree(home: str, ref: str) -> str:
        """Store a part of the artifact, with the modes and empty folders of its listing, which a zip may have lost."""
        entries = listed(folder, ref)
        found = Tree(blobs).add(
            {
                path: folder / home / path
                for path, entry in entries.items()
                if entry.digest and os.path.lexists(folder / home / path)
            }
        )
        found = found.add({path: b"" for path, entry in entries.items() if not entry.digest})
        found = Tree(blobs, {path: entry._replace(kind=entries[path].kind) for path, entry in found.entries.items()})
        return without(found, entries.keys() - found.entries.keys() if home else ()).save()

    cleared = {
        lead.patch: "The original's audit"
        for each in state.audits.values()
        for lead in each.leads
        if lead.patch and lead.disposition == "refuted"
    }
    doubted = {lead.patch for each in state.audits.values() for lead in each.leads if lead.disposition != "refuted"}
    original = Original(
        run=state.run,
        head=state.head,
        signer=signer,
        tasks=tuple(state.tasks.values()),
        published=state.published,
        values={name: tuple(values) for name, values in counted.items()},
        experiments=state.plan.experiments,
        launchers=tree("", state.plan.tree),
        environment=state.environment.model_copy(update={"tree": tree("", state.environment.tree)}),
        repairs=state.repairs,
        approved={patch: who for patch, who in cleared.items() if patch not in doubted} | state.approved,
        doubts=tuple(state.all_doubts),
        blocks=tuple(
            Block(
                task=name,
                reason=f"It gave no value in the original. {task.reason}",
                next_step="See the artifact's guide.",
            )
            for name, task in recorded.items()
            if name not in counted
        ),
    )
    live = [each for each in original.experiments if set(each.tasks) & set(counted)]
    return ev.RunStarted(
        source=state.request.source.model_copy(
            update={"tree": tree("src", state.code), "history": None, "ignored": ()}
        ),
        authors_tasks=state.request.authors_tasks,
        data=pinned,
        original=original,
        options=options.model_copy(update={"gpus": options.gpus or state.request.options.gpus}),
        handoffs=workflow.reproduction(live, options.repeats),
    )

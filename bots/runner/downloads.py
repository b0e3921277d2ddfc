"""The one unscored execution that may use the network, to learn what the code downloads."""

import json
from pathlib import Path

from bots import routing
from bots.execution.executor import execute
from bots.runner.diagnosis import diagnose
from relay.blobs import file_digest
from relay.bot import Turn, components
from relay.events import Executed, Outcome
from relay.records import Download, Experiment
from relay.text import count, one_line

SHIPPED_SIZE = 20 << 20
"""Downloads up to this size in all are stored, and travel with the artifact."""


def record_downloads(turn: Turn, experiment: Experiment) -> Outcome:
    state = turn.state
    if state.request.options.offline:
        return routing.pass_on(turn, "The run is offline, so nothing is fetched.")
    earlier = [run for run in state.executions if (run.experiment, run.purpose) == (experiment.name, "download")]
    # Only an execution that another fault cut short may be repeated.
    if any(not run.failure or run.failure.kind == "network" for run in earlier) or len(earlier) >= 3:
        return routing.pass_on(turn, "The experiment has already been tried with the network.")
    run = execute(turn, components(state, turn.blobs), experiment, "download", record_in=turn.scratch)
    fetched, lost = checked(turn.scratch)
    small = sum(each.size for each in fetched.values()) <= SHIPPED_SIZE
    bodies = {f"downloads/{each.sha256}": turn.scratch / each.sha256 for each in fetched.values()}
    failure = diagnose(turn, experiment, run) if run.exit_code else None
    run = run.model_copy(
        update={
            "failure": failure,
            "downloads": fetched,
            "evidence": turn.tree(run.evidence).add(bodies if small else {}).save(),
        }
    )
    if fetched and not (failure and failure.kind == "network"):
        return Executed(
            execution=run,
            summary=f"{experiment.name} downloaded {count(len(fetched), 'file')} in an unscored execution.",
            result="downloaded",
            experiment=experiment.name,
        )
    if (before := routing.failure_of(turn)[1]).step:  # the experiment may not need what that step fetches
        summary = f"The set-up step `{before.step}` cannot download: {one_line('; '.join(lost), 600) or before.cause}."
        run = run.model_copy(update={"failure": before})
        return Executed(execution=run, summary=summary, result="failed", experiment=experiment.name)
    if lost:
        reason = f"The code's download failed: {one_line('; '.join(lost), 600)}."
    else:
        reason = f"The code needs the network for something other than a web download. {before.message}"
    blocks = routing.blocks(
        experiment.tasks, reason, "Get the file another way, put it where the code saves it, and start a new run."
    )
    return Executed(execution=run, summary=reason, blocks=blocks, result="stopped")


def checked(folder: Path) -> tuple[dict[str, Download], list[str]]:
    """What the proxy fetched, and what it could not. The code could reach its listing, so each body is hashed again."""
    file = folder / "downloads.json"
    fetched, lost = {}, []
    try:
        listing = json.loads(file.read_text()) if file.is_file() and not file.is_symlink() else {}
        for url, entry in listing.items():
            if "error" in entry:
                lost.append(f"{url} ({entry['error']})")
                continue
            fetched[url] = Download.model_validate(entry)
            body = folder / fetched[url].sha256
            if body.is_symlink() or not body.is_file() or file_digest(body) != body.name:
                raise ValueError
    except (ValueError, TypeError, AttributeError, RecursionError, PermissionError):
        return {}, ["the code tampered with the record of what it fetched"]
    return fetched, lost

"""Tests that an artifact's `verify.sh` passes from a clean shell. The execution that shows it is the `proof`."""

from bots.execution import installer
from bots.execution.executor import METRICS, execute, launched_files
from relay.bot import Turn, sandbox_of
from relay.records import Execution
from relay.runtime import telemetry
from relay.runtime.machine.scratch import scratch
from relay.runtime.sandbox import Mount
from relay.text import duration
from relay.trees import Tree
from relay.workflow import WHOLE_PROOF_SECONDS


def prove(turn: Turn, artifact: Tree, times: dict[str, float]) -> tuple[Execution, str]:
    """The execution that proves it, and a sentence on that. `times` has the seconds of each experiment that can run.

    `verify.sh` starts execution 0, in a shell as clean as a scored execution's. So a scored execution of the very files
    that ship stands for that part, and the rest of `verify.sh` is run on its output. If that fails, all of it is run.
    """
    names, files, scored = sorted(times, key=times.__getitem__), launched_files(artifact), turn.state.scored()
    run = next((run for name in names for run in scored[name] if run.launched_files == files), None)
    if run and passes_with_output(turn, artifact, run):
        return run, f"From a clean shell, `verify.sh {run.experiment}` passed on the first scored execution's output."
    name, seconds = names[0], times[names[0]]
    limit = 3 * seconds + WHOLE_PROOF_SECONDS if seconds <= WHOLE_PROOF_SECONDS else turn.settings.smoke_seconds
    proof = execute(turn, artifact, turn.state.experiments[name], "proof", 0, limit)
    how = "failed after" if proof.exit_code else "passed in"
    how = "was still running, and was stopped after" if proof.ending == "timeout" else how
    return proof, f"From a clean shell, `verify.sh {name}` {how} {duration(proof.seconds)}."


def passes_with_output(turn: Turn, artifact: Tree, run: Execution) -> bool:
    """Whether `verify.sh` checks the files, sets up, and accepts what the launcher wrote in that execution."""
    sandbox, evidence = sandbox_of(turn), turn.tree(run.evidence)
    if METRICS not in evidence:
        return False
    env = installer.installed(turn, installer.setup_for(artifact, run.experiment))
    with scratch(turn.settings.cache) as folder:
        evidence.only([METRICS]).under(f"{run.experiment}/{run.folder}").write_to(folder / "output")
        places = {"ENV_ROOT": env, "OWN_ENV_ROOT": env, "OUTPUT_ROOT": Mount(folder / "output", "/relay/output")}
        places["DOWNLOAD_ROOT"] = installer.downloads(turn, artifact)
        if data := installer.data(turn):
            places["DATA_ROOT"] = data
        argv = ["verify.sh", "--no-run", run.experiment]
        with telemetry.span("verify artifact", {"relay.experiment": run.experiment, "relay.sandbox": sandbox.name}):
            return installer.run_setup(turn, artifact, argv, places, network=False).ok

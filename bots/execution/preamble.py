"""The lines with which a launcher applies its settings, before the command."""

import posixpath
import re
from collections.abc import Iterator
from shlex import quote

from relay.records import Experiment

ONE_PROCESS = (
    "export RANK=0 LOCAL_RANK=0 WORLD_SIZE=1 LOCAL_WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500",
    "export GLOO_SOCKET_IFNAME=lo",  # or it looks for the sandbox's host name, which has no address
    'torchrun() { while [[ $# -gt 0 && $1 != *.py && $1 != -m ]]; do shift; done; python "$@"; }',
    """rank() { [[ -f $1 ]] && sed -nE "s/.*add_argument\\(.(--local[-_]rank).*/\\1=0/p" "$1" | head -1; }""",
    'python() { if [[ "$1 $2" == "-m torch.distributed."* ]]; then shift 2; torchrun "$@";'
    ' else command python "$1" $(rank "$1") "${@:2}"; fi; }',
    'python3() { python "$@"; }; export -f rank torchrun python python3',
)
"""What PyTorch's launchers would give the first process."""


def preamble(experiment: Experiment) -> Iterator[str]:
    if re.search(r"\bnotebook\b", experiment.command):
        yield 'notebook() { "$HOST_PYTHON" -I "$SUPPORT/notebook.py" "$@"; }'
    for setting in experiment.settings:
        name, value = quote(setting.name), quote(setting.value)
        parent = f"mkdir -p -- {quote(posixpath.dirname(setting.name))} && " if "/" in setting.name else ""
        match setting.kind:
            case "folder":
                yield f"mkdir -p -- {name}"
            case "import-path":
                yield f'export PYTHONPATH="$SRC"/{name}"${{PYTHONPATH:+:$PYTHONPATH}}"'
            case "variable":
                yield f"export {name}={value}"
            case "link":
                yield f'{parent}ln -s -- "$SRC"/{value} {name}'
            case "data":
                yield f'{parent}ln -s -- "$DATA_ROOT"/{value} {name}'
            case "executable":
                yield f"chmod +x -- {name}"
            case "edit":
                yield f'"$HOST_PYTHON" -I "$SUPPORT/edit.py" {name} {quote(setting.was)} {value}'
            case "scheduler":
                yield f'export SLURM_SUBMIT_DIR="$SRC"/{name} PBS_O_WORKDIR="$SRC"/{name} SLURM_JOB_ID=0 PBS_JOBID=0'
                yield 'srun() { while [[ $1 == -* || $1 =~ ^[0-9]+$ ]]; do shift; done; "$@"; }; module() { :; }'
                yield "export -f srun module"
            case "one-process":
                yield from ONE_PROCESS
            case "git":
                yield 'git init -q --separate-git-dir="$(mktemp -d)" .'
                yield "git -c user.name=nobody -c user.email= commit -q --allow-empty -m Copy && git tag v0.0"
            case "attach":
                yield f'export R_ATTACH="${{R_ATTACH:-}} "{name}'
            case "session":
                yield f'export R_SESSION="$SRC"/{name}":${{R_SESSION:-}}"'
            case "skip":
                yield f"install -D /dev/null ../skipped/{name} && PATH=$SRC/../skipped:$PATH"
    if experiment.workdir != ".":
        yield f"cd -- {quote(experiment.workdir)}"

"""The lines with which a launcher applies its settings, before the command."""

import posixpath
import re
from collections.abc import Iterator
from shlex import quote

from relay.records import Experiment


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
            case "skip":
                yield f"install -D /dev/null ../skipped/{name} && PATH=$SRC/../skipped:$PATH"
    if experiment.workdir != ".":
        yield f"cd -- {quote(experiment.workdir)}"

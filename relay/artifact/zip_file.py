"""Opens an artifact that comes as a zip."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from relay.artifact.layout import ATTESTATION, LOG
from relay.errors import BadInput, Corrupt
from relay.inputs.archive import unpack
from relay.inputs.limits import Allowance
from relay.runtime.machine.folders import remove
from relay.settings import load

METADATA = ".zenodo.json"
"""It stands beside a deposit's top folder, since it is no part of what was signed."""


def is_artifact(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("relay.json", LOG, ATTESTATION))


@contextmanager
def opened(artifact: Path) -> Iterator[Path]:
    """The artifact's folder. A zip, with or without a top folder, is unpacked into a temporary one."""
    if not artifact.is_file():
        yield artifact
        return
    with tempfile.TemporaryDirectory(prefix="relay-") as work:
        root = Path(work).resolve() / "artifact"
        unpack(artifact, root, Allowance(load(), "artifact"), exact_names=True)
        remove(root / "__MACOSX")
        tops = [path for path in sorted(root.iterdir()) if not path.is_symlink() and is_artifact(path)]
        if is_artifact(root):
            yield root
        elif len(tops) != 1:
            how = f"{len(tops)} artifacts" if tops else "no artifact: it has no relay.json"
            raise BadInput(f"{artifact} holds {how}. Give a zip of one folder that `relay run` wrote.")
        elif others := sorted({path.name for path in root.iterdir()} - {tops[0].name, METADATA}):
            raise Corrupt(f"{others[0]} was added beside the artifact's folder, and is not signed.")
        else:
            yield tops[0]

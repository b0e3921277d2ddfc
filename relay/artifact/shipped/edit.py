"""Sets a value in the working copy, as the authors say to do by hand: edit.py FILE OLD NEW."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path


def edit(file: Path, old: str, new: str) -> None:
    """Replaces the first OLD that begins a line or a field. The file keeps its times, so it is no output."""
    status = file.stat()
    if file.suffix == ".ipynb":
        old, new = (json.dumps(text, ensure_ascii=False)[1:-1] for text in (old, new))
    start = rb'((?:^|[{,])[ \t]*"?[ \t]*|\\n)'
    content, found = re.subn(
        start + re.escape(old.encode()) + rb"(?![\w.])",
        lambda match: match[1] + new.encode(),
        file.read_bytes(),
        count=1,
        flags=re.MULTILINE,
    )
    if not found:
        sys.exit(f"{file} has no `{old}` to change.")
    file.write_bytes(content)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


if __name__ == "__main__":
    edit(Path(sys.argv[1]), *sys.argv[2:])

"""Makes src/ from your own copy of the repository and the patches that this artifact holds in its place."""

from __future__ import annotations

import hashlib
import io
import json
import re
import shutil
import sys
from pathlib import Path

ARTIFACT = Path(__file__).resolve().parents[1]
NO_NEWLINE = b"\n\\ No newline at end of file\n"


def patched(original: bytes, patch: bytes) -> bytes:
    old, new, done = io.BytesIO(original).readlines(), [], 0
    for header, body in re.findall(rb"(?m)^@@ -(\d+)\S* \S+ @@\n((?:[-+ \\].*\n)*)", patch):
        new += old[done : max(int(header) - 1, 0)]
        done = max(int(header) - 1, 0)
        for sign, line, cut in re.findall(rb"([-+ ])(.*)\n(\\.*\n)?", body):
            new += [line if cut else line + b"\n"] * (sign != b"-")
            done += sign != b"+"
    return b"".join(new + old[done:])


def main(original: str) -> None:
    if (ARTIFACT / "src").exists():
        sys.exit("src/ exists already.")
    partial = ARTIFACT / ".work/src"
    shutil.rmtree(partial, ignore_errors=True)
    for name, entry in json.loads((ARTIFACT / "setup/source.json").read_text("utf-8")).items():
        given, target, patch = Path(original, name), partial / name, ARTIFACT / "patches" / f"{name}.patch"
        (target if entry["kind"] == "folder" else target.parent).mkdir(parents=True, exist_ok=True)
        if entry["kind"] == "link":
            target.symlink_to(entry["target"])
        elif entry["kind"] != "folder":
            content = given.read_bytes() if given.is_file() else b""
            target.write_bytes(patched(content, patch.read_bytes()) if patch.exists() else content)
            target.chmod(0o755 if entry["kind"] == "program" else 0o644)
            if hashlib.sha256(target.read_bytes()).hexdigest() != entry["sha256"]:
                sys.exit(f"{given} is missing, or is not the version that this artifact was made from.")
    partial.rename(ARTIFACT / "src")
    print("src/ is ready. Next: bash verify.sh")


if __name__ == "__main__":
    main(sys.argv[1])

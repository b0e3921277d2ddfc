"""Unified diffs that are exact to the byte."""

import difflib
import io
import os

from relay.shipped.source import NO_NEWLINE


def patch(path: str, old: bytes, new: bytes) -> bytes:
    before, after = (io.BytesIO(content).readlines() for content in (old, new))
    a, b = (os.fsencode(f"{side}/{path}") for side in "ab")
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, a, b, n=1)
    return b"".join(line if line.endswith(b"\n") else line + NO_NEWLINE for line in lines)

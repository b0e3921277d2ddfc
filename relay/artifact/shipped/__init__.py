"""Helpers that an artifact carries. They need only Python's standard library."""

import os
import shutil
import sys

STREAMS = ("stdout.log", "stderr.log")
UNTOUCHED = 946684800
"""The time that every file of a working copy is given, so that any write shows."""

# A launcher starts `python3`, which is 3.6 on RHEL 8. Any Python 3 can read this file, and hands over to a newer one.
if sys.version_info < (3, 10):
    for newer in filter(shutil.which, ("python3.%d" % minor for minor in range(10, 21))):
        os.execvp(newer, [newer, "-BS", "-m", __name__ + ".launch"] + sys.argv[1:])
    sys.exit("python: 3.10 or later is not on PATH. Install or load one, or use the Dockerfile.")

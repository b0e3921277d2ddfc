import os
import subprocess
import sys

from helpers import ROOT, contents


def test_the_published_schemas_are_those_of_the_models(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "relay.operations.schemas", tmp_path],
        env=os.environ | {"DESCRIBE_RECORDS": "1"},
        check=True,
    )
    assert contents(tmp_path) == contents(ROOT / "schemas"), "run `make schemas`"

"""The repairer's tables agree with the kinds of failure that the runner can name."""

import pytest

from bots.languages import LANGUAGES
from bots.repairer import REPAIRS_BY_STEP
from bots.runner.diagnosis import known_failures


@pytest.mark.parametrize("step", REPAIRS_BY_STEP)
def test_a_failure_of_each_listed_kind_reaches_its_repair(step):
    entries = [entry for language in LANGUAGES for entry in known_failures(language)]
    arriving = {entry["kind"] for entry in entries if f"repairer/{step}" in entry.get("owners", ())}
    unreached = {
        (repair.__name__, kind) for repair, kinds in REPAIRS_BY_STEP[step].items() for kind in set(kinds) - arriving
    }
    assert not unreached, f'bots/runner/failures.toml needs an entry of that kind with "repairer/{step}" as an owner'

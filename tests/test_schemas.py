from helpers import ROOT

from relay.schemas import generate


def test_the_schemas_are_those_of_the_models():
    folder = ROOT / "schemas"
    stored = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.json")}
    assert stored == generate(), "run `make schemas`"

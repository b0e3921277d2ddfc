from relay.blobs import Blobs
from relay.state import State


def report_page(state: State, blobs: Blobs) -> str:
    return ""

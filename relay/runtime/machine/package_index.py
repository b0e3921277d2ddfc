"""The package index, and whether it says when each file was uploaded. Without that, no package exists at any date."""

import os

from relay.errors import Unavailable

PACKAGE = "wheel"
OPTIONS = ["--no-deps", "--only-binary=:all:", "--exclude-newer=2100-01-01"]
"""For uv, to resolve the package with a date that excludes nothing, and without running anyone's code."""


def for_uv() -> dict[str, str]:
    """The variable that points uv at pip's index, unless it has one of its own."""
    index = os.environ.get("PIP_INDEX_URL")
    return {"UV_DEFAULT_INDEX": index} if index and "UV_DEFAULT_INDEX" not in os.environ else {}


def check_upload_times(said: str) -> None:
    """Raises `Unavailable` if `said`, uv's error from resolving `PACKAGE`, shows that the index has no times."""
    if "exclude-newer" in said:
        raise Unavailable(
            "The package index does not say when its files were uploaded, so no package can be chosen by date. "
            "Set PIP_INDEX_URL or UV_DEFAULT_INDEX to one that gives `upload-time` (PEP 700), as PyPI does. "
            "If this stopped a run, continue it with `relay resume`."
        )

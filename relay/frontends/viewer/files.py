"""What a page shows of a folder or a file."""

from typing import NamedTuple

from fastapi import HTTPException
from fastapi.responses import StreamingResponse

from relay.artifact.html.excerpts import Excerpt, excerpt
from relay.records import Place
from relay.trees import Tree

LINES, AROUND = 300, 40


class FileWindow(NamedTuple):
    path: str
    line: int | None
    first: int
    text: Excerpt
    size: int = LINES


def window(tree: Tree, path: str, line: int | None, start: int | None, place: Place | None = None) -> FileWindow:
    first = start or max((line or 1) - AROUND, 1)
    return FileWindow(path, line, first, excerpt(tree, path, first, LINES, place))


def tail(tree: Tree, path: str) -> FileWindow:
    return window(tree, path, None, max(excerpt(tree, path, 1, 0).total - AROUND + 1, 1))


def names_in(tree: Tree, folder: str) -> list[str]:
    """The names in a folder. Folders come first, each with a slash."""
    entries = (tree.inside(folder) if folder else tree).entries
    paths = (path + "/" * (entry.kind == "folder") for path, entry in entries.items())
    return sorted({"".join(path.partition("/")[:2]) for path in paths}, key=lambda name: (name[-1] != "/", name))


def raw_response(tree: Tree, path: str) -> StreamingResponse:
    """Send a file as plain text or bytes, whatever it is, so that a browser runs none of it."""
    if path not in tree or tree.entries[path].kind == "folder":
        raise HTTPException(404, "There is no such file.")
    is_binary = excerpt(tree, path, 1, 0).is_binary  # which also checks its hash before any of it is sent
    return StreamingResponse(tree.chunks(path), media_type="application/octet-stream" if is_binary else "text/plain")

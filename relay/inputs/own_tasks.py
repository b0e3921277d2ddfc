"""The tasks file that a source brings with it. Its authors wrote it, so it may only make the check stricter."""

import os
import posixpath
import re

from relay.errors import BadInput
from relay.inputs.tasks import parse_tasks
from relay.records import Published
from relay.trees import Tree
from relay.verdict import FLOOR

NAME = "tasks.toml"
LARGEST = 20 << 20


def read(source: Tree, limit: int) -> bytes | None:
    """The content of the source's `tasks.toml`. None if there is no such file, or it is for a task runner."""
    is_link = NAME in source and source.entries[NAME].kind == "link"
    path = posixpath.normpath(os.fsdecode(source.read(NAME))) if is_link else NAME
    if path not in source.files or source.entries[path].size > LARGEST:
        return None
    if not re.search(r"(?im)^\s*\[\[\s*task\s*\]\]|\b(metric|published)\W?\s*=", source.text(path)):
        return None
    try:
        parse_tasks(content := source.read(path), NAME, limit)
    except BadInput as error:
        raise BadInput(f"{error} That file is at the source's root. To ignore it, give --tasks or --paper.") from None
    return content


def widens(value: Published, given: str | None) -> bool:
    """Whether the value's own tolerance could pass a mean that fails under the one `given` to the run."""
    if value.tolerance in (None, given):
        return False
    if given == "exact":
        return True
    floor = float(given[:-1]) / 100 if given else FLOOR
    if value.tolerance == "exact":
        return value.step / 2 > 0.05 * abs(value.value)  # the usual rule takes a rounded mean only within 5%
    is_count = value.whole and not given  # which is held to its digits, unless it has a tolerance
    return is_count or float(str(value.tolerance)[:-1]) / 100 > floor

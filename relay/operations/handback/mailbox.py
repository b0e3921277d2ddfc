"""Carries an agent's `relay try` to the process that started the agent, as files in the agent's folder."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

from relay.errors import BadInput, RelayError, Stopped, Unavailable
from relay.runtime.machine.scratch import locked

FOLDER = ".work/tries"
IN_AGENT = "RELAY_AGENT_OF"
"""Set for an agent, to its run. `relay` then does nothing but try, so that the agent approves nothing by mistake."""
SILENCE = 60
"""Agents end a command that prints nothing for long."""


class Tried(NamedTuple):
    text: str
    ok: bool


def is_served(folder: Path) -> bool:
    """Whether a live process holds the mailbox."""
    try:
        with locked(folder / FOLDER / "lock", shared=True, wait=False) if (folder / FOLDER).is_dir() else nullcontext():
            return False
    except Stopped:
        return True


def ask(folder: Path, experiment: str | None, seconds: float) -> Tried:
    request, said = folder / FOLDER / str(time.time_ns()), time.monotonic()
    request.write_text(json.dumps([experiment, seconds]))
    request.rename(request.with_suffix(".ask"))
    while not (answer := request.with_suffix(".answer")).exists():
        if not is_served(folder):
            raise Unavailable("The agent's time is over, so this `relay try` has no result.")
        if time.monotonic() - said > SILENCE:
            print("`relay try` is still running.", file=sys.stderr, flush=True)
            said = time.monotonic()
        time.sleep(0.1)
    return Tried(*json.loads(answer.read_bytes()))


@contextmanager
def serving(folder: Path, try_out: Callable[[str | None, float, Event], Tried]) -> Iterator[None]:
    box, ended = folder / FOLDER, Event()
    if box.resolve() != box:  # an imported run's files may hold one
        raise BadInput(f"The run's files hold a link at {FOLDER}, so no agent is started on them.")
    box.mkdir(parents=True, exist_ok=True)

    def tried_for(request: Path) -> Tried:
        """An agent that gave up waiting sends another request, which must not wait for this one."""
        experiment, seconds = json.loads(request.read_bytes())
        work = pool.submit(try_out, experiment and str(experiment), max(float(seconds), 1), stop := Event())
        while not wait([work], 0.1).done:
            if ended.is_set() or any(each > request for each in box.glob("*.ask")):
                stop.set()
        return work.result()

    def answer(request: Path) -> None:
        try:
            tried = tried_for(request)
        except Stopped:
            tried = Tried("relay: This `relay try` was stopped, since a later one was started.", False)
        except (RelayError, OSError, ValueError, TypeError) as error:
            tried = Tried(f"relay: {error}", False)
        request.unlink()
        with request.open("x") as file:  # made anew, so that it is no link of the agent's
            json.dump(tried, file)
        request.rename(request.with_suffix(".answer"))

    def serve() -> None:
        while not ended.wait(0.1):
            for request in sorted(box.glob("*.ask")) if box.resolve() == box else ():
                with suppress(OSError):
                    answer(request) if request.is_file() else request.unlink()

    with locked(box / "lock"), ThreadPoolExecutor(2) as pool:
        server = pool.submit(serve)
        try:
            yield
        finally:
            ended.set()
        server.result()

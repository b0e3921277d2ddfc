"""Searches text with someone's regular expression, which may backtrack for years, in a bounded time.

Only a signal stops Python's matcher, and only the main thread gets signals. So any other thread has the search made by
a process of its own, which also leaves the other threads free to hear Ctrl-C.
"""

from __future__ import annotations

import marshal
import re
import signal
import subprocess
import sys
import threading
import weakref
from typing import Iterator, List, NamedTuple, Tuple

SECONDS, SECONDS_A_MB = 5.0, 2.0
"""Of the processor's time, so that a busy machine gives the same result."""


class TooSlow(Exception):
    """Holds the seconds that were allowed."""


class Query(NamedTuple):
    pattern: str
    after: str | None
    opening: str | None
    """The words that the line opens with, if `pattern` is only what follows them."""
    text: str
    stop: int
    """Matches that begin here or later are left for the next query."""
    start: int
    waiting: list[int]
    """Where matches of `after` have ended, whose own match is still to be found."""


Answer = Tuple[List[Tuple[int, int]], int, List[int]]
"""The spans, and the next query's `start` and `waiting`."""


def spans(query: Query, patience: float = 1) -> Answer:
    """Where the last group of each match is; with `after`, of the first match after each match of that."""
    seconds = patience * (SECONDS + SECONDS_A_MB * len(query.text) / 10**6)
    if (known := (*query[:3], len(query.text), hash(query.text), seconds)) not in too_slow:
        is_main = threading.current_thread() is threading.main_thread()
        found = in_time(query, seconds) if is_main else Searcher.of_thread().ask(query, seconds)
        if found is not None:
            return found
        too_slow.add(known)
    raise TooSlow(seconds)


def in_time(query: Query, seconds: float) -> Answer | None:
    def give_up(*_: object) -> None:
        raise TooSlow

    before = signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        return search(query)
    except TooSlow:
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def search(query: Query) -> Answer:
    found, start, waiting = [], query.start, list(query.waiting)
    for _, match in owned(query._replace(pattern=query.after, opening=None) if query.after else query, start):
        start = match.end()
        if query.after:
            waiting.append(start)
        else:
            found.append(match.span(match.re.groups))
    begin = -1
    for index, end in enumerate(waiting):
        if begin < end:
            begin, match = next(owned(query, end), (-1, None))  # type: ignore[assignment]
        if begin < 0:
            return found, max(start, query.stop), [max(each, query.stop) for each in waiting[index:]]
        found.append(match.span(match.re.groups))
    return found, max(start, query.stop), []


def owned(query: Query, start: int) -> Iterator[tuple[int, re.Match[str]]]:
    """The matches from `start` to the query's stop, each with where it begins."""
    wanted, text = re.compile(query.pattern, re.MULTILINE), query.text
    if not query.opening:
        for match in wanted.finditer(text, start):
            if match.start() >= query.stop:
                return
            yield match.start(), match
        return
    opening, at = re.compile(query.opening), start
    while words := opening.search(text, at):
        begin, at = words.start(), words.start() + 1
        while begin and text[begin - 1] == " ":
            begin -= 1
        if begin >= query.stop:
            return
        if begin >= start and (not begin or text[begin - 1] == "\n") and (rest := wanted.match(text, words.end())):
            yield begin, rest
            at = start = rest.end()


class Searcher:
    """A process that runs this file. It ends with the thread that it serves."""

    def __init__(self) -> None:
        argv, pipe = [sys.executable, "-ISB", "-Wignore", __file__], subprocess.PIPE
        self.process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        )
        weakref.finalize(self, end, self.process)

    @classmethod
    def of_thread(cls) -> Searcher:
        known: Searcher | None = getattr(own, "searcher", None)
        own.searcher = found = known if known and known.process.poll() is None else cls()
        return found

    def ask(self, query: Query, seconds: float) -> Answer | None:
        assert self.process.stdin and self.process.stdout
        marshal.dump(marshal.dumps((tuple(query), seconds)), self.process.stdin)
        self.process.stdin.flush()
        found: Answer | None = marshal.loads(marshal.load(self.process.stdout))
        return found


def end(process: subprocess.Popen[bytes]) -> None:
    """Its pipes are not closed here: as the interpreter exits, a thread may still hold them."""
    process.kill()
    process.wait()


own = threading.local()
too_slow: set[tuple[object, ...]] = set()

if __name__ == "__main__":
    while True:  # until the input ends
        asked, allowed = marshal.loads(marshal.load(sys.stdin.buffer))
        marshal.dump(marshal.dumps(in_time(Query(*asked), allowed)), sys.stdout.buffer)
        sys.stdout.buffer.flush()

"""`relay`, killed outright just after it stores an event: before any baton is passed or acknowledged."""

import os
import signal

from relay.frontends.cli import main
from relay.store.embedded import EmbeddedStore
from relay.store.jetstream import JetStreamStore


def crashing(append):
    def append_and_die(store, run, seq, raw):
        append(store, run, seq, raw)
        # Taking over the turn that the last crash left is the one event to survive, or nothing would advance.
        if b'"replaces":"' not in raw and os.environ.get("CRASH_AFTER", "").encode() in raw:
            os.kill(os.getpid(), signal.SIGKILL)

    return append_and_die


for kind in (EmbeddedStore, JetStreamStore):
    kind.append = crashing(kind.append)
main()

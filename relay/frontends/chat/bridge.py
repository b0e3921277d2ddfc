"""Connects a chat platform to runs: it answers messages, and posts each run's progress in its thread.

All that it must remember is in the event logs and the chat's history, so it can be killed at any moment.
"""

import io
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, Queue

from relay import events as ev
from relay.artifact.writer import write_zip
from relay.chain import sha256
from relay.client import Client
from relay.errors import BadInput, Corrupt, RelayError
from relay.frontends.chat import messages
from relay.frontends.chat.platform import LONGEST, ChatSettings, Message, Platform, Unsent, log
from relay.frontends.chat.run_requests import TASKS, parse_order
from relay.inputs.papers.loader import check_size, download
from relay.operations.handback.replies import answer
from relay.records import Options, Thread
from relay.runtime.machine.scratch import scratch
from relay.state import State
from relay.trees import Tree

EDIT_SECONDS, TICK = 3, 0.3
FIRST_PAUSE, LONGEST_PAUSE = 5, 600
"""Seconds for which a thread is left alone after a failure in it."""
COMMAND = re.compile(r"(?is)(status|why|answer|take|cancel|help)\b[\s:?!.]*(.*)")
BARE_ANSWER = re.compile(r"(?i)\d{1,3}|skip")


class Bridge:
    def __init__(
        self, client: Client, platform: Platform, settings: ChatSettings, options: Options, jobs: int = 1
    ) -> None:
        self.client, self.platform, self.settings, self.options = client, platform, settings, options
        self.stop, self.hosts = threading.Event(), ThreadPoolExecutor(jobs)
        # Only caches.
        self.told: dict[str, int] = {}
        self.runs: dict[Thread, str] = {}
        self.statuses: dict[Thread, tuple[str, float]] = {}
        self.hosted: dict[str, Future[None]] = {}
        self.paused: dict[tuple[Thread, str], tuple[float, float]] = {}
        """For a thread and a kind of work in it: until when, and for how long."""

    def serve(self) -> None:
        inbox: Queue[Message | Exception | None] = Queue()
        threading.Thread(target=self.listen, args=(inbox,), daemon=True).start()
        # Nothing is posted until the platform's history has shown what was posted before.
        waiting = []
        while (item := inbox.get()) is not None:
            if isinstance(item, Exception):
                raise item
            waiting.append(item)
        try:
            while not self.stop.is_set():
                try:
                    self.catch_up()
                except RelayError as error:  # the store
                    log.warning("%s", error)
                    self.stop.wait(FIRST_PAUSE)
                    continue
                waiting = self.answer_each(waiting)
                with suppress(Empty):
                    if isinstance(item := inbox.get(timeout=TICK), Exception):
                        raise item
                    waiting += filter(None, [item])
        finally:
            self.stop.set()
            self.hosts.shutdown(cancel_futures=True)
            self.platform.close()

    def attempt(self, thread: Thread, kind: str, work: Callable[[], bool]) -> bool:
        """Do the work unless its thread is paused, and say if it is done. A failure pauses only this thread."""
        until, pause = self.paused.get((thread, kind), (0, FIRST_PAUSE / 2))
        if time.monotonic() < until:
            return False
        try:
            done = work()
        except (Unsent, RelayError) as error:
            pause = LONGEST_PAUSE if isinstance(error, Unsent) and error.permanent else min(2 * pause, LONGEST_PAUSE)
            self.paused[thread, kind] = time.monotonic() + pause, pause
            log.warning("A thread in %s is tried again in %d s. %s", thread.room, pause, error)
            return False
        self.paused.pop((thread, kind), None)
        return done

    def answer_each(self, messages: list[Message]) -> list[Message]:
        """Answer the messages, and return those that must wait. Within a thread they keep their order."""
        waiting, held = [], set()
        for each in messages:
            if each.thread in held or not self.attempt(each.thread, "answer", partial(self.answer, each)):
                waiting.append(each)
                held.add(each.thread)
        return waiting

    def answer(self, message: Message) -> bool:
        try:
            self.handle(message)
        except (Unsent, Corrupt) as error:
            if isinstance(error, Unsent) and not error.permanent:
                raise
            log.warning("A message in %s gets no answer. %s", message.thread.room, error)
        return True

    def listen(self, inbox: "Queue[Message | Exception | None]") -> None:
        try:
            for message in self.platform.messages():
                inbox.put(message)
        except Exception as error:
            inbox.put(error)

    def catch_up(self) -> None:
        for run, length in self.client.store.runs().items():
            if self.told.get(run) == length:
                continue
            try:
                state = self.client.journal.state(run)
            except RelayError as error:  # one damaged run must not silence the others
                log.warning("%s", error)
                self.told[run] = length
                continue
            ours = [thread for thread, _ in state.threads.values() if thread.platform == self.platform.name]
            self.runs |= dict.fromkeys(ours, run)
            if ours and state.status == "running" and not self.client.settings.nats_url:
                self.host(run)
            served = [thread for thread in ours if thread.room in self.settings.rooms]
            if all([self.attempt(each, "tell", partial(self.tell, state, each)) for each in served]):  # noqa: C419
                self.told[run] = state.seq

    def host(self, run: str) -> None:
        def see_through() -> None:
            try:
                for _ in self.client.follow(run):
                    if self.stop.is_set():
                        return
            except RelayError as error:
                log.warning("%s", error)
                self.stop.wait(30)
            self.told.pop(run, None)

        if run not in self.hosted or self.hosted[run].done():
            self.hosted[run] = self.hosts.submit(see_through)

    def say(self, run: str | None, thread: Thread, key: str, text: str, file: bytes | None = None) -> str:
        """Post once for each key. The log has what was posted, and the chat's history what a crash kept from it."""
        known = self.client.journal.state(run).threads.get(thread.root, (None, {}))[1] if run else {}
        if key in known:
            return known[key]
        unique = unique_key(thread, key)
        message = self.platform.posted.get(unique) or (
            self.platform.upload(thread, unique, text, file)
            if file
            else self.platform.post(thread, unique, text[:LONGEST])
        )
        self.platform.posted[unique] = message
        if run:
            self.client.journal.append(run, "chat", ev.ChatPosted(thread=thread, key=key, message=message))
        return message

    def tell(self, state: State, thread: Thread) -> bool:
        """Post what is new in the run, and say whether the thread is up to date."""
        run, text, posted = state.run, messages.status(state), state.threads[thread.root][1]
        end = f"end-{state.sealed_at}" if state.seal else f"end-{state.status}"
        if not state.open and f"{end}-done" in posted:
            return True
        message = self.say(run, thread, "status", text)
        shown, when = self.statuses.setdefault(thread, ("" if "status" in posted else text, 0.0))
        if shown != text and (state.status != "running" or time.monotonic() > when + EDIT_SECONDS):
            try:
                self.platform.edit(thread, message, text)
            except Unsent as error:
                if not error.permanent:  # someone may have deleted it, and the rest is still worth telling
                    raise
            self.statuses[thread] = text, time.monotonic()
        events = [link.event for link in self.client.journal.links(run)] if thread == state.request.thread else []
        for key, line in [*messages.milestones(events), *messages.questions(state)]:
            self.say(run, thread, key, line)
        if not state.open:
            self.say(
                run, thread, end if state.seal else f"{end}-done", messages.ending(state, self.settings.viewer_url)
            )
            if state.seal:
                self.send_artifact(state, thread, f"{end}-done")
        return self.statuses[thread][0] == text

    def send_artifact(self, state: State, thread: Thread, key: str) -> None:
        tree = Tree.load(self.client.store.blobs, state.seal.tree if state.seal else None)
        fetch = f"On the machine that has the run, get it with: relay replay {state.run} --out DIR"
        if sum(entry.size for entry in tree.entries.values()) > self.settings.upload_bytes:
            self.say(state.run, thread, key, f"The artifact is too large to attach. {fetch}")
            return
        write_zip(self.client.journal, state, file := io.BytesIO())
        try:
            self.say(state.run, thread, key, f"artifact-{state.run}.zip", file.getvalue())
        except Unsent as error:
            if not error.permanent:
                raise
            self.say(state.run, thread, key, f"The artifact cannot be attached ({error}). {fetch}")

    def handle(self, message: Message) -> None:
        thread, text, key = message.thread, message.text.strip(), f"re-{message.id}"
        if message.encrypted and thread.room in self.settings.rooms and message.author in self.settings.users:
            once = unique_key(thread.model_copy(update={"root": ""}), f"encrypted-{message.author}")
            if once not in self.platform.posted:
                self.platform.posted[once] = self.platform.post(thread, once, messages.ENCRYPTED)
        run = self.runs.get(thread)
        wanted = message.mentions_us or (run and (COMMAND.match(text) or BARE_ANSWER.fullmatch(text)))
        if not wanted or thread.room not in self.settings.rooms or unique_key(thread, key) in self.platform.posted:
            return
        self.paused.pop((thread, "tell"), None)  # whatever closed the thread may be over
        try:
            if message.author not in self.settings.users:
                reply = "You are not among the people who may use me here." if message.mentions_us else None
            elif run:
                reply = self.obey(self.client.journal.state(run), message)
            else:
                reply = self.begin(message)
        except BadInput as error:
            reply = str(error)
        if reply:
            self.say(run, thread, key, reply)

    def begin(self, message: Message) -> str | None:
        """Start or follow the run that a message asks for. Returns the reply, if any."""
        thread, text = message.thread, message.text.strip()
        if named := re.fullmatch(r"(?i)(?:\w+ )?`?([0-9a-f]{6,12})`?", text):
            state = self.client.journal.state(self.client.journal.find(named[1]))
            self.say(state.run, thread, "status", messages.status(state))
            self.runs[thread] = state.run
            return None
        if not text or COMMAND.match(text):
            return messages.HELP
        # The id comes from the message, so that one which is delivered twice starts one run.
        order, run = parse_order(text, self.settings.hosts, self.options), unique_key(thread, message.id)[:12]
        with scratch(self.client.settings.cache) as folder:
            paper, tasks = order.paper, None
            if order.tasks:
                (tasks := folder / f"tasks{Path(order.tasks).suffix}").write_bytes(
                    download(order.tasks, self.client.settings)
                )
            for attachment in message.attachments:
                check_size(attachment.size, self.client.settings)
                file = folder / "attached" / (re.sub(r"[^\w.-]", "_", attachment.name).lstrip(".")[-80:] or "paper")
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(attachment.fetch())
                paper, tasks = (paper, file) if file.suffix.lower() in TASKS else (str(file), tasks)
            if run not in self.client.store.runs():
                self.client.submit(
                    order.source, order.options, tasks=tasks, paper=paper, ref=order.ref, run=run, thread=thread
                )
        self.runs[thread] = run
        return None

    def obey(self, state: State, message: Message) -> str | None:
        """Carry out a command in a run's thread. Returns the reply, if any."""
        text = message.text.strip()
        done = f"re-{message.id}" in state.threads[message.thread.root][1]
        if (
            done
            or message.id == message.thread.root
            or (not message.mentions_us and BARE_ANSWER.fullmatch(text) and not state.unanswered)
        ):
            return None
        found = COMMAND.match(text)
        verb, rest = (found[1].lower(), found[2]) if found else ("answer" if state.unanswered else "help", text)
        if verb == "cancel" and (message.mentions_us or not rest):
            self.client.cancel(state.run)
            return "Cancelled."
        if verb == "answer":
            if state.request.options.sandbox == "none":
                raise BadInput("This run has no sandbox, so it takes no answers from chat. Use `relay answer`.")
            if not any(change.message == message.id for change in state.changes):
                name, reply = re.fullmatch(r"(?is)(?:(q\d+)\b[\s:]*)?(.*)", rest).groups()  # type: ignore[union-attr]
                change = answer(
                    state, name and name.lower(), reply, message.author, self.client.store.blobs, local=False
                )
                self.client.change(state.run, change.model_copy(update={"message": message.id}))
            return "Thank you. The run goes on."
        if verb == "why":
            return messages.why(state, rest.strip("`?"))
        # Without a mention, "take a look at this" is meant for a colleague.
        replies = {"status": messages.status(state), "take": messages.take(state)}
        return replies.get(verb, messages.HELP) if message.mentions_us or not rest else None


def unique_key(thread: Thread, key: str) -> str:
    return sha256(f"{thread.platform} {thread.room} {thread.root} {key}".encode())[:32]

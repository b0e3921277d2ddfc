"""One more subscriber to the log. It keeps nothing of its own, so it can be killed at any moment."""

import io
import logging
import re
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue
from threading import Event
from threading import Thread as Task

from relay import events as ev
from relay.artifact.writing import write_zip
from relay.baton.replies import answer
from relay.chain import sha256
from relay.chat import wording
from relay.chat.orders import TASKS, parse_order
from relay.chat.platform import LONGEST, ChatSettings, Message, Platform, Unsent
from relay.client import Client
from relay.errors import BadInput, RelayError
from relay.machine.scratch import scratch
from relay.papers.loading import check_size, download
from relay.records import Options, Thread
from relay.state import State
from relay.trees import Tree

EDIT_SECONDS, TICK = 3, 0.3
COMMAND = re.compile(r"(?is)(status|why|answer|take|cancel|help)\b[\s:?!.]*(.*)")
BARE_ANSWER = re.compile(r"(?i)\d{1,3}|skip")
log = logging.getLogger("relay")


class Bridge:
    def __init__(
        self, client: Client, platform: Platform, settings: ChatSettings, options: Options, jobs: int = 1
    ) -> None:
        self.client, self.platform, self.settings, self.options = client, platform, settings, options
        self.stop, self.hosts = Event(), ThreadPoolExecutor(jobs)
        # Only caches.
        self.told: dict[str, int] = {}
        self.runs: dict[Thread, str] = {}
        self.statuses: dict[Thread, tuple[str, float]] = {}
        self.hosted: dict[str, Future[None]] = {}

    def serve(self) -> None:
        inbox: Queue[Message | Exception | None] = Queue()
        Task(target=self.listen, args=(inbox,), daemon=True).start()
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
                    while waiting:
                        self.handle(waiting[0])
                        waiting.pop(0)
                except (Unsent, RelayError) as error:
                    log.warning("%s", error)
                    self.stop.wait(5)
                with suppress(Empty):
                    if isinstance(item := inbox.get(timeout=TICK), Exception):
                        raise item
                    waiting += filter(None, [item])
        finally:
            self.stop.set()
            self.hosts.shutdown(cancel_futures=True)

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
            if all([self.tell(state, thread) for thread in ours if thread.room in self.settings.rooms]):  # noqa: C419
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
        """Once for each key: the log knows what was said, and the platform's history what a crash kept from the log."""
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
        """Whether the thread is now up to date."""
        run, text, posted = state.run, wording.status(state), state.threads[thread.root][1]
        end = f"end-{state.sealed_at}" if state.seal else f"end-{state.status}"
        if not state.open and f"{end}-done" in posted:
            return True
        message = self.say(run, thread, "status", text)
        shown, when = self.statuses.setdefault(thread, ("" if "status" in posted else text, 0.0))
        if shown != text and (state.status != "running" or time.monotonic() > when + EDIT_SECONDS):
            self.platform.edit(thread, message, text)
            self.statuses[thread] = text, time.monotonic()
        story = [link.event for link in self.client.journal.links(run)] if thread == state.request.thread else []
        for key, line in [*wording.milestones(story), *wording.questions(state)]:
            self.say(run, thread, key, line)
        if not state.open:
            self.say(run, thread, end if state.seal else f"{end}-done", wording.ending(state, self.settings.viewer_url))
            if state.seal:
                self.send_artifact(state, thread, f"{end}-done")
        return self.statuses[thread][0] == text

    def send_artifact(self, state: State, thread: Thread, key: str) -> None:
        tree = Tree.load(self.client.store.blobs, state.seal.tree if state.seal else None)
        if sum(entry.size for entry in tree.entries.values()) > self.settings.upload_bytes:
            self.say(state.run, thread, key, f"The artifact is too large to attach: relay replay {state.run} --out DIR")
            return
        write_zip(self.client.journal, state, file := io.BytesIO())
        self.say(state.run, thread, key, f"artifact-{state.run}.zip", file.getvalue())

    def handle(self, message: Message) -> None:
        thread, text, key = message.thread, message.text.strip(), f"re-{message.id}"
        run = self.runs.get(thread)
        wanted = message.mentions_us or (run and (COMMAND.match(text) or BARE_ANSWER.fullmatch(text)))
        if not wanted or thread.room not in self.settings.rooms or unique_key(thread, key) in self.platform.posted:
            return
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
        thread, text = message.thread, message.text.strip()
        if named := re.fullmatch(r"(?i)(?:\w+ )?`?([0-9a-f]{6,12})`?", text):
            state = self.client.journal.state(self.client.journal.find(named[1]))
            self.say(state.run, thread, "status", wording.status(state))
            self.runs[thread] = state.run
            return None
        if not text or COMMAND.match(text):
            return wording.HELP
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
                raise BadInput("This run has no sandbox, so it takes no answers from chat.")
            if not any(change.message == message.id for change in state.changes):
                name, reply = re.fullmatch(r"(?is)(?:(q\d+)\b[\s:]*)?(.*)", rest).groups()  # type: ignore[union-attr]
                change = answer(
                    state, name and name.lower(), reply, message.author, self.client.store.blobs, local=False
                )
                self.client.change(state.run, change.model_copy(update={"message": message.id}))
            return "Thank you. The run goes on."
        if verb == "why":
            return wording.why(state, rest.strip("`?"))
        # Without a mention, "take a look at this" is meant for a colleague.
        replies = {"status": wording.status(state), "take": wording.take(state)}
        return replies.get(verb, wording.HELP) if message.mentions_us or not rest else None


def unique_key(thread: Thread, key: str) -> str:
    return sha256(f"{thread.platform} {thread.room} {thread.root} {key}".encode())[:32]

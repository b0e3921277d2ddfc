"""The store for many machines: NATS JetStream 2.9 or later."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from threading import Event

import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError

from relay.blobs import Blobs
from relay.chain import damaged, sha256
from relay.errors import Corrupt, RelayError
from relay.settings import Settings
from relay.store.base import Baton, Conflict
from relay.store.connection import NUMBER, TROUBLE, Connection, Listener, Stored
from relay.store.inbox import Inbox
from relay.store.objects import ObjectBlobs
from relay.store.streams import LOG, TURNS, ensure_streams, remember

HASH = "Relay-Sha256"


class JetStreamStore:
    def __init__(self, settings: Settings, anew: bool = False) -> None:
        self.settings, self.lease = settings, settings.lease_seconds
        self.connection = Connection(settings)
        self.call, self.send = self.connection.call, self.connection.send
        self.blobs: Blobs = ObjectBlobs(settings.cache / "blobs", self.connection)
        self.positions: Callable[[str], dict[int, int]] = lru_cache(4096)(lambda run: {0: 0})
        """For a run, each event's number to its position in the stream."""
        self.queues: dict[str, JetStreamContext.PullSubscription] = {}
        self.inbox, self.fetching, self.held = Inbox(), set[str](), set[str]()
        self.refusal: Exception | None = None
        self.hearers: dict[str, Callable[[str], None]] = {}
        self.announced: dict[str, bytes] = {}
        self.has_begun_a_run = False
        self.first: Stored | None = None
        try:
            self.streams = ensure_streams(self.connection, settings, anew)
        except RelayError:
            self.close()
            raise

    def append(self, run: str, seq: int, raw: bytes) -> None:
        known, digest = self.positions(run), sha256(raw)
        if seq - 1 not in known:
            self.call(self.messages(run, known, max(known), None))
        if seq - 1 not in known:
            raise Conflict
        # An event too large for a message travels as a blob, which the hash header names.
        body = raw if len(raw) < self.connection.client.max_payload - 1024 else b""
        if not body:
            self.blobs.put(raw)
        stored = self.call(self.connection.put(LOG, f"relay.run.{run}", known[seq - 1], seq, body, {HASH: digest}))
        known[seq] = stored if isinstance(stored, int) else stored.position
        if not isinstance(stored, int) and stored.header(HASH) != digest:
            raise Conflict
        if seq == 1 and not self.has_begun_a_run:
            self.has_begun_a_run = True
            remember(self.settings)

    async def messages(self, run: str, known: dict[int, int], start: int, end: int | None) -> list[Stored]:
        found: list[Stored] = []
        while (seq := start + len(found)) != end:
            message, _ = await self.connection.numbered(LOG, f"relay.run.{run}", known[seq], seq + 1)
            if not message:
                break
            if int(message.header(NUMBER) or 0) > seq + 1 and self.connection.server.get("cluster"):
                raise Corrupt(
                    f"The server that leads the log lacks event {seq + 1} of run {run}, as can happen to NATS 2.9 "
                    "after a network partition. Stop that server, so that another leads, and run `relay backup`. "
                    "Then `relay restore` it to a new cluster of NATS 2.15 or later."
                )
            known[seq + 1] = message.position
            found.append(message)
        return found

    def read(self, run: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        known = self.positions(run)
        start = after if after in known else max(known)
        lines, found = [], self.call(self.messages(run, known, start, limit and after + limit))
        for number, message in enumerate(found[after - start :], after + 1):
            lines.append(message.data or self.blobs.get(message.header(HASH)))
            if sha256(lines[-1]) != message.header(HASH):
                raise damaged(run, f"event {number} was changed")
        return lines

    def last(self, run: str) -> bytes:
        found = self.call(self.connection.get(LOG, f"relay.run.{run}"))
        return found.data if found else b""

    def runs(self) -> dict[str, int]:
        return self.counts(LOG, "relay.run.*")

    def counts(self, stream: str, pattern: str) -> dict[str, int]:
        subjects = self.call(self.connection.subjects(stream, pattern))
        return {subject.rpartition(".")[2]: number for subject, number in subjects.items()}

    def offer(self, role: str, run: str, handoff: str) -> None:
        self.send(self.connection.client.publish(f"relay.turn.{role}", f"{run} {handoff}".encode()))

    def waiting(self) -> dict[str, int]:
        async def taken(role: str) -> int:
            with suppress(NotFoundError):
                return int((await self.connection.ask(f"CONSUMER.INFO.{TURNS}.{role}"))["num_ack_pending"])
            return 0

        queued = self.counts(TURNS, "relay.turn.*")
        return {role: max(number - self.call(taken(role)), 0) for role, number in queued.items()}

    def take(self, roles: Collection[str], timeout: float) -> Baton | None:
        if refusal := self.refusal:
            self.refusal = None
            raise self.connection.explained(refusal)

        def ask() -> None:
            for role in (role for role in roles if role not in self.fetching):
                self.send(self.fetch_while_wanted(role))

        return self.inbox.get(roles, timeout, ask)

    async def fetch_while_wanted(self, role: str) -> None:
        """A fetch outlives the call that began it: cancelling one could strand a baton until its redelivery."""
        while role not in self.fetching and self.inbox.is_wanted(role):
            self.fetching.add(role)
            try:
                if message := await self.fetch(role):
                    self.inbox.put(role, self.baton_of(message))
            except TROUBLE as error:
                self.refusal = error
                return
            finally:
                self.fetching.remove(role)

    def baton_of(self, message: Msg) -> Baton:
        run, _, handoff = message.data.decode(errors="replace").partition(" ")
        return Baton(run, handoff, lambda: self.send(message.in_progress()), lambda: self.send(message.ack()))

    async def fetch(self, role: str) -> Msg | None:
        if role not in self.queues:
            config = api.ConsumerConfig(ack_wait=self.lease, max_ack_pending=-1)
            self.queues[role] = await self.connection.insist(
                lambda: self.connection.js.pull_subscribe(f"relay.turn.{role}", role, TURNS, config)
            )
        try:
            # One at a time: a larger batch can hold a message back and then deliver it twice.
            return (await self.queues[role].fetch(1, timeout=2))[0]
        except TimeoutError:
            return None
        except TROUBLE:
            with suppress(*TROUBLE):
                await self.queues.pop(role).unsubscribe()
            await asyncio.sleep(0.2)
            return None

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        if "relay.alive.*" not in self.connection.listeners:
            alive = answering(lambda subject: [b""] * (subject.rpartition(".")[2] in self.held))
            self.call(self.connection.subscribe("relay.alive.*", alive))
        self.held.add(name)
        try:
            yield
        finally:
            self.held.remove(name)

    def is_held(self, name: str, patient: bool = True) -> bool:
        async def ask() -> bool:
            client, deadline = self.connection.client, time.monotonic() + self.lease
            reconnects = client.stats["reconnects"]
            while True:
                with suppress(nats.errors.NoRespondersError, TimeoutError):
                    await client.request(f"relay.alive.{name}", timeout=self.lease / 5)
                    return True
                # Silence proves nothing if our own line was down: the holder's was too, perhaps.
                if not client.is_connected or client.stats["reconnects"] != reconnects:
                    raise ConnectionError("not connected")
                if not patient or time.monotonic() > deadline:
                    return False
                await asyncio.sleep(self.lease / 10)

        return self.call(self.connection.insist(ask))

    def say(self, run: str, line: str) -> None:
        self.send(self.connection.client.publish(f"relay.progress.{run}", line.encode()))

    def listen(self, run: str, hear: Callable[[str], None]) -> None:
        async def heard(message: Msg) -> None:
            self.hearers[run](message.data.decode(errors="replace"))

        self.hearers[run] = hear
        self.send(self.connection.subscribe(f"relay.progress.{run}", heard))

    def announce(self, worker: str, about: bytes) -> None:
        if not self.announced:
            self.send(self.connection.subscribe("relay.workers", answering(lambda _: list(self.announced.values()))))
        self.announced[worker] = about

    def workers(self) -> list[bytes]:
        async def gather() -> list[bytes]:
            client, found = self.connection.client, []
            answers = await client.subscribe(client.new_inbox())
            await client.publish("relay.workers", reply=answers.subject)
            with suppress(TimeoutError):
                while True:
                    found.append((await answers.next_msg(0.5)).data)
            await answers.unsubscribe()
            return [each for each in found if each]

        return self.call(self.connection.insist(gather))

    def check(self) -> None:
        first = self.call(self.connection.get(LOG, "relay.run.*", 0))
        self.first = self.first or first
        if first and first != self.first:
            raise Corrupt("The log on NATS was made anew since this process started. Start the process again.")

    def wait_out(self, stop: Event) -> None:
        self.connection.stop = stop

    def close(self) -> None:
        self.connection.close()


def answering(answers: Callable[[str], list[bytes]]) -> Listener:
    async def answer(message: Msg) -> None:
        # Any other subject would be published to with this client's rights, for someone who may lack them.
        for each in answers(message.subject) if message.reply.startswith("_INBOX.") else ():
            await message.respond(each)

    return answer

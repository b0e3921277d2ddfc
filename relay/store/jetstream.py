"""The store for many machines: NATS JetStream 2.9 or later."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from relay.blobs import Blobs
from relay.chain import damaged, sha256
from relay.errors import Unavailable
from relay.store.base import Baton, Conflict
from relay.store.connection import Connection
from relay.store.objects import ObjectBlobs

LOG, TURNS = "RELAY_LOG", "RELAY_TURNS"
WRONG_LAST_SEQUENCE = (10071, 10164)
HASH = "Relay-Sha256"


class JetStreamStore:
    def __init__(self, url: str, cache: Path, lease: float) -> None:
        self.lease = lease
        self.connection = Connection(url)
        self.call, self.client, self.js = self.connection.call, self.connection.client, self.connection.js
        self.positions: dict[str, dict[int, int]] = {}
        """For each run, an event's number to its sequence in the stream."""
        self.queues: dict[str, JetStreamContext.PullSubscription] = {}
        self.fetches: dict[str, asyncio.Task[Msg | None]] = {}
        try:
            self.call(self.create_streams())
            self.blobs: Blobs = ObjectBlobs(cache, self.connection)
        except Unavailable:
            self.close()
            raise

    async def create_streams(self) -> None:
        for config in (
            api.StreamConfig(LOG, subjects=["relay.run.*"], deny_delete=True, deny_purge=True),
            api.StreamConfig(TURNS, subjects=["relay.turn.*"], retention=api.RetentionPolicy.WORK_QUEUE),
        ):
            try:
                await self.js.stream_info(config.name or "")
            except NotFoundError:
                await self.js.add_stream(config)

    def append(self, run: str, seq: int, raw: bytes) -> None:
        if seq > 1 and seq - 1 not in self.positions.get(run, {}):
            self.read(run)
        previous = self.positions.setdefault(run, {0: 0}).get(seq - 1)
        if previous is None:
            raise Conflict
        # An event too large for a message travels as a blob, which the hash header names.
        body = raw if len(raw) < self.client.max_payload - 1024 else b""
        if not body:
            self.blobs.put(raw)
        headers = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(previous), HASH: sha256(raw)}

        async def publish() -> int | None:
            # The expected sequence makes it safe to repeat a publish that timed out.
            for last_try in (False, False, True):
                try:
                    return (await self.js.publish(f"relay.run.{run}", body, headers=headers)).seq
                except nats.errors.TimeoutError:
                    if last_try:
                        raise
                except APIError as error:
                    if error.err_code not in WRONG_LAST_SEQUENCE:
                        raise
                    break
            return None

        if position := self.call(publish()):
            self.positions[run][seq] = position
        elif self.read(run, seq - 1)[:1] != [raw]:
            raise Conflict

    def read(self, run: str, after: int = 0, limit: int | None = None) -> list[bytes]:
        known = self.positions.setdefault(run, {0: 0})
        start = after if after in known else 0

        async def messages() -> list[api.RawStreamMsg]:
            found: list[api.RawStreamMsg] = []
            with suppress(NotFoundError):
                while limit is None or start + len(found) < after + limit:
                    position = known[start + len(found)] + 1
                    found.append(await self.js.get_msg(LOG, position, f"relay.run.{run}", next=True))
                    known[start + len(found)] = found[-1].seq or 0
            return found

        lines = []
        for number, message in enumerate(self.call(messages())[after - start :], after + 1):
            digest = (message.headers or {}).get(HASH, "")
            lines.append(message.data or self.blobs.get(digest))
            if sha256(lines[-1]) != digest:
                raise damaged(run, f"event {number} was changed")
        return lines

    def runs(self) -> dict[str, int]:
        subjects = self.call(self.js.stream_info(LOG, subjects_filter="relay.run.*")).state.subjects or {}
        return {subject.rpartition(".")[2]: events for subject, events in subjects.items()}

    def offer(self, role: str, run: str, handoff: str) -> None:
        self.call(self.js.publish(f"relay.turn.{role}", f"{run} {handoff}".encode()))

    def take(self, roles: Collection[str], timeout: float) -> Baton | None:
        message = self.call(self.next_message(roles, timeout))
        if message is None:
            return None
        run, _, handoff = message.data.decode(errors="replace").partition(" ")
        return Baton(run, handoff, lambda: self.send(message.in_progress()), lambda: self.send(message.ack()))

    async def next_message(self, roles: Collection[str], timeout: float) -> Msg | None:
        """A fetch outlives the call that began it: cancelling one could strand a baton until its redelivery."""
        for role in roles:
            if role not in self.fetches:
                self.fetches[role] = asyncio.create_task(self.fetch(role))
        await asyncio.wait([self.fetches[role] for role in roles], timeout=timeout, return_when="FIRST_COMPLETED")
        for role in roles:
            if role in self.fetches and self.fetches[role].done() and (message := self.fetches.pop(role).result()):
                return message
        return None

    async def fetch(self, role: str) -> Msg | None:
        if role not in self.queues:
            config = api.ConsumerConfig(ack_wait=self.lease, max_ack_pending=-1)
            self.queues[role] = await self.js.pull_subscribe(f"relay.turn.{role}", role, TURNS, config)
        with suppress(TimeoutError):
            # One at a time: a larger batch can hold a message back and then deliver it twice.
            return (await self.queues[role].fetch(1, timeout=2))[0]
        return None

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        async def answer(message: Msg) -> None:
            await message.respond(b"")

        subscription = self.call(self.client.subscribe(f"relay.alive.{name}", cb=answer))
        self.call(self.client.flush())
        try:
            yield
        finally:
            self.send(subscription.unsubscribe())

    def is_held(self, name: str, patient: bool = True) -> bool:
        async def ask() -> bool:
            deadline = time.monotonic() + self.lease
            while True:
                with suppress(nats.errors.NoRespondersError, TimeoutError):
                    await self.client.request(f"relay.alive.{name}", timeout=self.lease / 5)
                    return True
                # Silence proves nothing while our own line is down.
                if not self.client.is_connected:
                    raise ConnectionError("not connected")
                if not patient or time.monotonic() > deadline:
                    return False
                await asyncio.sleep(self.lease / 10)

        return self.call(ask())

    def say(self, run: str, line: str) -> None:
        self.send(self.client.publish(f"relay.progress.{run}", line.encode()))

    def listen(self, run: str, hear: Callable[[str], None]) -> None:
        async def heard(message: Msg) -> None:
            hear(message.data.decode(errors="replace"))

        self.call(self.client.subscribe(f"relay.progress.{run}", cb=heard))
        self.call(self.client.flush())

    def send(self, message: Coroutine[Any, Any, None]) -> None:
        """For messages whose loss costs only a delay."""
        with suppress(Unavailable):
            self.call(message)

    def close(self) -> None:
        self.connection.close()

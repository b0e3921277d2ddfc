"""A NATS connection on a thread of its own, so that bots are plain functions and heartbeats go on while they work."""

import asyncio
import json
import logging
import re
import ssl
import threading
import time
from base64 import b64decode
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.errors import APIError, NotFoundError

from relay.errors import BadInput, Unavailable
from relay.settings import Settings

T = TypeVar("T")
Listener = Callable[[Msg], Awaitable[None]]
TROUBLE = (nats.errors.Error, TimeoutError, OSError)
WRONG_LAST_SEQUENCE = (10071, 10164)
NUMBER = "Relay-Number"
TIMEOUT = 5
PATIENCE = 20
"""Seconds that a command waits through an outage: more than a cluster needs to elect a leader."""

log = logging.getLogger("relay")
# nats-py makes asyncio say this, to no purpose, whenever a TLS connection ends.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received" not in record.getMessage())


class Stored(NamedTuple):
    position: int
    data: bytes
    headers: bytes
    time: str

    def header(self, name: str) -> str:
        found = re.search(rf"\n{name}: ?(\w+)", self.headers.decode(errors="replace"))
        return found[1] if found else ""

    @property
    def age(self) -> float:
        return time.time() - datetime.fromisoformat(self.time).timestamp()


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.address, self.options = settings.nats_address, options_for(settings)
        self.client = Client()
        self.trouble: Exception | None = None
        self.stop: threading.Event | None = None
        """While there is one, and it is not set, no outage is too long."""
        self.listeners: dict[str, Listener] = {}
        self.tasks: set[asyncio.Task[Any]] = set()
        self.outbox: deque[tuple[Coroutine[Any, Any, Any], SimpleQueue[asyncio.Task[Any]] | None]] = deque()
        self.woken = False
        self.closing = self.closed = False
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True, name="nats").start()
        try:
            self.call(self.connect())
        except Unavailable:
            self.close()
            raise

    async def connect(self) -> None:
        async def remember(error: Exception) -> None:
            self.trouble = error

        async def reopen() -> None:
            """The library reconnects by itself, save after an error that the server sent."""
            while not self.closing and not self.client.is_connected:
                await asyncio.sleep(1)
                with suppress(*TROUBLE):
                    await self.connect()

        async def closed() -> None:
            if self.client is client:
                self.send(reopen())

        client = Client()
        await client.connect(**self.options, error_cb=remember, closed_cb=closed, max_reconnect_attempts=2)
        # A wrong address must fail at once, but a server that was there is worth waiting for.
        client.options["max_reconnect_attempts"] = -1
        self.client, self.js = client, client.jetstream(timeout=TIMEOUT)
        for subject, listener in list(self.listeners.items()):
            await client.subscribe(subject, cb=listener)

    @property
    def server(self) -> dict[str, Any]:
        """What it said of itself on connecting."""
        return self.client._server_info

    async def subscribe(self, subject: str, listener: Listener) -> None:
        if subject not in self.listeners:
            self.listeners[subject] = listener
            await self.client.subscribe(subject, cb=listener)

    async def insist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeats an attempt that is safe to repeat, until the server answers, refuses, or has been away too long."""
        began, warned, self.trouble = time.monotonic(), False, None if self.client.is_connected else self.trouble
        while True:
            try:
                if not self.client.is_connected:
                    raise ConnectionError("not connected")
                return await attempt()
            except TROUBLE as error:
                if "permissions violation" in str(self.trouble):  # this looks like a timeout
                    raise PermissionError(str(self.trouble)) from None
                waited, stopping = time.monotonic() - began, self.stop and self.stop.is_set()
                refused = isinstance(error, APIError) and error.code in (400, 403, 404)
                if refused or (stopping and waited > TIMEOUT) or (not self.stop and waited > PATIENCE):
                    raise
                if waited > PATIENCE and not warned:
                    log.warning("Waiting for NATS at %s (%s).", self.address, str(error) or "no answer")
                    warned = True
                await asyncio.sleep(0.2)

    async def ask(self, subject: str, **request: object) -> dict[str, Any]:
        """A call to JetStream's API."""

        async def attempt() -> dict[str, Any]:
            message = await self.client.request(f"$JS.API.{subject}", json.dumps(request).encode(), TIMEOUT)
            reply: dict[str, Any] = json.loads(message.data)
            if "error" in reply:
                APIError.from_error(reply["error"])
            return reply

        return await self.insist(attempt)

    async def get(self, stream: str, subject: str, after: int | None = None) -> Stored | None:
        """The subject's first message after that position, or its last. The leader answers, so it is not stale."""
        which = {"last_by_subj": subject} if after is None else {"seq": after + 1, "next_by_subj": subject}
        try:
            found = (await self.ask(f"STREAM.MSG.GET.{stream}", **which))["message"]
        except NotFoundError as error:
            if error.err_code != 10037:  # the stream is missing, not the message
                raise
            return None
        return Stored(found["seq"], b64decode(found.get("data", "")), b64decode(found.get("hdrs", "")), found["time"])

    async def numbered(self, stream: str, subject: str, after: int, number: int) -> tuple[Stored | None, int]:
        """The subject's message of that number, given the position of the one before; and the last position passed."""
        while found := await self.get(stream, subject, after):
            if int(found.header(NUMBER) or number) >= number:
                return found, after
            after = found.position
        return None, after

    async def put(
        self,
        stream: str,
        subject: str,
        after: int,
        number: int,
        data: bytes,
        headers: Mapping[str, str],
        alone: bool = False,
    ) -> int | Stored:
        """Store the subject's message of that number. Returns its position, or the message that has the number.

        A cluster can accept two racing messages that expect the same predecessor (NATS 2.9 does, after an election).
        So the first with a number is the one that counts, readers pass over the rest, and a writer looks who won,
        unless it is `alone` on the subject.
        """

        async def attempt() -> int | Stored:
            nonlocal after
            while True:
                expected = {NUMBER: str(number), "Nats-Expected-Last-Subject-Sequence": str(after)}
                try:
                    position = (await self.js.publish(subject, data, headers={**headers, **expected})).seq
                    if alone or position == after + 1 or not self.server.get("cluster"):
                        return position
                except APIError as error:
                    if error.err_code not in WRONG_LAST_SEQUENCE:
                        raise
                # That may be this very message, from a try that timed out.
                found, passed = await self.numbered(stream, subject, after, number)
                if found:
                    return found
                if passed == after:  # the winner is still on its way to the replicas
                    raise TimeoutError(f"{subject} does not end where it did")
                after = passed

        return await self.insist(attempt)

    async def subjects(self, stream: str, pattern: str) -> dict[str, int]:
        """The number of messages on each. The server lists 100,000 at a time."""
        found: dict[str, int] = {}
        while True:
            reply = await self.ask(f"STREAM.INFO.{stream}", subjects_filter=pattern, offset=len(found))
            page = reply["state"].get("subjects") or {}
            known = len(found)
            found |= page
            if len(found) == known or len(found) >= reply.get("total", 0):
                return found

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        if self.closed:
            work.close()
            raise Unavailable(f"The connection to NATS at {self.address} was closed.")
        self.send(work, ended := SimpleQueue[asyncio.Task[T]]())
        try:
            return ended.get().result()
        except (*TROUBLE, asyncio.CancelledError) as error:
            raise self.explained(error) from None

    def explained(self, error: BaseException) -> Unavailable:
        cause = str(error if self.client.is_connected else self.trouble or error) or "no answer"
        # Under TLS, the server may hang up before its refusal is read.
        if re.search("ermission|uthoriz|reset by peer|Broken pipe|Connection lost", cause):
            advice = "Check the user and password in RELAY_NATS_URL, and what that user may do."
        elif "certificate" in cause.lower() or "ssl" in cause.lower():
            advice = "Check RELAY_NATS_CA, and that the server's certificate names this address."
        else:
            advice = (
                "Check that it runs, with JetStream (`nats-server -js`) and free disk space, "
                "or unset RELAY_NATS_URL to work on this machine."
            )
        return Unavailable(f"NATS at {self.address} cannot be used ({cause}). {advice}")

    def send(self, work: Coroutine[Any, Any, T], ended: "SimpleQueue[asyncio.Task[T]] | None" = None) -> None:
        """Starts the work without waiting, in the order given. With no `ended`, its loss must cost only a delay."""
        if self.closed:
            work.close()
            return
        self.outbox.append((work, ended))
        if not self.woken:  # waking the loop costs more than most of the work
            self.woken = True
            self.loop.call_soon_threadsafe(self.begin)

    def begin(self) -> None:
        def over(ended: "SimpleQueue[asyncio.Task[Any]] | None", task: asyncio.Task[Any]) -> None:
            self.tasks.remove(task)
            if ended:
                ended.put(task)
            elif not task.cancelled():
                task.exception()

        self.woken = False
        while self.outbox:
            work, ended = self.outbox.popleft()
            self.tasks.add(task := self.loop.create_task(work))
            task.add_done_callback(partial(over, ended))

    def close(self) -> None:
        async def finish() -> None:
            self.closing = True
            await asyncio.sleep(0)  # what was sent last leaves first
            others = asyncio.all_tasks() - {asyncio.current_task()}
            with suppress(Exception):
                await asyncio.wait_for(self.client.close(), 2)
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        if not self.closing:
            self.call(finish())
            self.closed = True
            self.loop.call_soon_threadsafe(self.loop.stop)


def options_for(settings: Settings) -> dict[str, Any]:
    # The user goes apart from the addresses, so that it holds for the servers that a cluster tells of, too.
    who = (settings.nats_url or "").split(",")[0].rpartition("@")[0].split("//", 1)[-1]
    user, colon, password = map(unquote, who.partition(":"))
    options: dict[str, Any] = {"servers": settings.nats_address.split(","), "reconnect_time_wait": 0.5}
    options |= {"ping_interval": 10, "name": "reprorelay"}
    options |= {"user": user, "password": password} if colon else {"token": user or None}
    if settings.nats_creds:
        options["user_credentials"] = str(settings.nats_creds)
    if settings.nats_ca or settings.nats_cert or settings.nats_address.startswith("tls:"):
        try:
            options["tls"] = ssl.create_default_context(cafile=settings.nats_ca)
            if settings.nats_cert:
                options["tls"].load_cert_chain(settings.nats_cert, settings.nats_key)
        except ssl.SSLError:
            raise BadInput("RELAY_NATS_CA, RELAY_NATS_CERT and RELAY_NATS_KEY take files in PEM form.") from None
    return options

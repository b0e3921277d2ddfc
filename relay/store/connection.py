"""A NATS connection on a thread of its own, so that bots are plain functions and heartbeats go on while they work."""

import asyncio
import re
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import nats.errors
from nats.aio.client import Client

from relay.errors import Unavailable

T = TypeVar("T")


class Connection:
    def __init__(self, url: str) -> None:
        self.address = re.sub(r"(//|^|,)[^/,]*@", r"\1", url)
        self.client = Client()
        self.trouble: Exception | None = None
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True, name="nats").start()
        try:
            self.call(self.connect(url))
        except Unavailable:
            self.close()
            raise
        self.js = self.client.jetstream(timeout=10)

    async def connect(self, url: str) -> None:
        async def remember(error: Exception) -> None:
            self.trouble = error

        await self.client.connect(
            url.split(",") if "," in url else url, error_cb=remember, max_reconnect_attempts=2, reconnect_time_wait=1
        )
        # A wrong address must fail at once, but a server that was there is worth waiting for.
        self.client.options["max_reconnect_attempts"] = -1

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop).result()
        except (nats.errors.Error, TimeoutError, ConnectionError) as error:
            cause = error if self.client.is_connected else self.trouble or error
            raise Unavailable(
                f"NATS at {self.address} cannot be used ({str(cause) or 'no answer'}). Check that it runs, with "
                "JetStream (`nats-server -js`) and free disk space, or unset RELAY_NATS_URL to work on this machine."
            ) from None

    def close(self) -> None:
        async def finish() -> None:
            with suppress(Exception):
                await asyncio.wait_for(self.client.close(), 2)
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()

        self.call(finish())
        self.loop.call_soon_threadsafe(self.loop.stop)

"""Matrix, in rooms without end-to-end encryption."""

import asyncio
import io
import re
import threading
import time
from collections.abc import Coroutine, Iterator
from functools import partial
from typing import Any

import nio

from relay.chat.platform import CATCH_UP, Attachment, Message, Unsent
from relay.errors import BadInput, Unavailable
from relay.records import Thread

KEY = "org.reprorelay.key"
ATTACHED_WITHIN = 5 * 60 * 1000


class Matrix:
    name = "matrix"

    def __init__(self, url: str, token: str, rooms: list[str]) -> None:
        self.rooms, self.loop = rooms, asyncio.new_event_loop()
        self.posted: dict[str, str] = {}
        self.files: dict[tuple[str, str], tuple[int, Attachment]] = {}
        """The last file that a person sent to a room. Most clients send it apart from the text."""
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        # nio waits and tries again by itself when it is told to slow down.
        self.client = nio.AsyncClient(url, config=nio.AsyncClientConfig(max_timeouts=2))
        self.client.access_token = token

    def call(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            result = asyncio.run_coroutine_threadsafe(work, self.loop).result()
        except Exception as error:  # aiohttp's, and timeouts
            raise Unsent(f"Matrix does not answer: {error}") from None
        result = result[0] if isinstance(result, tuple) else result
        if isinstance(result, nio.ErrorResponse):
            raise Unsent(f"Matrix refused: {result}")
        return result

    def messages(self) -> Iterator[Message | None]:
        try:
            self.client.user_id = self.call(self.client.whoami()).user_id
            for room in self.rooms:
                self.call(self.client.join(room))
            since = self.call(self.client.sync(0)).next_batch
            history = [(room, event) for room in self.rooms for event in self.before(room, since, None)]
        except Unsent as error:
            raise Unavailable(f"{error}. Check the address and the token, and invite the bot to each room.") from None
        yield from filter(None, [self.read(room, event.source) for room, event in history])
        yield None
        while True:
            try:
                update = self.call(self.client.sync(30_000, since=since))
                new = [
                    (room, event)
                    for room, joined in update.rooms.join.items()
                    for event in (
                        self.before(room, update.next_batch, since)
                        if joined.timeline.limited
                        else joined.timeline.events
                    )
                ]
            except Unsent:
                time.sleep(3)
                continue
            since = update.next_batch
            yield from filter(None, (self.read(room, event.source) for room, event in new))

    def before(self, room: str, start: str, end: str | None) -> list[Any]:
        return list(reversed(self.call(self.client.room_messages(room, start, end, limit=CATCH_UP)).chunk))

    def read(self, room: str, event: dict[str, Any]) -> Message | None:
        content, sender, me = event.get("content", {}), event.get("sender"), self.client.user_id
        if sender == me and KEY in content:
            self.posted[content[KEY]] = event["event_id"]
        relation, body = content.get("m.relates_to"), content.get("body")
        relation = relation if isinstance(relation, dict) else {}
        if (
            sender == me
            or event.get("type") != "m.room.message"
            or relation.get("rel_type") == "m.replace"
            or not isinstance(body, str)
        ):
            return None
        when, person = event["origin_server_ts"], (room, str(sender))
        if content.get("msgtype") == "m.file" and isinstance(content.get("url"), str):
            self.files[person] = (
                when,
                Attachment(str(content.get("filename") or body), 0, partial(self.fetch, content["url"])),
            )
        text = re.sub(r"(?m)^> .*\n", "", body)  # a quoted message
        mentions_us = me in text or me in str(content.get("m.mentions"))
        if mentions_us:  # a client writes the mention as our id, or as our name and a colon
            text = text.replace(me, "", 1).lstrip(" :,") if me in text else re.sub(r"^[^:/\n]{1,60}:\s", "", text)
        sent, file = self.files.pop(person, (0, None)) if mentions_us else (0, None)
        root = str(relation.get("event_id")) if relation.get("rel_type") == "m.thread" else event["event_id"]
        attachments = (file,) if file and when - sent < ATTACHED_WITHIN else ()
        return Message(
            event["event_id"],
            Thread(platform=self.name, room=room, root=root),
            str(sender),
            text,
            mentions_us,
            attachments,
        )

    def fetch(self, address: str) -> bytes:
        try:
            return bytes(self.call(self.client.download(address)).body)
        except Unsent as error:
            raise BadInput(f"The attachment could not be fetched ({error}). Please send it again.") from None

    def send(self, thread: Thread, key: str | None, content: dict[str, Any]) -> str:
        # An empty list of mentions tells every client to ping nobody, whatever the text holds.
        content = {"m.relates_to": {"rel_type": "m.thread", "event_id": thread.root}, "m.mentions": {}} | content
        return str(
            self.call(
                self.client.room_send(thread.room, "m.room.message", content | ({KEY: key} if key else {}), key)
            ).event_id
        )

    def post(self, thread: Thread, key: str, text: str) -> str:
        return self.send(thread, key, {"msgtype": "m.notice", "body": text})

    def edit(self, thread: Thread, message: str, text: str) -> None:
        new = {"msgtype": "m.notice", "body": text, "m.mentions": {}}
        self.send(
            thread, None, new | {"m.new_content": new, "m.relates_to": {"rel_type": "m.replace", "event_id": message}}
        )

    def upload(self, thread: Thread, key: str, name: str, content: bytes) -> str:
        stored = self.call(self.client.upload(io.BytesIO(content), "application/zip", name, filesize=len(content)))
        about = {"size": len(content), "mimetype": "application/zip"}
        return self.send(thread, key, {"msgtype": "m.file", "body": name, "url": stored.content_uri, "info": about})

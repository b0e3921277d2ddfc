"""The adapter for Matrix, in rooms without end-to-end encryption."""

import asyncio
import json
import re
import threading
import uuid
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast
from urllib.parse import quote

import httpx2

from relay.errors import BadInput, Unavailable
from relay.frontends.chat.platform import CATCH_UP, Attachment, Message, Unsent, log, read_rooms
from relay.records import Thread

KEY = "org.reprorelay.key"
ATTACHED_WITHIN = 5 * 60 * 1000


def object_in(reply: httpx2.Response) -> dict[str, Any]:
    """The reply's JSON object. Empty for anything else, such as a proxy's page."""
    with suppress(ValueError):
        if isinstance(found := reply.json(), dict):
            return found
    return {}


class Matrix:
    name = "matrix"

    def __init__(self, url: str, token: str, rooms: list[str]) -> None:
        self.rooms, self.loop = rooms, asyncio.new_event_loop()
        self.closed = threading.Event()
        self.posted: dict[str, str] = {}
        self.files: dict[tuple[str, str], tuple[int, Attachment]] = {}
        """The last file that a person sent to a room. Most clients send it apart from the text."""
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.me, self.url = "", url.rstrip("/")
        headers = {"Authorization": f"Bearer {token}"}
        self.client = httpx2.AsyncClient(headers=headers, timeout=60, follow_redirects=True, trust_env=False)

    def call(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop).result()
        except Exception as error:  # httpx's, and that of a call that `close` cut off
            raise Unsent(f"Matrix does not answer: {error}") from None

    def request(self, method: str, api: str, *path: str, **options: Any) -> httpx2.Response:
        """Send a request. It waits and tries again when it is told to slow down."""
        parts = (quote(each, safe="") if each.strip(".") else each.replace(".", "%2E") for each in path)
        url = "/".join([self.url, "_matrix", api, *parts])
        while not (reply := self.call(self.client.request(method, url, **options))).is_success:
            status, error = reply.status_code, object_in(reply)
            said = f"{error.get('errcode', status)} {error.get('error', reply.reason_phrase)}"
            if status == 401:
                raise Unavailable(f"Matrix does not accept the token ({said}). Set a new MATRIX_TOKEN.")
            if status != 429 or self.closed.wait((error.get("retry_after_ms") or 5000) / 1000):
                raise Unsent(f"Matrix refused: {said}", permanent=400 <= status < 500 and status not in (408, 429))
        return cast(httpx2.Response, reply)

    def ask(self, method: str, *path: str, needs: str, api: str = "client/v3", **options: Any) -> dict[str, Any]:
        if needs not in (answer := object_in(self.request(method, api, *path, **options))):
            raise Unsent(f"Matrix's answer has no {needs}")
        return answer

    def sync(self, **query: object) -> dict[str, Any]:
        return self.ask("GET", "sync", needs="next_batch", params=query)

    def messages(self) -> Iterator[Message | None]:
        try:
            self.me = self.ask("GET", "account", "whoami", needs="user_id")["user_id"]
            rooms = read_rooms(
                self.rooms, lambda room: [self.ask("POST", "join", room, needs="room_id", json={})["room_id"]]
            )
            # Synapse answers an equal request from a cache, which after a quick restart knows no newly joined room.
            fresh = {"room": {"timeline": {"limit": 1, "not_types": [f"{KEY}.{uuid.uuid4().hex}"]}}}
            since = self.sync(timeout=0, filter=json.dumps(fresh))["next_batch"]
            history = read_rooms(rooms, lambda room: [(room, event) for event in self.before(room, since, None)])
        except Unsent as error:
            raise Unavailable(f"{error}. Check the address and the token, and invite the bot to each room.") from None
        for room in rooms:
            with suppress(Unsent):
                self.ask("GET", "rooms", room, "state", "m.room.encryption", "", needs="algorithm")
                log.warning("%s is encrypted, so its messages cannot be read. Use a room without encryption.", room)
        yield from filter(None, [self.read(room, event) for room, event in history])
        yield None
        while not self.closed.is_set():
            try:
                update = self.sync(timeout=30_000, since=since)
                joined = update.get("rooms", {}).get("join", {})
                new = [(room, event) for room in joined for event in self.new_events(room, update, since)]
            except Unsent:
                self.closed.wait(3)
                continue
            since = update["next_batch"]
            yield from filter(None, (self.read(room, event) for room, event in new))

    def close(self) -> None:
        async def hang_up() -> None:
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await self.client.aclose()

        self.closed.set()
        self.call(hang_up())

    def new_events(self, room: str, update: dict[str, Any], since: str) -> list[Any]:
        timeline = update["rooms"]["join"][room].get("timeline", {})
        try:
            if timeline.get("limited"):
                return self.before(room, update["next_batch"], since)
        except Unsent as error:
            if not error.permanent:
                raise
        return list(timeline.get("events", ()))

    def before(self, room: str, start: str, end: str | None) -> list[Any]:
        query = {"from": start, "dir": "b", "limit": CATCH_UP} | ({"to": end} if end else {})
        return list(reversed(self.ask("GET", "rooms", room, "messages", needs="chunk", params=query)["chunk"]))

    def read(self, room: str, event: dict[str, Any]) -> Message | None:
        content, sender, me = event.get("content", {}), event.get("sender"), self.me
        if sender == me and KEY in content:
            self.posted[content[KEY]] = event["event_id"]
        relation, body = content.get("m.relates_to"), content.get("body")
        relation = relation if isinstance(relation, dict) else {}
        root = str(relation.get("event_id")) if relation.get("rel_type") == "m.thread" else event["event_id"]
        thread = Thread(platform=self.name, room=room, root=root)
        if sender != me and event.get("type") == "m.room.encrypted" and relation.get("rel_type") in (None, "m.thread"):
            return Message(event["event_id"], thread, str(sender), "", False, encrypted=True)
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
        attachments = (file,) if file and when - sent < ATTACHED_WITHIN else ()
        return Message(event["event_id"], thread, str(sender), text, mentions_us, attachments)

    def fetch(self, address: str) -> bytes:
        server, _, media = address.removeprefix("mxc://").partition("/")
        try:
            return self.request("GET", "client/v1", "media", "download", server, media).content
        except Unsent as error:
            raise BadInput(f"The attachment could not be fetched ({error}). Please send it again.") from None

    def send(self, thread: Thread, key: str | None, content: dict[str, Any]) -> str:
        # An empty list of mentions tells every client to ping nobody, whatever the text holds.
        content = {"m.relates_to": {"rel_type": "m.thread", "event_id": thread.root}, "m.mentions": {}} | content
        path = ("rooms", thread.room, "send", "m.room.message", key or uuid.uuid4().hex)
        return str(self.ask("PUT", *path, needs="event_id", json=content | ({KEY: key} if key else {}))["event_id"])

    def post(self, thread: Thread, key: str, text: str) -> str:
        return self.send(thread, key, {"msgtype": "m.notice", "body": text})

    def edit(self, thread: Thread, message: str, text: str) -> None:
        new = {"msgtype": "m.notice", "body": text, "m.mentions": {}}
        self.send(
            thread, None, new | {"m.new_content": new, "m.relates_to": {"rel_type": "m.replace", "event_id": message}}
        )

    def upload(self, thread: Thread, key: str, name: str, content: bytes) -> str:
        file: dict[str, Any] = {
            "content": content,
            "params": {"filename": name},
            "headers": {"Content-Type": "application/zip"},
        }
        stored = self.ask("POST", "upload", needs="content_uri", api="media/v3", **file)
        about = {"size": len(content), "mimetype": "application/zip"}
        return self.send(thread, key, {"msgtype": "m.file", "body": name, "url": stored["content_uri"], "info": about})

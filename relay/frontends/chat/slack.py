"""The adapter for Slack, over Socket Mode."""

import html
import re
import time
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from queue import Queue
from typing import Any

from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.error import BoltError
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.http_retry.builtin_handlers import RateLimitErrorRetryHandler

from relay.errors import BadInput, Unavailable
from relay.frontends.chat.platform import CATCH_UP, Attachment, Message, Unsent, read_rooms
from relay.records import Thread

PLAIN = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
TEMPORARY = re.compile("rate_?limited|timeout|unavailable|internal_error|fatal_error|migrati|team_added_to_org")
"""The errors that Slack says to try again."""


class Slack:
    name = "slack"

    def __init__(
        self, bot_token: str, app_token: str, rooms: list[str], url: str | None = None, pause: float = 1
    ) -> None:
        self.web = WebClient(
            bot_token, base_url=url or WebClient.BASE_URL, retry_handlers=[RateLimitErrorRetryHandler(5)]
        )
        self.app_token, self.rooms, self.pause, self.last = app_token, rooms, pause, 0.0
        self.posted: dict[str, str] = {}
        self.me = ""
        self.inbox: Queue[Any] = Queue()
        self.socket: Any = None

    def messages(self) -> Iterator[Message | None]:
        try:
            app, self.me = App(client=self.web), self.web.auth_test()["user_id"]
            for kind in ("app_mention", "message"):
                app.event(kind)(lambda event: self.inbox.put(event))
            # Slack drops what is sent while nobody is connected, so the history is read after connecting.
            self.socket = SocketModeHandler(app, self.app_token, web_client=self.web)
            self.socket.connect()
            history = sorted(read_rooms(self.rooms, self.history), key=lambda each: float(each["ts"]))
        except (SlackClientError, BoltError, OSError, Unsent) as error:
            raise Unavailable(
                f"Slack cannot be used ({error}). Check the two tokens, and invite the app to each room."
            ) from None
        yield from filter(None, list(map(self.read, history)))
        yield None
        yield from filter(None, map(self.read, iter(self.inbox.get, None)))

    def close(self) -> None:
        self.inbox.put(None)
        if self.socket:
            self.socket.close()

    def history(self, room: str) -> list[dict[str, Any]]:
        asked: dict[str, Any] = {"channel": room, "limit": CATCH_UP, "include_all_metadata": True}
        found = []
        try:
            for each in self.web.conversations_history(**asked)["messages"]:
                ours = each.get("reply_count") and self.me in each.get("reply_users", ())
                replies = self.web.conversations_replies(ts=each["ts"], **asked)["messages"] if ours else [each]
                found += [reply | {"channel": room} for reply in replies]
        except SlackClientError as error:
            raise unsent(error) from None
        return found

    def read(self, event: dict[str, Any]) -> Message | None:
        if event.get("user") == self.me:
            keys = [
                event.get("metadata", {}).get("event_payload", {}).get("key"),
                *(each.get("title") for each in event.get("files", ())),
            ]
            self.posted |= {key.rpartition(" ")[2]: event["ts"] for key in keys if key}
        if event.get("user") in (None, self.me) or event.get("subtype") not in (None, "file_share", "thread_broadcast"):
            return None
        text = event.get("text", "")
        # A link's label is dropped: it is the address that would be fetched.
        plain = html.unescape(
            re.sub(r"<([^>|]*)(\|[^>]*)?>", lambda each: "" if each[1][:1] in "@#!" else each[1], text)
        )
        return Message(
            event["ts"],
            Thread(platform=self.name, room=event["channel"], root=event.get("thread_ts") or event["ts"]),
            event["user"],
            plain,
            f"<@{self.me}" in text,
            tuple(
                Attachment(each["name"], each["size"], partial(self.fetch, each))
                for each in event.get("files", ())
                if "size" in each
            ),
        )

    def fetch(self, file: dict[str, Any]) -> bytes:
        if file.get("is_external"):  # the token must not go to another site
            raise BadInput("Please upload the file itself, not a link to another service.")
        request = urllib.request.Request(file["url_private"])
        request.add_unredirected_header("Authorization", f"Bearer {self.web.token}")
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                return bytes(reply.read(file["size"]))
        except OSError as error:
            raise BadInput(f"The attachment could not be fetched ({error}). Please send it again.") from None

    def call(self, method: Callable[..., Any], **arguments: Any) -> Any:
        time.sleep(max(0.0, self.last + self.pause - time.monotonic()))  # Slack allows about a message a second
        self.last = time.monotonic()
        try:
            return method(**arguments)
        except (SlackClientError, OSError) as error:
            raise unsent(error) from None

    def post(self, thread: Thread, key: str, text: str) -> str:
        metadata = {"event_type": "reprorelay", "event_payload": {"key": key}}
        sent = self.call(
            self.web.chat_postMessage,
            channel=thread.room,
            thread_ts=thread.root,
            text=inert(text),
            metadata=metadata,
            **PLAIN,
        )
        return str(sent["ts"])

    def edit(self, thread: Thread, message: str, text: str) -> None:
        self.call(self.web.chat_update, channel=thread.room, ts=message, text=inert(text), parse="none")

    def upload(self, thread: Thread, key: str, name: str, content: bytes) -> str:
        """Attach a file. It can carry no metadata, so its title has the key."""
        sent = self.call(
            self.web.files_upload_v2,
            channel=thread.room,
            thread_ts=thread.root,
            filename=name,
            title=f"{name} {key}",
            file=content,
        )
        return str(sent["file"]["id"])


def unsent(error: Exception) -> Unsent:
    said = getattr(error.response, "data", None) if isinstance(error, SlackApiError) else None
    if isinstance(said, dict) and re.fullmatch(r"\w+", code := str(said.get("error", ""))):
        return Unsent(f"Slack refused: {code}", permanent=not TEMPORARY.search(code))
    return Unsent(f"Slack does not answer: {error}")


def inert(text: str) -> str:
    return html.escape(text, quote=False)[:3900]

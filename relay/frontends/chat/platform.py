"""What the bridge needs of a chat platform, and who may use it."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, NamedTuple, Protocol, TypeVar

from pydantic import field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from relay.records import Thread

T = TypeVar("T")
log = logging.getLogger("relay")
Names = Annotated[list[str], NoDecode]
LONGEST = 3500
"""Characters in one message. Slack refuses to edit a longer one."""
CATCH_UP = 200
"""The latest messages of each room that are read again on starting."""


class ChatSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="RELAY_CHAT_", env_ignore_empty=True)

    users: Names = []
    rooms: Names = []
    hosts: Names = ["github.com", "gitlab.com", "codeberg.org", "raw.githubusercontent.com", "arxiv.org"]
    viewer_url: str = ""
    upload_bytes: int = 50 * 10**6

    @field_validator("users", "rooms", "hosts", mode="before")
    @classmethod
    def listed(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value


class Attachment(NamedTuple):
    name: str
    size: int
    fetch: Callable[[], bytes]


class Message(NamedTuple):
    id: str
    thread: Thread
    """The thread that it is in, or the one that a reply to it would start."""
    author: str
    text: str
    """Plain, and without the mention."""
    mentions_us: bool
    attachments: tuple[Attachment, ...] = ()
    encrypted: bool = False
    """It cannot be read, so it has no text, and nobody knows whom it mentions."""


class Platform(Protocol):
    name: str
    posted: dict[str, str]
    """The ids of our own recent messages, by key, as the platform's history has them."""

    def messages(self) -> Iterator[Message | None]:
        """The recent messages, then `None`, then new ones until it is closed. Any may come twice."""

    def post(self, thread: Thread, key: str, text: str) -> str:
        """Post plain text that can ping nobody. Returns the message's id."""

    def edit(self, thread: Thread, message: str, text: str) -> None: ...

    def upload(self, thread: Thread, key: str, name: str, content: bytes) -> str: ...

    def close(self) -> None: ...


class Unsent(Exception):
    """A request to the platform failed. If `permanent`, it will fail until a person changes something."""

    def __init__(self, reason: str, permanent: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent


def read_rooms(rooms: Iterable[str], read: Callable[[str], list[T]]) -> list[T]:
    """What `read` finds in the rooms. One that is closed to us is left out, unless all are."""
    found: list[T] = []
    closed, served = None, False
    for room in rooms:
        try:
            found, served = found + read(room), True
        except Unsent as error:
            if not error.permanent:
                raise
            closed = error
            log.warning("%s cannot be read. %s. Invite the bot to it, or take it out of RELAY_CHAT_ROOMS.", room, error)
    if closed and not served:
        raise closed
    return found

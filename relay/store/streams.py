"""The three NATS streams (log, turns and blobs), and when a missing one may be made."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from nats.js.errors import NotFoundError

from relay.errors import Unavailable
from relay.settings import Settings
from relay.store.connection import Connection

LOG, TURNS, BLOBS = "RELAY_LOG", "RELAY_TURNS", "OBJ_relay-blobs"
# No stream takes roll-ups: with that header, anyone who may publish can erase.
STREAMS: dict[str, dict[str, Any]] = {
    LOG: {"subjects": ["relay.run.*"], "deny_delete": True, "deny_purge": True, "discard": "new"},
    BLOBS: {"subjects": ["$O.relay-blobs.C.>", "$O.relay-blobs.M.>"], "deny_delete": True, "discard": "new"},
    TURNS: {"subjects": ["relay.turn.*"], "retention": "workqueue"},
}


def marker(settings: Settings) -> Path:
    return settings.home / "servers" / settings.store_id


def remember(settings: Settings) -> None:
    """Notes on this machine that the server has runs, so that losing them is noticed."""
    with suppress(OSError):
        marker(settings).parent.mkdir(parents=True, exist_ok=True)
        marker(settings).touch()


def is_remembered(settings: Settings) -> bool:
    if marker(settings).exists():
        return True
    if not settings.database_url and not settings.index_file.exists():
        return False
    from relay.store.index_database import has_runs

    return has_runs(settings)


def ensure_streams(connection: Connection, settings: Settings, anew: bool = False) -> dict[str, dict[str, Any]]:
    """What the server says of each. A missing one is made, unless that would hide a loss."""
    found = {name: connection.call(info(connection, name)) for name in STREAMS}
    missing = [name for name in STREAMS if not found[name]]
    used = any(each and each["state"]["messages"] for name, each in found.items() if name != TURNS)
    if set(missing) - {TURNS} and not anew and (used or is_remembered(settings)):
        raise Unavailable(
            f"NATS at {connection.address} has lost the stream {missing[0]}, which held runs. Check the server's "
            "store_dir. To start with empty streams, for `relay restore`, run `relay init --anew`."
        )
    if found[LOG] and found[LOG]["state"]["messages"]:
        remember(settings)
    replicas = settings.nats_replicas or (3 if connection.server.get("cluster") else 1)
    for name in missing:
        try:
            made = connection.ask(f"STREAM.CREATE.{name}", name=name, num_replicas=replicas, **STREAMS[name])
            found[name] = connection.call(made)
        except Unavailable as error:
            raise Unavailable(
                f"The stream {name} is missing; ask an administrator to run `relay init`. {error}"
            ) from None
    return found


async def info(connection: Connection, name: str) -> dict[str, Any]:
    try:
        return await connection.ask(f"STREAM.INFO.{name}")
    except NotFoundError:
        return {}

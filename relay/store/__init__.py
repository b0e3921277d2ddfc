"""Where runs are kept: on this machine, or on NATS when `RELAY_NATS_URL` is set."""

from relay.settings import Settings
from relay.store.base import Store


def open_store(settings: Settings) -> Store:
    if settings.nats_url:
        from relay.store.jetstream import JetStreamStore

        return JetStreamStore(settings)
    from relay.store.embedded import EmbeddedStore

    return EmbeddedStore(settings.home)

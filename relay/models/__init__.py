"""Each vendor's models behind one interface, and the loop in which a bot lets a model use its tools."""

from relay.models import endpoint
from relay.models.base import Provider, split_name
from relay.settings import Settings


def open_provider(model: str, settings: Settings | None = None) -> Provider:
    """The provider for a model's name. The SDKs take seconds to import, so only the one in use is imported."""
    vendor, name = split_name(model)
    if vendor == "google":
        from relay.models.gemini import Gemini

        return Gemini(name)
    if vendor == "openai":
        from relay.models.openai import Chat, Responses

        api = (settings and settings.openai_api) or ("responses" if endpoint.is_openai() else "chat")
        return Responses(name) if api == "responses" else Chat(name)
    from relay.models.claude import Claude

    return Claude(name)

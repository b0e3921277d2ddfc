"""Claude and Gemini behind one interface, and the loop in which a bot lets a model use its tools."""

from relay.models.base import Provider, split_name


def open_provider(model: str) -> Provider:
    """The SDKs take seconds to import, so only the one in use is."""
    vendor, name = split_name(model)
    if vendor == "google":
        from relay.models.gemini import Gemini

        return Gemini(name)
    from relay.models.claude import Claude

    return Claude(name)

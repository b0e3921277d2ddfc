"""The nine bots, one package a role."""

import relay  # noqa: F401 (lets `bots.common` be imported, as in earlier releases)

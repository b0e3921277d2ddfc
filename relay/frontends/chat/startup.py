"""Puts a bridge together from this machine's settings."""

import logging
import os

from pydantic import ValidationError

from relay.client import Client
from relay.errors import BadInput
from relay.frontends.chat.bridge import Bridge
from relay.frontends.chat.platform import ChatSettings, Platform
from relay.records import Options


def needed(name: str) -> str:
    if not os.environ.get(name):
        raise BadInput(f"Set {name}. docs/chat.md says where to get it.")
    return os.environ[name]


def bridge_for(name: str, client: Client, options: Options, jobs: int) -> Bridge:
    try:
        settings = ChatSettings()
    except ValidationError as error:
        first = error.errors()[0]
        raise BadInput(f"RELAY_CHAT_{str(first['loc'][0]).upper()} cannot be used. {first['msg']}.") from None
    if not (settings.users and settings.rooms):
        raise BadInput(
            "Set RELAY_CHAT_USERS and RELAY_CHAT_ROOMS to who may start runs, and where. A run executes code and can "
            "spend money."
        )
    platform: Platform
    if name == "slack":
        from relay.frontends.chat.slack import Slack

        platform = Slack(
            needed("SLACK_BOT_TOKEN"), needed("SLACK_APP_TOKEN"), settings.rooms, os.environ.get("SLACK_API_URL")
        )
    elif name == "matrix":
        from relay.frontends.chat.matrix import Matrix

        platform = Matrix(needed("MATRIX_URL"), needed("MATRIX_TOKEN"), settings.rooms)
    else:
        raise BadInput(f"{name} is not a supported chat platform. Choose slack or matrix.")
    # A submodule must not reach this machine's files, or use its SSH keys.
    os.environ["GIT_ALLOW_PROTOCOL"] = "https"
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    return Bridge(client, platform, settings, options, jobs)

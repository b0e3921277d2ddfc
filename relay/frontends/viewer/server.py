"""Serves the viewer until it is stopped."""

import secrets
import socket
import sys
from types import FrameType

import uvicorn

from relay.client import Client
from relay.errors import BadInput
from relay.frontends.viewer.app import create_app, is_loopback


def serve(client: Client, host: str, port: int) -> None:
    token = client.settings.view_token or (None if is_loopback(host) else secrets.token_urlsafe(24))
    app = create_app(client, token)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(f"The viewer cannot listen on {host}:{port} ({error.strerror}). Give another --port.") from None

    class Server(uvicorn.Server):
        def handle_exit(self, sig: int, frame: FrameType | None) -> None:
            app.state.closing = True  # or it would wait for the live streams
            super().handle_exit(sig, frame)

    app.state.index.sync()
    made = f"?token={token}" if token and not client.settings.view_token else ""
    print(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/{made}", flush=True)
    print("The viewer is at that address. Ctrl-C stops it.", file=sys.stderr)
    Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])

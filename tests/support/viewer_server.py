"""What the viewer's tests share: its server, and plain requests to it."""

import json
import urllib.error
import urllib.request
from contextlib import contextmanager


@contextmanager
def viewing(relay, port=0):
    with relay.start("view", "--port", port) as server:
        try:
            yield server.stdout.readline().strip().removesuffix("/")
        finally:
            server.terminate()


def get(url, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=60)
    except urllib.error.HTTPError as error:
        return error


def listed(url, query=""):
    return {row["run"]: row for row in json.load(get(f"{url}/api/runs?{query}"))}

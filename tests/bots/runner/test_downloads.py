"""Code that downloads its data, from a server of the test's own on loopback."""

import json
import shutil
import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import clean_shell, write

TASK = {"metric": "accuracy", "published": "75%"}
CODE = """import os, urllib.request
assert not os.path.exists(os.environ["DATA_ROOT"] + "/private") or not os.environ.get("RECORD_DOWNLOADS")
labels = urllib.request.urlopen("{url}").read().split()
print("accuracy:", labels.count(b"right") / len(labels))
"""


@pytest.fixture
def serve(tmp_path, relay):
    folder, requests = write(tmp_path / "site", {"labels.txt": "right right wrong right"}), []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))

    def start(scheme):
        if scheme == "https":
            make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=site -addext subjectAltName=IP:127.0.0.1"
            subprocess.run(
                [*make.split(), "-keyout", "key", "-out", "cert"], cwd=tmp_path, check=True, capture_output=True
            )
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
            with open(ssl.get_default_verify_paths().cafile) as system:
                write(tmp_path, {"trusted": system.read() + (tmp_path / "cert").read_text()})
            relay.env["SSL_CERT_FILE"] = str(tmp_path / "trusted")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"{scheme}://127.0.0.1:{server.server_port}", requests

    yield start
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_download_is_fetched_once_without_the_users_data_then_frozen(relay, serve, tmp_path, scheme):
    site, requests = serve(scheme)
    data = write(tmp_path / "data", {"private": "x"})
    files = {"run.py": CODE.format(url=f"{site}/labels.txt")}
    (task,) = relay.run(files, TASK, options=("--repeats", 2, "--data", data))
    assert (task["verdict"], task["values"], requests) == ("reproduced", [75, 75], ["/labels.txt"]), relay.last.stderr
    (frozen,) = json.loads((relay.out / "setup/downloads.json").read_text()).values()
    assert f"fetch {site}/labels.txt {frozen['sha256']}" in (relay.out / "setup/02_data.sh").read_text()

    shutil.rmtree(relay.out / "setup/downloads")
    write(tmp_path / "site", {"labels.txt": "right"})
    again = clean_shell(relay.out / "setup/02_data.sh", SSL_CERT_FILE=relay.env.get("SSL_CERT_FILE", ""))
    assert (again.returncode, "has changed" in again.stderr) == (1, True)


def test_offline_forbids_the_download(relay, serve):
    site, requests = serve("http")
    (task,) = relay.run({"run.py": CODE.format(url=f"{site}/labels.txt")}, TASK, options=("--offline",))
    assert (task["verdict"], requests, "--offline" in task["next_step"]) == ("blocked", [], True)


def test_a_download_that_is_gone_is_named(relay, serve):
    site, _ = serve("http")
    (task,) = relay.run({"run.py": CODE.format(url=f"{site}/gone.txt")}, TASK)
    assert (task["verdict"], f"{site}/gone.txt" in task["reason"]) == ("blocked", True)

"""Frozen downloads. A proxy on loopback answers the code's requests from files that were checked by hash.

So the code needs no edit and no network, and whatever it derives from a download is computed afresh each time.
With RECORD_DOWNLOADS set to a folder, the proxy fetches what is asked for and lists it there instead.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import ssl
import subprocess
import sys
import tempfile
import threading
import urllib.request
from contextlib import contextmanager
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any, Iterator

KEPT_HEADERS = ("Content-Type", "Content-Disposition", "Content-Encoding", "ETag")
TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")


def keep(source: IO[bytes], folder: Path) -> tuple[str, int]:
    """Store under its hash; returns that and its size."""
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256()
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        for chunk in iter(lambda: source.read(1 << 20), b""):
            digest.update(chunk)
            file.write(chunk)
        size = file.tell()
    os.chmod(file.name, 0o644)
    os.replace(file.name, folder / digest.hexdigest())
    return digest.hexdigest(), size


def fetch(url: str, folder: Path) -> dict[str, Any]:
    if not re.match("https?://", url):
        raise OSError(f"{url} is not a web address")
    with urllib.request.urlopen(urllib.request.Request(url, headers={"User-Agent": "Wget/1.21"}), timeout=60) as reply:
        digest, size = keep(reply, folder)
        if reply.length:
            raise OSError("the connection closed early")
        return {
            "sha256": digest,
            "size": size,
            "headers": {name: reply.headers[name] for name in KEPT_HEADERS if name in reply.headers},
        }


class Proxy(ThreadingHTTPServer):
    def __init__(self, listing: dict[str, Any], folder: Path, recording: bool, keys: Path, path: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.listing, self.folder, self.recording, self.keys = listing, folder, recording, keys
        self.openssl = shutil.which("openssl", path=path) or "openssl"
        self.lock = threading.Lock()
        # An authority that lives for one run, and that only the experiment's own processes trust.
        self.certify("ca", "basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign", "-signkey", "ca.key")

    def certify(self, name: str, extensions: str, *signer: str) -> None:
        (self.keys / "extensions").write_text(f"{extensions}\nsubjectKeyIdentifier=hash\n")
        (self.keys / "config").write_text(f"[req]\nprompt=no\ndistinguished_name=name\n[name]\nCN={name[:60]}\n")
        for step in (
            ["req", "-config", "config", "-newkey", "rsa:2048", "-nodes", "-keyout", f"{name}.key", "-out", "request"],
            [
                "x509",
                "-req",
                "-in",
                "request",
                "-days",
                "365",
                "-extfile",
                "extensions",
                *signer,
                "-out",
                f"{name}.pem",
            ],
        ):
            subprocess.run([self.openssl, *step], cwd=self.keys, check=True, capture_output=True)

    def tls(self, host: str) -> ssl.SSLContext:
        name = f"for-{host}"
        with self.lock:
            if not (self.keys / f"{name}.pem").exists():
                names = f"subjectAltName={'IP' if re.fullmatch(r'[0-9.]+', host) else 'DNS'}:{host}"
                self.certify(
                    name,
                    f"{names}\nauthorityKeyIdentifier=keyid",
                    "-CA",
                    "ca.pem",
                    "-CAkey",
                    "ca.key",
                    "-CAcreateserial",
                )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.keys / f"{name}.pem", self.keys / f"{name}.key")
        return context

    def entry(self, url: str) -> dict[str, Any]:
        with self.lock:
            if self.recording and "sha256" not in self.listing.get(url, {}):
                try:
                    self.listing[url] = fetch(url, self.folder)
                except (OSError, HTTPException) as error:
                    self.listing[url] = {"error": str(error)}
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / "downloads.json").write_text(json.dumps(self.listing))
            return dict(self.listing.get(url, {}))


class Handler(BaseHTTPRequestHandler):
    server: Proxy
    origin = ""

    def do_CONNECT(self) -> None:
        host, _, port = self.path.rpartition(":")
        if not re.fullmatch(r"[A-Za-z0-9.-]+", host):
            return self.send_error(400)
        self.send_response(200)
        self.end_headers()
        self.origin = f"https://{host}" + ("" if port == "443" else f":{port}")
        self.request = self.server.tls(host).wrap_socket(self.connection, server_side=True)
        self.setup()
        self.handle_one_request()
        return self.request.close()  # type: ignore[no-any-return]

    def do_GET(self) -> None:
        entry = self.server.entry(self.origin + self.path)
        if "sha256" not in entry:
            return self.send_error(502, "Not among the frozen downloads")
        self.send_response(200)
        for name, value in {**entry["headers"], "Content-Length": entry["size"]}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            with (self.server.folder / entry["sha256"]).open("rb") as file:
                shutil.copyfileobj(file, self.wfile)
        return None

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """The experiment's own output is noisy enough."""


@contextmanager
def proxy(listing: Path, folder: Path, env: dict[str, str]) -> Iterator[dict[str, str]]:
    """The environment in which programs use the proxy."""
    record = os.environ.get("RECORD_DOWNLOADS")
    known = {} if record else json.loads(listing.read_text("utf-8"))
    with (
        tempfile.TemporaryDirectory() as keys,
        Proxy(known, Path(record or folder), bool(record), Path(keys), env["PATH"]) as server,
    ):
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {
                **{name: value for name, value in env.items() if not name.lower().endswith("_proxy")},
                **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), address),
                **dict.fromkeys(TRUST, f"{keys}/ca.pem"),
            }
        finally:
            server.shutdown()


def main(folder: str, url: str, digest: str) -> None:
    """Makes sure that `folder` holds one download, from the copy beside this file if there is one."""
    if Path(folder, digest).is_file():  # a file gets this name only by having this hash
        return
    copy = Path(__file__).with_name("downloads") / digest
    if copy.is_file():
        with copy.open("rb") as file:
            if keep(file, Path(folder))[0] == digest:
                return
    try:
        got = fetch(url, Path(folder))["sha256"]
    except (OSError, HTTPException) as error:
        sys.exit(f"{url} could not be fetched ({error}). If you have the file, save it as {copy}.")
    if got != digest:
        sys.exit(f"{url} has changed: its SHA-256 is now {got}. If you have the old file, save it as {copy}.")


if __name__ == "__main__":
    main(*sys.argv[1:])

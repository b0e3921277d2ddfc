import json
import os
import shutil
import signal
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import platformdirs
import pytest
from helpers import CLAUDE, GEMINI, Relay, Study, unavailable, wait_for, write
from hypothesis import settings as hypothesis_settings
from standins import StandIn

from relay.errors import Unavailable
from relay.runtime.sandbox import open_sandbox
from relay.settings import Settings
from relay.store import open_store

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis_settings.load_profile("seeded")

# Environments are slow to build, so all tests share one cache, which is not the user's own.
CACHE = Path(os.environ.get("RELAY_TEST_CACHE") or platformdirs.user_cache_path("reprorelay-tests"))


NEED_AN_ENVIRONMENT = {"bubblewrap", "engine", "docker", "nats", "server", "vendor", "browser", "synapse"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        chosen = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if NEED_AN_ENVIRONMENT & {*item.fixturenames, *(each for each in chosen if isinstance(each, str))}:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    for name in [name for name in os.environ if name.startswith(("RELAY_", "OTEL_"))]:
        del os.environ[name]
    os.environ.update(RELAY_TORCH_CPU_INDEX="none", RELAY_MIN_FREE_BYTES="5GB", RELAY_KEEP_TRIED_ENVIRONMENTS="1")
    os.environ.update(RELAY_CACHE=str(CACHE), RELAY_HOME=str(tmp_path_factory.mktemp("home")))
    # A suite that is started in the background ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def bubblewrap(isolated):
    try:
        return open_sandbox("bubblewrap", Settings())
    except Unavailable as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def engine(isolated):
    from engine import Engine

    made = Engine(CACHE)
    made.start()
    try:
        made.make_base()
        yield made
    finally:
        made.stop()
        shutil.rmtree(made.folder, ignore_errors=True)


@pytest.fixture
def docker(engine, monkeypatch):
    for name, value in engine.env.items():
        monkeypatch.setenv(name, value)
    return engine


@pytest.fixture
def relay(tmp_path, bubblewrap):
    return Relay(tmp_path)


@pytest.fixture
def site(tmp_path):
    """Serves some files on loopback, and gives their address."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield lambda files: write(tmp_path / "site", files) and f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, -1
        self.program = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            unavailable("nats-server is not installed")

    def start(self):
        options = ["-js", "-sd", self.folder, "-a", "127.0.0.1", "-p", str(self.port), "--ports_file_dir", self.folder]
        self.process = subprocess.Popen([self.program, *options], stderr=subprocess.DEVNULL)
        ports = self.folder / f"nats-server_{self.process.pid}.ports"
        self.url = json.loads(wait_for(lambda: ports.exists() and ports.read_text()))["nats"][0]
        self.port = int(self.url.rpartition(":")[2])

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture
def nats(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("nats"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(params=["embedded", "nats"])
def settings(request, tmp_path):
    url = request.getfixturevalue("nats").url if request.param == "nats" else None
    return Settings(home=tmp_path / "home", cache=tmp_path / "cache", nats_url=url, lease_seconds=1)


@pytest.fixture
def connect(settings, tmp_path):
    """Opens the store once more, as another process with its own cache would."""
    opened = []

    def another():
        opened.append(open_store(settings.model_copy(update={"cache": tmp_path / f"cache{len(opened)}"})))
        return opened[-1]

    yield another
    for store in opened:
        store.close()


@pytest.fixture
def vendor(monkeypatch):
    server = StandIn()
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "GOOGLE_", "GEMINI_", "OPENAI_"))]:
        monkeypatch.delenv(name)
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    server.shutdown()
    server.server_close()
    assert server.refused == []


@pytest.fixture(params=[CLAUDE, GEMINI])
def model(request, vendor):
    return request.param


@pytest.fixture
def study(tmp_path, bubblewrap):
    made = Study(tmp_path)
    yield made
    made.client.store.close()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or unavailable("chromium is not installed")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking", "--disable-component-update"]
        )


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []

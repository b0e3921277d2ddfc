"""A real llama.cpp server with a small model, for `make test-live`. It is free, but fetches 4 GB the first time."""

import json
import os
import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from conftest import CACHE
from helpers import ROOT, wait_for
from uv import find_uv_bin

from relay.frontends.cli.doctor import models
from relay.models import open_provider
from relay.models.base import Result
from relay.models.prices import price
from relay.models.tools import Tool, use
from relay.settings import Settings

pytestmark = pytest.mark.live
WEIGHTS, MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "openai/smollm2"


@pytest.fixture
def llama(tmp_path, monkeypatch):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH; conda-forge's llama.cpp has it")
    if not (file := CACHE / "smollm2.gguf").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        convert = [find_uv_bin(), "--system-certs", "run", "--script", ROOT / "tests/llama/convert.py"]
        subprocess.run([*convert, WEIGHTS, part := file.with_suffix(".part")], check=True)
        os.replace(part, file)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--port {port} --alias smollm2 --threads 1 --parallel 1 --ctx-size 1024 --predict 80 --temp 0 --jinja"
    command = ["llama-server", "--model", file, "--chat-template-file", ROOT / "tests/llama/tools.jinja"]

    def is_up():
        assert server.poll() is None, (tmp_path / "log").read_text()
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health") as reply:
            return json.load(reply)

    monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with (tmp_path / "log").open("w") as log, subprocess.Popen([*command, *options.split()], stderr=log) as server:
        try:
            wait_for(is_up, 300)
            yield
        finally:
            server.kill()


def read_file(path: str) -> str:
    """Read a file of the repository."""
    return {"README.md": "To get the results, run train_zebra.py"}[path]


def test_a_model_on_llama_cpp_calls_a_tool_and_uses_its_result(llama):
    assert "openai/smollm2 (free)" in models(Settings())
    provider, tool, system = open_provider(MODEL), Tool(read_file), "You call tools."
    history = provider.say("Read the file README.md. Then read the script that it names.")
    first = provider.send(system, [tool.spec], history)
    assert (first.stop, first.calls[0].name, first.calls[0].arguments) == (
        "done",
        "read_file",
        {"path": "README.md"},
    ), first
    assert first.tokens.output > 0 and price(MODEL, first.tokens, Settings()) == 0

    results = [
        use({"read_file": tool}, first.calls[0]),
        *(Result(each, "No such file.", True) for each in first.calls[1:]),
    ]
    second = provider.send(system, [tool.spec], [*history, *first.messages, *provider.answer(results)])
    assert "zebra" in f"{second.text} {second.calls}" and second.tokens.cache_read > 0, second

    assert provider.send(system, [tool.spec], provider.say("word " * 2000)).stop == "full"

import re
import signal
from contextlib import closing

import pytest
from chat_servers import SlackStandIn, Synapse, git_host
from helpers import HONEST, ROOT, TASK, commit, toml, wait_for, write

from relay.errors import BadInput
from relay.frontends.chat.run_requests import parse_order
from relay.records import Options

PING = "<!channel> @room <https://evil.example|github.com>"
RIVALS = HONEST | {"README.md": "```\npython run.py a\npython run.py b\n```"}


@pytest.mark.parametrize("platform", [Synapse, SlackStandIn])
def test_a_mention_a_question_an_answer_and_the_verdict_with_the_bridge_killed_on_the_way(relay, tmp_path, platform):
    with (
        closing(platform(tmp_path)) as chat,
        git_host(commit(write(tmp_path / "repo", RIVALS)), tmp_path) as (url, cert),
    ):
        relay.env |= chat.env | {
            "RELAY_CHAT_ROOMS": ",".join(chat.rooms),
            "RELAY_CHAT_HOSTS": "127.0.0.1",
            "GIT_SSL_CAINFO": cert,
        }
        relay.env |= {"RELAY_CHAT_VIEWER_URL": "http://127.0.0.1:8765", "CRASH_AFTER": "relay.launchers.planned.v1"}

        def heard(thread, words, room=0):
            return wait_for(lambda: next((each for each in chat.replies(thread, room) if words in each), None), 120)

        tasks = toml(TASK | {"metric": f"accuracy {PING}", "pattern": "accuracy: (.*)"}).encode()
        thread = chat.say(f"please rerun {url} --repeats 1", file=("tasks.toml", tasks))
        assert relay("chat", chat.name, program=[ROOT / "tests/support/crash.py"]).returncode == -signal.SIGKILL
        with relay.start("chat", chat.name, stderr=None) as bridge:
            try:
                assert "2. python run.py b" in heard(thread, "Question q1")
                heard(thread, "is waiting")
            finally:
                bridge.kill()
        chat.say("1", thread, mention=False, who="stranger")
        chat.say("2", thread, mention=False)
        with relay.start("chat", chat.name, stderr=None) as bridge:
            try:
                heard(thread, ".zip")
                said = chat.replies(thread)
                (run,) = relay.json("runs")
                assert "is finished" in said[0] and "main: reproduced" in said[-2] and f"/runs/{run['run']}" in said[-2]
                assert len(said) == len(set(said)) <= 10
                assert "python run.py b" in relay("log", run["run"]).stdout.partition("From ")[2]

                chat.say("why main", thread)
                heard(thread, "the audit is valid")
                heard(chat.say(run["run"], room=1), "main: reproduced", room=1)
                heard(chat.say(url, who="stranger"), "not among the people")
                heard(chat.say(f"{url} --sandbox none"), "cannot be set from chat")
                again = chat.say(f"{url} --repeats 1", file=("tasks.toml", tasks))
                heard(again, "Question q1")
                chat.say("cancel", again)
                heard(again, "Cancelled.")
                assert (len(relay.json("runs")), len(chat.replies(thread))) == (2, len(said) + 1)
            finally:
                bridge.kill()


def test_an_order_as_people_type_it():
    order = parse_order(
        "could you run (https://github.com/a/b), paper arXiv:1609.02907 —method “GCN big”", ["github.com"], Options()
    )
    assert (order.source, order.paper, order.options.method, order.options.ask) == (
        "https://github.com/a/b",
        "arXiv:1609.02907",
        "GCN big",
        True,
    )


@pytest.mark.parametrize(
    "text",
    [
        "/home/me/repo",
        "file:///home/me/repo",
        "http://github.com/a/b",
        "git@github.com:a/b",
        "https://github.com.evil.example/a/b",
        "https://evil.example\\@github.com/a/b",
        "https://github.com/a/b ../paper.pdf",
        "https://github.com/a/b --tasks secrets.toml",
        "https://github.com/a/b --sandbox none",
        "https://github.com/a/b --data /",
    ],
)
def test_an_order_cannot_leave_the_allowed_hosts(text):
    with pytest.raises(BadInput):
        parse_order(text, ["github.com"], Options())


def test_an_allow_list_is_required(relay):
    done = relay("chat", "slack")
    assert done.returncode == 2 and re.search("RELAY_CHAT_USERS and RELAY_CHAT_ROOMS", done.stderr)

"""What goes wrong in one room or thread stays there."""

import threading
import time
from contextlib import closing, contextmanager

import pytest
from chat_servers import SlackStandIn, Synapse
from helpers import HONEST, TASK, wait_for

from relay.client import Client
from relay.errors import BadInput, Unavailable
from relay.frontends.chat import bridge as bridging
from relay.frontends.chat.matrix import Matrix
from relay.frontends.chat.platform import ChatSettings
from relay.frontends.chat.slack import Slack
from relay.records import Options
from relay.settings import Settings

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("chat_failures")]


@pytest.fixture(scope="module")
def synapse(tmp_path_factory):
    with closing(Synapse(tmp_path_factory.mktemp("synapse"))) as server:
        yield server


@pytest.fixture
def matrix(synapse):
    synapse.rooms = [synapse.call("member", "POST", "createRoom", {"preset": "public_chat"})["room_id"] for _ in "ab"]
    return synapse


@pytest.fixture
def slack(tmp_path):
    with closing(SlackStandIn(tmp_path)) as server:
        server.posts = 2  # past its rate limit
        yield server


@pytest.fixture
def client(tmp_path):
    with Client(Settings(home=tmp_path / "home")) as opened:
        yield opened


@contextmanager
def bridged(client, chat, *more_rooms):
    rooms, env = [*more_rooms, *chat.rooms], chat.env
    if chat.name == "matrix":
        platform = Matrix(chat.url, env["MATRIX_TOKEN"], rooms)
    else:
        platform = Slack(env["SLACK_BOT_TOKEN"], env["SLACK_APP_TOKEN"], rooms, env["SLACK_API_URL"], pause=0)
    bridge = bridging.Bridge(client, platform, ChatSettings(users=env["RELAY_CHAT_USERS"], rooms=rooms), Options())
    (serving := threading.Thread(target=bridge.serve, daemon=True)).start()
    try:
        yield
    finally:
        bridge.stop.set()
        serving.join(60)


def heard(chat, thread, words, room=0):
    return wait_for(lambda: time.sleep(0.1) or [each for each in chat.replies(thread, room) if words in each])


@pytest.mark.parametrize(("platform", "cause"), [("matrix", "M_FORBIDDEN"), ("slack", "is_archived")])
def test_a_room_that_refuses_for_good_does_not_silence_the_others(request, client, caplog, platform, cause):
    chat = request.getfixturevalue(platform)
    private = chat.call("member", "POST", "createRoom", {})["room_id"] if platform == "matrix" else "GONE"
    chat.shut(0)
    lost = chat.say("help")
    with bridged(client, chat, private):
        wait_for(lambda: cause in caplog.text.partition("gets no answer")[2])
        heard(chat, chat.say("help", room=1), "To start a run", room=1)
    assert chat.replies(lost) == [] and f"{private} cannot be read" in caplog.text


def test_a_passing_failure_holds_up_only_its_thread_and_loses_nothing(client, slack, monkeypatch):
    monkeypatch.setattr(bridging, "FIRST_PAUSE", 0.1)
    slack.errors["chat.postMessage", "C1"] = "internal_error"
    late, other = slack.say("help"), slack.say("help", room=1)
    with bridged(client, slack):
        heard(slack, other, "To start a run")
        slack.errors.clear()
        assert len(heard(slack, late, "To start a run")) == 1


def test_a_runs_thread_outlives_a_refused_edit_a_refused_file_and_an_archived_channel(study, slack, caplog):
    study.run(HONEST, TASK)
    first = slack.say(study.id)
    slack.errors["files.getUploadURLExternal", None] = "missing_scope"
    with bridged(study.client, slack):
        assert f"relay replay {study.id}" in heard(slack, first, "cannot be attached (Slack refused: missing_scope)")[0]
    second = slack.say(study.id, room=1)
    platform = Slack("xoxb-test", "xapp-test", slack.rooms, slack.env["SLACK_API_URL"], pause=0)
    bridge = bridging.Bridge(study.client, platform, ChatSettings(users="member", rooms=slack.rooms), Options())
    with closing(platform):
        bridge.handle(next(each for each in platform.messages() if each.id == second))
    slack.errors["chat.update", "C2"] = "message_not_found"
    slack.shut(1)
    with bridged(study.client, slack):
        heard(slack, slack.say("help"), "To start a run")
        wait_for(lambda: "tried again in 600 s. Slack refused: is_archived" in caplog.text)
        del slack.errors["chat.postMessage", "C2"]
        slack.say("status", second, room=1)
        heard(slack, second, "main: reproduced")


def test_in_an_encrypted_room_the_bridge_says_once_why_it_cannot_answer(client, matrix, caplog):
    room, megolm = f"rooms/{matrix.rooms[0]}", {"algorithm": "m.megolm.v1.aes-sha2"}
    sealed = megolm | dict.fromkeys(("ciphertext", "sender_key", "device_id", "session_id"), "AAAA")
    matrix.call("member", "PUT", f"{room}/state/m.room.encryption/", megolm)
    sent = []
    for start in range(2):
        with bridged(client, matrix):
            heard(matrix, matrix.say("help", room=1), "To start a run", room=1)
            sent.append(matrix.call("member", "PUT", f"{room}/send/m.room.encrypted/{start}", sealed)["event_id"])
            heard(matrix, matrix.say("help"), "To start a run")
    assert [len(matrix.replies(each)) for each in sent] == [1, 0]
    assert "cannot read encrypted" in matrix.replies(sent[0])[0] and f"{matrix.rooms[0]} is encrypted" in caplog.text


def test_matrix_catches_up_on_more_than_one_sync_holds_and_fetches_only_media(matrix):
    with closing(Matrix(matrix.url + "/", matrix.env["MATRIX_TOKEN"], matrix.rooms)) as platform:
        assert next(messages := platform.messages()) is None
        sent = [matrix.say(str(number)) for number in range(12)]
        assert [next(messages).id for _ in sent] == sent
        for address in ("mxc://localhost/gone", "mxc://../../../v3/account/whoami"):
            with pytest.raises(BadInput, match="could not be fetched"):
                platform.fetch(address)


def test_a_bridge_with_no_room_or_a_bad_token_does_not_start(matrix, slack):
    for cause, platform in {
        "new MATRIX_TOKEN": Matrix(matrix.url, "wrong", matrix.rooms),
        "channel_not_found": Slack("xoxb-test", "xapp-test", ["GONE"], slack.env["SLACK_API_URL"]),
    }.items():
        with closing(platform), pytest.raises(Unavailable, match=cause):
            next(platform.messages())

"""A real Synapse, a stand-in for Slack behind its real SDK, and a git host: all on loopback."""

import asyncio
import json
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from aiohttp import web
from helpers import git, wait_for


@contextmanager
def git_host(repo, folder):
    """The repository's https URL, and the certificate to trust."""
    git(folder, "clone", "--bare", str(repo), "site/study.git")
    git(folder / "site/study.git", "update-server-info")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=host -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key", "-out", "cert"], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder / "site")) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/study.git", str(folder / "cert")
        server.shutdown()


class Synapse:
    name = "matrix"

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url, fast = f"http://127.0.0.1:{port}", {"per_second": 1000, "burst_count": 1000}
        config = {
            "server_name": "localhost",
            "report_stats": False,
            "listeners": [
                {
                    "port": port,
                    "bind_addresses": ["127.0.0.1"],
                    "type": "http",
                    "resources": [{"names": ["client", "media"]}],
                }
            ],
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "signing_key": "ed25519 a " + "A" * 43,
            "macaroon_secret_key": "test",
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "rc_joins": {"local": fast},
        } | dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation", "rc_joins_per_room"), fast)
        (folder / "synapse.yaml").write_text(json.dumps(config))
        with (folder / "synapse.log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "synapse.app.homeserver", "-c", "synapse.yaml"], cwd=folder, stderr=log
            )
        wait_for(self.is_up, 120)
        accounts = {"auth": {"type": "m.login.dummy"}, "password": "test"}
        self.tokens = {
            name: self.call("", "POST", "register", accounts | {"username": name})["access_token"]
            for name in ("relay", "member", "stranger")
        }
        self.rooms = [self.call("member", "POST", "createRoom", {"preset": "public_chat"})["room_id"] for _ in range(2)]
        self.call("stranger", "POST", f"join/{self.rooms[0]}", {})
        self.env = {
            "MATRIX_URL": self.url,
            "MATRIX_TOKEN": self.tokens["relay"],
            "RELAY_CHAT_USERS": "@member:localhost",
        }

    def is_up(self):
        assert self.process.poll() is None
        with suppress(OSError):
            return urllib.request.urlopen(f"{self.url}/health").status

    def call(self, who, method, path, body=None, api="client"):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.tokens[who]}", "Content-Type": "text/plain"} if who else {}
        with urllib.request.urlopen(
            urllib.request.Request(f"{self.url}/_matrix/{api}/v3/{path}", data, headers, method=method)
        ) as reply:
            return json.load(reply)

    def say(self, text, thread=None, mention=True, who="member", room=0, file=None):
        def send(content):
            return self.call(who, "PUT", f"rooms/{self.rooms[room]}/send/m.room.message/{time.time_ns()}", content)[
                "event_id"
            ]

        if file:
            send(
                {
                    "msgtype": "m.file",
                    "body": file[0],
                    "url": self.call(who, "POST", "upload", file[1], "media")["content_uri"],
                }
            )
        content = {
            "msgtype": "m.text",
            "body": f"Relay: {text}" if mention else text,
            "m.mentions": {"user_ids": ["@relay:localhost"] * mention},
        }
        return send(content | ({"m.relates_to": {"rel_type": "m.thread", "event_id": thread}} if thread else {}))

    def shut(self, room):
        """Only its maker may write there."""
        levels = f"rooms/{self.rooms[room]}/state/m.room.power_levels/"
        self.call("member", "PUT", levels, self.call("member", "GET", levels) | {"events_default": 50})

    def replies(self, thread, room=0):
        """As a reader sees them, with edits applied."""
        shown = {}
        for event in self.call("member", "GET", f"rooms/{self.rooms[room]}/messages?dir=f&limit=500")["chunk"]:
            content, relation = event["content"], event["content"].get("m.relates_to", {})
            if event["sender"] == "@relay:localhost" and relation.get("event_id") in (thread, *shown):
                assert content["m.mentions"] == {} and "formatted_body" not in content
                shown[relation["event_id"] if relation["rel_type"] == "m.replace" else event["event_id"]] = content[
                    "body"
                ]
        return list(shown.values())

    def close(self):
        self.process.kill()
        self.process.wait()


class SlackStandIn:
    """It delivers each event twice, drops those sent while nobody listens, and answers the second post with 429."""

    name, rooms = "slack", ["C1", "C2"]

    def __init__(self, folder):
        self.messages, self.sockets, self.files, self.posts, self.faults = [], [], {}, 0, []
        self.errors = {}
        """By method and channel."""
        app = web.Application()
        app.add_routes(
            [
                web.route("*", "/api/{method}", self.api),
                web.get("/socket", self.socket),
                web.route("*", "/file/{id}", self.file),
            ]
        )
        self.loop, listener = asyncio.new_event_loop(), socket.create_server(("127.0.0.1", 0))
        self.url, self.runner = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            web.AppRunner(app, shutdown_timeout=0.1),
        )
        self.loop.run_until_complete(self.runner.setup())
        self.loop.run_until_complete(web.SockSite(self.runner, listener).start())
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.env = {
            "SLACK_API_URL": f"{self.url}/api/",
            "SLACK_BOT_TOKEN": "xoxb-test",
            "SLACK_APP_TOKEN": "xapp-test",
            "RELAY_CHAT_USERS": "member",
        }

    def add(self, **message):
        self.messages.append(
            message := {"ts": f"{time.time():.6f}"} | {key: value for key, value in message.items() if value}
        )
        return message

    async def socket(self, request):
        await (link := web.WebSocketResponse()).prepare(request)
        self.sockets.append(link)
        async for _ in link:
            pass
        return link

    async def file(self, request):
        if request.method == "POST":
            return web.Response(text=f"OK - {len(await request.read())}")
        assert request.headers["Authorization"] == "Bearer xoxb-test"
        return web.Response(body=self.files[request.match_info["id"]])

    async def api(self, request):
        given = (
            await request.json()
            if request.content_type == "application/json" and request.can_read_body
            else {**request.query, **await request.post()}
        )
        method, text = request.match_info["method"], given.get("text", "")
        if set(text) & set("<>") or len(text) > 4000 or given.get("link_names") or given.get("parse") == "full":
            self.faults.append(given)
        self.posts += method == "chat.postMessage"
        if method == "chat.postMessage" and self.posts == 2:
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "1"})
        if error := self.errors.get((method, given.get("channel"))):
            return web.json_response({"ok": False, "error": error})
        if given.get("channel") not in (None, *self.rooms):
            return web.json_response({"ok": False, "error": "channel_not_found"})
        here = [each for each in self.messages if each["channel"] == given.get("channel")]
        answer = {
            "user_id": "BOT",
            "bot_id": "B1",
            "url": self.url.replace("http", "ws") + "/socket",
            "upload_url": f"{self.url}/file/F",
            "file_id": "F",
        }
        if method == "chat.postMessage":
            answer = self.add(user="BOT", **{key: given[key] for key in ("channel", "thread_ts", "text", "metadata")})
        elif method == "chat.update":
            next(each for each in here if each["ts"] == given["ts"])["text"] = text
        elif method == "files.completeUploadExternal":
            answer = {"files": json.loads(given["files"])}
            self.add(
                user="BOT",
                channel=given["channel_id"],
                thread_ts=given["thread_ts"],
                text=answer["files"][0]["title"],
                **answer,
            )
        elif method == "conversations.history":
            users = {
                each["ts"]: [other["user"] for other in here if other.get("thread_ts") == each["ts"]] for each in here
            }
            answer = {
                "messages": [
                    each | {"reply_count": len(users[each["ts"]]), "reply_users": users[each["ts"]]}
                    for each in here
                    if "thread_ts" not in each
                ]
            }
        elif method == "conversations.replies":
            answer = {"messages": [each for each in here if given["ts"] in (each["ts"], each.get("thread_ts"))]}
        return web.json_response({"ok": True} | answer)

    def say(self, text, thread=None, mention=True, who="member", room=0, file=None):
        words = (f"<{word}|a link>" if "://" in word else word for word in text.split(" "))
        files = file and [{"name": file[0], "size": len(file[1]), "url_private": f"{self.url}/file/{file[0]}"}]
        self.files |= dict([file] if file else [])
        message = self.add(
            user=who,
            channel=self.rooms[room],
            thread_ts=thread,
            text="<@BOT> " * mention + " ".join(words),
            files=files,
        )
        event = message | {"type": "app_mention" if mention else "message"}
        envelope = {
            "type": "events_api",
            "envelope_id": "e",
            "payload": {"type": "event_callback", "team_id": "T", "event_id": "E", "event": event},
        }
        for link in [link for link in self.sockets if not link.closed][-1:] * 2:
            with suppress(ConnectionError):
                asyncio.run_coroutine_threadsafe(link.send_json(envelope), self.loop).result()
        return message["ts"]

    def shut(self, room):
        self.errors["chat.postMessage", self.rooms[room]] = "is_archived"

    def replies(self, thread, room=0):
        assert self.faults == []
        return [each["text"] for each in self.messages if each["user"] == "BOT" and each.get("thread_ts") == thread]

    def close(self):
        asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)

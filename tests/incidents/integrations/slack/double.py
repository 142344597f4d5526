"""Slack's Web API and response URLs on loopback, with their documented limits and failures."""

import itertools
import json
import re
import threading
import time
from collections import defaultdict, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from tests.incidents.integrations.slack.limits import Rejection, check_message, check_view, demand

BOT_TOKEN = "xoxb-for-tests"
APP_TOKEN = "xapp-for-tests"
TEAM = "T0HOME"
CHANNELS = {"C0DATA": "data", "C0OPS": "ops", "C0LEADS": "leads"}
NEEDS = {
    "chat.postMessage": {"chat:write"},
    "chat.update": {"chat:write"},
    "chat.postEphemeral": {"chat:write"},
    "users.info": {"users:read"},
    "users.conversations": {"channels:read", "groups:read"},
    "conversations.history": {"channels:history"},
    "conversations.replies": {"channels:history"},
}
# Slack may return fewer than were asked for.
PAGE = 2


class Slack(ThreadingHTTPServer):
    """`faults[method]` is a queue of: seconds to throttle for, an error's name, "lost", "hang" or "bad gateway"."""

    daemon_threads = True

    def __init__(self, scopes):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.socket_url = ""
        self.scopes = set(scopes)
        self.joined = set(CHANNELS)
        self.people = {}
        self.calls = []
        self.messages = []
        self.whispers = []
        self.views = []
        self.faults = defaultdict(deque)
        self.triggers = set()
        self.responses = {}
        self.numbers = itertools.count(1)
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def new_ts(self):
        return f"{int(time.time())}.{next(self.numbers):06}"

    def new_trigger(self):
        self.triggers.add(trigger := f"trigger.{next(self.numbers)}")
        return trigger

    def new_response_url(self, member):
        self.responses[path := f"/actions/{next(self.numbers)}"] = [member] * 5
        return self.url + path

    def heads(self, channel="C0DATA"):
        return [posted for posted in self.messages if posted["channel"] == channel and "thread_ts" not in posted]

    def replies(self, head):
        return [posted for posted in self.messages if posted.get("thread_ts") == head["ts"]]

    def answer(self, method, token, given):
        demand(token, "not_authed")
        demand(token == (APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN), "invalid_auth")
        demand(NEEDS.get(method, set()) <= self.scopes, "missing_scope")
        demand(hasattr(self, name := "_" + method.replace(".", "_")), "unknown_method")
        return {"ok": True, **getattr(self, name)(given)}

    def respond(self, path, given):
        demand(self.responses.get(path), "used_url")
        check_message(given)
        assert given.get("replace_original") is False, "this would replace the message that was clicked"
        assert given["response_type"] == "ephemeral"
        self.whispers.append(given | {"user": self.responses[path].pop()})

    def _auth_test(self, given):
        return {"team": "Home", "team_id": TEAM, "user": "headwater", "user_id": "U0BOT"}

    def _apps_connections_open(self, given):
        return {"url": self.socket_url}

    def _users_info(self, given):
        usual = {"team_id": TEAM, "name": given["user"].lower(), "real_name": f"Member {given['user']}"}
        return {"user": {"id": given["user"]} | usual | self.people.get(given["user"], {})}

    def _users_conversations(self, given):
        return _page(
            "channels", [{"id": channel_id, "name": CHANNELS[channel_id]} for channel_id in sorted(self.joined)], given
        )

    def _chat_postMessage(self, given):
        named = {f"#{name}": channel_id for channel_id, name in CHANNELS.items()}
        channel = self._channel(named.get(given["channel"], given["channel"]))
        check_message(given)
        demand(re.fullmatch(r"[\w-]+", given["metadata"]["event_type"]), "invalid_metadata_format")
        self.messages.append(message := given | {"channel": channel, "ts": self.new_ts()})
        return {"channel": channel, "ts": message["ts"]}

    def _chat_update(self, given):
        where = self._channel(given["channel"]), given["ts"]
        message = next((posted for posted in self.messages if (posted["channel"], posted["ts"]) == where), None)
        demand(message, "message_not_found")
        check_message(given)
        message.update(given)
        return {}

    def _chat_postEphemeral(self, given):
        self._channel(given["channel"])
        check_message(given)
        self.whispers.append(given)
        return {}

    def _conversations_history(self, given):
        return _history(self.heads(self._channel(given["channel"]))[::-1], given)

    def _conversations_replies(self, given):
        heads = [posted for posted in self.heads(self._channel(given["channel"])) if posted["ts"] == given["ts"]]
        demand(heads, "thread_not_found")
        return _history([*heads, *self.replies(heads[0])], given)

    def _views_open(self, given):
        demand(given["trigger_id"] in self.triggers, "expired_trigger_id")
        self.triggers.remove(given["trigger_id"])
        check_view(given["view"])
        self.views.append(given["view"] | {"id": f"V{next(self.numbers)}"})
        return {}

    def _channel(self, channel):
        demand(channel in CHANNELS, "channel_not_found")
        demand(channel in self.joined, "not_in_channel")
        return channel


def _history(messages, given):
    hidden = {} if given.get("include_all_metadata") == "1" else {"metadata": None}
    return _page(
        "messages", [posted | hidden for posted in messages if float(posted["ts"]) > float(given["oldest"])], given
    )


def _page(field, found, given):
    end = int(given.get("cursor", 0)) + PAGE
    return {field: found[end - PAGE : end], "response_metadata": {"next_cursor": str(end) if found[end:] else ""}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        slack = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        given = json.loads(body) if body.startswith("{") else dict(parse_qsl(body))
        method = self.path.removeprefix("/api/") if self.path.startswith("/api/") else "response_url"
        slack.calls.append(method)
        fault = slack.faults[method].popleft() if slack.faults[method] else None
        if isinstance(fault, int):
            return self._send(429, {"ok": False, "error": "ratelimited"}, {"Retry-After": str(fault)})
        if fault == "bad gateway":
            return self._send(502, "<html>Bad gateway</html>")
        try:
            demand(fault in (None, "lost", "hang"), fault)
            token = self.headers.get("Authorization", "").removeprefix("Bearer ") or given.get("token")
            answer = slack.respond(self.path, given) if method == "response_url" else slack.answer(method, token, given)
        except Rejection as error:
            return self._send(404 if method == "response_url" else 200, {"ok": False, "error": str(error)})
        if fault == "hang":
            slack.closing.wait()
        return None if fault else self._send(200, answer or "ok", {"x-oauth-scopes": ",".join(slack.scopes)})

    def _send(self, status, answer, headers=None):
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

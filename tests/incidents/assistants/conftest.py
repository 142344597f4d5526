"""An OpenAI-compatible endpoint on loopback, which answers as the test says."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "sk-test-0123456789abcdef"
NAME = "tiny-1"


def says(**fields):
    return {"content": json.dumps(fields)}


def calls(*wanted):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in wanted]
    return {"tool_calls": [{"id": f"c{at}", "type": "function", "function": one} for at, one in enumerate(functions)]}


def facts(request):
    return json.loads(request["messages"][1]["content"])


def tool_results(request):
    return [one["content"] for one in request["messages"] if one["role"] == "tool"]


def benign(request):
    given = facts(request)
    if "tools" in request:
        if not tool_results(request):
            return calls(("get_entities", {"urn": given["urns"][0]}))
        return {"content": f"The catalog describes {given['causes'][0]['asset']} as the start of the chain."}
    if "owners" in given:
        return says(**{key: f"Stop using {one['assets'][0]['name']} for now." for key, one in given["owners"].items()})
    return says(narration=f"Something went wrong in {given['causes'][0]['asset']} <b>lately</b>.")


class Endpoint(ThreadingHTTPServer):
    """`answer(request)` gives a message; or a status and the pieces of a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.paths_and_headers = []
        self.authorization = f"Bearer {KEY}"
        self.answer = benign


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.paths_and_headers.append((self.path, dict(self.headers)))
        route = self.path.partition("?")[0]
        if (route, self.headers["Authorization"]) != ("/v1/chat/completions", self.server.authorization):
            answer = 401, [f"Incorrect key: {self.headers['Authorization']}"]
        elif isinstance(answer := self.server.answer(request), dict):
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": None, **answer}}
            answer = 200, [json.dumps({"object": "chat.completion", "choices": [choice]})]
        with suppress(ConnectionError):
            self.send_response(answer[0])
            self.end_headers()
            for piece in answer[1]:
                self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(monkeypatch):
    with Endpoint() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in {"LLM_BASE_URL": server.url, "LLM_MODEL": NAME, "LLM_API_KEY": KEY}.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()

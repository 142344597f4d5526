"""A double of the part of GitHub's REST API that opens a pull request, on loopback, over a real bare repository."""

import base64
import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from lineage.gateways.repositories.git import GitFailure, git_text

Json = dict[str, Any]
TOKEN = "token-of-the-double"
NAME = "acme/analytics"
AUTHOR = ("-c", "user.name=GitHub", "-c", "user.email=github@example.com")
MAX_BODY_LENGTH = 65_536


class Answer(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, object] | None = None, **more: object) -> None:
        self.status = status
        self.body = {"message": message, **more}
        self.headers = headers or {}


def invalid(message: str) -> Answer:
    return Answer(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


class GitHubDouble:
    def __init__(self, repository: Path) -> None:
        self.repository = repository
        self.pulls: list[Json] = []
        self.requests: list[str] = []
        self.routes: dict[str, Callable[..., Any]] = {
            "GET git/ref/heads/(.+)": self._ref,
            r"GET git/commits/(\w+)": self._commit,
            "GET contents/(.+)": self._contents,
            r"GET compare/(.+)\.\.\.(.+)": self._compare,
            "GET pulls": self._list,
            "POST git/blobs": self._new_blob,
            "POST git/trees": self._new_tree,
            "POST git/commits": self._new_commit,
            "POST git/refs": self._new_ref,
            "POST pulls": self._new_pull,
        }
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def serve(self, method: str, target: str, headers: Message, raw: bytes) -> tuple[int, Any] | None:
        """The status and body; None to drop the connection."""
        parts = urlsplit(target)
        self.requests.append(f"{method} {unquote(parts.path).removeprefix(f'/api/v3/repos/{NAME}/')}")
        if headers["Authorization"] != f"Bearer {TOKEN}":
            raise Answer(401, "Bad credentials")
        for route in self.routes:
            if match := re.fullmatch(route, self.requests[-1]):
                try:
                    return self.answer(route, match.groups(), json.loads(raw) if raw else dict(parse_qsl(parts.query)))
                except GitFailure:
                    raise Answer(404, "Not Found") if method == "GET" else invalid("No such object") from None
        raise Answer(404, "Not Found")

    def answer(self, route: str, names: Sequence[str], given: Json) -> tuple[int, Any] | None:
        return 201 if route.startswith("POST") else 200, self.routes[route](*names, **given)

    def _git(self, *arguments: str, given: bytes = b"") -> str:
        # The user's own settings are not meant for this repository.
        return git_text(self.repository, *AUTHOR, *arguments, given=given, env={"HOME": str(self.repository)})

    def _ref(self, branch: str) -> Json:
        sha = self._git("rev-parse", "--verify", f"refs/heads/{branch}")
        return {"ref": f"refs/heads/{branch}", "object": {"type": "commit", "sha": sha}}

    def _commit(self, sha: str) -> Json:
        return {"sha": sha, "tree": {"sha": self._git("rev-parse", "--verify", f"{sha}^{{tree}}")}}

    def _contents(self, path: str, ref: str = "HEAD") -> Json:
        return {"type": "file", "path": path, "sha": self._git("rev-parse", "--verify", f"{ref}:{path}")}

    def _compare(self, base: str, head: str) -> Json:
        raw = self._git("diff", "--raw", "-z", "--no-abbrev", "--no-renames", f"{base}...{head}", "--").split("\0")
        files = zip(raw[::2], raw[1::2], strict=False)
        return {"files": [{"filename": path, "sha": entry.split()[3]} for entry, path in files]}

    def _list(self, head: str = "", state: str = "open") -> list[Json]:
        return [
            pull
            for pull in reversed(self.pulls)
            if state in ("all", pull["state"]) and (":" not in head or pull["head"]["label"] == head)
        ]

    def _new_blob(self, content: str, encoding: str = "utf-8") -> Json:
        data = base64.b64decode(content) if encoding == "base64" else content.encode()
        return {"sha": self._git("hash-object", "-w", "--stdin", given=data)}

    def _new_tree(self, tree: list[Json], base_tree: str = "--empty") -> Json:
        self._git("read-tree", base_tree)
        for entry in tree:
            self._git("update-index", "--add", "--cacheinfo", entry["mode"], entry["sha"], entry["path"])
        return {"sha": self._git("write-tree")}

    def _new_commit(self, message: str, tree: str, parents: Sequence[str] = ()) -> Json:
        parent_options = [word for parent in parents for word in ("-p", parent)]
        return self._commit(self._git("commit-tree", *parent_options, tree, given=message.encode()))

    def _new_ref(self, ref: str, sha: str) -> Json:
        if self._git("for-each-ref", ref):
            raise Answer(422, "Reference already exists")
        self._git("update-ref", ref, sha, "")
        return self._ref(ref.removeprefix("refs/heads/"))

    def _new_pull(self, head: str, base: str, title: str, body: str = "") -> Json:
        label = f"{NAME.partition('/')[0]}:{head}"
        number = len(self.pulls) + 1
        if len(body) > MAX_BODY_LENGTH or len(title) > 256:
            raise invalid("body or title is too long")
        if self._list(label):
            raise invalid(f"A pull request already exists for {label}.")
        if not self._git("rev-list", f"refs/heads/{base}..refs/heads/{head}"):
            raise invalid(f"No commits between {base} and {head}")
        pull = {"number": number, "state": "open", "merged_at": None, "title": title, "body": body}
        ends = {"head": {"ref": head, "label": label}, "base": {"ref": base}}
        self.pulls.append({**pull, **ends, "html_url": f"https://github.example/{NAME}/pull/{number}"})
        return self.pulls[-1]


class _Server(HTTPServer):
    def __init__(self, double: GitHubDouble) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.double = double


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers: Mapping[str, object] = {}
        try:
            answer = self.server.double.serve(self.command, self.path, self.headers, raw)
        except Answer as refusal:
            answer = (refusal.status, refusal.body)
            headers = refusal.headers
        if answer is None:
            return
        body = json.dumps(answer[1]).encode()
        # The client may have died meanwhile.
        with suppress(OSError):
            self.send_response(answer[0])
            for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

"""A double of the part of GitHub's REST API that we use, on loopback, over a real bare repository.

Request bodies are checked against the models that githubkit generates from GitHub's OpenAPI description. Answers hold
only some of GitHub's fields, each of which must be in the model of that answer.
"""

import base64
import json
import re
import subprocess
import threading
import typing
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from githubkit_schemas.latest import models
from pydantic import BaseModel, ValidationError

from tests.fixes.repos import git

TOKEN = "token-of-the-double"
NAME = "acme/analytics"


class Answer(Exception):
    def __init__(self, status, message, headers=None, **more):
        self.status, self.body, self.headers = status, {"message": message, **more}, headers or {}


def invalid(message):
    return Answer(422, "Validation Failed", errors=[{"code": "custom", "message": message}])


def bot(name):
    return {"login": f"{name}[bot]", "type": "Bot"}


def person(name):
    return {"login": name, "type": "User"}


def unknown_keys(model, value):
    """The models themselves let them pass."""
    if isinstance(value, list):
        return [key for item in value for key in unknown_keys(model, item)]
    if not isinstance(value, dict):
        return []
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    nested = [
        key for name in value if name in fields for m in _models(fields[name]) for key in unknown_keys(m, value[name])
    ]
    return [*(value.keys() - fields.keys()), *nested]


def _models(annotation):
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in typing.get_args(annotation) for model in _models(argument)][:1]


class GitHubDouble:
    def __init__(self, repository):
        self.repository = repository
        self.pulls, self.requests, self.mistakes, self._faults = [], [], [], []
        # Who holds the token: an app, as in GitHub Actions, or a person. A fork's is read-only.
        self.user, self.read_only, self.comments = bot("github-actions"), False, []
        new_comment = models.ReposOwnerRepoIssuesIssueNumberCommentsPostBody
        edited_comment = models.ReposOwnerRepoIssuesCommentsCommentIdPatchBody
        self._routes = [
            ("GET", r"/api/v3/user", self._user, None, models.PrivateUser),
            ("GET", r"commits/(\w+)/pulls", self._pulls_with, {"per_page"}, models.PullRequestSimple),
            ("GET", r"issues/(\d+)/comments", self._comments, {"per_page", "page"}, models.IssueComment),
            ("POST", r"issues/(\d+)/comments", self.comment, new_comment, models.IssueComment),
            ("PATCH", r"issues/comments/(\d+)", self._edit, edited_comment, models.IssueComment),
            ("GET", r"git/ref/heads/(.+)", self._ref, None, models.GitRef),
            ("GET", r"git/commits/(\w+)", self._commit, None, models.GitCommit),
            ("GET", r"contents/(.+)", self._contents, {"ref"}, models.ContentFile),
            ("GET", r"compare/(.+)\.\.\.(.+)", self._compare, None, models.CommitComparison),
            ("GET", r"pulls", self._list, {"head", "state"}, models.PullRequestSimple),
            ("POST", r"git/blobs", self._new_blob, models.ReposOwnerRepoGitBlobsPostBody, models.ShortBlob),
            ("POST", r"git/trees", self._new_tree, models.ReposOwnerRepoGitTreesPostBody, models.GitTree),
            ("POST", r"git/commits", self._new_commit, models.ReposOwnerRepoGitCommitsPostBody, models.GitCommit),
            ("POST", r"git/refs", self._new_ref, models.ReposOwnerRepoGitRefsPostBody, models.GitRef),
            ("POST", r"pulls", self._new_pull, models.ReposOwnerRepoPullsPostBody, models.PullRequest),
        ]
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.double = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.mistakes

    def fail(self, request, status=502, message="Server Error", *, times=1, headers=None, lost=False):
        """For requests that start like `POST pulls`. A `lost` one takes effect, and the connection is dropped."""
        self._faults += [(request, None if lost else Answer(status, message, headers))] * times

    @property
    def writes(self):
        return [request for request in self.requests if not request.startswith("GET")]

    def serve(self, method, target, headers, raw):
        """The status and body; None to drop the connection."""
        parts = urlsplit(target)
        path = unquote(parts.path).removeprefix(f"/api/v3/repos/{NAME}/")
        self.requests.append(f"{method} {path}")
        if headers["Authorization"] != f"Bearer {TOKEN}":
            raise Answer(401, "Bad credentials")
        if self.read_only and method != "GET":
            raise Answer(403, "Resource not accessible by integration")
        fault = next((one for one in self._faults if self.requests[-1].startswith(one[0])), None)
        if fault:
            self._faults.remove(fault)
            if fault[1]:
                raise fault[1]
        for verb, pattern, serve, takes, gives in self._routes:
            if verb == method and (match := re.fullmatch(pattern, path)):
                given = self._checked(takes, json.loads(raw)) if raw else dict(parse_qsl(parts.query))
                self.mistakes += [] if raw else given.keys() - (takes or set())
                try:
                    body = serve(*match.groups(), **given)
                except subprocess.CalledProcessError:
                    raise Answer(404, "Not Found") if method == "GET" else invalid("No such object") from None
                self.mistakes += unknown_keys(gives, body)
                return None if fault else (201 if method == "POST" else 200, body)
        raise Answer(404, "Not Found")

    def _checked(self, model, body):
        try:
            model.model_validate(body)
        except ValidationError as error:
            raise invalid(str(error)) from None
        if unknown := unknown_keys(model, body):
            raise invalid(f"{unknown[0]} is not a permitted key")
        return body

    def _user(self):
        if self.user["type"] == "Bot":
            raise Answer(403, "Resource not accessible by integration")
        return self.user

    def _pulls_with(self, sha, per_page=30):
        return [pull for pull in self.pulls if pull["head"].get("sha") == sha]

    def _thread(self, number):
        if int(number) not in [pull["number"] for pull in self.pulls]:
            raise Answer(404, "Not Found")
        return f"{self.url}/repos/{NAME}/issues/{number}"

    def _comments(self, number, per_page=30, page=1):
        size, thread = min(int(per_page), 100), self._thread(number)
        return [one for one in self.comments if one["issue_url"] == thread][(int(page) - 1) * size :][:size]

    def comment(self, number, body, **author):
        """By the token's holder, unless given a `user`."""
        _require_room(body)
        key = max([0, *(one["id"] for one in self.comments)]) + 1
        links = {"issue_url": self._thread(number), "html_url": f"https://github.example/pull/{number}#comment-{key}"}
        self.comments.append({"id": key, "body": body, "user": self.user, **links, **author})
        return self.comments[-1]

    def _edit(self, key, body):
        """Write access is enough to edit anyone's comment."""
        _require_room(body)
        for one in self.comments:
            if one["id"] == int(key):
                one["body"] = body
                return one
        raise Answer(404, "Not Found")

    def _git(self, *arguments, **more):
        return git(self.repository, *arguments, **more)

    def _ref(self, branch):
        sha = self._git("rev-parse", "--verify", f"refs/heads/{branch}")
        return {"ref": f"refs/heads/{branch}", "object": {"type": "commit", "sha": sha}}

    def _commit(self, sha):
        return {"sha": sha, "tree": {"sha": self._git("rev-parse", "--verify", f"{sha}^{{tree}}")}}

    def _contents(self, path, ref="HEAD"):
        return {"type": "file", "path": path, "sha": self._git("rev-parse", "--verify", f"{ref}:{path}")}

    def _compare(self, base, head):
        raw = self._git("diff", "--raw", "-z", "--no-abbrev", "--no-renames", f"{base}...{head}", "--").split("\0")
        files = zip(raw[::2], raw[1::2], strict=False)
        return {"files": [{"filename": path, "sha": entry.split()[3]} for entry, path in files]}

    def _list(self, head="", state="open"):
        return [
            pull
            for pull in reversed(self.pulls)
            if state in ("all", pull["state"]) and (":" not in head or pull["head"]["label"] == head)
        ]

    def _new_blob(self, content, encoding="utf-8"):
        data = base64.b64decode(content) if encoding == "base64" else content.encode()
        return {"sha": self._git("hash-object", "-w", "--stdin", given=data)}

    def _new_tree(self, tree, base_tree="--empty"):
        self._git("read-tree", base_tree)
        for entry in tree:
            self._git("update-index", "--add", "--cacheinfo", entry["mode"], entry["sha"], entry["path"])
        return {"sha": self._git("write-tree")}

    def _new_commit(self, message, tree, parents=()):
        return self._commit(
            self._git("commit-tree", *(word for one in parents for word in ("-p", one)), tree, given=message.encode())
        )

    def _new_ref(self, ref, sha):
        if self._git("for-each-ref", ref):
            raise Answer(422, "Reference already exists")
        self._git("update-ref", ref, sha, "")
        return self._ref(ref.removeprefix("refs/heads/"))

    def _new_pull(self, head, base, title, body=""):
        label, number = f"{NAME.partition('/')[0]}:{head}", len(self.pulls) + 1
        if len(body) > 65_536 or len(title) > 256:
            raise invalid("body or title is too long")
        if self._list(label):
            raise invalid(f"A pull request already exists for {label}.")
        if not self._git("rev-list", f"refs/heads/{base}..refs/heads/{head}"):
            raise invalid(f"No commits between {base} and {head}")
        pull = {"number": number, "state": "open", "merged_at": None, "title": title, "body": body}
        ends = {"head": {"ref": head, "label": label}, "base": {"ref": base}}
        self.pulls.append({**pull, **ends, "html_url": f"https://github.example/{NAME}/pull/{number}"})
        return self.pulls[-1]


def _require_room(body):
    if len(body) > 65_536:
        raise invalid("Body is too long (maximum is 65536 characters)")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        raw, headers = self.rfile.read(int(self.headers.get("Content-Length", 0))), {}
        try:
            answer = self.server.double.serve(self.command, self.path, self.headers, raw)
        except Answer as refusal:
            answer, headers = (refusal.status, refusal.body), refusal.headers
        if answer is None:
            return
        body = json.dumps(answer[1]).encode()
        self.send_response(answer[0])
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass

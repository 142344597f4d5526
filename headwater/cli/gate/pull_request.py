"""A CI job's own comment on its pull request, in GitHub Actions."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from lineage.gateways.repositories.github import GitHub, GitHubError, GitHubUnavailable, NoToken

# GitHub takes 65,536 characters. The rest is for the marker.
MAX_COMMENT_CHARACTERS = 65_000
PAGE_SIZE = 100
MAX_PAGES = 100
MAX_ATTEMPTS = 3
MAX_WAIT_SECONDS = 30
ACTIONS_BOT = "github-actions[bot]"


class _User(msgspec.Struct):
    login: str
    type: str = ""


class _Comment(msgspec.Struct):
    id: int
    html_url: str
    body: str | None = None
    # None once the account is deleted.
    user: _User | None = None


class _Head(msgspec.Struct):
    sha: str


class _Pull(msgspec.Struct):
    number: int
    state: str
    head: _Head


def keep_comment(key: Sequence[str], text: str) -> str:
    """Writes our comment for this `key`, or updates it, and returns its address.

    Each key has its own, since GitHub has no conditional edit by which two jobs could share one.
    """
    repository = os.environ.get("GITHUB_REPOSITORY", "").strip()
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository, re.ASCII):
        raise GitHubError("GITHUB_REPOSITORY does not name a repository, as it does in GitHub Actions.")
    try:
        return _Commenter(repository, key).keep(text)
    except NoToken:
        raise NoToken("GITHUB_TOKEN is not set. Pass `${{ github.token }}` to the step under `env`.") from None
    except msgspec.ValidationError:
        raise GitHubError("GITHUB_API_URL does not answer as GitHub's API does.") from None


class _Commenter(GitHub):
    needs = "The job needs `pull-requests: write`. On a pull request from a fork, its token is read-only."

    def __init__(self, repository: str, key: Sequence[str]) -> None:
        super().__init__(repository)
        self._key = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]

    def keep(self, text: str) -> str:
        """Each attempt first looks for our comment, so a retry after a lost response adds no second one."""
        for _ in range(MAX_ATTEMPTS - 1):
            try:
                return self._write(text).html_url
            except GitHubUnavailable as error:
                if error.wait > MAX_WAIT_SECONDS:
                    raise
                time.sleep(error.wait or 0.5)
        return self._write(text).html_url

    def _write(self, text: str) -> _Comment:
        thread = f"issues/{self._pull_request()}/comments"
        login = self._login()
        for comment in self._comments(thread):
            if author := self._author_if_ours(comment, login):
                try:
                    return self._send("PATCH", f"issues/comments/{comment.id}", author, text)
                except GitHubError as error:
                    # Deleted a moment ago.
                    if error.status != 404:
                        raise
        new = self._send("POST", thread, login or ACTIONS_BOT, text)
        if new.user and new.user.login != (login or ACTIONS_BOT):
            # Another app's token learns its name only by writing.
            return self._send("PATCH", f"issues/comments/{new.id}", new.user.login, text)
        return new

    def _author_if_ours(self, comment: _Comment, login: str | None) -> str | None:
        user = comment.user
        if user is None:
            return None
        is_us = user.login == login if login else user.type == "Bot"
        has_marker = (comment.body or "").startswith(self._marker(user.login))
        return user.login if is_us and has_marker else None

    def _marker(self, author: str) -> str:
        """It names its author, so that another bot's copy of it is not taken for ours."""
        return f"<!-- headwater-gate {self._key} by {author} -->"

    def _send(self, method: str, route: str, author: str, text: str) -> _Comment:
        return msgspec.convert(self._call(method, route, json={"body": f"{self._marker(author)}\n{text}"}), _Comment)

    def _login(self) -> str | None:
        """None for an app's token, such as the job's own, which may not ask who it is."""
        try:
            return msgspec.convert(self.get("/user"), _User).login
        except GitHubError as error:
            if error.status != 403:
                raise
            return None

    def _comments(self, thread: str) -> Iterator[_Comment]:
        for number in range(1, MAX_PAGES + 1):
            page = msgspec.convert(self.get(thread, per_page=str(PAGE_SIZE), page=str(number)), list[_Comment])
            yield from page
            if len(page) < PAGE_SIZE:
                return

    def _pull_request(self) -> int:
        if number := _pull_request_of_event():
            return number
        if ref := re.fullmatch(r"refs/pull/([0-9]+)/\w+", os.environ.get("GITHUB_REF", "")):
            return int(ref[1])
        if re.fullmatch("[0-9a-f]{40,64}", commit := os.environ.get("GITHUB_SHA", "")):
            for pull in msgspec.convert(self.get(f"commits/{commit}/pulls", per_page=str(PAGE_SIZE)), list[_Pull]):
                if pull.state == "open" and pull.head.sha == commit:
                    return pull.number
        raise GitHubError("This job is not running for a pull request.")


def _pull_request_of_event() -> int | None:
    try:
        event = json.loads(Path(os.environ.get("GITHUB_EVENT_PATH", "")).read_bytes())
    except (OSError, ValueError):
        return None
    match event:
        case (
            {"pull_request": {"number": int(number)}}
            | {"issue": {"number": int(number), "pull_request": dict()}}
            | {"workflow_run": {"pull_requests": [{"number": int(number)}]}}
        ):
            return number
    return None

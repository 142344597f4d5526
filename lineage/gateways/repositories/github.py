"""GitHub's REST API for one repository, with its ways to fail turned into our few. It has no method that writes."""

import os
import re
import time
from typing import Any, Self
from urllib.parse import quote

import requests

from lineage.core.errors import LineageError

SECONDS = 15
# Every supported GitHub Enterprise Server has this one.
API_VERSION = "2022-11-28"


class GitHubError(LineageError):
    """GitHub answered, and asking again would get the same answer."""

    code = "github_error"

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class NoToken(GitHubError):
    pass


class GitHubUnavailable(LineageError):
    """GitHub is down, slow or throttling. `wait` is how many seconds it asked for."""

    code = "github_unavailable"

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class GitHub:
    needs = "Check the name, and that GITHUB_TOKEN may write its contents and pull requests."

    def __init__(self, repository: str) -> None:
        self.repository = repository
        self._token = os.environ.get("GITHUB_TOKEN", "").strip()
        self._url = os.environ.get("GITHUB_API_URL", "").strip().rstrip("/") or "https://api.github.com"
        if not self._token:
            raise NoToken(f"GITHUB_TOKEN is not set, so no pull request can be opened in {repository}.")
        if not (self._token.isascii() and self._token.isprintable()):
            raise GitHubError("GITHUB_TOKEN holds a line break or another character that no token has.")
        if not re.fullmatch(r"https?://[^/?#@]+(/.*)?", self._url):
            raise GitHubError("GITHUB_API_URL must look like https://HOST/api/v3, with no login in it.")
        self._session = requests.Session()
        # A plain header would lose to an entry in ~/.netrc.
        self._session.auth = self._sign

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def get(self, route: str, **query: str) -> Any:
        """A route is under the repository's, unless it starts with a slash."""
        return self._call("GET", route, params=query)

    def find(self, route: str, **query: str) -> Any:
        """None if it does not exist. That is also GitHub's answer for a private repository that we may not see."""
        try:
            return self.get(route, **query)
        except GitHubError as error:
            if error.status != 404:
                raise
            return None

    def head_of(self, branch: str) -> str | None:
        found = self.find(f"git/ref/heads/{branch}")
        return str(found["object"]["sha"]) if found else None

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _call(self, method: str, route: str, **request: Any) -> Any:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": API_VERSION}
        url = self._url + ("" if route.startswith("/") else f"/repos/{self.repository}/") + quote(route)
        try:
            # Followed, a redirect would turn a POST into a GET, and lead to a repository that nobody approved.
            answer = self._session.request(
                method, url, headers=headers, timeout=SECONDS, allow_redirects=False, **request
            )
        except requests.RequestException as error:
            raise GitHubUnavailable(f"GitHub at {self._url} did not answer ({type(error).__name__}).") from None
        if answer.status_code >= 300:
            raise self._failure(answer)
        try:
            return answer.json()
        except ValueError:
            raise GitHubError(f"{self._url} does not answer as GitHub's API does. Check GITHUB_API_URL.") from None

    def _failure(self, answer: requests.Response) -> LineageError:
        status = answer.status_code
        headers = answer.headers
        said = _message(answer).replace(self._token, "***")[:300]
        is_spent = headers.get("x-ratelimit-remaining") == "0"
        if status == 429 or (status == 403 and (is_spent or "retry-after" in headers or "rate limit" in said.lower())):
            after = headers.get("retry-after", "")
            reset = headers.get("x-ratelimit-reset", "")
            until_reset = int(reset) - time.time() if is_spent and reset.isdecimal() else 60
            wait = max(int(after) if after.isdecimal() else until_reset, 0)
            return GitHubUnavailable(f"GitHub's rate limit was reached. It asks for a pause of {wait:.0f} s.", wait)
        if status == 408 or status >= 500:
            return GitHubUnavailable(f"GitHub answered HTTP {status}. {said}")
        advice = ""
        if status in (401, 403, 404):
            advice = f" {self.needs}"
        elif status < 400:
            advice = " It may have been renamed: put its new name in the policy file."
        return GitHubError(f"GitHub answered HTTP {status} for {self.repository}: {said.rstrip('.')}.{advice}", status)


def _message(answer: requests.Response) -> str:
    try:
        body = answer.json()
        details = [one.get("message", "") if isinstance(one, dict) else one for one in body.get("errors") or ()]
        return ". ".join(map(str, filter(None, (body.get("message"), *details))))
    except (ValueError, AttributeError, TypeError):
        return answer.reason or ""

"""A client of the REST API that retries each request until the server gives an answer below 500."""

import threading
from collections.abc import Iterator
from typing import Any

import requests

from evaluation.faults.observation import Json


class OutOfTime(Exception):
    pass


class Client:
    def __init__(self, url: str, token: str, run_ended: threading.Event, posting: threading.Event) -> None:
        """It gives up once `run_ended` is set. It sets `posting` just before each POST."""
        self._url = f"{url}/api/v1/"
        self._token = token
        self._run_ended = run_ended
        self._posting = posting

    def get(self, path: str) -> Any:
        return self._call("GET", path, None)

    def post(self, path: str, **body: object) -> Any:
        """Returns None for HTTP 409, which is what a retry gets if the first answer was lost."""
        return self._call("POST", path, body)

    def all(self, path: str) -> Iterator[Json]:
        next_page: str | None = f"{path}?limit=500"
        while next_page:
            page = self.get(next_page)
            yield from page["results"]
            next_page = page["next"] and page["next"].removeprefix(self._url)

    def _call(self, method: str, path: str, body: Json | None) -> Any:
        while (response := self._attempt(method, path, body)) is None or response.status_code >= 500:
            if self._run_ended.wait(0.3):
                raise OutOfTime
        if response.status_code == 409:
            return None
        if not response.ok:
            raise RuntimeError(f"{method} {path} answered HTTP {response.status_code}: {response.text[:300]}")
        return response.json()

    def _attempt(self, method: str, path: str, body: Json | None) -> requests.Response | None:
        with requests.Session() as session:
            session.trust_env = False
            if body is not None:
                self._posting.set()
            try:
                headers = {"Authorization": f"Bearer {self._token}"}
                return session.request(method, self._url + path, json=body, headers=headers, timeout=30)
            except requests.RequestException:
                return None

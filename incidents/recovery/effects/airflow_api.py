"""Airflow's REST API: /api/v1 with basic authentication in Airflow 2, /api/v2 with a JWT in Airflow 3."""

import os
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import quote

import requests

from incidents.policy.steps import VARIABLE, AirflowStep
from incidents.recovery.effects.run import StepFailed

REQUEST_SECONDS = 15


class Unreachable(StepFailed):
    """Asking again may work."""


class Airflow:
    def __init__(self, settings: AirflowStep, hide: Callable[[str], None]) -> None:
        self.dag = settings.dag
        self._version = settings.version
        self._hide = hide
        self._url, self._username, self._password, self._token = (
            VARIABLE.sub(_value, text) for text in (settings.url, settings.username, settings.password, settings.token)
        )
        self._root = f"/api/v{self._version - 1}/dags/{quote(self.dag, safe='')}"

    def is_paused(self) -> bool:
        if (dag := self._call("GET", "", absent=404)) is None:
            raise StepFailed(f"Airflow has no DAG {self.dag}, or is not version {self._version}.")
        return bool(dag.get("is_paused"))

    def trigger(self, run_id: str, conf: dict[str, str], times: dict[str, datetime]) -> None:
        """Airflow refuses a second run with the same id, so this may be repeated."""
        dated = {name: at.isoformat() for name, at in times.items()}
        self._call("POST", "/dagRuns", {"dag_run_id": run_id, "conf": conf, **dated}, absent=409)

    def state(self, run_id: str) -> str | None:
        found = self._call("GET", f"/dagRuns/{run_id}", absent=404)
        return None if found is None else str(found.get("state"))

    def tasks(self, run_id: str, *states: str) -> list[str]:
        query = "&".join(f"state={state}" for state in states)
        found = self._call("GET", f"/dagRuns/{run_id}/taskInstances?{query}&limit=10") or {}
        return [task["task_id"] for task in found["task_instances"]]

    def abort(self, run_id: str) -> None:
        self._call("PATCH", f"/dagRuns/{run_id}", {"state": "failed"})

    def _call(self, method: str, route: str, body: object = None, *, absent: int = 0) -> dict[str, Any] | None:
        logs_in = self._version == 3 and bool(self._username)
        if logs_in and not self._token:
            self._log_in()
        answer = self._request(method, self._root + route, body)
        if logs_in and answer.status_code in (401, 403):
            # A token may expire before the run ends.
            self._log_in()
            answer = self._request(method, self._root + route, body)
        return None if answer.status_code == absent else _document(answer)

    def _log_in(self) -> None:
        self._token = ""
        answer = self._request("POST", "/auth/token", {"username": self._username, "password": self._password})
        if answer.status_code in (404, 405):
            raise StepFailed("Airflow has no /auth/token. If it is Airflow 2, set `version: 2` in the step.")
        if not answer.ok:
            # Its reasons may quote the login.
            raise _failure(answer, "It refused the login")
        self._token = str(_document(answer)["access_token"])
        self._hide(self._token)

    def _request(self, method: str, route: str, body: object) -> requests.Response:
        basic = self._version == 2 and not self._token
        try:
            return requests.request(
                method,
                self._url.rstrip("/") + route,
                json=body,
                # As bytes, since requests would encode them as Latin-1. Any `auth` also keeps ~/.netrc out.
                auth=requests.auth.HTTPBasicAuth(self._username.encode(), self._password.encode())
                if basic
                else self._bearer,
                timeout=REQUEST_SECONDS,
                allow_redirects=False,
            )
        except (requests.RequestException, ValueError) as error:
            raise Unreachable(f"Airflow cannot be reached at {self._url} ({type(error).__name__}).") from None

    def _bearer(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token.strip()}"
        return request


def _value(variable: re.Match[str]) -> str:
    if not (value := os.environ.get(variable[1])):
        raise StepFailed(f"The step needs {variable[1]}, which the recovery worker's environment lacks.")
    return value


def _document(answer: requests.Response) -> dict[str, Any]:
    try:
        document = answer.json()
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise _failure(answer, "That is not its API: check the step's url and version")
    if answer.status_code >= 300:
        raise _failure(answer, str(document.get("detail") or document.get("title") or "It gave no reason"))
    return document


def _failure(answer: requests.Response, reason: str) -> StepFailed:
    kind = Unreachable if answer.status_code >= 500 or answer.status_code == 429 else StepFailed
    return kind(f"Airflow answered HTTP {answer.status_code}. {reason.rstrip('.')}.")

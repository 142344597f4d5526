"""PagerDuty's Events API v2 and REST API. It needs no Django.

PagerDuty's own client sleeps between its retries, which would hold up every other message.
"""

import re
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from incidents.policy.environment import setting
from outbound import transport

TIMEOUT_SECONDS = 8
MAX_WAIT_SECONDS = 300
UNREACHABLE = "PagerDuty cannot be reached"
ACCEPT = "application/vnd.pagerduty+json;version=2"


class PagerDutyError(Exception):
    code = "pagerduty"


class Refused(PagerDutyError):
    """Asking again will not work until someone changes something."""

    def __init__(self, reason: str, status: int = 0) -> None:
        super().__init__(reason)
        self.status = status


class Unavailable(PagerDutyError):
    def __init__(self, reason: str, wait: timedelta | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


def events_url() -> str:
    base = setting("PAGERDUTY_EVENTS_URL") or "https://events.pagerduty.com"
    return base.rstrip("/").removesuffix("/v2/enqueue") + "/v2/enqueue"


def send_event(key_variable: str, action: str, dedup_key: str, **trigger: object) -> None:
    """Repeating one changes nothing, since its dedup key names the alert."""
    if not (key := setting(key_variable)):
        raise Refused(f"{key_variable} is not set, so there is no routing key to page with.")
    _request(
        "POST", events_url(), key, json={"routing_key": key, "event_action": action, "dedup_key": dedup_key, **trigger}
    )


class Rest:
    def __init__(self, from_email: str = "") -> None:
        self._key = setting("PAGERDUTY_API_KEY")
        self._from = from_email.strip()
        self._url = (setting("PAGERDUTY_API_URL") or "https://api.pagerduty.com").rstrip("/")

    @property
    def configured(self) -> bool:
        return bool(self._key)

    def alerts(self, incident: str) -> list[dict[str, Any]]:
        """The first hundred, oldest first."""
        return self.get_list(f"{_path(incident)}/alerts", "alerts", limit="100", sort_by="created_at:asc")

    def incident_of(self, dedup_key: str) -> str:
        """Empty until PagerDuty has processed the event."""
        incidents = self.get_list("/incidents", "incidents", incident_key=dedup_key, date_range="all")
        return str(incidents[-1].get("id", ""))[:64] if incidents else ""

    def set_status(self, incident: str, status: str) -> None:
        remote = self.call("GET", _path(incident)).get("incident")
        current = remote.get("status") if isinstance(remote, dict) else None
        # Only a resolved incident can be reopened, and reopening is all that we do to one: acknowledging it would
        # reopen it too, and the webhook that says it was resolved may still be on its way.
        is_allowed = current == "resolved" if status == "triggered" else current != "resolved"
        if is_allowed and current != status:
            self.call("PUT", _path(incident), json={"incident": {"type": "incident_reference", "status": status}})

    def notes(self, incident: str) -> list[str]:
        return [str(note.get("content")) for note in self.get_list(f"{_path(incident)}/notes", "notes")]

    def add_note(self, incident: str, content: str) -> None:
        self.call("POST", f"{_path(incident)}/notes", json={"note": {"content": content}})

    def get_list(self, route: str, name: str, **query: str) -> list[dict[str, Any]]:
        items = self.call("GET", route, params=query).get(name)
        return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []

    def call(self, method: str, route: str, **options: Any) -> dict[str, Any]:
        if not re.fullmatch(r"[!-~]+", self._key):
            raise Refused("PAGERDUTY_API_KEY is not set, or has characters that no key has.")
        headers = {"Authorization": f"Token token={self._key}", "Accept": ACCEPT}
        if self._from:
            headers["From"] = self._from
        return _request(method, self._url + route, self._key, headers=headers, **options)


def _path(incident: str) -> str:
    return f"/incidents/{quote(incident, safe='')}"


def _request(method: str, url: str, secret: str, **options: Any) -> dict[str, Any]:
    try:
        response = transport.request(method, url, timeout=TIMEOUT_SECONDS, **options)
    except transport.RequestFailed as error:
        if error.retry_may_help:
            detail = "" if error.reason is transport.Reason.UNREACHABLE else f": it {error}"
            raise Unavailable(f"{UNREACHABLE}{detail}.") from None
        if error.reason is transport.Reason.TOO_LARGE:
            raise Refused(f"PagerDuty {error}.") from None
        raise Refused("PAGERDUTY_API_URL and PAGERDUTY_EVENTS_URL must look like https://api.pagerduty.com.") from None
    status = response.status_code
    if status in (408, 429) or status >= 500:
        raise Unavailable(f"PagerDuty answered HTTP {status}.", _requested_wait(response))
    try:
        document = response.json()
    except ValueError:
        document = None
    if status >= 300:
        reason = _reason(document, response.text).replace(secret, "…")[:300]
        raise Refused(f"PagerDuty answered HTTP {status}. {reason}".strip(), status)
    if not isinstance(document, dict):
        raise Refused("That is not PagerDuty's API. Check PAGERDUTY_API_URL and PAGERDUTY_EVENTS_URL.")
    return document


def _requested_wait(response: transport.Response) -> timedelta | None:
    seconds = response.headers.get("ratelimit-reset", "")
    if response.status_code != 429 or not re.fullmatch(r"[0-9]{1,9}", seconds):
        return None
    return timedelta(seconds=min(int(seconds), MAX_WAIT_SECONDS))


def _reason(document: object, text: str) -> str:
    error = document.get("error", document) if isinstance(document, dict) else None
    if not isinstance(error, dict):
        is_html = "<" in text
        return "" if is_html else text
    parts = [error.get("message", "")]
    if isinstance(error.get("errors"), list):
        parts += error["errors"]
    return ": ".join(map(str, parts))

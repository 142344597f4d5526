"""PagerDuty on loopback: the Events API v2, the REST routes that Headwater uses, and signed V3 webhooks.

with PagerDuty() as pagerduty:
    os.environ.update(pagerduty.environment)
    ...
    pagerduty.pages
"""

import hmac
import json
import re
import secrets
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

Json = dict[str, Any]
Answer = tuple[int, Json]

EVENTS_A_MINUTE = 120
REQUESTS_A_MINUTE = 960
LARGEST_EVENT = 512 * 1024
MOST_NOTES = 2000
SERVICE = {"id": "PSERV01", "type": "service_reference", "summary": "Data platform"}
INTEGRATION = {"id": "PINTEG1", "type": "inbound_integration_reference", "summary": "Events API V2"}
ACCOUNT_USER = {"id": "PBOT001", "type": "user_reference", "summary": "Headwater", "email": "headwater@example.com"}


@dataclass
class Page:
    """An incident with one alert."""

    id: str
    routing_key: str
    dedup_key: str
    payload: Json
    status: str = "triggered"
    triggers: int = 1
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> Json:
        return {
            "id": self.id,
            "type": "incident",
            "title": self.payload["summary"],
            "status": self.status,
            "urgency": "high",
            "priority": None,
            "service": SERVICE,
            "html_url": f"https://example.pagerduty.com/incidents/{self.id}",
        }


@dataclass
class Fault:
    """`status` 0 does what was asked, and hangs up without an answer."""

    status: int
    times: int
    path: str
    reset: int | None


class PagerDuty:
    def __init__(self) -> None:
        self.routing_key, self.api_key, self.secret = (secrets.token_hex(16) for _ in range(3))
        self.pages: list[Page] = []
        self.requests: list[tuple[str, str]] = []
        # Webhooks that are due, oldest first.
        self.webhooks: deque[Json] = deque()
        self.faults: list[Fault] = []
        self._recent: dict[str, deque[float]] = defaultdict(deque)
        self._lock = threading.RLock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"double": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self) -> dict[str, str]:
        """For paging alone. Notes and REST updates also need PAGERDUTY_API_KEY, and ACCOUNT_USER's address."""
        return {
            "PAGERDUTY_API_URL": self.url,
            "PAGERDUTY_EVENTS_URL": self.url,
            "PAGERDUTY_ROUTING_KEY": self.routing_key,
            "PAGERDUTY_WEBHOOK_SECRET": self.secret,
        }

    def fail(self, status: int, times: int = 1, path: str = "", reset: int | None = None) -> None:
        """The next requests whose method and path contain `path`."""
        self.faults.append(Fault(status, times, path, reset))

    def sign(self, body: bytes) -> str:
        return "v1=" + hmac.new(self.secret.encode(), body, "sha256").hexdigest()

    def trigger(self, payload: Json, routing_key: str = "m" * 32, dedup_key: str = "") -> Page:
        """As a monitor would."""
        with self._lock:
            page = Page(f"Q{len(self.pages) + 1:013}", routing_key, dedup_key or secrets.token_hex(16), payload)
            self.pages.append(page)
            self.announce("triggered", page, INTEGRATION)
        return page

    def move(self, page: Page, status: str, agent: Json | None = INTEGRATION) -> None:
        if page.status != status:
            event = "reopened" if page.status == "resolved" else status
            page.status = status
            self.announce(event, page, agent)

    def annotate(self, page: Page, content: str, agent: Json | None) -> None:
        page.notes.append(content)
        note = {"id": f"N{len(page.notes)}", "type": "incident_note", "content": content, "trimmed": False}
        self.announce("annotated", page, agent, {**note, "incident": {"id": page.id, "type": "incident_reference"}})

    def announce(self, what: str, page: Page, agent: Json | None, data: Json | None = None) -> None:
        event = {
            "id": secrets.token_hex(13),
            "event_type": f"incident.{what}",
            "resource_type": "incident",
            "occurred_at": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            "agent": agent,
            "client": None,
            "data": data or {**page.as_json(), "incident_key": page.dedup_key, "resolve_reason": None},
        }
        self.webhooks.append({"event": event})

    def answer(self, method: str, target: str, headers: Any, body: bytes) -> tuple[int, Json, int | None]:
        url = urlsplit(target)
        with self._lock:
            self.requests.append((method, url.path))
            fault = next((one for one in self.faults if one.times and one.path in f"{method} {url.path}"), None)
            if fault:
                fault.times -= 1
                if fault.status:
                    return *_error(fault.status, "Injected fault"), fault.reset
            try:
                document = json.loads(body or "{}")
                if (method, url.path) == ("POST", "/v2/enqueue"):
                    status, reply = self._event(document, len(body))
                else:
                    status, reply = self._rest(method, url.path, dict(parse_qsl(url.query)), headers, document)
            except (ValueError, KeyError, TypeError, AttributeError):
                status, reply = _error(400, "Invalid Input Provided")
        return 0 if fault else status, reply, 60 if status == 429 and url.path != "/v2/enqueue" else None

    def _event(self, event: Json, size: int) -> Answer:
        key = event["routing_key"]
        action = event["event_action"]
        dedup_key = event.get("dedup_key", "")
        payload = event.get("payload", {})
        faults = {
            "Length of 'routing_key' is incorrect (should be 32 characters)": len(key) != 32,
            "'event_action' is invalid": action not in ("trigger", "acknowledge", "resolve"),
            "'dedup_key' is missing or too long": len(dedup_key) > 255 or (action != "trigger" and not dedup_key),
            "The event is too large": size > LARGEST_EVENT,
            "'payload' is invalid": action == "trigger"
            and not (
                0 < len(payload.get("summary", "")) <= 1024
                and payload.get("source")
                and payload.get("severity") in ("critical", "error", "warning", "info")
            ),
        }
        if errors := [text for text, found in faults.items() if found]:
            return 400, {"status": "invalid event", "message": "Event object is invalid", "errors": errors}
        if self._throttled(key, EVENTS_A_MINUTE):
            return 429, {"status": "throttle exceeded", "message": "Requests are arriving too quickly"}
        same = (one for one in self.pages if (one.routing_key, one.dedup_key) == (key, dedup_key))
        page = next((one for one in same if one.status != "resolved"), None)
        if action == "trigger" and page:
            page.triggers += 1
        elif action == "trigger":
            dedup_key = self.trigger(payload, key, dedup_key).dedup_key
        elif page:
            self.move(page, f"{action}d")
        return 202, {"status": "success", "message": "Event processed", "dedup_key": dedup_key}

    def _rest(self, method: str, path: str, query: dict[str, str], headers: Any, body: Json) -> Answer:
        if headers.get("Authorization") != f"Token token={self.api_key}":
            return _error(401, "Unauthorized")
        if self._throttled(self.api_key, REQUESTS_A_MINUTE):
            return _error(429, "Rate Limit Exceeded")
        if method != "GET" and headers.get("From") != ACCOUNT_USER["email"]:
            return _error(400, "You must specify a user's email address in the From header to perform this action")
        if (method, path) == ("GET", "/incidents"):
            found = [one.as_json() for one in self.pages if query.get("incident_key") in (None, one.dedup_key)]
            return _listing("incidents", found, query)
        if (method, path) == ("GET", "/users"):
            return _listing("users", [ACCOUNT_USER] if query.get("query", "") in ACCOUNT_USER["email"] else [], query)
        if (method, path) == ("GET", "/users/me"):
            return _error(400, "An account-level access token does not identify a user")
        route = re.fullmatch(r"/incidents/(\w+)(/alerts|/notes|)", path)
        page = next((one for one in self.pages if route and one.id == route[1]), None)
        return self._incident(f"{method} {route[2]}".strip(), page, query, body) if route and page else _error(404)

    def _incident(self, route: str, page: Page, query: dict[str, str], body: Json) -> Answer:
        match route:
            case "GET":
                return 200, {"incident": page.as_json()}
            case "PUT" if body["incident"]["type"] in ("incident", "incident_reference"):
                if (status := body["incident"]["status"]) not in ("triggered", "acknowledged", "resolved"):
                    raise ValueError(status)
                self.move(page, status, ACCOUNT_USER)
                return 200, {"incident": page.as_json()}
            case "GET /alerts":
                details = {"type": "alert_body", "details": page.payload.get("custom_details")}
                alert = {"id": f"A{page.id}", "type": "alert", "alert_key": page.dedup_key, "body": details}
                return _listing("alerts", [{**alert, "severity": page.payload.get("severity")}], query)
            case "GET /notes":
                return 200, {"notes": [{"content": content} for content in page.notes]}
            case "POST /notes" if body["note"]["content"] and len(page.notes) < MOST_NOTES:
                self.annotate(page, body["note"]["content"], ACCOUNT_USER)
                return 200, {"note": {"id": f"N{len(page.notes)}", "content": page.notes[-1]}}
        return _error(400, "Invalid Input Provided")

    def _throttled(self, key: str, most: int) -> bool:
        recent = self._recent[key]
        now = time.monotonic()
        while recent and recent[0] < now - 60:
            recent.popleft()
        if len(recent) >= most:
            return True
        recent.append(now)
        return False


def _error(status: int, message: str = "Not Found") -> Answer:
    return status, {"error": {"message": message}}


def _listing(name: str, items: list[Json], query: dict[str, str]) -> Answer:
    limit = min(int(query.get("limit", 25)), 100)
    offset = int(query.get("offset", 0))
    return 200, {name: items[offset:][:limit], "limit": limit, "offset": offset, "more": offset + limit < len(items)}


class _Handler(BaseHTTPRequestHandler):
    double: PagerDuty

    def respond(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        status, reply, reset = self.double.answer(self.command, self.path, self.headers, body)
        if status:
            content = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            if reset is not None:
                self.send_header("ratelimit-reset", str(reset))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = respond

    def log_message(self, format: str, *args: Any) -> None:
        pass

"""PagerDuty's Events API v2 on loopback, which is all that paging needs. `pages` lists the incidents that it opened."""

import json
import secrets
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

Json = dict[str, Any]
Answer = tuple[int, Json]

EVENTS_PATH = "/v2/enqueue"
EVENTS_PER_MINUTE = 120
MAX_EVENT_BYTES = 512 * 1024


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


class Reply(NamedTuple):
    # 0 means to hang up without an answer.
    status: int
    body: Json
    # Seconds until the rate limit resets.
    reset: int | None = None


class PagerDutyEvents:
    def __init__(self) -> None:
        self.routing_key = secrets.token_hex(16)
        self.secret = secrets.token_hex(16)
        self.pages: list[Page] = []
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
        """The settings that make Headwater page this double."""
        return {
            "PAGERDUTY_API_URL": self.url,
            "PAGERDUTY_EVENTS_URL": self.url,
            "PAGERDUTY_ROUTING_KEY": self.routing_key,
            "PAGERDUTY_WEBHOOK_SECRET": self.secret,
        }

    def trigger(self, payload: Json, routing_key: str, dedup_key: str) -> Page:
        with self._lock:
            page = Page(f"Q{len(self.pages) + 1:013}", routing_key, dedup_key or secrets.token_hex(16), payload)
            self.pages.append(page)
        return page

    def move(self, page: Page, status: str) -> None:
        page.status = status

    def answer(self, method: str, target: str, headers: Any, body: bytes) -> Reply:
        with self._lock:
            try:
                return Reply(*self.route(method, target, headers, body))
            except (ValueError, KeyError, TypeError, AttributeError):
                return Reply(*error(400, "Invalid Input Provided"))

    def route(self, method: str, target: str, headers: Any, body: bytes) -> Answer:
        if (method, urlsplit(target).path) != ("POST", EVENTS_PATH):
            return error(404)
        return self._event(json.loads(body or "{}"), len(body))

    def _event(self, event: Json, size: int) -> Answer:
        if errors := _event_errors(event, size):
            return 400, {"status": "invalid event", "message": "Event object is invalid", "errors": errors}
        routing_key = event["routing_key"]
        action = event["event_action"]
        dedup_key = event.get("dedup_key", "")
        if self._throttled(routing_key, EVENTS_PER_MINUTE):
            return 429, {"status": "throttle exceeded", "message": "Requests are arriving too quickly"}
        page = self._open_page(routing_key, dedup_key)
        if action == "trigger" and page:
            page.triggers += 1
        elif action == "trigger":
            dedup_key = self.trigger(event["payload"], routing_key, dedup_key).dedup_key
        elif page:
            self.move(page, f"{action}d")
        return 202, {"status": "success", "message": "Event processed", "dedup_key": dedup_key}

    def _open_page(self, routing_key: str, dedup_key: str) -> Page | None:
        for page in self.pages:
            if (page.routing_key, page.dedup_key) == (routing_key, dedup_key) and page.status != "resolved":
                return page
        return None

    def _throttled(self, key: str, most: int) -> bool:
        recent = self._recent[key]
        now = time.monotonic()
        while recent and recent[0] < now - 60:
            recent.popleft()
        if len(recent) >= most:
            return True
        recent.append(now)
        return False


def _event_errors(event: Json, size: int) -> list[str]:
    action = event["event_action"]
    dedup_key = event.get("dedup_key", "")
    broken = {
        "Length of 'routing_key' is incorrect (should be 32 characters)": len(event["routing_key"]) != 32,
        "'event_action' is invalid": action not in ("trigger", "acknowledge", "resolve"),
        "'dedup_key' is missing or too long": len(dedup_key) > 255 or (action != "trigger" and not dedup_key),
        "The event is too large": size > MAX_EVENT_BYTES,
        "'payload' is invalid": action == "trigger" and not _is_valid_payload(event.get("payload", {})),
    }
    return [message for message, applies in broken.items() if applies]


def _is_valid_payload(payload: Json) -> bool:
    has_summary = 0 < len(payload.get("summary", "")) <= 1024
    has_severity = payload.get("severity") in ("critical", "error", "warning", "info")
    return has_summary and has_severity and bool(payload.get("source"))


def error(status: int, message: str = "Not Found") -> Answer:
    return status, {"error": {"message": message}}


class _Handler(BaseHTTPRequestHandler):
    double: PagerDutyEvents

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

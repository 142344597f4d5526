"""The routes of Airflow 2 and 3 that a step uses, as strict about logins and bodies as Airflow is."""

import base64
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

LOGIN = {"username": "headwater", "password": "pässword-1"}
BASIC = "Basic " + base64.b64encode("{username}:{password}".format(**LOGIN).encode()).decode()


class Airflow(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Route)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.version = 3
        self.paused = False
        # Airflow 2 comes with the session backend alone.
        self.has_basic_auth = True
        self.token = "jwt-first"
        self.runs = {}
        self.tasks = {"load": "success"}
        # What each look at a run finds: a state, an HTTP status, or a function to call. The last one stays.
        self.script = ["queued", "running", "success"]
        self.lose_answer = False
        self.logical_dates = []
        self.intervals = []

    def answer(self, method, path, query, authorization, body):
        if (method, path, self.version) == ("POST", "/auth/token", 3):
            return (201, {"access_token": self.token}) if body == LOGIN else (401, {"detail": "Invalid credentials"})
        route = re.fullmatch(rf"/api/v{self.version - 1}/dags/refill(/dagRuns(?:/([^/]+)(/taskInstances)?)?)?", path)
        if not route:
            return 404, {"detail": "Not Found"}
        if self.version == 2 and not (self.has_basic_auth and authorization == BASIC):
            return 401, {"detail": None, "status": 401, "title": "Unauthorized"}
        if self.version == 3 and authorization != f"Bearer {self.token}":
            return 401, {"detail": "Not authenticated"}
        runs, run_id, tasks = route.groups()
        if not runs:
            return 200, {"dag_id": "refill", "is_paused": self.paused}
        if method == "POST":
            return self.trigger(body)
        if run_id not in self.runs:
            return 404, {"detail": "DAGRun not found"}
        if tasks:
            found = [{"task_id": task, "state": state} for task, state in self.tasks.items() if state in query["state"]]
            return 200, {"task_instances": found, "total_entries": len(found)}
        if method == "PATCH":
            self.script = [body["state"]]
        seen = self.script.pop(0) if self.script[1:] else self.script[0]
        seen = seen() or "running" if callable(seen) else seen
        return (seen, {}) if isinstance(seen, int) else (200, {"dag_run_id": run_id, "state": seen})

    def trigger(self, body):
        known = {"dag_run_id", "conf", "logical_date", "data_interval_start", "data_interval_end"}
        if set(body) - known or (self.version == 3 and "logical_date" not in body):
            return 422 if self.version == 3 else 400, {"detail": "The body does not fit the schema"}
        if not re.fullmatch(r"[A-Za-z0-9_.~:+-]+", body["dag_run_id"]):
            return 400, {"detail": "The run_id does not match the pattern"}
        if body["dag_run_id"] in self.runs or body.get("logical_date") in self.logical_dates:
            return 409, {"detail": "Already exists"}
        self.logical_dates.append(body.get("logical_date"))
        self.intervals.append((body.get("data_interval_start"), body.get("data_interval_end")))
        self.runs[body["dag_run_id"]] = body["conf"]
        return (504, {}) if self.lose_answer else (200, {"dag_run_id": body["dag_run_id"], "state": "queued"})


class Route(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = self.command, url.path, parse_qs(url.query), self.headers["Authorization"], json.loads(raw or "null")
        status, document = self.server.answer(*request)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass

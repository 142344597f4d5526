"""MLflow 3 checks the Host header. Its server is not in `mlflow-skinny`, so a stand-in gives that server's answer."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lineage.gateways.registry.health import examine


class Forbidding(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(403)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(self.server.reason)

    def log_message(self, *_):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "advice"),
    [
        (b"Invalid Host header - possible DNS rebinding attack detected", "--allowed-hosts"),
        (b"Permission denied", "MLFLOW_TRACKING_PASSWORD"),
    ],
)
def test_a_refused_host_name_is_told_from_a_refused_login(monkeypatch, reason, advice):
    with HTTPServer(("127.0.0.1", 0), Forbidding) as server:
        server.reason = reason
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        checkup = examine()
        server.shutdown()
    assert checkup.status == "problem"
    assert advice in checkup.detail

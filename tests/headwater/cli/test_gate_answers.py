"""`headwater gate` against a scripted server: one that is newer, slower or more broken than ours."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import click
import pytest

from tests.fixtures.desk import NOBODY_HOME
from tests.headwater.cli.gating import gate, gate_json, github, while_waiting  # noqa: F401

RUNNING = {"id": 1, "state": "running", "result": None, "plan": None, "error": None}
FINDING = {
    "id": "f1",
    "kind": "mean_shift",
    "action": "warn",
    "asset": "raw",
    "column": None,
    "confidence": "probable",
    "summary": "It moved",
    "path": ["raw", "churn"],
    "path_columns": [],
}


def done(verdict, **finding):
    result = {"model": "churn", "verdict": verdict, "summary": "So.", "at": "", "findings": [FINDING | finding]}
    return RUNNING | {"state": "done", "result": result | {"novel": 1}, "novel": 2}


@pytest.fixture
def server(monkeypatch):
    """Gives its `answers` in turn, and the last one for ever. A number is a proxy's error."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            scripted.paths.append(self.path.removeprefix("/api/v1/gate/"))
            answer = scripted.answers.pop(0) if scripted.answers[1:] else scripted.answers[0]
            self.send_response(answer if isinstance(answer, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as scripted:
        scripted.paths = []
        slept = []
        threading.Thread(target=scripted.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HEADWATER_URL", f"http://127.0.0.1:{scripted.server_port}")
        monkeypatch.setenv("HEADWATER_TOKEN", "token")
        while_waiting(monkeypatch, slept.append, lambda: time.monotonic() + sum(slept))
        yield scripted
        scripted.shutdown()


def test_the_highest_code_wins_and_only_clear_and_warn_pass(server):
    for verdicts, flags, code in [
        (["clear", "warn"], [], 0),
        (["clear", "warn"], ["--fail-on-warn"], 1),
        (["block", "clear"], [], 1),
        (["error", "block"], [], 2),
        (["quarantine", "clear"], [], 2),
    ]:
        server.answers = list(map(done, verdicts))
        assert gate("check", "a", "b", *flags).code == code, verdicts
    server.answers = [done("warn")]
    assert "gate exempt" not in gate("check", "a").out
    assert "gate exempt churn f1 --until" in gate("check", "a", "--fail-on-warn").out


def test_a_newer_servers_words_and_fields_are_passed_on(server):
    newer = done("block", kind="label_leak", action="page", confidence="rumoured", novel=3)
    server.answers = [RUNNING | {"state": "queued"}, newer]
    code, [line] = gate_json("check", "a")
    assert (code, line["novel"], line["findings"]) == (1, 1, newer["result"]["findings"])
    for flags in ([], ["--markdown"]):
        assert "label leak, rumoured" in gate("check", "a", *flags).out


def test_an_answer_without_a_verdict_is_never_a_pass(server):
    for answers, error in [
        ([RUNNING], "timeout"),
        ([RUNNING, 502], "server_unavailable"),
        ([{}], "server_unavailable"),
        ([RUNNING | {"state": "done"}], "unreadable"),
        ([RUNNING | {"state": "done", "result": {"verdict": "clear"}}], "unreadable"),
        ([done("clear") | {"state": "failed"}], "error"),
    ]:
        server.answers = answers
        code, [line] = gate_json("check", "a", "--timeout", "30")
        assert (code, line["verdict"], line["error"]["code"], line["asset"]) == (2, "error", error, "a")
    server.answers = [RUNNING, 502, 502, done("clear")]
    assert gate("check", "a").code == 0


def test_all_reads_every_page_from_our_own_address(server):
    first = {"results": [{"model": "a"}], "next": f"{NOBODY_HOME.url}/api/v1/gate/models/?cursor=x%3D&watched=true"}
    server.answers = [first, {"results": [{"model": "b"}], "next": None}, done("clear"), done("block")]
    code, lines = gate_json("check", "--all")
    assert (code, [line["given"] for line in lines]) == (1, ["a", "b"])
    assert server.paths[:2] == ["models/?watched=true", "models/?watched=true&cursor=x%3D"]
    server.answers = [done("clear"), first, 502]
    code, lines = gate_json("check", "churn", "--all")
    assert (code, [line["verdict"] for line in lines]) == (2, ["clear", "error"])


def test_bad_arguments_ask_nothing(server):
    for arguments in ([], ["a", "--json", "--markdown"], ["a", "--timeout", "0"], ["a", "--comment-key", "x"]):
        with pytest.raises(click.UsageError):
            gate("check", *arguments)
    for until, reason in (("soon", "Why"), ("0d", "Why"), ("2020-01-01", "Why"), ("01/02/2099", "Why"), ("1d", " ")):
        code, [line] = gate_json("exempt", "a", "f1", "--until", until, "--reason", reason)
        assert (code, line["error"]["code"]) == (2, "invalid")
    assert (gate("check", "\udcff", "--markdown").code, server.paths) == (2, [])


def test_the_comment_follows_the_verdict_and_never_changes_the_exit_code(server, github, monkeypatch):  # noqa: F811
    for answer, models in ((done("block"), "ab"), (done("clear"), "c"), (done("clear"), "ba")):
        server.answers = [answer]
        assert github.pauses == []
        assert "The report is at https://" in gate("check", *models, "--comment").err
    assert ["gate: 2 clear" in one["body"] for one in github.comments] == [True, False]
    for model in ("churn_v1", "churn_v2"):
        gate("check", model, "--comment", "--comment-key", "churn")
    assert len(github.comments) == 3

    github.read_only = True
    for verdict, code in (("block", 1), ("clear", 0)):
        server.answers = [done(verdict)]
        ran = gate("check", "a", "--comment", "--json")
        assert (ran.code, json.loads(ran.out)["verdict"]) == (code, verdict)
        assert "the comment was not written" in ran.err
        assert "from a fork" in ran.err

    github.read_only = False
    monkeypatch.delenv("HEADWATER_TOKEN")
    assert gate("check", "a", "b", "--comment").code == 2
    assert "gate: 2 error" in github.comments[0]["body"]

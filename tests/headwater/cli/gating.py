"""Running `headwater gate` in this process, and what it runs against."""

import json
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from evaluation.estate.records import Estate
from headwater.cli.gate import commands as cli
from headwater.cli.gate import jobs, pull_request
from tests.fixtures.desk import now
from tests.incidents.fixes.github_double import NAME, TOKEN, GitHubDouble

COLUMNS = {"id": "int", "amount": "float", "city": "varchar"}


def gate(*arguments):
    done = CliRunner().invoke(cli.command, arguments, standalone_mode=False, catch_exceptions=False)
    return SimpleNamespace(code=done.return_value, out=done.stdout, err=done.stderr)


def gate_json(*arguments):
    done = gate(*arguments, "--json")
    assert done.err == ""
    return done.code, [json.loads(line) for line in done.out.splitlines()]


def while_waiting(monkeypatch, do, clock=time.monotonic):
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=clock, sleep=do))


class Models:
    """`churn` and `fraud` read the amount of one raw table, and `eta` its city."""

    def __init__(self, desk, url):
        self.desk = desk
        self.url = url
        desk.approver = desk.api("ml-approver")
        estate = Estate(now() - 60_000)
        self.raw = estate.table("shop.raw.orders", columns=COLUMNS)
        estate.own(self.raw, "data-platform")
        for name, column in (("churn", "amount"), ("fraud", "amount"), ("eta", "city")):
            made = {"columns": {"value": COLUMNS[column]}, "derived": {"value": [(self.raw, column)]}}
            table = estate.table(f"shop.ml.{name}_inputs", [self.raw], **made)
            estate.model(name, [estate.feature(f"{name}_features", "value", [table])])
        desk.catalog.load_records(estate.records)

    def approve(self, plan):
        assert self.desk.decide(self.desk.plan({"id": plan}))["state"] == "applied"

    def accept(self, *names):
        for name in names:
            self.approve(gate_json("baseline", name)[1][0]["plan"])

    def drop(self, column):
        estate = Estate(now())
        estate.schema(self.raw, {name: kind for name, kind in COLUMNS.items() if name != column})
        self.desk.catalog.load_records(estate.records)


@pytest.fixture
def models(live_server, desk, make_token, monkeypatch):
    """Behind a real HTTP server. The worker runs while the command waits."""
    monkeypatch.setenv("HEADWATER_URL", live_server.url)
    monkeypatch.setenv("HEADWATER_TOKEN", make_token())
    while_waiting(monkeypatch, lambda seconds: desk.work())
    return Models(desk, live_server.url)


@pytest.fixture
def github(monkeypatch, tmp_path):
    """As a job of pull request 7 sees it."""
    event = tmp_path / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 7}}))
    with GitHubDouble(None) as double:
        double.pulls += [{"number": number, "state": "open", "head": {"sha": str(number) * 40}} for number in (7, 8)]
        settings = {
            "API_URL": double.url,
            "TOKEN": TOKEN,
            "REPOSITORY": NAME,
            "EVENT_PATH": event,
            "REF": "",
            "SHA": "",
        }
        for name, value in settings.items():
            monkeypatch.setenv(f"GITHUB_{name}", str(value))
        double.event = event
        double.pauses = []
        monkeypatch.setattr(pull_request, "time", SimpleNamespace(sleep=double.pauses.append))
        yield double

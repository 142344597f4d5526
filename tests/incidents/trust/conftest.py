import json

import pytest
from click.testing import CliRunner

from evaluation.estate.records import Estate
from headwater.cli.assets.trust import command
from tests.fixtures.desk import now


class Shop(Estate):
    """raw → staged → mart, all owned and described, and a board that reads the mart."""

    def __init__(self, catalog):
        super().__init__(now())
        self.catalog = catalog
        self.raw = self.table("shop.raw", description="As loaded.")
        self.staged = self.table("shop.staged", [self.raw], description="Cleaned.")
        self.mart = self.table("shop.mart", [self.staged], description="For reports.")
        self.board = self.dashboard("sales", [self.mart])
        for urn in (self.raw, self.staged, self.mart):
            self.own(urn, "data")
        self.load()

    def load(self):
        self.catalog.load_records(self.records)
        self.records.clear()

    def incident(self, name, on, state="ACTIVE"):
        stamp = {"time": now(), "actor": "urn:li:corpuser:ana"}
        status = {"state": state, "lastUpdated": stamp}
        info = {"type": "OPERATIONAL", "title": name, "entities": [on], "status": status, "created": stamp}
        self.add(f"urn:li:incident:{name}", "incidentInfo", info)


@pytest.fixture
def shop(catalog):
    return Shop(catalog)


@pytest.fixture
def trust(catalog, monkeypatch, tmp_path):
    """Runs `headwater trust`, and gives its exit code and its JSON lines; or, with `text`, what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATAHUB_GMS_URL", catalog.url)

    def run(*arguments, text=False):
        done = CliRunner().invoke(
            command, [*arguments, *([] if text else ["--json"])], standalone_mode=False, catch_exceptions=False
        )
        return done.return_value, done.stdout if text else [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.fixture
def graded(desk):
    def grade(asset):
        asked = desk.responder.post("trust/", asset=asset)
        assert (asked.status_code, asked.json()["state"]) == (201, "running"), asked.content
        desk.work()
        return desk.responder.get(f"trust/{asked.json()['id']}/").json()

    return grade

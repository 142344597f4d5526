import threading
import time

import pytest

from incidents.recovery.effects import airflow as adapter
from incidents.recovery.effects import run
from tests.approvals.doubles import Crash, raises
from tests.incidents.recovery.airflow_double import LOGIN, Airflow
from tests.incidents.recovery.conftest import card, table

pytestmark = pytest.mark.django_db(transaction=True)

FEATURES = table("shop.main.features")


def allow(site, airflow, kind="full_refresh", **more):
    login = {"username": LOGIN["username"], "password": "${AIRFLOW_PASSWORD}"}
    settings = {"url": airflow.url, "dag": "refill", "conf": {"all": "yes"}, "poll_every": "0.01s", **login, **more}
    site.allow({"name": "refill", "assets": ["features"], kind: True, "airflow": settings})


@pytest.fixture
def airflow(site, monkeypatch):
    monkeypatch.setenv("AIRFLOW_PASSWORD", LOGIN["password"])
    with Airflow() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        allow(site, server)
        yield server
        server.shutdown()


@pytest.mark.parametrize("version", [2, 3])
def test_one_run_is_awaited_through_a_lost_answer_a_restart_and_an_expired_token(site, airflow, worker, version):
    airflow.version = version
    airflow.lose_answer = True
    airflow.script = ["queued", 502, lambda: setattr(airflow, "token", "jwt-second"), "success"]
    allow(site, airflow, version=version)
    effect = worker.recover(FEATURES)
    assert (effect.state, airflow.runs) == ("applied", {effect.result["run_id"]: {"all": "yes"}})
    assert [(one["asset"], one["full"]) for one in effect.run.rebuilds] == [(FEATURES.urn, True)]
    assert airflow.logical_dates == [effect.run.started_at.isoformat()]
    assert effect.result["run_id"] in card(effect)
    assert LOGIN["password"] not in card(effect) + str(effect.content)


@pytest.mark.parametrize("state", ["failed", "success"])
def test_a_failed_task_fails_the_step_whatever_the_run_says(airflow, worker, state):
    airflow.script = [state]
    airflow.tasks = {"load": "failed", "tidy": "success"}
    effect = worker.recover(FEATURES)
    assert "of refill failed, in load" in effect.error
    assert effect.run.rebuilds == []


def test_a_run_that_skipped_a_task_is_no_full_refresh(airflow, worker):
    airflow.tasks = {"load": "skipped"}
    assert [one["full"] for one in worker.recover(FEATURES).run.rebuilds] == [False]


def test_nothing_is_triggered_when_the_run_could_not_happen(site, airflow, worker, monkeypatch):
    airflow.paused = True
    assert "is paused" in worker.recover(FEATURES).error
    monkeypatch.setenv("AIRFLOW_PASSWORD", "mistaken")
    assert "refused the login" in worker.recover(FEATURES).error
    airflow.version = 2
    assert "set `version: 2`" in worker.recover(FEATURES).error
    allow(site, airflow, version=2, dag="absent")
    assert "has no DAG absent" in worker.recover(FEATURES).error
    assert airflow.runs == {}


def test_airflow_2_without_basic_authentication_is_told_which_setting_to_change(site, airflow, worker):
    airflow.version = 2
    airflow.has_basic_auth = False
    allow(site, airflow, version=2)
    error = worker.recover(FEATURES).error
    assert "airflow.api.auth.backend.basic_auth" in error
    assert "auth_backends" in error
    assert airflow.runs == {}


def test_the_time_limit_stops_the_run_in_airflow(airflow, worker, monkeypatch):
    later = type("Clock", (), {"monotonic": lambda: time.monotonic() + 3601})
    airflow.script = [lambda: monkeypatch.setattr(run, "time", later)]
    assert "time limit of 3600 s" in worker.recover(FEATURES).error
    assert airflow.script == ["failed"]


@pytest.mark.parametrize("triggered", [True, False])
def test_the_next_worker_finds_the_run_and_never_starts_one(airflow, worker, monkeypatch, triggered):
    plan = worker.approved(FEATURES)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(*((adapter, "_await") if triggered else (adapter.Airflow, "trigger")), raises(Crash()))
        worker.run(plan)
    effect = worker.take_over(plan)
    expected = ("applied", "applied", 1, 1) if triggered else ("failed", "uncertain", 0, 0)
    assert (plan.state, effect.state, len(airflow.runs), len(effect.run.rebuilds)) == expected


def test_no_second_run_starts_while_airflow_still_has_the_first_going(airflow, worker):
    airflow.script = [400, "running"]
    assert worker.recover(FEATURES).state == "failed"
    assert "has not ended" in worker.recover(FEATURES).error
    assert len(airflow.runs) == 1


@pytest.mark.parametrize("version", [2, 3])
def test_a_backfill_runs_each_day_beside_the_schedulers_run_and_can_be_repeated(site, airflow, worker, version):
    midnights = [f"2026-03-0{day}T00:00:00+00:00" for day in (2, 3, 4)]
    airflow.version = version
    airflow.logical_dates = list(midnights)
    allow(site, airflow, "backfill", version=version)
    for _ in range(2):
        effect = worker.recover(FEATURES)
        assert (effect.state, [one["full"] for one in effect.run.rebuilds]) == ("applied", [False])
    assert [at[:10] for at in airflow.logical_dates[3:]] == ["2026-03-02", "2026-03-03"] * 2
    assert airflow.intervals[:2] == [(midnights[0], midnights[1]), (midnights[1], midnights[2])]


def test_a_backfill_stops_at_a_day_that_fails(site, airflow, worker):
    allow(site, airflow, "backfill")
    airflow.script = ["failed"]
    assert "_2026-03-02 of refill failed" in worker.recover(FEATURES).error
    assert len(airflow.runs) == 1


def test_an_interrupted_backfill_is_not_taken_for_a_finished_one(site, airflow, worker, monkeypatch):
    allow(site, airflow, "backfill")
    plan = worker.approved(FEATURES)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(adapter, "_await", raises(Crash()))
        worker.run(plan)
    effect = worker.take_over(plan)
    assert (plan.state, len(airflow.runs), effect.run.rebuilds) == ("failed", 1, [])
    assert "no later day was run" in effect.error

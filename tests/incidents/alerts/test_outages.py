"""An outage is noticed apart from the queues. While it lasts nothing waits on DataHub, and afterwards all resumes."""

import asyncio
import threading
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import audit
from approvals.models import Work, WorkState
from incidents.alerts.services.outage_watch import OutageWatch
from incidents.alerts.services.outages import begin_outage
from incidents.alerts.tasks import WATCH_OUTAGE
from incidents.core.services.lookup import open_catalog_for_request
from incidents.models import Outage
from incidents.tasks.sweep import sweep
from incidents.web.server.asgi import BufferedApplication
from tests.incidents.alerts.conftest import describe
from tests.incidents.conftest import error_of


def declare_outage():
    with audit.atomic():
        begin_outage("DataHub did not answer in time.")


@pytest.mark.parametrize("failing", ["headwaterMe", "headwaterSearch"])
def test_a_lasting_fault_is_an_outage_though_no_worker_runs(desk, settings, failing):
    watch = OutageWatch()
    desk.catalog.faults.refuse(503, times=None, when=lambda request: request.operation == failing)
    settings.HEADWATER_RETRY_DELAY = timedelta(hours=1)
    watch.check()
    assert not Outage.objects.exists()
    settings.HEADWATER_RETRY_DELAY = timedelta(0)
    watch.check()
    assert "HTTP 503" in Outage.objects.get(ended_at=None).reason


def test_a_catalog_that_answers_is_asked_twice_and_is_no_outage(desk, settings):
    settings.HEADWATER_RETRY_DELAY = timedelta(0)
    OutageWatch().check()
    assert (len(desk.catalog.requests), Outage.objects.exists()) == (2, False)


@pytest.mark.slow
def test_during_an_outage_nothing_asks_datahub_or_spends_attempts_and_then_all_resumes(desk, send, incident):
    held = incident["diagnosis"]["causes"][0]["asset"]
    desk.act(incident, "recall")
    (plan,) = desk.responder.get("plans/", state="pending").json()["results"]
    first, second = describe(desk, lambda estate: [estate.table("db.s.first"), estate.table("db.s.second")])
    declare_outage()
    desk.catalog.requests.clear()

    desk.decide(plan, work=False)
    alert = send(first, work=False)
    opened = desk.responder.post("incidents/", asset=second).json()
    desk.work(rounds=8)
    assert desk.service.get("holds/check/", asset=held).json()["held"] is True
    assert error_of(desk.service.get("holds/check/", asset=first)) == (503, "catalog_unavailable")
    assert error_of(desk.service.get("holds/check/", asset=first, inputs=True)) == (503, "catalog_unavailable")
    assert len(desk.catalog.requests) == 0
    waiting = Work.objects.exclude(state=WorkState.DONE)
    assert list(waiting.values_list("state", "attempts")) == [("queued", 0)] * 3

    WATCH_OUTAGE.run(WATCH_OUTAGE.enqueue("catalog").pk)
    in_a_minute = timezone.now() + timedelta(minutes=1)
    assert waiting.filter(due_at__gt=in_a_minute).count() == 3
    sweep()
    assert not waiting.filter(due_at__gt=in_a_minute).exists()
    desk.work()
    assert (alert()["state"], desk.plan(plan)["state"]) == ("grouped", "applied")
    assert desk.incident(opened)["diagnosis"]


def test_look_ups_leave_a_thread_free(desk):
    with ExitStack() as waiting:
        for _ in range(3):
            waiting.enter_context(open_catalog_for_request())
        assert desk.responder.post("incidents/", asset="no_such_table").status_code == 201
        assert len(desk.catalog.requests) == 0
    assert error_of(desk.responder.post("incidents/", asset="no_such_table")) == (400, "asset_unknown")


@pytest.mark.parametrize(
    ("hanging", "other"),
    [
        (b"/api/v1/holds/check/", b"/login/"),
        (b"/api/v1/audit/export/", b"/login/"),
        (b"/trust/export/", b"/login/"),
        (b"/readyz", b"/healthz"),
    ],
)
def test_requests_that_hang_do_not_delay_those_with_other_threads(hanging, other):
    released = threading.Event()

    def site(environ, start_response):
        if environ["PATH_INFO"] == hanging.decode():
            released.wait()
        start_response("200 OK", [("Content-Length", "0")])
        return [b""]

    async def get(application, path):
        async def receive():
            return {"type": "http.request", "body": b"", "more_body": False}

        scope = {"type": "http", "method": "GET", "raw_path": path, "query_string": b"", "headers": []}
        scope |= {"server": ("localhost", 80), "client": ("127.0.0.1", 1), "http_version": "1.1", "scheme": "http"}
        await application(scope, receive, asyncio.Queue().put)

    async def scenario():
        application = BufferedApplication(site)
        checks = [asyncio.create_task(get(application, hanging)) for _ in range(20)]
        try:
            await asyncio.wait_for(asyncio.create_task(get(application, other)), 60)
            assert not any(check.done() for check in checks)
        finally:
            released.set()
        await asyncio.gather(*checks)

    asyncio.run(scenario())

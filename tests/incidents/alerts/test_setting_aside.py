"""One asset that cannot be traced stays one failure."""

import threading
from datetime import timedelta
from itertools import count
from unittest.mock import Mock

import pytest
from billiard.common import human_status
from billiard.einfo import ExceptionInfo
from celery import current_app
from celery.exceptions import WorkerLostError
from django.db import OperationalError
from django.utils import timezone
from kombu.utils.imports import symbol_by_name
from psycopg.errors import DiskFull

from approvals.full_disk import DISK_FULL
from approvals.leases import Lease
from approvals.models import Work, WorkState
from approvals.tasks import DECLARED
from incidents.alerts.services import batch_reading, suspects, tracing, triage
from incidents.alerts.tasks import TRACE_SUSPECTS, TRIAGE
from incidents.models import Alert, Incident, Outage, Suspect
from incidents.notifications.services.routing import is_news
from tests.incidents.alerts.conftest import describe
from tests.incidents.conftest import error_of
from tests.incidents.trouble import Trouble
from tests.incidents.web.browser import Browser

pytestmark = pytest.mark.slow


class Killed(BaseException):
    """Like SIGKILL, it gives the task no chance to store anything."""


@pytest.fixture
def tables(desk):
    names = ("db.s.first", "db.s.poison", "db.s.last")
    return describe(desk, lambda estate: [estate.table(name) for name in names])


@pytest.fixture
def trouble(desk, monkeypatch):
    return Trouble(desk.catalog, "db.s.poison", monkeypatch)


def run(task):
    """Runs it once, as if its lease or its backoff had run out."""
    row = Work.objects.get(task=task.name)
    Work.objects.filter(pk=row.pk).update(due_at=timezone.now() - timedelta(hours=1))
    task.run(row.pk)


def run_until_idle(*tasks):
    open_rows = Work.objects.filter(state__in=(WorkState.QUEUED, WorkState.RUNNING))
    deaths = 0
    for _ in range(20):
        for task in tasks:
            try:
                if open_rows.filter(task=task.name).exists():
                    run(task)
            except Killed:
                deaths += 1
    return deaths


def states():
    return list(Alert.objects.order_by("pk").values_list("state", flat=True))


def test_an_asset_whose_queries_fail_is_set_aside_and_can_be_retried(desk, send, tables, trouble):
    _, poisoned, _ = (send(table, work=False) for table in tables)
    run(TRIAGE)
    assert states() == ["grouped", "new", "grouped"]
    run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert (poisoned()["state"], poisoned()["set_aside"]) == ("inbox", True)
    assert "HTTP 504" in poisoned()["problem"]
    assert is_news(Incident.objects.get(pk=poisoned()["incident"]))
    assert not Outage.objects.exists()

    asked = trouble.struck
    repeat = send(tables[1], work=False)
    run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert (repeat()["set_aside"], trouble.struck) == (True, asked)

    trouble.end()
    path = f"alerts/{poisoned()['id']}/retry/"
    assert desk.responder.post(path).json()["state"] == "new"
    run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert states() == ["grouped"] * 4
    assert not Suspect.objects.exists()
    assert error_of(desk.responder.post(path)) == (409, "conflict")


def fail_the_batches_with(bad_keys, keys):
    """Traces suspects as the task does. Returns the keys that were set aside, and how many batches failed."""
    suspects.record_stall(keys)
    Alert.objects.bulk_create(Alert(source="api", state="new", suspect_id=key, external_id=key) for key in keys)
    failed = 0
    while batch := [suspect.key for suspect in suspects.next_suspects()]:
        if bad_keys.isdisjoint(batch):
            Alert.objects.filter(suspect__in=batch).update(state="grouped")
        else:
            failed += 1
            suspects.record_failure(batch, "It timed out.")
            set_aside = [suspect.key for suspect in Suspect.objects.filter(pk__in=batch) if suspect.set_aside_at]
            Alert.objects.filter(suspect__in=set_aside).update(state="inbox")
    return set(Suspect.objects.exclude(set_aside_at=None).values_list("key", flat=True)), failed


def test_sound_assets_are_not_set_aside_with_a_bad_one_however_much_time_passes(db, monkeypatch):
    start = timezone.now()
    hours = (start + timedelta(hours=number) for number in count())
    monkeypatch.setattr(suspects.timezone, "now", lambda: next(hours))
    set_aside, _ = fail_the_batches_with({"7", "20"}, [str(number) for number in range(32)])
    assert set_aside == {"7", "20"}


def test_many_failing_assets_are_set_aside_in_batches(db, monkeypatch):
    monkeypatch.setattr(suspects, "MAX_FAILURES_WAITED_FOR", 4)
    keys = [str(number) for number in range(32)]
    set_aside, failed = fail_the_batches_with(set(keys), keys)
    assert set_aside == set(keys)
    assert failed < 10


def test_no_alert_waits_for_the_timeout_of_an_asset_that_hangs(send, tables, trouble, monkeypatch):
    def seconds_without_answer(catalog):
        """The clock: only the request that hangs takes any time."""
        return 10_000 if trouble.hanging.is_set() and catalog in hung else 0

    def read(catalog, policy, assets):
        if (tables[1],) in assets:
            hung.add(catalog)
        return real_read(catalog, policy, assets)

    hung = set()
    real_read = batch_reading._read
    monkeypatch.setattr(batch_reading, "_read", read)
    monkeypatch.setattr(batch_reading._TimedCatalog, "seconds_without_answer", seconds_without_answer)
    release = threading.Event()
    trouble.hang_until = release
    try:
        for table in tables:
            send(table, work=False)
        run(TRIAGE)
        assert states() == ["grouped", "new", "grouped"]
        assert trouble.answered == 0
    finally:
        trouble.end()
        release.set()
    hung.clear()
    trouble.hanging.clear()
    run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert states() == ["grouped"] * 3


@pytest.mark.parametrize(
    ("module", "step", "error", "reason"),
    [
        (tracing, "_trace", Killed, "run out of memory"),
        (triage, "put_into_incidents", KeyError, "KeyError"),
    ],
)
def test_an_asset_that_kills_the_worker_or_breaks_the_batch_is_found(
    send, tables, monkeypatch, module, step, error, reason
):
    def fail_on_poison(*arguments):
        about = arguments[-2] if step == "_trace" else [alert for trace in arguments[0] for alert in trace.alerts]
        if any(alert.asset == tables[1] for alert in about):
            raise error
        return real_step(*arguments)

    real_step = getattr(module, step)
    monkeypatch.setattr(module, step, fail_on_poison)
    _, poisoned, _ = (send(table, work=False) for table in tables)
    deaths = run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert states() == ["grouped", "inbox", "grouped"]
    assert reason in poisoned()["problem"]
    assert deaths == (suspects.MAX_FAILURES if error is Killed else 0)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("status", "is_freed"), [(-9, True), (1, False)])
@pytest.mark.parametrize("name", [TRIAGE.name, TRACE_SUSPECTS.name])
def test_tracing_is_free_again_as_soon_as_its_process_is_killed_but_not_if_it_overran(name, status, is_freed):
    row = DECLARED[name].enqueue("alerts")
    assert Lease.claim(row.pk, name)
    assert Lease.claim(row.pk, name) is None
    task = current_app.tasks[name]
    message = Mock(headers={"id": "1", "task": name}, payload=([row.pk], {}, {}), delivery_info={}, properties={})
    request = symbol_by_name(task.Request)(message, task=task, app=current_app, decoded=True, body=message.payload)
    try:
        raise WorkerLostError(f"Worker exited prematurely: {human_status(status)}.")
    except WorkerLostError:
        request.on_failure(ExceptionInfo(), send_failed_event=False)
    assert bool(Lease.claim(row.pk, name)) == is_freed


def test_a_full_disk_is_not_blamed_on_the_asset(send, tables, monkeypatch):
    def fill_disk(*arguments):
        raise disk_full

    disk_full = OperationalError("could not extend file: No space left on device")
    disk_full.__cause__ = DiskFull()
    send(tables[0], work=False)
    with monkeypatch.context() as patch:
        patch.setattr(triage, "put_into_incidents", fill_disk)
        run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert (states(), Suspect.objects.count()) == (["new"], 0)
    run_until_idle(TRIAGE)
    assert states() == ["grouped"]


def test_an_asset_that_kills_the_worker_is_found_after_a_full_disk(send, tables, monkeypatch):
    monkeypatch.setattr(tracing, "_trace", Mock(side_effect=Killed))
    send(tables[1], work=False)
    Work.objects.filter(task=TRIAGE.name).update(error=DISK_FULL)
    assert run_until_idle(TRIAGE, TRACE_SUSPECTS) == suspects.MAX_FAILURES
    assert states() == ["inbox"]


def test_a_dismissed_asset_is_still_traced_apart_and_a_later_success_clears_it(desk, send, tables, trouble, make_user):
    first = send(tables[1], work=False)
    run_until_idle(TRIAGE, TRACE_SUSPECTS)
    responder = Browser(make_user("responder"))
    row = responder.open("/inbox/").one("article")
    assert all(said in row.text for said in ("Set aside", "HTTP 504", "Dismiss"))
    responder.press(row.one("footer").one("button"))
    assert first()["state"] == "new"
    run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert desk.responder.post(f"alerts/{first()['id']}/dismiss/").json()["state"] == "ignored"

    send(tables[1], work=False)
    run_until_idle(TRIAGE)
    an_hour_ago = timezone.now() - timedelta(hours=1)
    Suspect.objects.update(set_aside_at=an_hour_ago)
    Alert.objects.update(traced_at=an_hour_ago)
    trouble.end()
    send(tables[1], work=False)
    run_until_idle(TRIAGE)
    assert states() == ["ignored", "inbox", "new"]
    run_until_idle(TRIAGE, TRACE_SUSPECTS)
    assert states() == ["ignored", "grouped", "grouped"]


def test_a_diagnosis_that_fails_for_its_own_asset_is_news_and_no_outage(desk, tables, trouble):
    failed = desk.diagnosed(tables[1])
    assert (failed["state"], failed["error"]["code"]) == ("failed", "catalog_error")
    assert is_news(Incident.objects.get())
    assert not Outage.objects.exists()

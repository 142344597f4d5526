"""A small catalog, a policy file and a clock, for the tests of paging and routing."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

from django.test import Client
from django.utils import timezone

from approvals.models import AuditEntry
from evaluation.estate.records import Estate
from incidents.models import Cursor, Incident
from incidents.notifications.services.dispatch import queue_notifications
from incidents.notifications.services.reminders import remind
from incidents.policy import load_policy
from tests.evaluation.doubles.pagerduty import ACCOUNT_USER
from tests.fixtures.desk import now

PERSON = {"id": "PUSER01", "type": "user_reference", "summary": "On Call"}
ODD = "<script>alert(1)</script> <!channel> =1+1"


class World:
    def __init__(self, desk, pagerduty, monkeypatch, folder):
        self.desk, self.pagerduty, self.monkeypatch, self.file = desk, pagerduty, monkeypatch, folder / "headwater.yaml"
        estate = Estate(now())
        self.orders, self.users, self.odd = (estate.table(f"db.raw.{name}") for name in ("orders", "users", ODD))
        self.sales = estate.table("db.marts.sales", [self.orders])
        estate.own(self.orders, "finance")
        desk.catalog.load_records(estate.records)
        self.configure()

    def configure(self, approve_by_note=False, **routing):
        own = {"from_email": ACCOUNT_USER["email"], "approve_by_note": approve_by_note}
        self.file.write_text(json.dumps({"routing": {"page_from": "low", "pagerduty": own, **routing}}))

    def with_api_key(self):
        self.monkeypatch.setenv("PAGERDUTY_API_KEY", self.pagerduty.api_key)

    def later(self, **length):
        """Rows of work go by the database's clock, which stays where it is."""
        present = timezone.now
        self.monkeypatch.setattr("tests.fixtures.desk.timezone", SimpleNamespace(now=partial(datetime.now, UTC)))
        self.monkeypatch.setattr(timezone, "now", lambda: present() + timedelta(**length))

    def in_hours(self, hours):
        return (timezone.now() + timedelta(hours=hours)).isoformat()

    def alert(self, asset, *, settle=True, **body):
        response = self.desk.service.post("alerts/", asset=asset, **{"kind": "job_failed", **body})
        assert response.status_code == 201, response.content
        if not settle:
            return {"id": response.json()["incident"]}
        self.settle()
        return self.desk.incident(response.json()["incident"])

    def monitor(self, asset, title="The load failed", *, settle=True, **details):
        """Another tool pages."""
        details = {"table": asset, "kind": "job_failed", **details} if asset else details
        page = self.pagerduty.trigger({"summary": title, "severity": "error", "custom_details": details})
        if settle:
            self.settle()
        return page

    def act(self, incident, action, **body):
        response = self.desk.responder.post(f"incidents/{incident['id']}/{action}/", **body)
        assert response.status_code == 200, response.content
        self.settle()

    def post(self, body, signature=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"X-PagerDuty-Signature": self.pagerduty.sign(body) if signature is None else signature}
        return Client(enforce_csrf_checks=True).post("/hooks/pagerduty/", body, "application/json", headers=headers)

    def settle(self, *, webhooks=True):
        """Until nobody has anything more to say, which a loop never reaches."""
        for _ in range(10):
            while webhooks and self.pagerduty.webhooks:
                assert self.post(self.pagerduty.webhooks.popleft()).status_code == 202
            self.desk.work(rounds=2)
            # The sweep's part in this.
            policy = load_policy().routing
            remind(policy)
            queue_notifications(policy)
            before = AuditEntry.objects.count()
            self.desk.work(rounds=1)
            if AuditEntry.objects.count() == before and not (webhooks and self.pagerduty.webhooks):
                return
        raise AssertionError("It does not settle.")

    def end_pauses(self):
        Cursor.objects.filter(name__startswith="pause:").delete()

    def statuses(self):
        return [page.status for page in self.pagerduty.pages]

    def incidents(self):
        return [self.desk.incident(incident.pk) for incident in Incident.objects.exclude(state="merged").order_by("pk")]

    def audited(self, prefix):
        return list(AuditEntry.objects.filter(action__startswith=prefix).order_by("id"))

    def actions(self, prefix):
        return [entry.action for entry in self.audited(prefix)]

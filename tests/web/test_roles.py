"""Who may open each page and take each action."""

from copy import deepcopy
from datetime import timedelta

import pytest
import yaml
from django.apps import apps
from django.db import connection, transaction
from django.urls import resolve
from django.utils import timezone

from approvals.decisions import reject
from approvals.invitations import invite
from approvals.models import AuditEntry, Plan, Token
from evaluation.estate import Estate
from incidents.models.slack import SlackLink
from incidents.models.trust import TrustBatch, TrustGrade
from incidents.services import handling, incidents
from incidents.services.slack_links import offer_link
from incidents.web import urls
from lineage.core.times import HOUR
from tests.fixtures.desk import now
from tests.gate.conftest import Shop
from tests.web.browser import Browser
from tests.web.builders import (
    SYSTEM,
    failed_delivery,
    new_alerts,
    new_assignment,
    new_incident,
    new_plan,
    unplaced_alert,
)

ROLES = (
    "viewer",
    "responder",
    "auditor",
    "admin",
    "catalog-approver",
    "code-approver",
    "recovery-approver",
    "ml-approver",
)
SIGNED_IN = (*ROLES, "no role")
PASSWORD, NEW = "the first passphrase", "a second passphrase"
TOKEN = {"name": "script", "scopes": "read", "lifetime": "7"}
EXEMPTION = {"finding": "{finding}", "days": "1", "reason": "It is cast."}
# The address, what is posted (None for a page), who may, and the status that they get.
TABLE = [
    ("/", None, ROLES, 200),
    ("/incidents/", None, ROLES, 200),
    ("/assets/", None, ROLES, 200),
    ("/assets/suggestions/", None, ROLES, 200),
    ("/account/owners/", None, ROLES, 200),
    ("/account/owners/", {"owner": "urn:li:corpGroup:growth"}, ROLES, 302),
    ("/incidents/{incident}/", None, ROLES, 200),
    ("/incidents/{incident}/diagnoses/{diagnosis}/", None, ROLES, 200),
    ("/incidents/{incident}/diagnoses/{diagnosis}/lineage/", None, ROLES, 200),
    ("/incidents/{incident}/alerts/", None, ROLES, 200),
    ("/incidents/{incident}/assistance/", None, ROLES, 200),
    ("/incidents/{incident}/merge/", None, ["responder"], 200),
    ("/inbox/", None, ROLES, 200),
    ("/inbox/{unplaced}/", None, ROLES, 200),
    ("/approvals/", None, ROLES, 200),
    ("/plans/{plan}/", None, ROLES, 200),
    ("/incidents/new/", None, ["responder"], 200),
    ("/incidents/{incident}/overrule/", None, ["responder"], 200),
    ("/incidents/{recalled}/recall/", None, ROLES, 200),
    ("/holds/", None, ROLES, 200),
    ("/holds/{hold}/", None, ROLES, 200),
    ("/plans/{plan}/changes/", None, ROLES, 200),
    ("/watches/", None, ROLES, 200),
    ("/gate/", None, ROLES, 200),
    ("/gate/models/{model}/", None, ROLES, 200),
    ("/gate/checks/{check}/", None, ROLES, 200),
    ("/gate/baselines/{baseline}/", None, ROLES, 200),
    ("/gate/", {"model": "spend"}, ["responder", "ml-approver"], 302),
    ("/gate/", {"model": "spend", "do": "baseline"}, ["responder", "ml-approver"], 302),
    ("/gate/checks/{check}/exempt/", EXEMPTION, ["responder", "ml-approver"], 302),
    ("/gate/models/{model}/retire/", {}, ["ml-approver"], 302),
    ("/trust/", None, ROLES, 200),
    ("/trust/export/", None, ROLES, 200),
    ("/trust/{grade}/", None, ROLES, 200),
    ("/trust/batches/{batch}/", None, ROLES, 200),
    ("/audit/", None, ["auditor", "admin"], 200),
    ("/audit/export/", None, ["auditor", "admin"], 200),
    ("/reports/", None, ROLES, 200),
    ("/incidents/{incident}/postmortem/", None, ROLES, 200),
    ("/incidents/{incident}/postmortem/download/", None, ROLES, 200),
    ("/account/slack/", None, SIGNED_IN, 200),
    ("/people/", None, ["admin"], 200),
    ("/people/{person}/", None, ["admin"], 200),
    ("/account/", None, SIGNED_IN, 200),
    ("/incidents/new/", {"asset": "shop.raw.payments"}, ["responder"], 302),
    ("/incidents/{incident}/acknowledge/", {}, ["responder"], 302),
    ("/incidents/{incident}/diagnose/", {}, ["responder"], 302),
    ("/incidents/{incident}/overrule/", {"asset": "stg_orders", "reason": "I looked."}, ["responder"], 302),
    ("/incidents/{incident}/resolve/", {}, ["responder"], 302),
    ("/incidents/{incident}/assign/", {"assignee": "{username}"}, ["responder"], 302),
    ("/incidents/{incident}/severity/", {"severity": "low"}, ["responder"], 302),
    ("/incidents/{incident}/snooze/", {"hours": "1"}, ["responder"], 302),
    ("/incidents/{snoozed}/wake/", {}, ["responder"], 302),
    ("/incidents/{incident}/comment/", {"text": "Looking.", "nonce": "n"}, ROLES[1:], 302),
    ("/incidents/{incident}/merge/", {"into": "{snoozed}"}, ["responder"], 302),
    ("/incidents/{incident}/split/", {"alert": "{alert}"}, ["responder"], 302),
    ("/inbox/{unplaced}/assign/", {"asset": "shop.raw.payments"}, ["responder"], 302),
    ("/inbox/{unplaced}/dismiss/", {}, ["responder"], 302),
    ("/inbox/deliveries/{delivery}/retry/", {}, ["responder"], 302),
    ("/inbox/deliveries/{delivery}/discard/", {}, ["responder"], 302),
    ("/inbox/assignments/{assignment}/forget/", {}, ["responder"], 302),
    ("/incidents/{resolved}/reopen/", {}, ["responder"], 302),
    ("/incidents/{incident}/recall/start/", {}, ["responder"], 302),
    ("/incidents/{leaf}/recall/map/", {}, ["responder"], 302),
    ("/incidents/{leaf}/recall/confirm-leaf/", {}, ["responder"], 302),
    ("/incidents/{recalled}/recall/recover/", {}, ["responder"], 302),
    ("/incidents/{recalled}/recall/verify/", {}, ["responder"], 302),
    ("/incidents/{recalled}/recall/withdraw/", {"reason": "A mistake."}, ["responder"], 302),
    ("/holds/{hold}/waive/", {"reason": "I looked."}, ["responder"], 302),
    # A table cannot be rolled back, which only a responder gets to hear.
    ("/holds/{hold}/rollback/", {"reason": "I looked."}, ["responder"], 400),
    ("/trust/grade/", {"asset": "shop.raw.payments"}, ["responder"], 302),
    ("/trust/batches/", {"type": "dataset"}, ["responder"], 302),
    ("/trust/batches/{batch}/resume/", {}, ["responder"], 302),
    ("/plans/{plan}/approve/", {"digest": "{digest}"}, ["catalog-approver"], 302),
    ("/plans/{plan}/reject/", {"digest": "{digest}"}, ["catalog-approver"], 302),
    ("/plans/{rejected}/retry/", {}, ["responder"], 302),
    ("/account/password/", {"current": PASSWORD, "password": NEW, "again": NEW}, SIGNED_IN, 302),
    ("/account/tokens/", TOKEN, ROLES, 201),
    ("/account/slack/link/{offer}/", {}, SIGNED_IN, 302),
    # It is someone else's.
    ("/account/slack/unlink/", {"team": "T1", "member": "U2"}, SIGNED_IN, 404),
    ("/account/pagerduty/", {"do": "begin"}, ROLES, 200),
    ("/people/invite/", {"invitation-username": "guest"}, ["admin"], 201),
    ("/people/invitations/{invitation}/renew/", {}, ["admin"], 201),
    ("/people/invitations/{invitation}/revoke/", {}, ["admin"], 302),
    ("/tokens/{token}/revoke/", {}, ["admin"], 302),
    ("/people/add/", {"person-username": "newcomer"}, ["admin"], 201),
    ("/people/tokens/", {**TOKEN, "roles": "viewer"}, ["admin"], 201),
    ("/people/{person}/grant/", {"role": "auditor"}, ["admin"], 302),
    ("/people/{person}/revoke/", {"role": "responder"}, ["admin"], 302),
    ("/people/{person}/deactivate/", {}, ["admin"], 302),
    ("/people/{former}/activate/", {}, ["admin"], 302),
]


def stored():
    """Every row of ours, apart from the audit log. One query, since this runs hundreds of times."""
    models = [model for app in ("approvals", "incidents") for model in apps.get_app_config(app).get_models()]
    tables = [model._meta.db_table for model in models if model is not AuditEntry]
    # A row's place changes whenever it is written, and is cheaper to read than its content.
    places = (f"SELECT '{table}', string_agg(ctid::text, '' ORDER BY ctid) FROM {table}" for table in tables)
    with connection.cursor() as cursor:
        cursor.execute(" UNION ALL ".join(places))
        return dict(cursor.fetchall())


@pytest.fixture
def recalls(desk, incident, tmp_path):
    """One that is contained, and one that waits to be confirmed as a leaf."""
    estate = Estate(now())
    read, unread = estate.table("yard.read"), estate.table("yard.unread")
    estate.table("yard.reader", [read])
    for number, table in enumerate((read, unread)):
        estate.run(estate.job("yard", f"load_{number}", outputs=[table]), now() - HOUR, "FAILURE")
    desk.catalog.load_records(estate.records)
    contained, leaf = (desk.act(desk.diagnosed(table), "recall") for table in (read, unread))
    desk.decide(contained["plans"][-1])
    step = {"name": "reload", "assets": ["yard.read"], "command": {"arguments": ["true"]}}
    (tmp_path / "headwater.yaml").write_text(yaml.safe_dump({"recovery": {"steps": [step]}}))
    return {"recalled": contained["id"], "leaf": leaf["id"], "hold": contained["recall"]["holds"][0]["id"]}


@pytest.fixture
def ids(desk, incident, plan, recalls, make_actor, make_user):
    # The first look at a graph asks a worker to draw it.
    Browser(desk.responder.user).open(f"/incidents/{incident.pk}/diagnoses/{incident.diagnosis_id}/lineage/")
    desk.work()
    rejected = new_plan("belfry")
    reject(make_actor("catalog-approver"), rejected.pk, rejected.digest)
    SlackLink.objects.create(team="T1", member="U2", user=desk.responder.user)
    former = make_user("viewer")
    type(former).objects.filter(pk=former.pk).update(is_active=False)
    return {
        **recalls,
        **Shop(desk).blocked(),
        "incident": incident.pk,
        "diagnosis": incident.diagnosis_id,
        "resolved": incidents.resolve(SYSTEM, new_incident().pk).pk,
        "snoozed": handling.snooze(SYSTEM, new_incident().pk, timezone.now() + timedelta(hours=1)).pk,
        "alert": new_alerts(incident, 1)[0].pk,
        "unplaced": unplaced_alert().pk,
        "delivery": failed_delivery().pk,
        "assignment": new_assignment("elsewhere").pk,
        "grade": TrustGrade.objects.create(given="shop.raw.payments").pk,
        "batch": TrustBatch.objects.create(selection={}, state="failed", error={"message": "It was down."}).pk,
        "username": desk.responder.user.username,
        "offer": offer_link("T1", "U1", name="ana", workspace="Shop"),
        "invitation": invite(SYSTEM, "invited")[0].pk,
        "plan": plan.pk,
        "digest": plan.digest,
        "rejected": rejected.pk,
        "person": desk.responder.user.pk,
        "former": former.pk,
        "token": Token.objects.get(user=desk.responder.user).pk,
    }


def test_each_role_gets_what_it_may_and_a_refusal_changes_nothing_but_the_audit_log(desk, ids, make_user):
    users = {role: make_user(role, password=PASSWORD) for role in ROLES} | {"no role": make_user(password=PASSWORD)}
    sessions = {who: Browser(users.get(who)).client.cookies for who in (*SIGNED_IN, "nobody")}
    visitor = Browser()
    before, logged, written = stored(), AuditEntry.objects.latest("pk").pk, len(desk.catalog.writes)
    for template, form, allowed, success in TABLE:
        url, values = template.format(**ids), {name: value.format(**ids) for name, value in (form or {}).items()}
        for who, cookies in sessions.items():
            savepoint = transaction.savepoint()
            visitor.client.cookies = deepcopy(cookies)
            response = visitor.client.get(url) if form is None else visitor.post(url, **values)
            case = who, template, form
            if who in allowed:
                assert response.status_code == success, case
                assert (stored() != before) == (form is not None and success < 400), case
            else:
                assert stored() == before, case
                added = list(AuditEntry.objects.filter(pk__gt=logged))
                assert all(entry.action.endswith(".refused") for entry in added), case
                if who == "nobody":
                    assert response.status_code == 302 and response.url.startswith("/login/?next=/"), case
                else:
                    assert response.status_code == 403 and added, case
                if who == "no role":
                    assert b"You have no role yet" in response.content and b"orders" not in response.content, case
            transaction.savepoint_rollback(savepoint)
    assert len(desk.catalog.writes) == written


def test_the_table_covers_every_route():
    class Ones(dict):
        def __missing__(self, key):
            return 1

    covered = {resolve(template.format_map(Ones())).url_name for template, *_ in TABLE}
    # The ways in, which depend on no role.
    entrances = {"login", "logout", "welcome", "invitation", "sso", "sso_callback", "link_sso"}
    assert {route.name for route in urls.urlpatterns} - covered == entrances


def test_no_action_happens_on_a_get_or_without_the_csrf_token(ids, browser):
    everything = browser(*ROLES, password=PASSWORD)
    before = stored()
    for template, form, *_ in TABLE:
        if form is not None:
            url, values = template.format(**ids), {name: value.format(**ids) for name, value in form.items()}
            assert everything.open(url, **values).status == 200, url
            refused = everything.client.post(url, values)
            assert refused.status_code == 403 and b"could not be verified" in refused.content, url
    assert stored() == before


@pytest.mark.parametrize("verb", ["approve", "reject"])
def test_an_attempt_to_decide_with_no_login_is_audited(db, verb):
    plan = new_plan("belfry")
    response = Browser().client.post(f"/plans/{plan.pk}/{verb}/", {"digest": plan.digest, "reason": "x" * 5000})
    assert response.url == f"/login/?next=/plans/{plan.pk}/"
    entry = AuditEntry.objects.latest("id")
    assert (entry.actor, entry.channel, entry.action) == ("anonymous", "web", f"plan.{verb}.refused")
    assert Plan.objects.get().state == "pending"


def test_the_navigation_offers_only_what_a_role_can_open(browser):
    def offered(*roles):
        return [link.text for link in browser(*roles).open("/account/").one(id="sections").all("a")]

    assert offered() == []
    assert offered("viewer") == [
        "Home",
        "Incidents",
        "Inbox",
        "Approvals",
        "Holds",
        "Deploy gate",
        "Trust",
        "Reports",
        "Evaluation",
    ]
    assert offered("auditor") == [
        "Home",
        "Incidents",
        "Inbox",
        "Approvals",
        "Holds",
        "Deploy gate",
        "Trust",
        "Reports",
        "Evaluation",
        "Audit log",
    ]
    assert offered("admin") == [
        "Home",
        "Incidents",
        "Inbox",
        "Approvals",
        "Holds",
        "Deploy gate",
        "Trust",
        "Reports",
        "Evaluation",
        "Audit log",
        "People",
    ]

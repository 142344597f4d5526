"""What holds on all pages: text stays text, the policy is strict, and queries do not grow with the rows."""

import subprocess
import sys
from collections import Counter

import pytest
from django.db import connection
from django.template.loader import render_to_string
from django.test.utils import CaptureQueriesContext
from django.utils.html import escape

from approvals.actors import Actor
from approvals.decisions import reject
from approvals.models import Plan
from evaluation.estate.records import Estate
from incidents.alerts.services.receiving import receive_alert
from incidents.alerts.source import Incoming
from incidents.core.services import handling
from incidents.core.services.incidents import diagnose_again
from incidents.diagnosis.services.publications import latest_publication
from incidents.models import Alert, AssetTitle, Incident
from incidents.models.slack import SlackLink
from incidents.recalls.services.waivers import ask_waiver
from lineage.core.evidence import Evidence
from lineage.core.times import HOUR
from tests.fixtures.desk import now
from tests.incidents.web.browser import Browser
from tests.incidents.web.builders import (
    SYSTEM,
    failed_delivery,
    new_alerts,
    new_assignment,
    new_holds,
    new_incident,
    new_plan,
    unplaced_alert,
)

TEXT = """<script>alert(1)</script> "a", 'b' (c) {0} {{ 1 }} &amp; 注文 طلبات"""
LINK = "javascript:alert(1)"


@pytest.fixture
def everyone(browser):
    return browser("admin", "responder", "catalog-approver")


def pages_about(incident, person):
    plan = Plan.objects.filter(subject=incident.key).earliest("pk")
    return [
        "/incidents/",
        f"/incidents/{incident.pk}/",
        f"/incidents/{incident.pk}/diagnoses/{incident.diagnosis_id}/",
        f"/incidents/{incident.pk}/alerts/",
        f"/incidents/{incident.pk}/alerts/?like={incident.alerts.earliest('pk').pk}",
        f"/incidents/{incident.pk}/merge/",
        f"/incidents/{incident.pk}/postmortem/",
        "/reports/",
        "/inbox/",
        f"/inbox/{Alert.objects.filter(state='inbox').earliest('pk').pk}/",
        "/approvals/",
        f"/plans/{plan.pk}/",
        f"/plans/{plan.pk}/changes/",
        f"/incidents/{incident.pk}/recall/",
        "/holds/",
        f"/holds/{incident.recall.holds.earliest('pk').pk}/",
        "/audit/",
        "/account/",
        "/account/slack/",
        "/people/",
        f"/people/{person.pk}/",
    ]


def check_markup(page):
    assert all(script["src"].startswith("/static/headwater/") and not script.text for script in page.all("script"))
    assert not page.all("style")
    for element in page.all():
        assert not [name for name in element.attributes if name == "style" or name.startswith("on")]
        if element.has("href"):
            assert element["href"].startswith(("/", "#", "?", "https://hub.example/")), element["href"]
    ids = Counter(element["id"] for element in page.all() if element.has("id"))
    assert max(ids.values()) == 1, ids.most_common(1)


def test_other_peoples_text_stays_text(desk, everyone, monkeypatch):
    monkeypatch.setenv("DATAHUB_FRONTEND_URL", "https://hub.example")
    estate = Estate(now())
    raw = estate.table(f"raw.{TEXT}", description=TEXT)
    estate.own(raw, "<b>team")
    for number in range(4):
        estate.table(f"mart_{number}.{TEXT}", [raw])
    job = estate.job("nightly", "load", outputs=[raw])
    estate.run(job, now() - HOUR, "FAILURE", error=TEXT, url=LINK)
    desk.catalog.load_records(estate.records)

    everyone.open("/incidents/new/")
    assert everyone.press("Open and diagnose", asset=f"{TEXT}?", title=TEXT).one(name="title")["value"] == TEXT
    check_markup(everyone.page)
    everyone.press("Open and diagnose", asset=f"raw.{TEXT}")
    receive_alert(SYSTEM, Incoming(asset=raw, title=TEXT, message=TEXT, kind=TEXT, url=LINK))
    desk.work()
    incident = Incident.objects.get()
    assert incident.causes == [raw]
    everyone.open(f"/incidents/{incident.pk}/")
    everyone.press("Reject the plan", reason=TEXT)
    everyone.press("Snooze", reason=TEXT)
    everyone.press("Comment", text=TEXT)
    everyone.press("Start the recall", reason=TEXT)
    desk.work()
    everyone.open(f"/incidents/{incident.pk}/recall/")
    everyone.press("Ask to withdraw the recall", reason=TEXT)
    assert everyone.page.all(css="fold")
    assert not everyone.page.all("b")
    texts = dict.fromkeys(("title", "message", "problem", "sender", "source"), TEXT)
    unplaced_alert(TEXT, **texts, url=LINK, labels={TEXT: TEXT}, candidates=[raw])
    failed_delivery(TEXT, sender=TEXT), new_assignment(TEXT, TEXT)
    Incident.objects.filter(pk=new_incident(title=TEXT).pk).update(causes=[raw])
    SlackLink.objects.create(team="T1", member="U1", name=TEXT, workspace=TEXT, user=everyone.user)
    everyone.open("/account/")
    everyone.press("Create the token", name=TEXT)
    everyone.open("/people/")
    everyone.press("Create the token", name=TEXT)

    for url in [*pages_about(incident, everyone.user), f"/?q={TEXT.split()[0]}"]:
        page = everyone.open(url)
        check_markup(page)
        # The audit log shows JSON, in which quotes are escaped.
        assert (TEXT.split()[0] if url == "/audit/" else TEXT) in page.text, url
    page = everyone.open(f"/incidents/{incident.pk}/")
    assert page.one("h1").text == TEXT


@pytest.mark.parametrize("url", [LINK, f" {LINK}", "data:text/html,x", "//logs.example", "HTTPS://logs.example/?a&b"])
def test_evidence_links_only_to_http_and_https(url):
    item = Evidence("table", "run", "result", "FAILURE", "SUCCESS", "true", "It failed", "2026-03-01T06:00:00Z", url)
    markup = render_to_string("incidents/_evidence.html", {"item": item})
    assert escape(url) in markup
    assert ("<a " in markup) == url.startswith("HTTPS")


@pytest.mark.slow
def test_query_counts_do_not_grow_with_the_rows(desk, incident, recall, everyone, make_actor, make_token):
    def grow():
        approver = make_actor("catalog-approver")
        asker = make_actor("responder")
        plan = latest_publication(incident)
        everyone.post(f"/plans/{plan.pk}/approve/", digest="wrong")
        reject(approver, plan.pk, plan.digest)
        desk.service.post("alerts/", asset=incident.asset)
        diagnose_again(asker, incident.pk)
        desk.work()
        new_plan(new_incident().key, effects=3)
        new_plan(new_incident().key, actor=Actor.of_user(everyone.user))
        ask_waiver(asker, new_holds(recall, 3)[0].pk, "It is fine.")
        make_token(), make_token(everyone.user)
        name = asker.name
        (
            new_alerts(incident, 9, assets=Alert.objects.count()),
            new_alerts(handling.assign(asker, new_incident().pk, name), 1),
        )
        handling.comment(asker, incident.pk, "Looking.")
        unplaced_alert(), unplaced_alert(name), failed_delivery(), new_assignment(name)

    def measure():
        counted = {}
        for url in pages_about(incident, everyone.user):
            with CaptureQueriesContext(connection) as queries:
                page = everyone.open(url)
            assert page.status == 200
            # Titles are read only while a BI asset is among the rows shown.
            for_titles = sum(AssetTitle._meta.db_table in query["sql"] for query in queries)
            assert for_titles <= 1
            counted[url] = len(queries) - for_titles
        return counted

    grow()
    few = measure()
    for _ in range(4):
        grow()
    assert measure() == few


@pytest.mark.parametrize("url", ["/", "/login/", "/nothing/", "/api/v1/plans/", "/static/headwater/site.js"])
def test_every_response_has_the_security_headers(everyone, url):
    response = everyone.client.get(url)
    policy = dict(rule.split(" ", 1) for rule in response["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}
    assert (response["X-Content-Type-Options"], response["Referrer-Policy"]) == ("nosniff", "same-origin")


@pytest.mark.parametrize("url", ["/login/", "/api/v1/docs/"])
def test_a_page_loads_only_what_this_site_serves_and_has_nothing_inline(db, url):
    browser = Browser()
    page = browser.open(url)
    assert not page.all("style")
    assert not any(script.text for script in page.all("script"))
    sources = [element.attributes.get("src") or element["href"] for element in page.all("script") + page.all("link")]
    assert len(sources) >= 3
    for source in sources:
        assert source.startswith("/"), source
        assert browser.client.get(source).status_code == 200, source


def test_the_web_process_starts_without_the_large_libraries(service_environment):
    large = {"datahub", "mcp", "sqlglot", "holidays"}
    script = f"import sys, headwater.wsgi, headwater.urls; print({large} & sys.modules.keys())"
    done = subprocess.run([sys.executable, "-c", script], env=service_environment, capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr

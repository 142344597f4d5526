"""Bad input and faults get a page that names the cause, or JSON under /api/."""

import pytest
from django.core.exceptions import PermissionDenied
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client, RequestFactory

from headwater.local.ports import Port
from incidents.core.api.incidents import Incidents
from incidents.core.views import incident_list
from incidents.models import Incident
from incidents.web import errors
from tests.incidents.web.browser import Browser, Page
from tests.incidents.web.builders import new_incident, new_plan

ODD = ("\0", "-1", "1.5", "²", "9" * 5000, "' OR 1=1 --", "%", "0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59")


@pytest.fixture
def anyone(browser):
    return browser("admin", "responder", "catalog-approver")


@pytest.mark.parametrize(
    ("url", "parameters"),
    [
        ("/incidents/", ["state", "sort", "assignee", "after", "before"]),
        ("/audit/", ["incident", "since", "until", "after", "before"]),
        ("/approvals/", ["after", "mine_before", "others_after"]),
        ("/incidents/{}/", ["events_after", "plans_before", "diagnoses_after"]),
        ("/incidents/{}/alerts/", ["like", "page"]),
        ("/incidents/{}/merge/", ["into"]),
        ("/inbox/", ["after", "deliveries_after", "assignments_before"]),
    ],
)
def test_a_bad_query_value_is_a_400(anyone, url, parameters):
    url = url.format(new_incident().pk)
    for parameter in parameters:
        for value in ODD:
            assert anyone.open(url, **{parameter: value}).status == 400, (parameter, value)


def test_free_text_in_a_query_is_taken_or_refused_but_never_a_fault(anyone):
    for url, parameter in (("/", "q"), ("/audit/", "actor"), ("/audit/", "action"), ("/incidents/new/", "asset")):
        for value in ODD:
            assert anyone.open(url, **{parameter: value}).status in (200, 400), (parameter, value)
    assert anyone.open("/?q=%ff%fe&%00=1").status == 200
    assert anyone.open("/audit/", since="2026-03-01T06:00+23:59", incident="9" * 40).status == 200
    assert "Previous" in anyone.open("/", after="0").text


@pytest.mark.parametrize("number", ["0", "9" * 18, "9" * 5000, "-1", "%00", "x"], ids=lambda text: text[:20])
def test_an_id_that_names_nothing_is_a_404(anyone, number):
    for url in ("/incidents/{}/", "/plans/{}/", "/people/{}/", "/welcome/{}/"):
        page = anyone.open(url.format(number))
        assert (page.status, page.one("h1").text) == (404, "Not found")
    for url in ("/incidents/{}/resolve/", "/plans/{}/approve/", "/plans/{}/retry/", "/tokens/{}/revoke/"):
        assert anyone.post(url.format(number)).status_code == 404


def test_nul_in_a_form_is_stored_as_an_escape_or_refused(anyone):
    incident = new_incident()
    plan = new_plan("belfry")
    assert anyone.post(f"/incidents/{incident.pk}/resolve/", reason="a\0b").status_code == 302
    assert Incident.objects.get().resolution == "a\\x00b"
    assert anyone.post(f"/plans/{plan.pk}/approve/", digest="\0", reason="\0").status_code == 409
    assert anyone.post(f"/plans/{plan.pk}/reject/", digest=plan.digest, reason="\0", next="/\0\n").status_code == 302
    assert anyone.post("/account/tokens/", name="\0", scopes="\0", lifetime="\0").status_code == 400
    assert anyone.post("/people/add/", **{"person-username": "\0"}).status_code == 400
    assert Browser().post("/login/", username="\0", password="\0").status_code == 400


def test_a_body_over_the_limit_is_a_413_that_names_it(anyone, settings):
    url = f"/incidents/{new_incident().pk}/resolve/"
    large = "x" * settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    for values in ({"reason": large}, {"file": SimpleUploadedFile("f", large.encode())}, {"a": ["1"] * 1001}):
        response = anyone.post(url, **values)
        assert response.status_code == 413
        assert "the limit of" in Page(response).text
    assert Incident.objects.get().state == "open"


def test_an_unreadable_request_is_a_400(anyone):
    anyone.open("/")
    for content_type in ("multipart/form-data", "text/plain; charset=utf-7", "text/plain; charset=hex"):
        assert anyone.client.generic("POST", "/login/", b"x", content_type).status_code == 400, content_type
    response = anyone.client.get("/", headers={"Host": "other.example"})
    assert response.status_code == 400
    assert "HEADWATER_URL" in Page(response).text


def test_a_wrong_method_is_a_405_page(anyone):
    response = anyone.post("/approvals/")
    assert (response.status_code, response["Allow"]) == (405, "GET, HEAD")
    assert "not allowed" in Page(response).text


def test_a_fault_shows_no_detail_in_a_page_or_in_json(anyone, monkeypatch):
    def broken(*args, **kwargs):
        raise RuntimeError("internal detail")

    monkeypatch.setattr(incident_list, "paginate", broken)
    monkeypatch.setattr(Incidents, "page", broken)
    anyone.client.raise_request_exception = False
    page = anyone.open("/incidents/")
    answer = anyone.client.get("/api/v1/incidents/")
    assert (page.status, page.one("h1").text) == (500, "Something went wrong")
    assert (answer.status_code, answer.json()["error"]["code"]) == (500, "error")
    assert b"internal detail" not in page.response.content + answer.content


@pytest.mark.django_db(transaction=True)
def test_a_lost_database_is_a_503_page(anyone, monkeypatch):
    port = Port()
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "PORT", port.number)
    anyone.client.raise_request_exception = False
    for url in ("/", "/nothing/"):
        page = anyone.open(url)
        assert page.status == 503
        assert "database cannot be reached" in page.text


def test_under_api_every_handler_answers_json(db):
    client = Client()
    request = RequestFactory().post("/api/v1/incidents/")
    answers = {
        (404, "not_found"): client.get("/api/v2/incidents/"),
        (400, "invalid"): client.get("/api/v1/incidents/", headers={"Host": "other.example"}),
    }
    for (status, code), response in answers.items():
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    for response in (errors.forbidden(request, PermissionDenied()), errors.csrf_failure(request)):
        assert response.status_code == 403
        assert response.content.startswith(b'{"error": {"code": "forbidden", "message"')

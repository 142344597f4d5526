"""schemathesis over our own schema: no request gets a 5xx, and every answer is as the schema says.

HEADWATER_TEST_EXAMPLES sets how many requests each operation gets of each kind, valid and invalid.
"""

import os
import re
from base64 import b64encode

import pytest
from django.core import signals
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.incidents.web.builders import new_incident
from tests.security.callers import SCOPES
from tests.security.pages import ROLES
from tests.security.programs import API, REST, filled

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("HEADWATER_TEST_EXAMPLES") or 3)
PROFILE = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture
def application(db):
    """As under Django's test client, the end of a request must not close the test's connection."""
    ends = (signals.request_started, signals.request_finished)
    for signal in ends:
        signal.disconnect(close_old_connections)
    yield WSGIHandler()
    for signal in ends:
        signal.connect(close_old_connections)


def test_no_request_is_a_server_error_and_every_answer_fits_the_schema(ids, application, make_user, make_token):
    # Importing it takes a second, which collecting the other tests should not pay.
    import schemathesis
    from schemathesis.specs.openapi import checks

    wanted = [
        schemathesis.checks.not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    headers = {"Authorization": f"Bearer {make_token(make_user(*ROLES), scopes=SCOPES)}"}
    schema = schemathesis.openapi.from_wsgi(f"{API}/schema/", application)
    savepoint = transaction.savepoint()

    def send(case):
        try:
            return case.call_and_validate(headers=headers, checks=wanted)
        finally:
            transaction.savepoint_rollback(savepoint)

    for result in schema.get_all_operations():
        operation = result.ok()
        # Random input seldom names a row or succeeds, so each operation also gets the request that does.
        found, query, body, status = example_of(operation, ids)
        content = {} if body is None else {"body": body, "media_type": "application/json"}
        assert send(operation.Case(path_parameters=found, query=query, **content)).status_code == status
        for mode in schemathesis.GenerationMode if operation.body or operation.query else ():
            fuzz(operation.as_strategy(generation_mode=mode), found, send)


def example_of(operation, ids):
    pattern = operation.path.replace("{id}", r"(?P<id>\d+)") + r"(?:\?(\w+)=(.*))?"
    for template, body, _, status in REST:
        if (body is None) == (operation.method == "get") and (found := re.fullmatch(pattern, filled(template, ids))):
            name, value = found.groups()[-2:]
            return found.groupdict(), {name: value} if name else {}, filled(body, ids), status
    raise AssertionError(f"REST has no row for {operation.label}.")


def fuzz(cases, found, send):
    @PROFILE
    @given(cases, st.integers(0, 4))
    def attempt(case, luck):
        if luck < 4:
            case.path_parameters = found
        send(case)

    attempt()


def test_values_that_random_input_seldom_has_are_no_server_error(desk):
    anyone = desk.api(*ROLES)
    incident = new_incident().pk
    for at in (
        "0001-01-01T00:00:00+23:59",
        "0001-01-01T00:00:00Z",
        "9999-12-31T23:59:59Z",
        "9999-12-31T23:59:59-23:59",
    ):
        answers = [
            anyone.post("alerts/", asset="a", at=at, labels={"\0\ud800": float("nan")}),
            anyone.post(f"incidents/{incident}/snooze/", until=at),
            *(anyone.get(path, **{end: at}) for path in ("audit/", "reports/incidents/") for end in ("since", "until")),
        ]
        assert all(answer.status_code in (200, 201, 400) for answer in answers), at
    for position in (b"p=%00", b"p=" + b"9" * 30, b"o=" + b"9" * 30, b"r=1&p=x"):
        assert anyone.get("alerts/", cursor=b64encode(position).decode()).status_code in (200, 400)

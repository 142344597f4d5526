"""Bodies that are too large, too deep or damaged, and errors that quote rows."""

import gzip
import json
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from incidents.alerts.intake.large_json import Limit, TooLarge, decode, read_within_limits
from incidents.alerts.intake.pipeline_reports import without_values
from incidents.models import Delivery
from lineage.core.errors import InvalidInput

MB = 2**20
ROOMY = Limit(MB, "A_SETTING")


def read(body, size=7):
    return b"".join(read_within_limits((body[at : at + size] for at in range(0, len(body), size)), "It", ROOMY))


def test_a_gzip_bomb_is_refused_without_being_held():
    bomb = gzip.compress(b" " * (10 * MB)) * 100
    tracemalloc.start()
    with pytest.raises(TooLarge, match="A_SETTING"):
        for _ in read_within_limits([bomb], "It", Limit(30 * MB, "A_SETTING")):
            pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * MB


@settings(max_examples=40, deadline=None, database=None)
@given(st.text('[]{}"\\é'), st.integers(98, 102), st.integers(1, 9))
def test_nesting_is_counted_outside_strings_wherever_the_pieces_are_cut(text, depth, size):
    body = (f"[{json.dumps(text)}," * depth + "0" + "]" * depth).encode()
    if depth <= 100:
        assert read(body, size) == body
    else:
        with pytest.raises(InvalidInput, match="HEADWATER_MAX_JSON_DEPTH"):
            read(body, size)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_any_unicode_encoding_is_read(encoding):
    assert read(gzip.compress('{"a": "größe"}'.encode(encoding))) == '{"a": "größe"}'.encode()


def test_what_python_writes_beyond_json_is_read():
    text = json.dumps({"a": [float("nan"), float("-inf")], "b": "\udc80 \U0001f600 \\ud800"}).encode()
    assert decode(text, dict, "It") == {"a": [None, None], "b": "? \U0001f600 \\ud800"}


@pytest.mark.parametrize("path", ["/hooks/dbt/", "/api/v1/lineage"])
def test_a_refused_body_names_its_fault_and_stores_nothing(desk, monkeypatch, settings, path):
    monkeypatch.setenv("HEADWATER_MAX_ARTIFACT_BYTES", "10000")
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 10_000
    bodies = [
        (b" " * 10_001, 413, "10,000"),
        (gzip.compress(b" " * 10_001), 413, "unpacked"),
        (b"[" * 101, 400, "nested"),
        (gzip.compress(b"{}")[:-3], 400, "cut short"),
        (gzip.compress(b"{}") + b"rubbish", 400, "damaged"),
        (b'{"a": "\xe9"}', 400, "UTF-8"),
        (b"", 400, "empty"),
    ]
    for body, status, fault in bodies:
        response = desk.service.client.post(path, body, content_type="application/json")
        assert (response.status_code, fault in response.json()["error"]["message"]) == (status, True), fault
    assert not Delivery.objects.exists()


def test_an_upload_that_does_not_shrink_is_refused(desk, monkeypatch):
    monkeypatch.setenv("HEADWATER_MAX_ARTIFACT_BYTES", "400000")
    body = json.dumps(random.Random(1).randbytes(190_000).hex())
    assert desk.service.client.post("/hooks/dbt/", body, content_type="application/json").status_code == 413


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("Conversion Error: Could not convert string 'O'Secret' to INT32", "to INT32"),
        ('invalid input syntax for type integer: "secret"', "type integer"),
        ('null value in column "id" of relation "orders"\nDETAIL:  Failing row contains (1,\nsecret).', '"orders"'),
        ("Key (email)=(a (b) secret) already exists", "already exists"),
        ("Numeric value 'secret' is not recognized", "is not recognized"),
        ("Duplicate row detected during DML action\nRow Values: [1, secret]", "Duplicate row"),
        ('Constraint Error: Duplicate key "id: secret" violates primary key', "Constraint Error"),
        ("Bad int64 value: secret", "Bad int64"),
        ("couldn't mail secret@example.com, as table `a.b` isn't there", "table `a.b` isn't there"),
        ("CSV Error on Line: 2\nOriginal Line: 1,secret", "CSV Error"),
        ("invalid identifier 'AMOUNT' near 'secret", "'AMOUNT'"),
    ],
)
def test_an_error_keeps_its_names_and_loses_its_values(error, kept):
    assert kept in without_values(error)
    assert "secret" not in without_values(error).lower()

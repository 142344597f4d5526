"""Limits, fallbacks, and what may pass in either direction."""

import itertools
import json
import time
from datetime import timedelta

import pytest
from msgspec.structs import replace

from headwater.local.installation import credentials
from incidents.assistants.llm import checkups
from incidents.assistants.llm.asking import ask_for
from incidents.assistants.llm.endpoint import Model, NoAnswer
from incidents.assistants.llm.facts import cause_facts
from incidents.assistants.llm.screening import Screen
from incidents.assistants.llm.tools import OFFERED, without_values
from incidents.assistants.tasks import ASSIST
from incidents.core.services import incidents
from incidents.diagnosis.services import conclusions
from incidents.fixes.services.drafting import SYSTEM
from incidents.models import DiagnosisRecord, Incident
from incidents.policy.assistants import AssistantsPolicy
from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Column
from lineage.core.snapshot import Asset, make_snapshot
from lineage.diagnosis.result import Cause
from tests.incidents.assistants.conftest import KEY, benign, calls, facts, says
from tests.incidents.gate.conftest import Shop

ORDERS = "urn:li:dataset:(urn:li:dataPlatform:postgres,shop.raw.orders,PROD)"
OWNER = "urn:li:corpGroup:growth"
SCREEN = Screen(make_snapshot(root=ORDERS, at=0, assets=[Asset(ORDERS, owners=(OWNER,))]))


def test_repeats_cost_nothing_and_failures_and_limits_end_in_templates(desk, endpoint, tmp_path, caplog):
    shop = Shop(desk)
    shop.drop("amount")
    endpoint.answer = lambda request: (
        calls(("get_entities", {"urn": facts(request)["urns"][0]})) if "tools" in request else benign(request)
    )
    first = desk.diagnosed(shop.mart, column="amount")
    assert [one["outcome"] for one in first["assistance"]["calls"]] == ["failed"] * 4
    assert "assistants.tool_calls" in first["assistance"]["remarks"][0]
    assert len(endpoint.requests) == 7

    # As a repeated alert does: a new record, in the same round.
    incident = Incident.objects.get(pk=first["id"])
    incident.begin()
    incident.save()
    conclusions.set_current_diagnosis(
        SYSTEM, incidents.lock_incident(incident.pk), conclusions.store(incident, incident.diagnosis.value, {})
    )
    ASSIST.enqueue(incident.pk)
    desk.work()
    assert DiagnosisRecord.objects.count() == 2
    assert len(endpoint.requests) == 7
    assert desk.incident(first)["assistance"] == first["assistance"]

    endpoint.answer = lambda request: (500, [f"Failed for {KEY}"])
    (tmp_path / "headwater.yaml").write_text("assistants: {daily_requests: 8}")
    for reason in ("HTTP 500", "assistants.daily_requests"):
        prose = desk.act(first, "diagnose")["assistance"]
        assert {one["by"] for one in (prose["narration"], *prose["actions"])} == {"template"}
        assert all(reason in one for one in prose["remarks"])
        assert len(prose["remarks"]) == 3
        assert len(endpoint.requests) == 8
        assert KEY not in json.dumps(prose) + caplog.text


def trickle():
    for _ in range(200):
        time.sleep(0.02)
        yield " "


@pytest.mark.parametrize(
    ("answer", "status", "said"),
    [
        (lambda _: {"content": '<think>{</think>```json\n{"word": "ready"}\n```'}, "ok", "tiny-1 answers"),
        (lambda _: {"content": "Ready!"}, "problem", "not the JSON"),
        (lambda _: (200, ["<html>"]), "problem", "not a chat completion"),
        (lambda _: (200, ['{"choices": [{"message": {}, "finish_reason": "length"}]}']), "problem", "cut short"),
        (lambda _: (200, itertools.repeat("x" * 100_000, 20)), "problem", "larger than"),
        (lambda _: (401, [KEY]), "problem", "Check LLM_API_KEY"),
        (lambda _: (200, trickle()), "down", "did not answer within"),
        (lambda asked: (400, ["Use max_completion_tokens"]) if "max_tokens" in asked else says(word="x"), "ok", ""),
        (lambda asked: (400, ["No"]) if "response_format" in asked else says(word="x"), "ok", ""),
    ],
)
def test_doctor_says_how_the_endpoint_fails(endpoint, answer, status, said):
    endpoint.answer = answer
    [checkup] = checkups.examine(AssistantsPolicy(timeout=timedelta(seconds=0.3 if status == "down" else 30)))
    assert checkup.status == status
    assert said in checkup.detail
    assert KEY not in checkup.detail


def test_only_the_assistants_worker_gets_the_key():
    queues = ("read", "write", "recovery", "messages", "assistants", None)
    assert [queue for queue in queues if "LLM_API_KEY" in credentials(queue)] == ["assistants", None]


@pytest.mark.parametrize(
    "text",
    [
        ORDERS.replace("raw", "old"),
        f"{OWNER}-two",
        "URN:LI:tag:x",
        "ur\u200bn:li:tag:x",
        "urn%3Ali%3Atag%3Ax",
        "https://example.com",
        "[this](there)",
        "example.dev/login",
        "example.com.",
        "password=hunter22",
        "word " * 40,
    ],
)
def test_outside_urns_links_secrets_and_nonsense_are_dropped(text):
    known = f"The column amount left shop.raw.orders ({ORDERS}), so ask {OWNER}."
    assert SCREEN.prose(known, [ORDERS]) == known
    with pytest.raises(NoAnswer):
        SCREEN.prose(f"For more on the orders see {text}", [ORDERS])


def test_an_owner_or_asset_whose_name_looks_like_a_link_may_be_named():
    files = "urn:li:dataset:(urn:li:dataPlatform:s3,lake.prod/raw/orders,PROD)"
    screen = Screen(make_snapshot(root=files, at=0, assets=[Asset(files, owners=("urn:li:corpuser:Ada@shop.com",))]))
    text = "The files in lake.prod/raw/orders are late, so ask Ada@shop.com."
    assert screen.prose(text, [files]) == text
    for other in ("nada@shop.com", "ada@shop.com.test", "mailto:ada@shop.com", "lake.prod/raw/orders/login"):
        with pytest.raises(NoAnswer, match="link"):
            screen.prose(f"{text} See {other}", [files])


def test_a_model_that_takes_no_tools_is_still_asked_other_things(endpoint):
    endpoint.answer = lambda request: (400, ["No tools"]) if "tools" in request else says(sql="select 1")
    model = Model(AssistantsPolicy())
    with pytest.raises(NoAnswer, match=r"turn off assistants\.investigator"):
        model.ask([], tools=OFFERED)
    assert ask_for(model, ["sql"], "Fix it.", {}) == {"sql": "select 1"}


def test_no_row_value_or_sensitive_figure_is_sent():
    evidence = Evidence(ORDERS, "datasetProfile", "pay", "0.41", "at most 0.1", "sql", "Key (ada) is there twice", "")
    empty = dict.fromkeys(("aliases", "path", "owners", "domains"), ())
    cause = Cause(
        **empty,
        asset=ORDERS,
        column="pay",
        kind=Kind.NULL_RATE,
        onset="",
        last_good=None,
        confidence="certain",
        evidence=(evidence,),
    )
    assert "0.41" in (sent := str(cause_facts(Asset(ORDERS), cause)))
    assert "ada" not in sent
    for asset, kind in (
        (Asset(ORDERS, columns=(Column("pay", sensitive=True),)), Kind.NULL_RATE),
        (Asset(ORDERS, sensitive=True), Kind.VOLUME),
        (Asset(ORDERS), Kind.DISTRIBUTION),
    ):
        assert "0.41" not in str(cause_facts(asset, replace(cause, kind=kind)))
    logged = "select a from t where b = 'ada' and c in (41, $$ada$$, e'ada') and d = \"ada\" -- ada"
    assert without_values(logged, "postgres") == "SELECT a FROM t WHERE b = ? AND c IN (?, ?, ?) AND d = ?"
    assert without_values("grant 'ada", "postgres") == "(not shown)"

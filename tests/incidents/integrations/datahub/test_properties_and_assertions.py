"""Structured properties and assertion runs, written by approved plans while things go wrong and others write too."""

from datetime import timedelta

import pytest
from django.test import Client
from msgspec.structs import replace

from approvals.actors import Actor
from approvals.plans import Proposal, propose
from approvals.policy import ApprovalsPolicy, Kind
from evaluation.estate.records import Estate, dataset_urn
from incidents.integrations.datahub.effects import assertions
from incidents.integrations.datahub.effects.writer import Writer
from incidents.integrations.datahub.plans.contents import Property, ReportAssertion, SetProperties
from tests.evaluation.sandbox.builders import upsert
from tests.fixtures.desk import now
from tests.incidents.integrations.datahub.test_write_back import change, states, writes_to

ORDERS = dataset_urn("shop.raw.orders")
PREFIX = "urn:li:structuredProperty:"
VERDICT = Property(id="headwater.verdict", name="Verdict", description="The last one.", values=("block",))
REASONS = Property(id="headwater.why/~", name="<b>Why</b>", description="", values=("<i>a</i>", "b"))
BOTH = SetProperties(properties=(VERDICT, REASONS))
FAILED = ReportAssertion(
    urn="urn:li:assertion:headwater-gate-1",
    description="Safe for churn",
    passed=False,
    at="2026-03-01T10:00:00Z",
    run="check-1",
    url="https://headwater.example/gate/checks/1/",
    facts={"column": "<i>amount</i>"},
)
QUALITY_TAB = """query($urn: String!) { dataset(urn: $urn) { assertions { assertions {
  urn platform { urn } info { type description source { type } customAssertion { type entityUrn } }
  runEvents(status: COMPLETE) { runEvents { runId result { type externalUrl nativeResults { key value } } } }
} } } }"""


@pytest.fixture
def assets(desk, monkeypatch):
    # These plans are about nothing that could have changed.
    monkeypatch.setattr("incidents.core.services.plans.objection", lambda plan: None)
    estate = Estate(now())
    estate.table("shop.raw.orders")
    feature = estate.feature("customers", "spend", [ORDERS])
    found = {
        "model": estate.model("churn", [feature], customProperties={"auc": "0.9"}),
        "feature": feature,
        "features": estate.feature_table("customers", [feature]),
        "dashboard": estate.dashboard("sales", [ORDERS]),
        "chart": "urn:li:chart:(looker,sales)",
        "job": "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),load)",
        "dataset": ORDERS,
    }
    for name in ("chart", "job"):
        estate.add(found[name], "status", {"removed": False})
    for name in ("tier", "team"):
        kinds = {"valueType": "urn:li:dataType:datahub.number", "entityTypes": ["urn:li:entityType:datahub.mlModel"]}
        estate.add(PREFIX + name, "propertyDefinition", {"qualifiedName": name, **kinds})
    estate.add(found["model"], "structuredProperties", numbers(tier=1))
    desk.catalog.load_records(estate.records)
    return found


def numbers(**values):
    return {"properties": [{"propertyUrn": PREFIX + name, "values": [{"double": n}]} for name, n in values.items()]}


def proposed(desk, *effects):
    proposal = Proposal(
        kind=Kind.PUBLISH, domains=frozenset(), subject="test:1", fingerprint="", title="Publish", effects=effects
    )
    return desk.plan({"id": propose(Actor.system(), proposal, ApprovalsPolicy()).pk})


def apply(desk, *effects):
    return desk.decide(proposed(desk, *effects))


def properties(desk, urn):
    return {
        assignment["propertyUrn"].removeprefix(PREFIX): [
            value for union in assignment["values"] for value in union.values()
        ]
        for assignment in desk.aspect(urn, "structuredProperties")["properties"]
    }


def quality_tab(desk):
    return desk.reader.query(QUALITY_TAB, urn=ORDERS)["dataset"]["assertions"]["assertions"]


def history(desk):
    return [(run["runId"], run["result"]["type"]) for run in quality_tab(desk)[0]["runEvents"]["runEvents"]]


def test_properties_are_defined_set_changed_and_removed_beside_other_peoples(desk, assets):
    model = assets["model"]
    ours = {VERDICT.id: ["block"], REASONS.id: ["<i>a</i>", "b"]}
    assert set(states(apply(desk, *map(BOTH.on, assets.values())))) == {"applied"}
    assert [properties(desk, urn) for urn in assets.values()] == [{"tier": [1], **ours}] + [ours] * 6

    definition = {**desk.aspect(PREFIX + VERDICT.id, "propertyDefinition"), "displayName": "Renamed by a person"}
    change(desk, PREFIX + VERDICT.id, "propertyDefinition", definition)
    never_set = replace(VERDICT, id="headwater.other", values=())
    later = SetProperties(properties=(replace(VERDICT, values=("clear",)), replace(REASONS, values=()), never_set))
    assert apply(desk, later.on(model))["state"] == "applied"
    assert properties(desk, model) == {"tier": [1], VERDICT.id: ["clear"]}
    assert desk.aspect(model, "mlModelProperties")["customProperties"] == {"auc": "0.9"}
    assert desk.aspect(PREFIX + VERDICT.id, "propertyDefinition") == definition
    assert desk.aspect(PREFIX + never_set.id, "propertyDefinition") is None

    written = len(desk.catalog.writes)
    assert apply(desk, later.on(model))["state"] == "applied"
    assert len(desk.catalog.writes) == written


def test_what_others_write_between_our_read_and_our_write_survives(desk, assets, monkeypatch):
    model = assets["model"]
    emit = Writer._emit
    theirs = {
        "qualifiedName": VERDICT.id,
        "valueType": "urn:li:dataType:datahub.string",
        "entityTypes": ["urn:li:entityType:datahub.mlModel"],
        "displayName": "Theirs",
    }
    races = {"propertyDefinition": theirs, "structuredProperties": numbers(tier=2, team=7)}

    def overtaken(writer, urns, aspect, *rest):
        if aspect in races:
            assert upsert(desk.catalog, urns[0], aspect, races.pop(aspect)).ok
        emit(writer, urns, aspect, *rest)

    monkeypatch.setattr(Writer, "_emit", overtaken)
    assert apply(desk, BOTH.on(model))["state"] == "applied"
    assert properties(desk, model) == {"tier": [2], "team": [7], VERDICT.id: ["block"], REASONS.id: ["<i>a</i>", "b"]}
    assert desk.aspect(PREFIX + VERDICT.id, "propertyDefinition")["displayName"] == "Theirs"


def test_lost_answers_leave_one_value_and_one_run(desk, assets):
    faults = desk.catalog.faults
    lost = [
        faults.drop_connection(when=writes_to("structuredProperty")),
        faults.drop_connection(when=writes_to("mlModel")),
        faults.drop_connection(times=3, when=writes_to("assertion")),
    ]
    assert states(apply(desk, BOTH.on(assets["model"]), FAILED.on(ORDERS))) == ["applied"] * 3
    assert [fault.struck for fault in lost] == [1, 1, 3]
    assert properties(desk, assets["model"])[VERDICT.id] == ["block"]
    assert history(desk) == [("check-1", "FAILURE")]


def test_runs_accumulate_in_the_quality_tab_and_a_repeat_adds_none(desk, assets):
    same_moment = replace(FAILED, run="check-2")
    passed = replace(FAILED, passed=True, at="2026-03-02T10:00:00Z", run="check-3", url="", facts={})
    assert apply(desk, *(run.on(ORDERS) for run in (FAILED, same_moment, passed, FAILED)))["state"] == "applied"
    assert history(desk) == [("check-3", "SUCCESS"), ("check-1", "FAILURE"), ("check-2", "FAILURE")]
    [shown] = quality_tab(desk)
    assert (shown["urn"], shown["platform"]) == (FAILED.urn, {"urn": "urn:li:dataPlatform:headwater"})
    assert shown["info"] == {
        "type": "CUSTOM",
        "description": "Safe for churn",
        "source": {"type": "EXTERNAL"},
        "customAssertion": {"type": "Headwater", "entityUrn": ORDERS},
    }
    facts = [{"key": "column", "value": "<i>amount</i>"}]
    result = {"type": "FAILURE", "externalUrl": FAILED.url, "nativeResults": facts}
    assert shown["runEvents"]["runEvents"][1]["result"] == result


def test_a_lagging_index_is_waited_for_without_sending_again(desk, assets):
    desk.catalog.faults.lag_indexes()
    plan = desk.decide(proposed(desk, FAILED.on(ORDERS)), work=False)
    desk.work(rounds=8)
    assert states(desk.plan(plan)) == ["running", "uncertain"]
    assert len(desk.catalog.writes) == 3
    desk.catalog.faults.catch_up()
    desk.work()
    assert states(desk.plan(plan)) == ["applied", "applied"]
    assert len(desk.catalog.writes) == 3


def test_a_write_that_never_shows_fails_its_plan(desk, assets, monkeypatch):
    monkeypatch.setattr(assertions, "MAX_INDEX_LAG", timedelta(0))
    desk.catalog.faults.lag_indexes()
    desk.catalog.faults.forget_writes(when=writes_to("mlModel"))
    for effect in (FAILED.on(ORDERS), BOTH.on(assets["model"])):
        assert states(apply(desk, effect)) == ["failed", "uncertain"]


def test_nothing_is_written_to_what_is_deleted_or_cannot_take_it(desk, assets):
    model = assets["model"]
    gone = dataset_urn("shop.raw.gone")
    change(desk, PREFIX + VERDICT.id, "status", {"removed": True})
    change(desk, FAILED.urn, "status", {"removed": True})
    for effect, state, why in [
        (BOTH.on(model), "failed", "Someone deleted the structured property"),
        (BOTH.on(gone), "failed", "no longer in DataHub"),
        (BOTH.on("urn:li:mlModelDeployment:(urn:li:dataPlatform:sagemaker,a,PROD)"), "failed", "takes no structured"),
        (FAILED.on(model), "failed", "only on datasets"),
        (replace(FAILED, urn="urn:li:assertion:theirs").on(ORDERS), "failed", "not one of Headwater's"),
        (FAILED.on(gone), "skipped", "no longer has this dataset"),
        (FAILED.on(ORDERS), "skipped", "Someone deleted this assertion"),
    ]:
        [outcome] = apply(desk, effect)["effects"]
        assert (outcome["state"], why in str(outcome)) == (state, True), outcome
    assert desk.catalog.writes == []


def test_the_approver_sees_the_values_as_text(desk, assets):
    plan = proposed(desk, BOTH.on(assets["model"]), FAILED.on(ORDERS))
    browser = Client()
    browser.force_login(desk.approver.user)
    page = browser.get(f"/plans/{plan['id']}/").content.decode()
    for shown in ("&lt;b&gt;Why&lt;/b&gt;</bdi>", "<bdi>&lt;i&gt;a&lt;/i&gt;", "<bdi>&lt;i&gt;amount", ">Failed<"):
        assert shown in page

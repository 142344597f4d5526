"""A diagnosis follows from its snapshot alone, and diagnoses of one time share their answers."""

import pytest
from msgspec.structs import replace

from lineage.core.complaints import Complaint
from lineage.core.snapshot import open_snapshot
from lineage.diagnosis.engine import diagnose
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.investigation.faults import spoil
from tests.lineage.investigation.shop import blamed


def untimed(diagnosis):
    return replace(diagnosis, cost=replace(diagnosis.cost, seconds=0))


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("reformatted keys", None), ("edit", Complaint(direction="low"))],
    ids=["plain", "complaint"],
)
def test_the_stored_snapshot_gives_the_same_diagnosis_without_the_warehouse(shop, tmp_path, name, complaint):
    spoil(shop, name)
    snapshot, diagnosis = shop.investigate(complaint=complaint)
    assert diagnosis.causes
    (tmp_path / "shop.duckdb").unlink()
    replayed = diagnose(open_snapshot(snapshot.compress()), DiagnosisPolicy(), "revenue")
    assert untimed(replayed) == untimed(diagnosis)


def test_under_earlier_rules_only_the_answer_to_the_very_same_query_is_used(shop):
    spoil(shop, "duplicates")
    snapshot, diagnosis = shop.investigate()
    earlier = replace(snapshot.inquiry, rules=3)
    assert diagnose(replace(snapshot, inquiry=earlier), DiagnosisPolicy(), "revenue").causes == diagnosis.causes

    def narrower(answer):
        return replace(answer, sql="SELECT 1", rows=((1.0,),)) if "rows by day" in answer.key else answer

    earlier = replace(earlier, answers=tuple(map(narrower, earlier.answers)))
    replayed = diagnose(replace(snapshot, inquiry=earlier), DiagnosisPolicy(), "revenue")
    assert replayed.verdict == "inconclusive"
    assert "holds no answer" in replayed.summary


@pytest.mark.parametrize("store", ["duck", "postgres"])
def test_two_runs_give_the_same_snapshot(make_shop, store):
    shop = make_shop(store)
    # Sums of these depend on the order in which they are added.
    shop.change("UPDATE orders SET amount = amount / 7")
    spoil(shop, "missing segment")
    first = shop.diagnose()
    assert first.causes
    assert shop.diagnose().snapshot == first.snapshot


def test_diagnoses_of_one_time_share_answers(shop):
    spoil(shop, "duplicates")
    alone = shop.diagnose("category_revenue")
    investigator = shop.investigator()
    with investigator.catalog:
        investigator.diagnose(shop.urn("daily_revenue"), at=shop.at, column="revenue")
        snapshot, second = investigator.diagnose(shop.urn("category_revenue"), at=shop.at, column="revenue")
    assert blamed(second) == [("orders", "duplicates")]
    assert second.causes == alone.causes
    assert second.cost.queries < alone.cost.queries
    assert diagnose(snapshot, DiagnosisPolicy(), "revenue").causes == alone.causes

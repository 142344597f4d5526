"""A load that lands between two queries makes their counts disagree."""

import pytest
from msgspec.structs import replace

from lineage.diagnosis.engine import diagnose
from lineage.investigation.series.period import bucket_of
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.investigation.faults import spoil
from tests.lineage.investigation.shop import blamed


def with_more_rows(answer, days_ago):
    """The count of categories, taken after one day has grown to five times its size."""
    if "categories and hours" not in answer.key:
        return answer
    days = sorted({bucket_of(row[1]) for row in answer.rows})
    rows = []
    for column, bucket, place, name, count, prompt in answer.rows:
        factor = 5 if bucket_of(bucket) == days[-1 - days_ago] else 1
        rows.append((column, bucket, place, name, factor * count, prompt))
    return replace(answer, rows=tuple(rows))


@pytest.mark.parametrize("days_ago", [0, 10])
def test_a_category_with_more_rows_than_its_day_does_not_hide_the_cause(shop, days_ago):
    spoil(shop, "missing segment")
    snapshot, diagnosis = shop.investigate()
    answers = tuple(with_more_rows(answer, days_ago) for answer in snapshot.inquiry.answers)
    assert answers != snapshot.inquiry.answers

    disagreeing = replace(snapshot, inquiry=replace(snapshot.inquiry, answers=answers))
    assert blamed(diagnose(disagreeing, DiagnosisPolicy(), "revenue")) == blamed(diagnosis)

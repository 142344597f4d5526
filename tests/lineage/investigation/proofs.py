"""Checking a cause as its reader would: by running the queries that it gives."""

import pytest

from tests.lineage.investigation.faults import FAULTS
from tests.lineage.investigation.shop import short


def check_cause(shop, diagnosis, name):
    """Gives the one cause, which must be that fault."""
    fault = FAULTS[name]
    assert [short(cause.asset) for cause in diagnosis.causes] == [fault.table], diagnosis.summary
    cause = diagnosis.causes[0]
    assert cause.kind in fault.kinds, diagnosis.summary
    assert cause.finding.segment == fault.segment
    assert "(0)" not in cause.effect.summary, cause.effect.summary
    if fault.days:
        assert cause.finding.days == shop.ago(*fault.days)
    if fault.can_be_undone:
        assert (cause.effect.method, cause.confidence) == ("undone", "certain")
    return cause


def check_queries(shop, cause, sound):
    """`sound` is the revenue by day from before the fault."""
    assert shop.query(cause.finding.rows_sql)
    for evidence in cause.evidence:
        # The evidence for an edit is a command that shows it.
        if not evidence.reproduce.startswith(("datahub ", "curl ", "git ")):
            assert shop.query(evidence.reproduce)
    effect = cause.effect
    assert effect.observed == pytest.approx(total(shop.revenue(), effect.days), abs=0.01)
    proof = shop.query(effect.reproduce)
    assert proof
    if effect.method == "undone":
        undone = {str(day)[:10]: float(revenue or 0) for day, revenue in proof}
        assert total(undone, effect.days) == pytest.approx(effect.without, abs=0.01)
        assert effect.without == pytest.approx(total(sound, effect.days), abs=0.01)
    else:
        lost = total(sound, effect.days) - effect.observed
        assert effect.without - effect.observed == pytest.approx(lost, rel=0.35, abs=0.01)


def total(by_day, days):
    return sum(by_day.get(day, 0) for day in days)

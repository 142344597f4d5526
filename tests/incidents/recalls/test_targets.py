"""Which readings of a number excuse the edit that gave them, where its right value is an estimate."""

import pytest

from lineage.gateways.recalls.reinvestigation import Target

TOO_HIGH = Target("the total of fees", "fees", "2026-03-02", observed=200, expected=100, is_exact=False)


@pytest.mark.parametrize(("reading", "is_near"), [(140, False), (110, True), (70, True), (30, False), (None, False)])
def test_half_a_repair_and_a_large_overshoot_are_not_near(reading, is_near):
    assert TOO_HIGH.is_near(reading) == is_near

"""What is said of each held table, against the twin of a running pipeline that never had the fault."""

import pytest

from evaluation.pipelines.recipes import recipe_for
from tests.incidents.recalls.twins import measure_case

pytestmark = pytest.mark.slow


def wrong_tables(twins):
    return [table for table, harm in twins.harms.items() if harm.state == "wrong"]


@pytest.mark.parametrize(
    ("number", "kind"), [(1, "duplicate_load"), (11, "unit_change"), (38, "batch_twice"), (44, "join_fan_out")]
)
def test_a_fault_that_is_undone_is_measured_as_the_twin_shows_it(number, kind, tmp_path):
    assert recipe_for(1, number).kind == kind
    twins = measure_case(1, number, tmp_path)
    assert len(wrong_tables(twins)) >= 2
    for table, harm in twins.harms.items():
        if harm.state == "wrong":
            assert harm.method == "undone"
            assert (harm.observed, harm.without) == pytest.approx(twins.truth(table), rel=0.01), table
        else:
            assert (harm.state, twins.has_the_twins_totals(table)) == ("no_difference", True), table


@pytest.mark.parametrize(
    ("number", "kind"), [(5, "partial_loss"), (26, "reformatted_keys"), (32, "time_zone_shift"), (52, "two_at_once")]
)
def test_an_estimate_is_near_the_twin_and_never_finds_a_table_unharmed(number, kind, tmp_path):
    assert recipe_for(1, number).kind == kind
    twins = measure_case(1, number, tmp_path)
    assert len(wrong_tables(twins)) >= 4
    assert {harm.state for harm in twins.harms.values()} <= {"wrong", "unmeasured"}
    for table in wrong_tables(twins):
        harm = twins.harms[table]
        stored, right = twins.truth(table)
        assert (harm.method, harm.direction) == ("estimated", "high" if stored > right else "low"), table
        assert harm.share == pytest.approx(abs(stored / right - 1), rel=0.3), table


def test_a_table_below_a_snapshot_is_not_measured_by_half(tmp_path):
    twins = measure_case(1, 31, tmp_path)
    assert not twins.has_the_twins_totals("marts.billings_by_tier")
    assert twins.harms["marts.billings_by_tier"].summary == (
        "Not measured. snapshots.accounts_snapshot is a dbt snapshot, which cannot be computed again."
    )

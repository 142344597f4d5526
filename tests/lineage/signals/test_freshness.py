import random
from datetime import timedelta

import pytest

from lineage.core.asset_rules import AssetRule
from lineage.core.times import DAY, HOUR, MINUTE, iso, weekday
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.worlds import MONTH, NOW, World, blamed, day


def verdict(times, at):
    world = World("a").updated("a", sorted(times))
    world.ingested_at = at
    return world.diagnose("a", at=at).verdict


def weekdays(hours=(6,), until=0):
    return [day(number, hour) for number in MONTH if number <= until and weekday(day(number)) < 5 for hour in hours]


def test_the_onset_is_the_missed_due_time():
    (cause,) = World("a").daily("a", until=-3).diagnose("a").causes
    assert (cause.onset, cause.last_good) == (iso(day(-2)), iso(day(-3)))


@pytest.mark.parametrize(
    ("times", "at", "expected"),
    [
        pytest.param([day(n) for n in MONTH], day(1, 7), "healthy", id="an hour late"),
        pytest.param([day(n) for n in MONTH], day(1, 9), "cause_found", id="three hours late"),
        pytest.param(weekdays(), day(2, 20), "healthy", id="weekday feed on Sunday"),
        pytest.param(weekdays(), day(3, 5), "healthy", id="weekday feed on Monday before it is due"),
        pytest.param(weekdays(), day(3, 12), "cause_found", id="weekday feed on Monday after it is due"),
        pytest.param(weekdays(until=-2), day(0, 5), "cause_found", id="weekday feed that missed Thursday"),
        pytest.param(weekdays()[-5:], day(2, 12), "healthy", id="one week of weekdays says nothing of weekends"),
        pytest.param(weekdays()[-10:], day(3, 5), "healthy", id="two weeks of weekdays"),
        pytest.param(weekdays(hours=(-1,)), day(2, 12), "healthy", id="weekdays in Tokyo"),
        pytest.param(weekdays(hours=range(9, 18)), day(3, 8), "healthy", id="office hours over a weekend"),
        pytest.param(weekdays(hours=range(9, 18)), day(3, 12), "cause_found", id="office hours missed"),
        pytest.param(weekdays(hours=(6, 10)), day(3, 5), "healthy", id="twice each weekday"),
        pytest.param([day(0, -n) for n in range(100)], day(0, 4), "cause_found", id="hourly"),
        pytest.param([day(-7 * n) for n in range(6)], day(6), "healthy", id="weekly, not due"),
        pytest.param([day(-7 * n) for n in range(6)], day(9), "cause_found", id="weekly, missed"),
        pytest.param([day(n) for n in (-120, -90, -59, -28, 0)], day(31), "healthy", id="monthly"),
        pytest.param([day(-3 * n) for n in range(10)], day(2, 20), "healthy", id="every third day"),
        pytest.param([day(n) + m * MINUTE for n in MONTH for m in (0, 2, 5)], day(0, 23), "healthy", id="in bursts"),
        pytest.param([day(n) for n in (-90, -89, -70, -66, -41, -40)], NOW, "inconclusive", id="no rhythm"),
        pytest.param([day(-400)], NOW, "inconclusive", id="age alone"),
    ],
)
def test_an_update_is_overdue_only_by_the_tables_own_rhythm(times, at, expected):
    assert verdict(times, at) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_table_written_at_random_moments_is_stale_only_after_an_unheard_of_silence(seed):
    chance = random.Random(seed)
    times = [NOW - chance.randrange(20 * DAY) for _ in range(200)]
    assert (verdict(times, NOW + 6 * HOUR), verdict(times, NOW + 4 * DAY)) == ("healthy", "cause_found")


def test_an_alter_today_does_not_make_old_rows_fresh():
    assert blamed(World("a").daily("a", until=-9).updated("a", [day(0)], "ALTER").diagnose("a")) == {"a": "freshness"}


def test_an_old_view_raises_no_alarm_and_the_walk_passes_through_it():
    def world():
        created = [day(number) for number in range(-370, -360)]
        return World("a > view > b").describe("view", is_view=True).updated("view", created, "CREATE")

    assert world().daily("a").diagnose("view").verdict == "healthy"
    assert blamed(world().daily("a", "b", until=-3).diagnose("b")) == {"a": "freshness"}


def test_when_ingestion_has_stalled_nothing_is_blamed():
    world = World("a > b").daily("a", "b", until=-3)
    world.ingested_at = day(-3, 8)
    diagnosis = world.diagnose("b")
    assert (diagnosis.verdict, diagnosis.causes) == ("inconclusive", ())
    assert all("catalog is behind" in gap.reason for gap in diagnosis.coverage.gaps)
    assert "catalog is behind" in world.nulls("b", days=range(-20, -2)).diagnose("b").summary


def test_a_declared_sla_needs_no_rhythm():
    world = World("a").updated("a", [NOW - 30 * HOUR])
    for hours, expected in ((24, "cause_found"), (48, "healthy")):
        policy = DiagnosisPolicy(assets=(AssetRule("a", sla=timedelta(hours=hours)),))
        assert world.diagnose("a", policy=policy).verdict == expected

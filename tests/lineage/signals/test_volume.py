import random

import pytest

from lineage.core.asset_rules import AssetRule
from lineage.core.observations import KnownIncident
from lineage.core.snapshot import Predicate
from lineage.core.times import iso, weekday
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.worlds import MONTH, NOW, World, blamed, day, urn, why_rejected

STEADY = [10_000 + 37 * (number % 5) for number in MONTH]
GROWING = [1_000_000 + 5_000 * position + 90 * (position % 3) for position in range(29)]
WEEKLY = [200 if weekday(day(number)) > 4 else 1_000 + number % 3 for number in MONTH]
WORKDAYS = [500_000 + 4_000 * sum(weekday(day(one)) < 5 for one in MONTH if one <= number) for number in MONTH]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param(STEADY, "healthy", id="steady"),
        pytest.param([*STEADY, 9_000], "healthy", id="a tenth fewer"),
        pytest.param([*STEADY, 6_000], "cause_found", id="a drop"),
        pytest.param([*STEADY, 20_000], "cause_found", id="doubled"),
        pytest.param([*STEADY[:18], *[5_000] * 11], "cause_found", id="a drop that lasts"),
        pytest.param([*STEADY, 5_000, 10_000], "healthy", id="a drop that is over"),
        pytest.param(GROWING, "healthy", id="growing"),
        pytest.param([*GROWING, GROWING[-1]], "cause_found", id="an empty load"),
        pytest.param([*GROWING[:20], *[GROWING[19]] * 9], "cause_found", id="nine empty loads"),
        pytest.param([*GROWING, GROWING[-1], GROWING[-1] + 10_000], "healthy", id="caught up"),
        pytest.param(
            [*GROWING[:25], *(count // 2 for count in GROWING[25:])], "cause_found", id="half lost, growing on"
        ),
        pytest.param([100 * position for position in range(1, 30)], "healthy", id="growing fast from nothing"),
        pytest.param([round(1000 * 1.08**position) for position in range(29)], "healthy", id="growing exponentially"),
        pytest.param(WEEKLY, "healthy", id="quiet weekends"),
        pytest.param([*WEEKLY[:-1], 200], "cause_found", id="a weekend's count on a Friday"),
        pytest.param([*[5] * 20, 6], "healthy", id="a small table"),
        pytest.param([100, 140], "healthy", id="a young table"),
        pytest.param([100, 200], "inconclusive", id="a young table that doubles"),
        pytest.param([100], "inconclusive", id="counted once"),
    ],
)
def test_a_row_count_is_judged_by_its_history(counts, expected):
    assert World("a").counted("a", counts).diagnose("a").verdict == expected


@pytest.mark.parametrize("counts", [WEEKLY, WORKDAYS, [0 if count == 200 else count for count in WEEKLY]])
def test_a_quiet_weekend_is_no_anomaly_on_the_day(counts):
    diagnosis = World("a").counted("a", counts).diagnose("a", at=day(-5, 12))
    assert (diagnosis.verdict, diagnosis.rejected) == ("healthy", ())


@pytest.mark.parametrize(
    "counts", [[0], [7, 0], [*STEADY, 0], [*[3] * 9, 0], [0] * 30, [9, 5000, 3, 800, 40, 9000, 0], [900, *[0] * 28]]
)
def test_a_truncated_table_is_never_healthy(counts):
    assert blamed(World("a").daily("a").counted("a", counts).diagnose("a")) == {"a": "volume"}


def test_a_table_can_be_declared_to_be_empty_at_times():
    policy = DiagnosisPolicy(assets=(AssetRule("a", may_be_empty=True),))
    assert World("a").counted("a", [*STEADY, 0]).diagnose("a", policy=policy).verdict == "healthy"


@pytest.mark.parametrize("seed", range(10))
def test_noise_raises_the_bar(seed):
    chance = random.Random(seed)
    noisy = [round(10_000 * chance.uniform(0.88, 1.12)) for _ in MONTH]
    assert [World("a").counted("a", [*noisy, last]).diagnose("a").verdict for last in (8_800, 3_000)] == [
        "healthy",
        "cause_found",
    ]


def test_a_known_incident_is_left_out_of_the_baseline():
    world = World("a").counted("a", [*[4_000] * 12, *STEADY[:17]])
    assert world.diagnose("a").verdict == "cause_found"
    world.extras["known_incidents"] = (KnownIncident(urn("a"), day(-40), day(-17, 12)),)
    assert world.diagnose("a", at=NOW).verdict == "healthy"


def test_a_failed_job_explains_an_empty_load_downstream():
    world = World("job:load > a > b").ran("job:load", {day(-1, 5): "success", day(0, 5): "failure"})
    (cause,) = world.daily("b").counted("b", [*GROWING, GROWING[-1]]).diagnose("b").causes
    assert (cause.asset, cause.kind, cause.last_good) == (urn("a"), "job_failed", iso(day(-1, 5) + 60_000))


def test_nulls_explain_missing_rows_only_if_the_column_filters_or_joins():
    world = World("a > b").counted("a", STEADY).nulls("a", bad=[0]).counted("b", [*STEADY[1:], 6_000])
    assert blamed(world.diagnose("b")) == {"b": "volume"}
    assert "filtered or joined" in why_rejected(world.diagnose("b"), "a")
    world.extras["predicates"] = (Predicate(urn("a"), urn("b"), "x"),)
    assert blamed(world.diagnose("b")) == {"a": "null_rate"}

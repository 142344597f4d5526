import random

import pytest

from lineage.core.times import weekday
from tests.lineage.worlds import MONTH, World, blamed, day


def verdict(shares, last=0):
    world = World("a")
    for number, share in enumerate(shares, last + 1 - len(shares)):
        world.profiled("a", "x", day(number), null_share=share)
    return world.diagnose("a", at=day(last, 12)).verdict


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ([0.0] * 10 + [0.08], "cause_found"),
        ([0.0] * 10 + [0.02], "healthy"),
        ([0.6] * 10, "healthy"),
        ([0.6] * 10 + [0.1], "healthy"),
        ([0.01] * 15 + [0.5] * 14, "cause_found"),
        ([0.01] * 10 + [0.5, 0.01], "healthy"),
        ([0.01, 0.5], "cause_found"),
        ([0.01, 0.01, 0.5, 0.5], "cause_found"),
        ([0.01, 0.08], "healthy"),
        ([0.0], "healthy"),
        ([0.5], "inconclusive"),
    ],
)
def test_only_a_jump_from_its_history_is_an_anomaly(shares, expected):
    assert verdict(shares) == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_noisy_column_needs_a_larger_jump(seed):
    chance = random.Random(seed)
    shares = [chance.uniform(0.2, 0.4) for _ in MONTH]
    assert (verdict([*shares, 0.33]), verdict([*shares, 0.99])) == ("healthy", "cause_found")
    assert verdict([*shares, 0.42]) != "cause_found"


def test_what_happens_every_weekend_is_not_an_anomaly():
    shares = [0.3 if weekday(day(number)) > 4 else 0.01 for number in range(-27, 2)]
    assert verdict(shares, last=1) == "healthy"
    assert verdict([*shares[:-2], 0.3], last=0) == "cause_found"


def test_without_a_history_a_column_is_compared_with_its_parent():
    world = World("a > b").maps("a", "b", y="x").nulls("a", days=[0]).nulls("b", "y", days=[0], bad=[0])
    diagnosis = world.diagnose("b")
    assert blamed(diagnosis) == {"b": "null_rate"}
    assert "parent column has 1.0%" in diagnosis.causes[0].evidence[0].summary


def test_agreeing_with_a_bad_parent_is_not_health():
    world = World("a > b").maps("a", "b", x="x").nulls("a", bad=[0]).nulls("b", days=[0], bad=[0])
    assert blamed(world.diagnose("b")) == {"a": "null_rate"}

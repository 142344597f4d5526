"""Small tables, earlier outages and month ends: what a baseline must not mistake for something else."""

import random
from itertools import accumulate

import pytest

from lineage.core.times import moment
from tests.lineage.worlds import World, blamed, day

DAYS = range(-34, 1)


def small_table(chance, rows_a_day):
    """Rows arrive by chance. A nightly job writes whatever came, and the table is profiled after it."""
    world = World("a").daily("a")
    values = []
    for number in range(-chance.choice((40, 100, 400)), 1):
        arrived = sum(chance.random() < rows_a_day / 24 for _ in range(24))
        values += [None if chance.random() < 0.3 else chance.lognormvariate(3, 0.5) for _ in range(arrived)]
        filled = [value for value in values if value is not None]
        if number in DAYS and filled:
            at = day(number, 7)
            world.row_counts["a"][at] = len(values)
            world.profiled("a", "id", at, null_share=0, distinct=len(values), min=1, max=len(values))
            figures = {"mean": sum(filled) / len(filled), "min": min(filled), "max": max(filled)}
            world.profiled("a", "x", at, null_share=1 - len(filled) / len(values), distinct=len(filled), **figures)
    return world


@pytest.mark.parametrize("seed", range(10))
def test_thirty_small_sound_tables_raise_at_most_one_alarm(seed):
    chance = random.Random(seed)
    paces = [1 / 7 * 35 ** (step / 29) for step in range(30)]
    diagnoses = [small_table(chance, pace).diagnose("a") for pace in paces]
    alarms = [cause.evidence[0].summary for diagnosis in diagnoses for cause in diagnosis.causes]
    assert len(alarms) <= 1, alarms


@pytest.mark.parametrize("history", [16, 17, 20, 22, 29, 35])
@pytest.mark.parametrize("outages", [(-14, -15), (-7,), (-7, -8), (-14,), (-13, -14, -15)])
@pytest.mark.parametrize("now", [(0,), (-1, 0)])
def test_an_earlier_outage_is_no_weekly_pattern(history, outages, now):
    days = range(1 - history, 1)
    bad = (*outages, *now)
    counts = [4_000 if number in bad else 10_000 + number % 3 for number in days]
    assert blamed(World("a").nulls("a", bad=bad, days=days).diagnose("a")) == {"a": "null_rate"}
    assert blamed(World("a").counted("a", counts).diagnose("a")) == {"a": "volume"}


def is_first_workday(date):
    return date.weekday() < 5 and (date.day == 1 or (date.weekday() == 0 and date.day <= 3))


BUSY_DAYS = {
    "the first": lambda number: moment(day(number)).day == 1,
    "the last": lambda number: moment(day(number + 1)).day == 1,
    "the first workday": lambda number: is_first_workday(moment(day(number))),
    "the first two": lambda number: moment(day(number)).day <= 2,
}


def monthly_table(busy, growing, factor=5):
    """Each day's rows replace the last day's, or are added to them."""
    days = range(-130, 1)
    loads = [(1_000 + 17 * (number % 4)) * (factor if busy(number) else 1) for number in days]
    counts = list(accumulate(loads, initial=50_000))[1:] if growing else loads
    return World("a").counted("a", counts).figures("a", "id", distinct=counts)


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("factor", [5, 0.2])
@pytest.mark.parametrize("busy", BUSY_DAYS.values(), ids=BUSY_DAYS)
def test_what_the_same_day_of_the_months_before_showed_is_no_alarm(busy, growing, factor):
    latest = max(filter(busy, range(-31, 1)))
    for asked in (latest, latest + 1, latest + 5):
        assert monthly_table(busy, growing, factor).diagnose("a", at=day(asked, 12)).verdict == "healthy"


@pytest.mark.parametrize("growing", [False, True])
def test_a_busy_first_of_the_month_that_the_months_before_lacked_is_an_alarm(growing):
    assert blamed(monthly_table(lambda number: number == -12, growing).diagnose("a", at=day(-12, 12))) == {
        "a": "volume"
    }


def test_a_busy_day_does_not_excuse_any_number_of_rows():
    world = monthly_table(BUSY_DAYS["the first"], growing=False)
    world.row_counts["a"][day(-12, 7)] = 20_000
    assert blamed(world.diagnose("a", at=day(-12, 12))) == {"a": "volume"}


def test_cents_for_dollars_show_even_in_a_small_table():
    world = World("a").counted("a", range(20, 49)).figures("a", "x", mean=[*[20] * 28, 62], max=[*[45] * 28, 2_100])
    assert blamed(world.diagnose("a")) == {"a": "distribution"}

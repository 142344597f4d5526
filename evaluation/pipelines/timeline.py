"""When things happen in a case. Times are milliseconds since the epoch, in UTC."""

from datetime import date, timedelta
from functools import cache
from random import Random

import holidays
from msgspec import Struct

from lineage.core.times import DAY, EPOCH, HOUR, MINUTE, moment

FIRST_DAY = date(2025, 4, 1)
LAST_DAY = date(2026, 9, 30)
# The nights of ingestion that a case with history has, and the night of every case's first build.
NIGHTS = 21
# After midnight.
LOADED = 2 * HOUR
BUILT = 4 * HOUR + 20 * MINUTE
INGESTED = 5 * HOUR
HOLIDAYS = ("New Year's Day", "Memorial Day", "Independence Day", "Labor Day", "Thanksgiving Day", "Christmas Day")


class Timeline(Struct, frozen=True):
    # The midnight before the last nightly build. Days and nights are counted back from it.
    today: int
    asked: int
    days: int

    def day(self, days_ago: int) -> int:
        return self.today - days_ago * DAY

    def build(self, days_ago: int) -> int:
        return self.day(days_ago) + BUILT

    def night_after(self, at: int) -> int:
        """The first night whose build sees what happened at this time."""
        return (self.build(0) - at) // DAY

    @property
    def last_hourly_build(self) -> int:
        return self.asked - self.asked % HOUR + BUILT % HOUR


def draw_timeline(rng: Random, kind: str) -> Timeline:
    days = [FIRST_DAY + timedelta(offset) for offset in range((LAST_DAY - FIRST_DAY).days)]
    if kind == "holiday":
        today = rng.choice([day for day in days if is_holiday(day)]) + timedelta(rng.randint(1, 5))
    elif kind == "month_end":
        today = rng.choice([day for day in days if day.day <= 4])
    else:
        today = rng.choice(days)
    midnight = (today - EPOCH.date()).days * DAY
    # From soon after the ingestion until just before the next night's load.
    asked = midnight + rng.randint(6, 25) * HOUR + rng.randint(30, 59) * MINUTE
    return Timeline(midnight, asked, days=rng.randint(66, 90))


def is_holiday(day: date) -> bool:
    return day in _holidays_of(day.year)


@cache
def _holidays_of(year: int) -> set[date]:
    calendar = holidays.country_holidays("US", years=year, observed=False, language="en_US")
    return {day for day, name in calendar.items() if name in HOLIDAYS}


def day_text(at: int) -> str:
    return moment(at).date().isoformat()


def timestamp(at: int) -> str:
    """As a SQL literal."""
    return f"timestamp '{moment(at):%Y-%m-%d %H:%M:%S}'"

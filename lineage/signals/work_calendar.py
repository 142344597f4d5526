"""The team's time zone and public holidays."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import holidays

from lineage.core.times import DAY, LATEST, millis, moment


class WorkCalendar(NamedTuple):
    time_zone: str = "UTC"
    # Codes of countries, regions or markets, as `holidays_of` takes them.
    places: tuple[str, ...] = ()
    # If set, the clock is always this far ahead of UTC, whatever the zone does.
    fixed_offset: int | None = None

    def in_utc(self) -> "WorkCalendar":
        return WorkCalendar("UTC", self.places)

    def frozen_at(self, at: int) -> "WorkCalendar":
        """As if the clocks never changed from what they were then."""
        return WorkCalendar(self.time_zone, self.places, self.wall_time(at) - at)

    def wall_time(self, at: int) -> int:
        """What the local clock shows, written as if it were UTC."""
        if self.time_zone == "UTC" or self.fixed_offset is not None:
            return at + (self.fixed_offset or 0)
        return at + _offset(_safe_moment(at).astimezone(ZoneInfo(self.time_zone)))

    def from_wall_time(self, wall_time: int) -> int:
        """Of a time that the clock shows twice, or skips, the later reading."""
        if self.time_zone == "UTC" or self.fixed_offset is not None:
            return wall_time - (self.fixed_offset or 0)
        local = _safe_moment(wall_time).replace(tzinfo=ZoneInfo(self.time_zone))
        return wall_time - min(_offset(local), _offset(local.replace(fold=1)))

    def is_holiday(self, at: int) -> bool:
        if not self.places:
            return False
        day = moment(self.wall_time(at)).date()
        return any(day in holidays_of(place, day.year) for place in self.places)


def _safe_moment(at: int) -> datetime:
    """Far enough from the last date that any zone can show it."""
    return moment(min(at, LATEST - 2 * DAY))


def _offset(local: datetime) -> int:
    return millis(local.utcoffset() or timedelta())


@lru_cache(maxsize=256)
def holidays_of(place: str, year: int) -> dict[date, str]:
    """`place` is a country (DE), a region (DE-BY) or a market (NYSE). Raises ValueError for an unknown one."""
    code, _, region = place.upper().partition("-")
    is_market = len(code) > 2 and code in holidays.list_supported_financial()
    find = holidays.financial_holidays if is_market else holidays.country_holidays
    unknown = ValueError(f"no holidays are known of {place!r}; write a code like DE, DE-BY or NYSE")
    if len(code) != 2 and not is_market:
        raise unknown
    try:
        return dict(find(code, subdiv=region or None, years=year, language="en_US"))
    except NotImplementedError:
        raise unknown from None


def holiday_names(places: Iterable[str], first: date, last: date) -> dict[date, str]:
    """Where two places share a holiday, the first one names it."""
    names: dict[date, str] = {}
    for place in places:
        for year in range(first.year, last.year + 1):
            names = holidays_of(place, year) | names
    return {day: name for day, name in names.items() if first <= day <= last}

"""The dates of public holidays. Releases of the `holidays` package differ, so engines get them from a snapshot."""

from collections.abc import Iterable
from datetime import date
from functools import lru_cache

from lineage.core.errors import InvalidInput
from lineage.core.inquiry import Holiday
from lineage.core.times import DAY, moment

LOOKBACK = 450 * DAY
# The next load of a yearly table may be this far ahead.
LOOKAHEAD = 366 * DAY


def holidays_before(at: int, places: Iterable[str]) -> tuple[Holiday, ...]:
    """For an investigation."""
    try:
        names = _holiday_names(places, at - LOOKBACK, at + DAY)
    except ValueError as error:
        raise InvalidInput(f"signals.investigation.holidays: {error}.") from None
    return tuple(sorted(Holiday(day.isoformat(), name) for day, name in names.items()))


def holidays_around(at: int, places: Iterable[str]) -> tuple[str, ...]:
    """For schedules and baselines, as ISO dates."""
    names = _holiday_names(places, at - LOOKBACK, at + LOOKAHEAD)
    return tuple(day.isoformat() for day in sorted(names))


def check_places(places: Iterable[str]) -> None:
    """Raises ValueError for an unknown one."""
    for place in places:
        # Any year will do.
        _holidays_of(place, 2025)


def _holiday_names(places: Iterable[str], since: int, until: int) -> dict[date, str]:
    """Where two places share a holiday, the first one names it."""
    first = moment(since).date()
    last = moment(until).date()
    names: dict[date, str] = {}
    for place in places:
        for year in range(first.year, last.year + 1):
            names = _holidays_of(place, year) | names
    return {day: name for day, name in names.items() if first <= day <= last}


@lru_cache(maxsize=256)
def _holidays_of(place: str, year: int) -> dict[date, str]:
    """`place` is a country (DE), a region (DE-BY) or a market (NYSE). Raises ValueError for an unknown one."""
    # Every process reads the policy, but few policies name a place.
    import holidays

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

"""The contaminated period, which a backfill rebuilds."""

from collections.abc import Collection, Sequence
from datetime import date, timedelta

import msgspec

from lineage.core.times import moment, parse_time
from lineage.diagnosis.result import Cause

ONE_DAY = timedelta(days=1)


class Period(msgspec.Struct, frozen=True):
    """Whole UTC days. `end` is exclusive."""

    start: date
    end: date

    @property
    def days(self) -> list[date]:
        return [self.start + ONE_DAY * number for number in range((self.end - self.start).days)]

    def covering(self, days: Collection[str]) -> "Period":
        others = [date.fromisoformat(day) for day in days]
        return Period(min([self.start, *others]), max([self.end, *(day + ONE_DAY for day in others)]))


def contaminated_period(causes: Sequence[Cause], *, diagnosed: date, today: date) -> Period:
    days = []
    for cause in causes:
        bad_days = [date.fromisoformat(day) for day in cause.finding.days] if cause.finding else []
        days += bad_days or [moment(parse_time(cause.last_good or cause.onset)).date()]
        # Unless a good day was seen after the last bad one, the fault may have gone on.
        if not bad_days or max(bad_days) >= diagnosed - ONE_DAY:
            days.append(today)
    return Period(min(days), max(days) + ONE_DAY)

"""What a person says is wrong with a number, and its validation for commands, forms and the API."""

import math
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec

from lineage.core.errors import InvalidInput
from lineage.core.observations import Value
from lineage.core.times import EPOCH

Direction = Literal["low", "high"]

# For the help of commands, forms, the API and the agent's tools.
HELP = {
    "since": "The first day on which the number is wrong, in UTC, such as 2026-03-01.",
    "until": "The last day on which it is wrong. Leave it out if it still is.",
    "expected": "The total that the column should have over those days, such as 565000 or 565k.",
    "direction": "Whether the number is too low or too high.",
}
MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}
AMOUNT = re.compile(
    r"(?P<sign>[-+]?) [$€£]? "
    r"(?P<digits> (?: [1-9]\d{0,2} (?:,\d{3})+ | \d+ ) (?:\.\d+)? (?:e[-+]?\d{1,3})? ) "
    r"\s? (?P<suffix> k|m|bn|b| )",
    re.VERBOSE | re.ASCII,
)
# In much of the world, 565.000 is 565 thousand.
DOT_OF_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
MAX_VALUE_LENGTH = 60


class Complaint(Value, frozen=True):
    """`since` and `until` are the first and last UTC day, both included, as 2026-03-01.

    `expected` is the column's total over those days. A complaint with no field set says only that something is wrong.
    """

    # This is stored: add fields only with a default.
    since: str | None = None
    until: str | None = None
    expected: float | None = None
    direction: Direction | None = None


class InvalidComplaint(InvalidInput):
    """`field` is the one to correct, for a form."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def check_complaint(
    *,
    column: str | None,
    today: date,
    since: object = None,
    until: object = None,
    expected: object = None,
    direction: object = None,
) -> Complaint | None:
    """From the values as they were sent; an empty one counts as left out. None if all are. Raises InvalidComplaint."""
    first = _parse_day("since", since, today)
    last = _parse_day("until", until, today)
    total = _parse_total(expected)
    if first and last and last < first:
        raise InvalidComplaint("until", f"The last day (until), {last}, is before the first day (since), {first}.")
    if total is not None:
        _require_column_and_period(column, first)
        # Left open, the period would grow with each later diagnosis, and the total would not.
        last = last or today
    complaint = Complaint(
        since=first.isoformat() if first else None,
        until=last.isoformat() if last else None,
        expected=total,
        direction=_parse_direction(direction),
    )
    return None if complaint == Complaint() else complaint


def _require_column_and_period(column: str | None, first_day: date | None) -> None:
    if _is_empty(column):
        raise InvalidComplaint("column", "An expected total needs the column that it is the total of.")
    if first_day is None:
        raise InvalidComplaint("since", "An expected total needs its period. Give at least the first day (since).")


def parse_amount(text: str) -> float:
    """Such as 565000, 565,000.50, $565k or 1.2m. Raises InvalidComplaint for one that could be read in two ways."""
    match = AMOUNT.fullmatch(text.strip().lower()) if len(text) <= MAX_VALUE_LENGTH else None
    if match is None:
        raise InvalidComplaint("expected", f"{_quoted(text)} is not a number. Write it as 565000, 565,000.50 or 565k.")
    digits = match["digits"]
    if DOT_OF_THOUSANDS.fullmatch(digits) and not match["suffix"]:
        advice = f"Write {digits.replace('.', '')} if the dot marks thousands, or {digits}0 if it is a decimal point."
        raise InvalidComplaint("expected", f"{_quoted(text)} can be read in two ways. {advice}")
    return float(Decimal(match["sign"] + digits.replace(",", "")) * MULTIPLIERS[match["suffix"]])


def read_complaint(stored: dict[str, Any] | None) -> Complaint | None:
    return None if stored is None else msgspec.convert(stored, Complaint)


def complaint_as_json(complaint: Complaint | None) -> dict[str, Any] | None:
    return None if complaint is None else msgspec.structs.asdict(complaint)


def _parse_day(field: str, given: object, today: date) -> date | None:
    """A time stands for its UTC day."""
    if _is_empty(given):
        return None
    try:
        moment = datetime.fromisoformat(str(given).strip())
        day = moment.astimezone(UTC).date() if moment.tzinfo else moment.date()
    except (ValueError, OverflowError):
        message = f"{_quoted(given)} is not a day. Write {field} as year-month-day, such as {today}."
        raise InvalidComplaint(field, message) from None
    if day > today:
        raise InvalidComplaint(field, f"{day} ({field}) is in the future. Days are in UTC, where it is {today}.")
    if day < EPOCH.date():
        raise InvalidComplaint(field, f"{day} ({field}) is before 1970. Check the year.")
    return day


def _parse_total(given: object) -> float | None:
    if _is_empty(given):
        return None
    # Only text can be ambiguous, so a float is taken as it is.
    total = given if isinstance(given, float) else parse_amount(str(given))
    if not math.isfinite(total):
        raise InvalidComplaint("expected", f"The expected total must be a finite number, not {_quoted(given)}.")
    return total


def _parse_direction(given: object) -> Direction | None:
    if _is_empty(given):
        return None
    word = str(given).strip().lower()
    if word == "low":
        return "low"
    if word == "high":
        return "high"
    raise InvalidComplaint("direction", f"The direction is low or high, not {_quoted(given)}.")


def _is_empty(given: object) -> bool:
    return given is None or (isinstance(given, str) and not given.strip())


def _quoted(given: object) -> str:
    return repr(str(given)[:MAX_VALUE_LENGTH])

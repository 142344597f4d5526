"""A complaint as a person types it: "was 452k last week, I expected 565k".

Every word must be one that is listed here. Skipping the others would read "not too low" as "too low".
"""

import re
from datetime import date, timedelta
from typing import TypeVar

from approvals.errors import Invalid
from lineage.core.complaints import Complaint, check_complaint, parse_amount
from lineage.core.errors import InvalidInput

T = TypeVar("T")
# The first and last day as ISO dates. An open end is None.
Period = tuple[str | None, str | None]

DAY = r"(?:\d{4}-\d\d-\d\d|yesterday|today)"
# Loose, so that `parse_amount` can say what is wrong with a number.
NUMBER = r"[-+]?[$€£]?\d(?:[\d.,]*\d)?(?: ?(?:k|m|bn|b))?"
ABOUT = r"(?:(?:about|around|roughly|only|just) |~)?"
# Tried in this order at each place in the text.
PHRASES = {
    "range": rf"(?:from |since )?(?P<first>{DAY}) (?:to|until|through|-) (?P<last>{DAY})",
    "between": rf"between (?P<first>{DAY}) and (?P<last>{DAY})",
    "since": rf"(?:since|from) (?P<first>{DAY})",
    "until": rf"until (?P<last>{DAY})",
    "day": rf"(?:on )?(?P<first>{DAY})",
    "last_days": r"(?:last|past) (?P<count>\d{1,4}) days?",
    "calendar": r"(?P<which>last|this) (?P<unit>week|month)",
    "expected": rf"(?:expected|expect|expecting|should be|should have been|instead of) {ABOUT}(?P<amount>{NUMBER})",
    "direction": r"(?:(?:is|was) )?(?:\d{1,4}% )?(?:too )?(?P<word>low|high)",
    "observed": rf"(?:was|were|is|are|shows|showed) {ABOUT}(?P<amount>{NUMBER})",
    "filler": r"i|we|it|but|and|the|for|in|over|during|is|was|are|were|looks|seems|way|much|far|wrong|off",
}
# A phrase ends at a space or at the end, perhaps after punctuation. So "452k" is never read out of "452km".
PATTERNS = {name: re.compile(rf"(?:{phrase})[,.;:!?]*(?: |$)", re.ASCII) for name, phrase in PHRASES.items()}
# After the asset, one of these begins the complaint, and any other word is the column.
OPENERS = re.compile(
    r"is|was|are|were|looks|seems|too|since|from|between|until|on|last|past|this|i|we|expected|should", re.IGNORECASE
)
ONE_ASSET = "Name one asset, and a column if you like. Put a name with spaces in quotes."
EXAMPLE = 'as in "revenue was 452k last week, I expected 565k" or "too high since 2026-03-01"'


def begins_complaint(word: str, *, is_last: bool) -> bool:
    """As the last word, only a day begins a complaint: a column may well be called `last` or `expected`."""
    word = word.rstrip(",.;:!?")
    if re.fullmatch(DAY, word, re.IGNORECASE):
        return True
    return not is_last and OPENERS.fullmatch(word) is not None


def parse_complaint(text: str, column: str, today: date) -> Complaint:
    """Raises Invalid, for the person, at anything that is unknown, ambiguous or contradictory."""
    try:
        return _build_complaint(_split_into_phrases(text), column, today)
    except InvalidInput as error:
        raise Invalid(str(error)) from None


def _split_into_phrases(text: str) -> list[tuple[str, re.Match[str]]]:
    rest = " ".join(text.lower().split())
    phrases = []
    while rest:
        name, match = _next_phrase(rest)
        phrases.append((name, match))
        rest = rest[match.end() :]
    return phrases


def _next_phrase(text: str) -> tuple[str, re.Match[str]]:
    for name, pattern in PATTERNS.items():
        if match := pattern.match(text):
            return name, match
    if unclear_day := re.search(r"\b\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b|\b\d{1,2}/\d{1,2}\b", text):
        raise Invalid(f"{unclear_day[0]} could be day first or month first. Write it as year-month-day: 2026-03-01.")
    raise Invalid(f'"{text[:60]}" was not understood. {ONE_ASSET} Then you can say what is wrong, {EXAMPLE}.')


def _build_complaint(phrases: list[tuple[str, re.Match[str]]], column: str, today: date) -> Complaint:
    periods: list[Period] = []
    expectations: list[float] = []
    observations: list[float] = []
    directions: list[str] = []
    for name, match in phrases:
        if name == "expected":
            expectations.append(parse_amount(match["amount"]))
        elif name == "observed":
            observations.append(parse_amount(match["amount"]))
        elif name == "direction":
            directions.append(match["word"])
        elif name != "filler":
            periods.append(_parse_period(name, match, today))

    since, until = _at_most_one(periods, "That names more than one period. Give one.") or (None, None)
    expected = _at_most_one(expectations, "That expects more than one total. Give one.")
    observed = _at_most_one(observations, "That gives more than one total as the one you saw. Give one.")
    if observed is not None and expected is not None:
        directions.append(_direction_of(observed, expected))
    direction = _at_most_one(directions, "That says both that the number is too low and that it is too high.")
    checked = check_complaint(
        column=column, today=today, since=since, until=until, expected=expected, direction=direction
    )
    return checked or Complaint()


def _direction_of(observed: float, expected: float) -> str:
    if observed == expected:
        raise Invalid("The total that you saw is the one that you expected. Check the two numbers.")
    return "low" if observed < expected else "high"


def _at_most_one(values: list[T], refusal: str) -> T | None:
    if len(set(values)) > 1:
        raise Invalid(refusal)
    return values[0] if values else None


def _parse_period(name: str, match: re.Match[str], today: date) -> Period:
    if name == "calendar":
        return _calendar_period(match["which"], match["unit"], today)
    if name == "last_days":
        count = int(match["count"])
        if count == 0:
            raise Invalid("The last 0 days is an empty period. Give at least one day.")
        # Whole days: today is still filling in.
        return str(today - timedelta(days=count)), str(today - timedelta(days=1))
    named = {"today": str(today), "yesterday": str(today - timedelta(days=1))}
    days = {end: named.get(word, word) for end, word in match.groupdict().items()}
    if name == "day":
        return days["first"], days["first"]
    return days.get("first"), days.get("last")


def _calendar_period(which: str, unit: str, today: date) -> Period:
    if which == "this":
        return str(_start_of(unit, today)), str(today)
    last = _start_of(unit, today) - timedelta(days=1)
    return str(_start_of(unit, last)), str(last)


def _start_of(unit: str, day: date) -> date:
    """A week starts on Monday."""
    return day - timedelta(days=day.weekday()) if unit == "week" else day.replace(day=1)

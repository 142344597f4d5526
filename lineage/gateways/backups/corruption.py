"""Whether a value looks like a corrupted form of an earlier one: rescaled, shifted in time or renamed.

Values are the warehouse's text for them.
"""

import re
from collections.abc import Mapping
from decimal import Decimal

from lineage.core.errors import InvalidInput
from lineage.core.times import HOUR, parse_time

NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d{1,3})?", re.IGNORECASE)
TIME = re.compile(r"\d{4}-\d\d-\d\d")
# A flipped sign, and changes of unit. A tenfold change is too often a true one.
FACTORS = (Decimal(-1), *(Decimal(10) ** power for power in (-6, -4, -3, -2, 2, 3, 4, 6)))
MAX_ZONE_OFFSET = 14 * HOUR


def is_corrupted_form(value: str | None, saved: str, renames: Mapping[str, str]) -> bool:
    """`renames` gives each new category's old name."""
    if value is None:
        return False
    if renames.get(value) == saved:
        return True
    number = number_in(value)
    saved_number = number_in(saved)
    if number is not None and saved_number is not None:
        return _is_scaled(number, saved_number)
    if TIME.match(value) and TIME.match(saved):
        return _is_shifted(value, saved)
    return _without_case_and_separators(value) == _without_case_and_separators(saved)


def number_in(text: str | None) -> Decimal | None:
    return Decimal(text) if text and NUMBER.fullmatch(text) else None


def _is_scaled(number: Decimal, saved: Decimal) -> bool:
    # The column may have rounded the result to its last digit, and a float is never exact.
    rounding = Decimal("0.5").scaleb(int(number.as_tuple().exponent))
    tolerance = max(rounding, abs(number) / 10**9)
    return number != 0 and any(abs(number - saved * factor) <= tolerance for factor in FACTORS)


def _is_shifted(value: str, saved: str) -> bool:
    """Into another year, or another time zone."""
    if value[4:] == saved[4:]:
        return True
    try:
        shift = abs(parse_time(value) - parse_time(saved))
    except InvalidInput:
        return False
    return 0 < shift <= MAX_ZONE_OFFSET and shift % HOUR == 0


def _without_case_and_separators(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).casefold()

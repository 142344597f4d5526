"""Reading a column as a time, the same in every session's time zone."""

from dataclasses import dataclass, replace

from lineage.core.inquiry import Form
from lineage.core.times import LATEST, moment
from lineage.sql.dialects import SQLITE, YEAR_MONTH, Dialect

EPOCH_UNITS: dict[Form, int] = {"seconds": 1, "milliseconds": 1000, "microseconds": 1_000_000}
TIME = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
ZONE = " ?(Z|UTC|[-+](0[0-9]|1[0-4])(:?[0-5][0-9])?)"
TWO_DIGITS = "[0-9][0-9]"


@dataclass(frozen=True)
class Clock:
    """`value` sorts as the rows' times do, and is null where there is none.

    For a column of a time type it is the column itself, so that conditions on it can prune partitions.
    """

    dialect: Dialect
    form: Form
    value: str

    @property
    def is_parsed(self) -> bool:
        return self.form not in ("date", "plain_time", "zoned_time")

    @property
    def day(self) -> str:
        return self.value if self.form == "date" else self.dialect.day.format(self.utc)

    @property
    def hour(self) -> str:
        return self.dialect.hour.format(self.utc)

    @property
    def millis(self) -> str:
        return self.dialect.millis.format(self.utc)

    @property
    def shown(self) -> str:
        return self.dialect.shown.format(self.utc)

    def on(self, value: str) -> "Clock":
        """The same reading of an alias or an aggregate of `value`."""
        return replace(self, value=value)

    def literal(self, at: int) -> str:
        """A time as a literal that `value` can be compared with."""
        if self.form == "date":
            return self.dialect.date_literal.format(moment(at).date())
        text = moment(at).replace(tzinfo=None).isoformat(" ", "milliseconds").removesuffix(".000")
        return (self.dialect.zoned_literal if self.form == "zoned_time" else self.dialect.utc_literal).format(text)

    @property
    def utc(self) -> str:
        conversions = {"date": self.dialect.from_date, "zoned_time": self.dialect.from_zoned}
        return conversions.get(self.form, "{0}").format(self.value)


def clock_of(dialect: Dialect, column: str, form: Form) -> Clock:
    if form in EPOCH_UNITS:
        scaled = {"seconds": f"({column} * 1000.0)", "microseconds": f"FLOOR({column} / 1000)"}.get(form, column)
        if dialect is SQLITE:
            # FLOOR is not in every build, and integers divide that way.
            scaled = scaled.removeprefix("FLOOR")
        fits = f"{column} BETWEEN 0 AND {LATEST // 1000 * EPOCH_UNITS[form]}"
        return Clock(dialect, form, f"CASE WHEN {fits} THEN {dialect.from_millis.format(scaled)} END")
    if form == "yyyymmdd":
        return Clock(dialect, form, _compact_date(dialect, dialect.as_text.format(column)))
    if form == "iso":
        return Clock(dialect, form, _sqlite_iso(column) if dialect is SQLITE else _iso(dialect, column))
    return Clock(dialect, form, column)


def _iso(dialect: Dialect, column: str) -> str:
    text = f"TRIM({column})"
    is_time = dialect.matches.format(text, f"{dialect.date_pattern}({TIME}({ZONE})?)?")
    has_zone = dialect.matches.format(text, ".*:.*[-+ZU].*")
    zoned = dialect.from_zoned.format(dialect.from_zoned_text.format(text))
    month = dialect.from_plain_text.format(f"{text} || '-01'")
    return (
        f"CASE WHEN {is_time} THEN CASE WHEN {has_zone} THEN {zoned} ELSE {dialect.from_plain_text.format(text)} END "
        f"WHEN {dialect.matches.format(text, YEAR_MONTH)} THEN {month} END"
    )


def _sqlite_iso(column: str) -> str:
    """Left alone, julianday would take `now`, any number and 30 February, but no offset without a colon."""
    text = f"trim({column})"
    with_standard_offset = (
        f"CASE WHEN {text} GLOB '*:*[+-]{TWO_DIGITS}' THEN {text} || ':00' "
        f"WHEN {text} GLOB '*:*[+-]{TWO_DIGITS * 2}' THEN substr({text}, 1, length({text}) - 2) || ':' "
        f"|| substr({text}, -2) ELSE replace({text}, 'UTC', '') END"
    )
    # Asking the calendar takes time, so it is spared for most of the days that every month has.
    is_date = f"{column} GLOB '????-??-[0-2][0-8]*' OR {_sqlite_is_date(f'substr({text}, 1, 10)')}"
    return (
        f"CASE WHEN {is_date} THEN coalesce(julianday({column}), julianday({with_standard_offset})) "
        f"WHEN {text} GLOB '{TWO_DIGITS * 2}-{TWO_DIGITS}' THEN julianday({text} || '-01') END"
    )


def _sqlite_is_date(text: str) -> str:
    return f"date({text}, '+0 days') = {text}"


def _compact_date(dialect: Dialect, digits: str) -> str:
    text = f"(SUBSTRING({digits}, 1, 4) || '-' || SUBSTRING({digits}, 5, 2) || '-' || SUBSTRING({digits}, 7))"
    if dialect is SQLITE:
        return f"CASE WHEN {_sqlite_is_date(text)} THEN julianday({text}) END"
    is_date = dialect.matches.format(text, dialect.date_pattern)
    return f"CASE WHEN {is_date} THEN {dialect.from_plain_text.format(text)} END"

"""Choosing the column that dates a table's rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from lineage.core.inquiry import Form, Holds
from lineage.core.urns import column_name
from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.queries import all_of, select
from lineage.gateways.warehouses.session import Session
from lineage.gateways.warehouses.tables import Table, TableColumn
from lineage.sql.clocks import EPOCH_UNITS, Clock, clock_of
from lineage.sql.names import BIRTH, TIME_NAME, is_key_name, time_rank, words_of

Source = Literal["policy", "lineage", "type", "name", "contents"]

LOOK_ROWS = 1000
LOOK_COLUMNS = 40
# From 1990 to 2100: a number outside is more likely a duration or an id.
LIKELY_SECONDS = (631_152_000, 4_102_444_800)
NUMBER_FORMS: tuple[Form, ...] = ("seconds", "milliseconds", "microseconds", "yyyymmdd")
FORMS: dict[Holds, tuple[Form, ...]] = {
    "date": ("date",),
    "plain_time": ("plain_time",),
    "zoned_time": ("zoned_time",),
    "text": ("iso", "yyyymmdd"),
    "number": NUMBER_FORMS,
    "anything": ("iso", *NUMBER_FORMS),
    "any_time": ("iso", *NUMBER_FORMS),
}
TYPED = ("date", "plain_time", "zoned_time")


@dataclass(frozen=True)
class TimeColumn:
    name: str
    source: Source
    clock: Clock


def choose_time_column(
    session: Session, table: Table, where: str, *, configured: str, hint: str | None, sensitive: Collection[str]
) -> TimeColumn | None:
    if configured:
        return _configured(session, table, where, configured)
    usable = [column for column in table.columns.values() if column.holds in FORMS and column.name not in sensitive]
    candidates: list[tuple[TableColumn, Source]] = [
        (column, "lineage") for column in usable if hint and column.name == column_name(hint)
    ]
    candidates += _ranked(usable)
    # Nothing after the first column of a time type can win, and only those before it need a look.
    typed = next((place for place, (column, _) in enumerate(candidates) if column.holds in TYPED), len(candidates))
    doubtful = candidates[:typed][:LOOK_COLUMNS]
    for (column, source), form in zip(doubtful, time_forms(session, table, where, doubtful), strict=True):
        if form:
            return _read(table, column, source, form)
    if typed == len(candidates):
        return None
    column, source = candidates[typed]
    return _read(table, column, source, FORMS[column.holds][0])


def doubtful_times(table: Table, configured: str) -> list[tuple[TableColumn, Source]]:
    """The columns that may hold times although their type does not say so."""
    usable = [column for column in table.columns.values() if column.holds in FORMS]
    found = [(column, source) for column, source in _ranked(usable) if column.holds not in TYPED]
    if any(column.holds in TYPED for column in usable):
        found = [(column, source) for column, source in found if source != "contents"]
    else:
        # Few ids or amounts are as large as a time in milliseconds, whatever their name.
        listed = {column for column, _ in found}
        found += [
            (column, "contents")
            for column in usable
            if column.is_whole and column not in listed and not is_key_name(column.name)
        ]
    declared = table.columns.get(column_name(configured))
    if declared and declared.holds in FORMS and declared.holds not in TYPED:
        found = [(declared, "policy"), *(entry for entry in found if entry[0] != declared)]
    return found[:LOOK_COLUMNS]


def _configured(session: Session, table: Table, where: str, name: str) -> TimeColumn:
    column = table.columns.get(column_name(name))
    if column is None:
        raise ProbeFailure(f"The policy's time_column, {name}, is not a column of the table.")
    form = FORMS[column.holds][0] if column.holds in TYPED else None
    if form is None and column.holds in FORMS:
        [form] = time_forms(session, table, all_of(where, f"{column.quoted} IS NOT NULL"), [(column, "policy")])
    if form is None:
        raise ProbeFailure(f"The policy's time_column, {name}, does not hold times in a form that Headwater reads.")
    return _read(table, column, "policy", form)


def _read(table: Table, column: TableColumn, source: Source, form: Form) -> TimeColumn:
    return TimeColumn(column.name, source, clock_of(table.dialect, column.quoted, form))


def _ranked(columns: Sequence[TableColumn]) -> list[tuple[TableColumn, Source]]:
    ranked: list[tuple[tuple[int, int], TableColumn, Source]] = []
    for column in columns:
        words = words_of(column.physical)
        rank = time_rank(column.physical)
        if BIRTH.search(words):
            # It says nothing of when the row came, and its extremes are someone's birthday.
            continue
        if column.holds in (*TYPED, "any_time"):
            ranked.append(((rank, 0), column, "type"))
        elif TIME_NAME.search(words):
            ranked.append(((rank, 1), column, "name"))
        elif column.holds != "number":
            ranked.append(((max(rank, 1), 2), column, "contents"))
    return [(column, source) for _, column, source in sorted(ranked, key=lambda entry: entry[0])]


def time_forms(
    session: Session, table: Table, where: str, candidates: Sequence[tuple[TableColumn, Source]]
) -> list[Form | None]:
    """The form in which each column holds times, if any. Reads the first rows, and gets back only counts."""
    if not candidates:
        return []
    dialect = table.dialect
    sample = [f"{column.quoted} AS hw_{place}" for place, (column, _) in enumerate(candidates)]
    tried = [_worth_trying(column, source) for column, source in candidates]
    counts = []
    for place, forms in enumerate(tried):
        counts.append(f"COUNT(NULLIF({dialect.as_text.format(f'hw_{place}')}, ''))")
        counts += [f"COUNT({_fits(table, f'hw_{place}', form)})" for form in forms]
    rows = select(sample, table.quoted, where).limit(exp.Literal.number(LOOK_ROWS))
    answers = iter(session.scan(dialect.sql(select(counts, f"({dialect.sql(rows)}) AS hw_sample")))[0])
    chosen: list[Form | None] = []
    for (column, source), forms in zip(candidates, tried, strict=True):
        filled = next(answers)
        fitting, form = max(((next(answers), form) for form in forms), key=lambda count: count[0])
        if source == "policy":
            enough = fitting > 0 or filled == 0
        elif filled == 0:
            enough = column.holds == "any_time"
        else:
            enough = fitting >= filled * (0.9 if source == "contents" else 0.5)
        chosen.append(form if enough else None)
    return chosen


def _worth_trying(column: TableColumn, source: Source) -> tuple[Form, ...]:
    """Ten digits alone do not make a time: the name or the type must say so too."""
    if source != "contents":
        return FORMS[column.holds]
    return ("milliseconds", "microseconds") if column.holds == "number" else ("iso",)


def _fits(table: Table, column: str, form: Form) -> str:
    if form not in EPOCH_UNITS:
        return clock_of(table.dialect, column, form).value
    least, most = (seconds * EPOCH_UNITS[form] for seconds in LIKELY_SECONDS)
    return f"CASE WHEN {column} BETWEEN {least} AND {most} THEN 1 END"

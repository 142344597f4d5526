"""Choosing the column that dates a table's rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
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

# Why a column is a candidate.
Source = Literal["policy", "lineage", "type", "name", "contents"]
Candidate = tuple[TableColumn, Source]

SAMPLE_ROWS = 1000
MAX_SAMPLED_COLUMNS = 40
# From 1990 to 2100: a number outside is more likely a duration or an id.
PLAUSIBLE_EPOCH_SECONDS = (631_152_000, 4_102_444_800)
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
TIME_TYPES = ("date", "plain_time", "zoned_time")


@dataclass(frozen=True)
class TimeColumn:
    name: str
    source: Source
    clock: Clock


def choose_time_column(
    session: Session, table: Table, where: str, *, configured: str, hint: str | None, sensitive: Collection[str]
) -> TimeColumn | None:
    """The policy's column; else the `hint` from column lineage; else the best by type, name and contents."""
    if configured:
        return _use_configured(session, table, where, configured)
    usable = [column for column in _usable_columns(table) if column.name not in sensitive]
    hinted: list[Candidate] = [(column, "lineage") for column in usable if hint and column.name == column_name(hint)]
    return _first_holding_times(session, table, where, [*hinted, *_rank_candidates(usable)])


def _first_holding_times(session: Session, table: Table, where: str, candidates: list[Candidate]) -> TimeColumn | None:
    # A column of a time type surely holds times, so only the candidates before the first such column are sampled.
    untyped = list(takewhile(lambda candidate: candidate[0].holds not in TIME_TYPES, candidates))
    sampled = untyped[:MAX_SAMPLED_COLUMNS]
    for (column, source), form in zip(sampled, time_forms(session, table, where, sampled), strict=True):
        if form:
            return _make_time_column(table, column, source, form)
    if len(untyped) == len(candidates):
        return None
    column, source = candidates[len(untyped)]
    return _make_time_column(table, column, source, FORMS[column.holds][0])


def _usable_columns(table: Table) -> list[TableColumn]:
    return [column for column in table.columns.values() if column.holds in FORMS]


def untyped_time_candidates(table: Table, configured: str) -> list[Candidate]:
    """The columns that may hold times although their type does not say so. The policy's column comes first."""
    candidates = _guess_untyped_candidates(_usable_columns(table))
    declared = table.columns.get(column_name(configured))
    if declared and declared.holds in FORMS and declared.holds not in TIME_TYPES:
        others = [(column, source) for column, source in candidates if column != declared]
        candidates = [(declared, "policy"), *others]
    return candidates[:MAX_SAMPLED_COLUMNS]


def _guess_untyped_candidates(columns: list[TableColumn]) -> list[Candidate]:
    candidates = [(column, source) for column, source in _rank_candidates(columns) if column.holds not in TIME_TYPES]
    if any(column.holds in TIME_TYPES for column in columns):
        return [(column, source) for column, source in candidates if source != "contents"]
    return candidates + _other_integer_columns(columns, candidates)


def _other_integer_columns(columns: list[TableColumn], candidates: list[Candidate]) -> list[Candidate]:
    """Few ids or amounts are as large as a time in milliseconds, so any integer column is worth sampling."""
    listed = {column for column, _ in candidates}
    return [
        (column, "contents")
        for column in columns
        if column.is_whole and column not in listed and not is_key_name(column.name)
    ]


def _use_configured(session: Session, table: Table, where: str, name: str) -> TimeColumn:
    column = table.columns.get(column_name(name))
    if column is None:
        raise ProbeFailure(f"The policy's time_column, {name}, is not a column of the table.")
    form = FORMS[column.holds][0] if column.holds in TIME_TYPES else None
    if form is None and column.holds in FORMS:
        [form] = time_forms(session, table, all_of(where, f"{column.quoted} IS NOT NULL"), [(column, "policy")])
    if form is None:
        raise ProbeFailure(f"The policy's time_column, {name}, does not hold times in a form that Headwater reads.")
    return _make_time_column(table, column, "policy", form)


def _make_time_column(table: Table, column: TableColumn, source: Source, form: Form) -> TimeColumn:
    return TimeColumn(column.name, source, clock_of(table.dialect, column.quoted, form))


def _rank_candidates(columns: Sequence[TableColumn]) -> list[Candidate]:
    ranked: list[tuple[tuple[int, int], TableColumn, Source]] = []
    for column in columns:
        words = words_of(column.physical)
        rank = time_rank(column.physical)
        if BIRTH.search(words):
            # A date of birth does not say when the row arrived, and its extremes are personal data.
            continue
        if column.holds in (*TIME_TYPES, "any_time"):
            ranked.append(((rank, 0), column, "type"))
        elif TIME_NAME.search(words):
            ranked.append(((rank, 1), column, "name"))
        elif column.holds != "number":
            ranked.append(((max(rank, 1), 2), column, "contents"))
    return [(column, source) for _, column, source in sorted(ranked, key=lambda entry: entry[0])]


def time_forms(session: Session, table: Table, where: str, candidates: Sequence[Candidate]) -> list[Form | None]:
    """The form in which each column holds times, if any. Reads the first rows, and gets back only counts."""
    if not candidates:
        return []
    counts = iter(session.scan(_sample_query(table, where, candidates))[0])
    chosen: list[Form | None] = []
    for column, source in candidates:
        filled = next(counts)
        fitting = {form: next(counts) for form in _forms_to_try(column, source)}
        best = max(fitting, key=fitting.__getitem__)
        chosen.append(best if _do_enough_values_fit(column, source, filled, fitting[best]) else None)
    return chosen


def _sample_query(table: Table, where: str, candidates: Sequence[Candidate]) -> str:
    """For each candidate in turn, it counts the non-empty values, and then those that fit each form."""
    dialect = table.dialect
    columns = []
    counts = []
    for position, (column, source) in enumerate(candidates):
        alias = f"hw_{position}"
        columns.append(f"{column.quoted} AS {alias}")
        counts.append(f"COUNT(NULLIF({dialect.as_text.format(alias)}, ''))")
        counts += [f"COUNT({_null_unless_in_form(table, alias, form)})" for form in _forms_to_try(column, source)]
    rows = select(columns, table.quoted, where).limit(exp.Literal.number(SAMPLE_ROWS))
    return dialect.sql(select(counts, f"({dialect.sql(rows)}) AS hw_sample"))


def _do_enough_values_fit(column: TableColumn, source: Source, filled: int, fitting: int) -> bool:
    """The weaker the reason to think that a column holds times, the more of its values must fit."""
    if source == "policy":
        return fitting > 0 or filled == 0
    if filled == 0:
        return column.holds == "any_time"
    return fitting >= filled * (0.9 if source == "contents" else 0.5)


def _forms_to_try(column: TableColumn, source: Source) -> tuple[Form, ...]:
    """Ten digits alone do not make a time: the name or the type must say so too."""
    if source != "contents":
        return FORMS[column.holds]
    return ("milliseconds", "microseconds") if column.holds == "number" else ("iso",)


def _null_unless_in_form(table: Table, column: str, form: Form) -> str:
    if form not in EPOCH_UNITS:
        return clock_of(table.dialect, column, form).value
    least, most = (seconds * EPOCH_UNITS[form] for seconds in PLAUSIBLE_EPOCH_SECONDS)
    return f"CASE WHEN {column} BETWEEN {least} AND {most} THEN 1 END"

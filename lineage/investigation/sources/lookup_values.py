"""A value of a table that is looked up, such as a customer's tier, that the SQL knows under another spelling.

Such a table is rewritten in place, so no day shows the change.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from lineage.core.inquiry import Cell
from lineage.investigation.asker import to_float
from lineage.investigation.model_sql.origins import time_columns
from lineage.investigation.model_sql.steps import Use
from lineage.investigation.series.measures import clock_for
from lineage.investigation.series.period import since
from lineage.investigation.sources.categories import MAX_NAME_LENGTH, MAX_VALUES_NAMED, MIN_ROWS_NAMED
from lineage.investigation.sources.category_column import is_respelling
from lineage.investigation.sources.new_values import unexpected_spelling
from lineage.investigation.sources.source import Source
from lineage.investigation.suspects import Strength, Suspect
from lineage.investigation.verdict.symptom import RECENT_DAYS
from lineage.sql.names import LOAD_RANK, UPDATE_RANK, time_rank

MIN_SHARE = 0.02
YES_AND_NO = (("y", "yes", "true"), ("n", "no", "false"))


@dataclass(frozen=True)
class Value:
    # None if it may not be named.
    name: str | None
    # The SQL compares the column with this very value.
    literal: str | None
    # Or with this one, which differs from it only in its case and spaces, or says yes or no in another way.
    twin: str | None
    rows: float
    # Of those, the rows that were written in the last days.
    rewritten: float


@dataclass(frozen=True)
class LookupColumn:
    source: Source
    name: str
    # The commonest come first.
    values: list[Value]
    # What the SQL compares the column with.
    literals: list[str]

    @property
    def rows(self) -> float:
        return sum(value.rows for value in self.values)

    @property
    def present_literals(self) -> list[str]:
        return [value.literal for value in self.values if value.literal is not None]

    @property
    def absent_literals(self) -> list[str]:
        return [literal for literal in self.literals if literal not in self.present_literals]

    @property
    def unknown_values(self) -> list[Value]:
        """Those that the SQL does not name, unless they are rare."""
        return [value for value in self.values if value.literal is None and value.rows >= MIN_SHARE * self.rows]


def find_respelt_lookup_values(source: Source) -> Iterator[Suspect]:
    if source.clock is not None and not source.is_dimension and not source.is_snapshot:
        return
    literals = _literals_by_column(source)
    for name, values in _read_values(source, literals).items():
        column = LookupColumn(source, name, values, literals[name])
        if suspect := _find_respelling(column) or _find_newly_written_value(column) or _guess_stand_in(column):
            yield suspect


def _literals_by_column(source: Source) -> dict[str, list[str]]:
    """The values that the SQL compares each text column with, unless it uses a LIKE pattern."""
    by_column = {}
    for column in source.columns:
        literals = sorted(source.case.read_set.literals.get(Use(source.step, column), ()))
        if literals and source.holds(column) == "text" and not any("%" in literal for literal in literals):
            by_column[column] = literals
    return by_column


def _find_respelling(column: LookupColumn) -> Suspect | None:
    absent = column.absent_literals
    for value in column.unknown_values:
        if value.name:
            alike = [old for old in column.literals if is_respelling(value.name, old, is_gone=old in absent)]
            old = alike[0] if alike else value.twin
            if old:
                return unexpected_spelling(column.source, column.name, value.name, old, Strength.LIKELY)
        if value.twin:
            return _unnamed(column.source, column.name, value.twin)
    return None


def _find_newly_written_value(column: LookupColumn) -> Suspect | None:
    """A value that is in many of the rows that were written lately, and in none of the others."""
    untouched_rows = column.rows - sum(value.rewritten for value in column.values)
    only_in_rewritten = [value for value in column.unknown_values if value.rewritten == value.rows]
    new = [value for value in only_in_rewritten if untouched_rows * value.rows / column.rows >= 8]
    if not new or not new[0].name:
        return None
    if absent := column.absent_literals:
        return unexpected_spelling(column.source, column.name, new[0].name, absent[0], Strength.LIKELY)
    return unexpected_spelling(column.source, column.name, new[0].name, column.present_literals[0], Strength.ODD)


def _guess_stand_in(column: LookupColumn) -> Suspect | None:
    """Such as 'pro_annual' beside 'pro'. Only a complaint, or the rows that a model kept, can confirm a guess."""
    names = [value.name for value in column.unknown_values if value.name]
    guesses = [(name, old) for name, old in product(names, column.literals) if name.startswith(old)]
    guesses += product(names, column.absent_literals)
    if not guesses:
        return None
    name, old = guesses[0]
    return unexpected_spelling(column.source, column.name, name, old, Strength.STANDING)


def _unnamed(source: Source, column: str, old: str) -> Suspect:
    name = source.sql(column)
    is_other = f"{name} <> {source.case.dialect.text(old)} AND {_is_twin(source, name, old)}"
    return unexpected_spelling(source, column, None, old, Strength.LIKELY, is_other)


def _is_twin(source: Source, value: str, literal: str) -> str:
    plain = literal.strip().lower()
    spellings = next((words for words in YES_AND_NO if plain in words), (plain,))
    return f"LOWER(TRIM({value})) IN ({', '.join(map(source.case.dialect.text, spellings))})"


def _read_values(source: Source, literals: dict[str, list[str]]) -> dict[str, list[Value]]:
    """By column, the commonest first."""
    columns = [column for column in literals if not source.is_sensitive(column)]
    if not columns:
        return {}
    parts = [_values_query(source, column, literals[column], index) for index, column in enumerate(columns)]
    answer = source.case.asker.ask(source.asset, "values that the SQL names", " UNION ALL ".join(parts))
    by_column: dict[str, list[Value]] = {}
    for index, seen, literal_index, twin_index, rows, rewritten in answer.rows if answer else ():
        column = columns[int(to_float(index))]
        value = Value(
            name=None if seen is None else str(seen),
            literal=_literal_at(literals[column], literal_index),
            twin=_literal_at(literals[column], twin_index),
            rows=to_float(rows),
            rewritten=to_float(rewritten),
        )
        by_column.setdefault(column, []).append(value)
    for values in by_column.values():
        values.sort(key=lambda value: (-value.rows, value.name or ""))
    return by_column


def _literal_at(literals: list[str], index: Cell) -> str | None:
    return None if index is None else literals[int(to_float(index))]


def _values_query(source: Source, column: str, literals: list[str], index: int) -> str:
    case = source.case
    written_at = [time for time in time_columns(source.step) if time_rank(time) in (UPDATE_RANK, LOAD_RANK)][:1]
    clock = clock_for(case.dialect, source.step, next(iter(written_at), None))
    rewritten = f"COUNT(CASE WHEN {since(clock, case.period.today - RECENT_DAYS)} THEN 1 END)" if clock else "0"
    name = source.sql(column)
    rows = source.rows([column, *written_at], whole=True)
    counts = f"SELECT {name} AS seen, COUNT(*) AS n, {rewritten} AS rewritten, COUNT(*) OVER () AS kinds"
    counts += f" FROM {rows} WHERE {name} IS NOT NULL GROUP BY {name}"
    is_common = f"n >= {MIN_ROWS_NAMED} AND LENGTH(seen) <= {MAX_NAME_LENGTH}"
    shown = f"CASE WHEN {is_common} THEN seen END" if case.policy.signals.investigation.name_values else "NULL"
    exact = " ".join(f"WHEN {case.dialect.text(literal)} THEN {at}" for at, literal in enumerate(literals))
    twins = " ".join(f"WHEN {_is_twin(source, 'seen', literal)} THEN {at}" for at, literal in enumerate(literals))
    values = f"{index}, {shown}, CASE seen {exact} END, CASE {twins} END, n, rewritten"
    return f"SELECT {values} FROM ({counts}) AS counts WHERE kinds <= {MAX_VALUES_NAMED}"

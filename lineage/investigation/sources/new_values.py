"""Category values that the SQL has not met before: renamed, respelt or truly new."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

from lineage.core.kinds import Kind
from lineage.investigation.model_sql.patches import change_rows
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding
from lineage.investigation.series.days import format_day, iso_day, real_days
from lineage.investigation.series.statistics import Jump, find_jumps, merge_jumps
from lineage.investigation.sources.categories import Category
from lineage.investigation.sources.category_column import (
    MIN_NEW_SHARE,
    STATE_COLUMN,
    Column,
    find_old_spelling,
    is_passing_state,
    likeness,
    models_comparing,
    rows_by_day,
    spoken_values,
)
from lineage.investigation.sources.source import Source
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_list, format_percent, format_rows, short_name

# SQL that names the values of at least this share of the rows is meant to know every value.
MIN_SHARE_NAMED_IN_SQL = 0.6


class NewValues(NamedTuple):
    values: list[Category]
    # The rise in the share of the rows that have any of them.
    jump: Jump


def find_new_values(column: Column) -> NewValues | None:
    """New values are counted together, since one reformatting makes many rare values."""
    judged_from = column.figures.source.case.period.judged
    days = real_days(column.totals)
    new = [value for value in column.values if min(value.rows) >= max(days[0] + 7, judged_from)]
    # A rare value is often first seen late. A new one is frequent from its first day.
    margin = 1 if len(new) > 8 else 4
    new = [value for value in new if _would_have_shown_earlier(column, value, margin)]
    if not new:
        return None
    jump = merge_jumps(find_jumps(rows_by_day(new, days), column.totals, least=MIN_NEW_SHARE, since=judged_from))
    if jump is None:
        return None
    return NewValues([value for value in new if column.share(value, jump.days) > 0], jump)


def _would_have_shown_earlier(column: Column, value: Category, margin: float) -> bool:
    since_first = [day for day in column.totals if min(value.rows) <= day <= max(value.rows)]
    rows_before = sum(rows for day, rows in column.totals.items() if day < min(value.rows))
    return column.share(value, since_first) * rows_before >= 3 * margin


def judge_new_values(column: Column, new: NewValues) -> Suspect | None:
    """A suspect, if the SQL does not expect some of them. The others are noted."""
    unexpected = _note_expected_values(column, new)
    old = [value for value in column.values if value not in unexpected]
    if not unexpected or not old:
        return None
    days = _days_with(unexpected, new)
    replaced = {value: _find_predecessor(column, value, old, days) for value in unexpected}
    share = sum(column.share(value, days) for value in unexpected)
    if share < MIN_NEW_SHARE:
        return None
    if _took_the_place(column, replaced, days):
        return _new_value_suspect(column, replaced, days, share, took_place=True)
    source = column.figures.source
    if column.name in source.join_keys and not column.literals:
        # The table that is looked up may simply lack it, which the join will show.
        return None
    if _sql_picks_out_few_values(column, old):
        source.case.note(_describe_as_handled(column, unexpected), days, is_mild=True)
        return None
    return _new_value_suspect(column, replaced, days, share, took_place=False)


def _note_expected_values(column: Column, new: NewValues) -> list[Category]:
    """Notes the states that new rows pass through, and the values that the SQL names. Returns the rest."""
    passing = []
    named_in_sql = []
    unexpected = []
    for value in new.values:
        if is_passing_state(column, value, new.jump.days):
            passing.append(value)
        elif value.name in column.literals:
            named_in_sql.append(value)
        else:
            unexpected.append(value)
    source = column.figures.source
    if passing or (named_in_sql and STATE_COLUMN.search(column.name)):
        states = format_list([value.spoken for value in passing + named_in_sql])
        source.case.note(f"The newest rows of {source.name} still have the {column.name} {states}.", new.jump.days)
    elif named_in_sql:
        source.case.note(_describe_as_handled(column, named_in_sql), new.jump.days, is_mild=True)
    return unexpected


def _days_with(values: Sequence[Category], new: NewValues) -> list[int]:
    return [day for day in new.jump.days if any(day in value.rows for value in values)]


def _sql_picks_out_few_values(column: Column, old: Sequence[Category]) -> bool:
    """If so, it was never meant to know them all."""
    # Which values a LIKE pattern takes in shows only when the SQL is run.
    if not column.literals or any("%" in literal for literal in column.literals):
        return False
    named_share = sum(column.share(value, list(column.totals)) for value in old if value.name in column.literals)
    return named_share < MIN_SHARE_NAMED_IN_SQL


def _find_predecessor(column: Column, value: Category, old: Sequence[Category], days: Sequence[int]) -> Category:
    """The value that lost as many rows as this one gained; else the one that lost most."""
    if old_spelling := find_old_spelling(column, value, days):
        return old_spelling
    # A state that the SQL names, and that young rows pass through, may have no old rows to have lost.
    gained = column.share(value, days)
    emptied = [other for other in old if column.loss(other, days) > 4 * column.share(other, days)]
    if fitting := [other for other in emptied if 0.6 < column.loss(other, days) / gained < 1.6]:
        return min(fitting, key=lambda other: abs(column.loss(other, days) - gained))
    return max(old, key=lambda other: column.loss(other, days))


def _took_the_place(column: Column, replaced: dict[Category, Category], days: Sequence[int]) -> bool:
    """A new kind of business thins all the old values alike. A new spelling empties its own."""
    if any(find_old_spelling(column, value, days) for value in replaced):
        return True
    share = sum(column.share(value, days) for value in replaced)
    lost = sum(column.loss(old, days) for old in set(replaced.values()))
    usual = lost + sum(column.share(old, days) for old in set(replaced.values()))
    rows = sum(column.totals[day] for day in days)
    noise = sqrt(max(usual * (1 - usual), 0.01) / rows)
    return share > 0.9 or (lost >= 0.7 * share and lost - share * usual >= 3 * noise)


def _describe_as_handled(column: Column, new: Sequence[Category]) -> str:
    since = format_day(min(min(value.rows) for value in new))
    table = column.figures.source.name
    return f"{table} has a new {column.name} since {since} ({spoken_values(new)}), which the SQL handles."


def _new_value_suspect(
    column: Column, replaced: dict[Category, Category], days: list[int], share: float, took_place: bool
) -> Suspect:
    source = column.figures.source
    new = list(replaced)
    seen = rows_by_day(new, days)
    rows = sum(seen.values())
    is_new = column.has_any_of(new)
    named = _named_replacements(replaced)
    olds = format_list([f"'{old}'" for old in dict.fromkeys(named.values())]) or "the old value"
    summary = f"Since {format_day(days[0])}, {format_rows(rows)} of {source.name} have "
    summary += _describe_new_values(column, new, named_count=len(named))
    if took_place and named:
        summary += f" in place of {olds}"
    defeats = models_comparing(source, column.name, (old.name for old in replaced.values()))
    models = format_list(list(map(short_name, defeats)))
    summary += f", which the SQL of {models} does not expect." if models else ", which the SQL does not expect."
    what = f"rows with the new {column.name}"
    return Suspect(
        asset=source.asset,
        kind=Kind.NEW_VALUE,
        column=column.name,
        days=days,
        finding=Finding(
            summary=summary,
            days=tuple(map(iso_day, days)),
            segment=_commonest_segment(column, new, days) if len(named) == len(new) else {},
            rows=round(rows),
            rows_sql=source.select_rows(is_new),
            advice=f"If the new {column.name} is here to stay, have {models or 'the models that read it'} treat "
            f"it like {olds}. If not, have the owners of {source.name} reload those days. Then rebuild them.",
            replaces=named,
            defeats=defeats,
            tallies=(
                tallies.bad_rows(column.figures, what, column.lasting_test(new, days[0]), seen, days, [column.name]),
            ),
        ),
        observed=f"{format_percent(share)} of the rows",
        expected="none",
        reproduce=source.count_by_day(days[0], is_new, needs=[column.name]),
        strength=Strength.PLAIN if took_place else Strength.LIKELY,
        undo=Undo(_with_old_values(column, replaced), is_exact=took_place),
        # An ELSE with another rate moves the number a little. Dropping the rows moves it by their share.
        least_effect=0.0 if took_place else 0.4 * share,
        if_harmless=_describe_as_handled(column, new),
    )


def _named_replacements(replaced: dict[Category, Category]) -> dict[str, str]:
    return {new.name: old.name for new, old in replaced.items() if new.name is not None and old.name is not None}


def _describe_new_values(column: Column, new: Sequence[Category], *, named_count: int) -> str:
    if named_count == len(new):
        return f"the new {column.name} {spoken_values(new)}"
    return f"a new {column.name}" + (f", such as {spoken_values(new)}," if named_count else "")


def _commonest_segment(column: Column, new: Sequence[Category], days: Sequence[int]) -> dict[str, str]:
    commonest = max(new, key=lambda value: column.share(value, days))
    return {column.name: commonest.name} if commonest.name else {}


def _with_old_values(column: Column, replaced: dict[Category, Category]) -> Variant:
    source = column.figures.source
    name = source.sql(column.name)
    cases = " ".join(f"WHEN {name} = {new.sql} THEN {old.sql}" for new, old in replaced.items())
    values = {column.name: f"CASE {cases} ELSE {name} END"}
    return Variant(change_rows(source.case.dialect, source.step, needs=(), values=values))


def find_respelling(column: Column) -> Suspect | None:
    """When all of history is loaded again, no day shows the change. The SQL still names the old spelling."""
    source = column.figures.source
    absent = sorted(column.literals - {value.name for value in column.values})
    for value in column.values:
        if value.name is None or value.name in column.literals or column.share(value, list(column.totals)) < 0.05:
            continue
        old = next((literal for literal in absent if likeness(value.name, literal) >= 0.85), None)
        if old is not None and source.holds(column.name) == "text":
            return unexpected_spelling(source, column.name, value.name, old, Strength.LIKELY)
    return None


def unexpected_spelling(
    source: Source, column: str, new: str | None, old: str, strength: Strength, is_new: str = ""
) -> Suspect:
    """`is_new` is a condition that picks the rows, for a value that may not be named."""
    dialect = source.case.dialect
    name = source.sql(column)
    is_new = is_new if new is None else f"{name} = {dialect.text(new)}"
    spoken = "in another spelling" if new is None else f"'{new}'"
    repaired = f"CASE WHEN {is_new} THEN {dialect.text(old)} ELSE {name} END"
    defeats = models_comparing(source, column, [old])
    models = format_list([short_name(urn) for urn in defeats])
    return Suspect(
        asset=source.asset,
        kind=Kind.NEW_VALUE,
        column=column,
        finding=Finding(
            summary=f"{source.name} has the {column} {spoken}, where the SQL of {models} expects '{old}'.",
            segment={} if new is None else {column: new},
            rows_sql=source.select_rows(is_new),
            advice=f"If that is the new spelling of '{old}', have {models} accept it, and rebuild. If the SQL was "
            "edited, check its spelling.",
            replaces={} if new is None else {new: old},
            defeats=defeats,
            tallies=(tallies.rows_where(source, f"rows with the {column} {spoken}", is_new, [column]),),
        ),
        observed=spoken,
        expected=f"'{old}'",
        reproduce=f"SELECT {name}, COUNT(*) FROM {source.table_for_display()} GROUP BY 1",
        strength=strength,
        undo=Undo(Variant(change_rows(dialect, source.step, needs=(), values={column: repaired})), is_exact=True),
    )

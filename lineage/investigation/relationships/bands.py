"""Joins that look a number up in a table of bands, such as prices by distance, and values that fall in no band."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sqlglot import exp

from lineage.core.kinds import Kind
from lineage.investigation.asker import to_float
from lineage.investigation.case import Case
from lineage.investigation.model_sql.origins import is_number, time_form_of
from lineage.investigation.model_sql.patches import change_rows
from lineage.investigation.model_sql.queries import Patch, Variant
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.relationships.joins import Join, Side, tables_of
from lineage.investigation.relationships.matches import Matches, read_matches
from lineage.investigation.relationships.orphans import LARGE_UNMATCHED_SHARE, MIN_UNMATCHED_SHARE
from lineage.investigation.result import Finding
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.profile_history import find_shrinkage
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_percent, format_rows, short_name, table_name

UNBOUNDED = "1000000000000"


def band_suspects(case: Case, figures: Mapping[Step, Figures]) -> Iterator[Suspect]:
    sources = [source_figures.source for source_figures in figures.values()]
    for join in _find_band_joins(case):
        matches = next(read_matches(case, join, sources), None)
        if matches and matches.share(matches.unmatched) >= MIN_UNMATCHED_SHARE:
            yield _missing_band_suspect(matches, figures)


def _find_band_joins(case: Case) -> Iterator[Join]:
    for step in case.read_set.columns:
        for select in step.branches:
            tables = tables_of(step, select)
            for clause in select.args.get("joins") or ():
                if join := _as_band_join(step, clause, tables):
                    yield join


def _as_band_join(step: Step, clause: exp.Join, tables: Mapping[str, Step]) -> Join | None:
    """The right side's `columns` are the lower and the upper bound. A join that also has an equality is not one."""
    condition = clause.args.get("on")
    right = clause.this.alias_or_name
    if condition is None or right not in tables or condition.find(exp.EQ, exp.Query):
        return None
    value = _find_looked_up_value(condition, right)
    bounds = _find_bounds(condition, right)
    if value is None or bounds is None:
        return None
    left, column = value
    bands = Side(tables[right], right, bounds[:1], bounds)
    if left not in tables or not _has_numeric_bounds(bands):
        return None
    values = Side(tables[left], left, (column,), (column,))
    return Join(step, values, bands, condition, is_inner=not clause.side, is_plain=False)


def _has_numeric_bounds(bands: Side) -> bool:
    lower = Use(bands.step, bands.columns[0])
    return is_number(lower) and not time_form_of(lower) and bool(bands.origins)


def _find_looked_up_value(condition: exp.Expr, bands_alias: str) -> tuple[str, str] | None:
    """The alias and name of the only column in the condition that is not from the table of bands."""
    columns = {(column.table, column.name) for column in condition.find_all(exp.Column) if column.table != bands_alias}
    return columns.pop() if len(columns) == 1 else None


def _find_bounds(condition: exp.Expr, bands_alias: str) -> tuple[str, str] | None:
    """The names of the lower and the upper bound, if the condition reads just those two columns of the bands."""

    def band_columns(operand: exp.Expr) -> set[str]:
        return {column.name for column in operand.find_all(exp.Column) if column.table == bands_alias}

    lower: set[str] = set()
    upper: set[str] = set()
    for between in condition.find_all(exp.Between):
        lower |= band_columns(between.args["low"])
        upper |= band_columns(between.args["high"])
    for less in condition.find_all(exp.LT, exp.LTE):
        lower |= band_columns(less.this)
        upper |= band_columns(less.expression)
    for greater in condition.find_all(exp.GT, exp.GTE):
        lower |= band_columns(greater.expression)
        upper |= band_columns(greater.this)
    if len(lower) == len(upper) == 1 and lower != upper and len(band_columns(condition)) == 2:
        return lower.pop(), upper.pop()
    return None


def _missing_band_suspect(matches: Matches, figures: Mapping[Step, Figures]) -> Suspect:
    case = matches.case
    source = matches.other.origins[0].step
    name = table_name(source.asset)
    rows = sum(matches.unmatched.values())
    share = matches.share(matches.unmatched)
    query = f"{case.queries.with_steps(matches.both_sides)}\n{matches.unmatched_rows([])}"
    summary = f"{name} has no band for the {matches.side.keys[0]} of {format_rows(rows)} of {matches.side.name} "
    summary += f"({format_percent(share)}), so they find no match in the join in {short_name(matches.join.step.asset)}."
    suspect = Suspect(
        asset=source.asset,
        kind=Kind.MISSING_ROWS,
        finding=Finding(
            summary=summary,
            rows=round(rows),
            rows_sql=query,
            advice=f"Ask the owners of {name} to restore the missing bands, and rebuild what reads it.",
            defeats=(matches.join.step.asset,),
            tallies=(matches.tally([], ()),),
        ),
        observed=f"{format_percent(share)} without a band",
        expected="a band for each",
        reproduce=query,
        strength=Strength.STANDING,
        undo=Undo(Variant(_without_holes(matches))),
        yields_to=frozenset(case.pipeline.above(matches.join.step.asset)),
    )
    if source in figures and (shift := find_shrinkage(figures[source])):
        return replace(suspect, strength=Strength.PLAIN, onset=shift.onset, last_good=shift.last_good)
    # If values fall outside the bands only on some days, the values changed and the bands did not.
    if matches.jumps or share < LARGE_UNMATCHED_SHARE:
        return suspect
    # A left join may be meant to match few rows, as for a surcharge. Then only a hole between two bands is suspicious.
    if matches.join.is_inner or _is_between_bands(matches):
        return replace(suspect, strength=Strength.LIKELY)
    return suspect


def _is_between_bands(matches: Matches) -> bool:
    case = matches.case
    lower = case.dialect.name_of(matches.other.columns[0])
    bands = case.queries.name(matches.other.step)
    lost = matches.unmatched_rows([], f"{case.dialect.name_of(matches.side.keys[0])} AS lost_value")
    is_inside = f"lost_value BETWEEN (SELECT MIN({lower}) FROM {bands}) AND (SELECT MAX({lower}) FROM {bands})"
    sql = f"{case.queries.with_steps(matches.both_sides)}\nSELECT COUNT(*) FROM ({lost}) AS lost WHERE {is_inside}"
    answer = case.asker.ask(matches.other.step.asset, "values between bands", sql)
    return answer is not None and to_float(answer.rows[0][0]) >= LARGE_UNMATCHED_SHARE * sum(matches.rows.values())


def _without_holes(matches: Matches) -> Patch:
    """Extends each band up to the next one, and removes the outer limits of the first and the last."""
    dialect = matches.case.dialect
    lower, upper = matches.other.columns
    start = dialect.as_float.format(dialect.name_of(lower))
    values = {
        lower: f"CASE WHEN {start} = MIN({start}) OVER () THEN -{UNBOUNDED} ELSE {start} END",
        upper: f"COALESCE(LEAD({start}) OVER (ORDER BY {start}) - 0.000001, {UNBOUNDED})",
    }
    return change_rows(dialect, matches.other.step, needs=(), values=values)

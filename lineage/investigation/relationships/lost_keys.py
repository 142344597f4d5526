"""Finds out why a join cannot find some keys: a model dropped them, the source lacks them, or they are malformed."""

from collections.abc import Sequence
from dataclasses import dataclass

from lineage.investigation.asker import to_float
from lineage.investigation.model_sql.origins import is_number, origins, upstream_columns
from lineage.investigation.model_sql.patches import typical_value
from lineage.investigation.model_sql.queries import Patch
from lineage.investigation.model_sql.steps import Use
from lineage.investigation.relationships.matches import Matches
from lineage.investigation.series.measures import is_amount

MAX_HOPS = 12


@dataclass(frozen=True)
class LostKeys:
    # The last asset upstream that lacks them.
    asset: str
    # That asset is a model, and its input does have them.
    is_dropped: bool = False
    # They are there, in another case or with other spaces.
    is_spelled_differently: bool = False
    # They are far outside the range, or the length, of the keys that are there.
    is_malformed: bool = False
    # They are there, but fail the rest of the join's condition.
    fails_other_conditions: bool = False


def trace_lost_keys(matches: Matches, days: Sequence[int]) -> LostKeys | None:
    """Looks for the unmatched keys in each table upstream of the other side. None if the query failed."""
    key_columns = _key_columns_upstream(matches)
    source = key_columns[-1].step.asset
    if len(matches.side.keys) > 1:
        return LostKeys(source)
    sql = _search_query(matches, days, key_columns)
    answer = matches.case.asker.ask(matches.other.step.asset, "keys without a match", sql)
    if answer is None:
        return None
    total, malformed, exact, *present = map(to_float, answer.rows[0])
    # The nearest table that has most of them, ignoring case and spaces.
    nearest = next((index for index, rows in enumerate(present) if rows and rows >= total / 2), None)
    if nearest is None:
        return LostKeys(source, is_malformed=malformed > total / 2)
    if nearest == 0:
        return LostKeys(source, is_spelled_differently=exact < total / 2, fails_other_conditions=exact >= total / 2)
    return LostKeys(key_columns[nearest - 1].step.asset, is_dropped=True)


def _key_columns_upstream(matches: Matches) -> list[Use]:
    """The key on the other side, and then in each asset that it came through."""
    start = Use(matches.other.step, matches.other.keys[0])
    pipeline = matches.case.pipeline
    uses = upstream_columns(start)
    for step, column in list(uses):
        if (feed := pipeline.snapshots.get(step.asset)) and column in feed.columns:
            uses += upstream_columns(Use(feed, column))
    return [start, *(use for use in uses[1:] if pipeline.steps.get(use.step.asset) is use.step)][:MAX_HOPS]


def _search_query(matches: Matches, days: Sequence[int], key_columns: Sequence[Use]) -> str:
    """Counts the unmatched rows: in all, with a malformed key, with an exact match, and found in each key column."""
    queries = matches.case.queries
    dialect = matches.case.dialect
    wanted = matches.both_sides

    def normalized(value: str) -> str:
        return f"LOWER(TRIM({dialect.as_text.format(value)}))"

    key = dialect.name_of(matches.side.keys[0])
    ctes = [f"lost AS ({matches.unmatched_rows(days, f'{key} AS lost_key')})"]
    present = []
    joins = []
    for index, (step, column) in enumerate(key_columns):
        wanted.setdefault(step, []).append(column)
        keys = f"keys_{index}"
        ctes.append(f"{keys} AS (SELECT DISTINCT {normalized(dialect.name_of(column))} AS k FROM {queries.name(step)})")
        joins.append(f"LEFT JOIN {keys} ON {keys}.k = {normalized('lost_key')}")
        present.append(f"COUNT({keys}.k)")

    other_key = dialect.name_of(key_columns[0].column)
    other_table = queries.name(key_columns[0].step)
    if is_number(Use(matches.side.step, matches.side.keys[0])) and is_number(key_columns[0]):
        size = other_key
        # Ids are handed out in order, so a table that is only behind lacks the next ones, not far larger ones.
        is_malformed = "lost_key > 4 * largest - 3 * smallest + 100 OR lost_key < 2 * smallest - largest"
        is_malformed += " OR (lost_key <= 0 AND smallest > 0)"
    else:
        size = f"LENGTH({dialect.as_text.format(other_key)})"
        longest = "largest + CASE WHEN smallest < largest THEN 1 ELSE 0 END"
        is_malformed = f"LENGTH({dialect.as_text.format('lost_key')}) NOT BETWEEN smallest AND {longest}"
    size = dialect.as_float.format(size)
    ctes.append(f"sizes AS (SELECT MIN({size}) AS smallest, MAX({size}) AS largest FROM {other_table})")
    ctes.append(f"as_spelt AS (SELECT DISTINCT {dialect.as_text.format(other_key)} AS k FROM {other_table})")
    joins.append(f"LEFT JOIN as_spelt ON as_spelt.k = {dialect.as_text.format('lost_key')}")

    counts = ", ".join(["COUNT(*)", f"COUNT(CASE WHEN {is_malformed} THEN 1 END)", "COUNT(as_spelt.k)", *present])
    return f"{queries.with_steps(wanted, more=ctes)}\nSELECT {counts} FROM lost CROSS JOIN sizes {' '.join(joins)}"


def add_stub_rows(matches: Matches, days: Sequence[int]) -> Patch:
    """Missing rows cannot be put back, so each key without a match gets a row of typical values."""
    case = matches.case
    dialect = case.dialect
    step = matches.other.step
    keys = dict(zip(matches.other.keys, matches.side.keys, strict=True))
    lost_keys = ", ".join(f"{dialect.name_of(key)} AS key_{index}" for index, key in enumerate(keys.values()))
    lost = f"{case.queries.with_steps(matches.both_sides)}\n{matches.unmatched_rows(days, f'DISTINCT {lost_keys}')}"
    valid_from, valid_to = matches.other.validity or (None, None)

    def stub_value(original: str, column: str) -> str:
        name = dialect.name_of(column)
        if column in keys:
            return f"key_{list(keys).index(column)}"
        # In a table of versions, the stub is valid from the first day on, and for as long as any other row.
        if column == valid_from:
            return f"(SELECT MIN({name}) FROM {original})"
        if column == valid_to:
            return f"(SELECT CASE WHEN COUNT({name}) = COUNT(*) THEN MAX({name}) END FROM {original})"
        # The mean of a numeric code would match nothing in the next join.
        is_code = any(origin in case.read_set.joined for origin in origins(Use(step, column)))
        return typical_value(dialect, original, column, is_amount=is_amount(step, column) and not is_code)

    def select(original: str, columns: list[str]) -> str:
        values = [stub_value(original, column) for column in columns]
        names = ", ".join(map(dialect.name_of, columns))
        return f"SELECT {names} FROM {original}\n  UNION ALL SELECT {', '.join(values)} FROM ({lost}) AS lost"

    return Patch(step, tuple(keys), select)

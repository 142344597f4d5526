"""Rewrites a model's SQL in place, so that it runs as a full refresh would, and at a fixed time."""

from collections.abc import Callable

from sqlglot import exp

from lineage.core.times import moment
from lineage.investigation.model_sql.steps import conditions_of, conjuncts, relations_of
from lineage.sql.guard import UnsafeSql, safe_select

CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)
# In some dialects, sqlglot parses these as unknown functions.
CLOCK_NAMES = ("now", "get_current_timestamp", "transaction_timestamp", "statement_timestamp", "clock_timestamp")
IsOwn = Callable[[exp.Table], bool]


def normalize_clocks(query: exp.Query) -> None:
    for call in list(query.find_all(exp.Anonymous)):
        if call.name.lower() in CLOCK_NAMES:
            call.replace(exp.CurrentTimestamp())


def reads_the_clock(sql: str, dialect: str) -> bool:
    """Whether its rows depend on the current time. A column that only holds the time of the build does not count."""
    query = safe_select(sql, dialect)
    normalize_clocks(query)
    uses = (clock.find_ancestor(exp.Alias, exp.Where, exp.Join, exp.Select) for clock in query.find_all(*CLOCKS))
    return any(not isinstance(use, exp.Alias) or use.find(exp.Column) for use in uses)


def drop_self_references(query: exp.Query, is_own: IsOwn) -> None:
    """Drops the incremental filter: conditions on the model's own table, and the CTEs and joins that serve them."""
    helpers: set[str] = set()

    def is_own_or_helper(table: exp.Table) -> bool:
        return is_own(table) or (not table.db and table.name in helpers)

    for cte in list(query.find_all(exp.CTE, bfs=False)):
        if isinstance(cte.this, exp.Select) and _reads_only(cte.this, is_own_or_helper):
            helpers.add(cte.alias)
            cte.pop()
    for select in list(query.find_all(exp.Select)):
        _drop_conditions(select, is_own_or_helper)
    if any(is_own_or_helper(table) for table in query.find_all(exp.Table)):
        raise UnsafeSql("its SQL builds on its own earlier rows, so it cannot be computed again")


def drop_recency_filters(query: exp.Query) -> None:
    """An incremental model that takes "the last three days" takes every day in a full refresh."""
    for where in list(query.find_all(exp.Where)):
        for condition in conjuncts(where.this):
            if isinstance(condition, exp.GT | exp.GTE) and condition.right.find(*CLOCKS):
                condition.replace(exp.true())


def freeze_clock(query: exp.Query, at: int, dialect: str) -> None:
    """Replaces the current time with `at`, so that a table is compared with what its SQL gave when it was built."""
    when = moment(at)
    for clock in list(query.find_all(*CLOCKS)):
        is_date = isinstance(clock, exp.CurrentDate)
        text = exp.Literal.string(f"{when:%Y-%m-%d}" if is_date else f"{when:%Y-%m-%d %H:%M:%S}")
        clock.replace(text if dialect == "sqlite" else exp.cast(text, _type_of(clock)))


def _type_of(clock: exp.Expr) -> str:
    if isinstance(clock, exp.CurrentDate):
        return "date"
    return "timestamptz" if isinstance(clock, exp.CurrentTimestamp) else "timestamp"


def _reads_only(select: exp.Select, is_own: IsOwn) -> bool:
    relations = relations_of(select)
    return bool(relations) and all(isinstance(relation, exp.Table) and is_own(relation) for relation in relations)


def _drop_conditions(select: exp.Select, is_own: IsOwn) -> None:
    dropped_aliases = _drop_joins(select, is_own)
    for condition in conditions_of(select, "where") + conditions_of(select, "having"):
        reads_own_table = any(map(is_own, condition.find_all(exp.Table)))
        reads_dropped_join = any(column.table in dropped_aliases for column in condition.find_all(exp.Column))
        if reads_own_table or reads_dropped_join:
            condition.replace(exp.true())


def _drop_joins(select: exp.Select, is_own: IsOwn) -> set[str]:
    """Returns the aliases of the joins that it dropped."""
    aliases = set()
    for join in list(select.args.get("joins") or ()):
        tables = list(join.this.find_all(exp.Table))
        if tables and all(map(is_own, tables)):
            aliases.add(join.this.alias_or_name)
            join.pop()
    return aliases

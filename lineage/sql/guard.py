"""SQL from a catalog or a repository is untrusted. Only one SELECT that calls nothing unknown may be run."""

import sqlglot
from sqlglot import exp

LONGEST_SQL = 200_000
WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor, exp.Set, exp.Pragma)
# What a FROM may hold besides a table: these make rows from their arguments, and read nothing.
ROW_MAKERS = (exp.GenerateSeries, exp.Unnest, exp.Explode, exp.GenerateDateArray, exp.Values)
# There `(x).f` means `f(x)` if x has no field f.
CALL_BY_DOT = ("postgres", "redshift")
# sqlglot knows these, but they read files, call other services or tell of the session.
OUTSIDE_PREFIXES = ("Read", "AI", "ML", "Predict", "Vector", "GenerateEmbedding", "GenerateText", "ToFile", "Session")
# sqlglot has no class for these, and each computes a value from its arguments alone.
PURE_FUNCTIONS = frozenset(
    """
    age array_to_string bool_and bool_or btrim cardinality char_length clock_date date_part datepart date_sub datesub
    dayname dayofmonth epoch epoch_ms epoch_us even every fmod gcd hash hashtext ifnull initcap isfinite isodow
    json_build_object json_extract_string jsonb_array_length jsonb_build_object jsonb_extract_path_text jsonb_typeof
    julianday justify_days justify_interval list_aggregate list_extract list_value make_date make_interval make_time
    make_timestamp make_timestamptz mean monthname nullifzero num_nonnulls num_nulls octet_length prefix printf product
    quote_literal regexp_match regexp_matches regexp_split_to_array round_even split_part strftime strip_accents strpos
    suffix time_bucket timezone to_days to_hours to_minutes to_months to_seconds to_weeks to_years total translate trunc
    try_strptime try_to_date try_to_decimal try_to_number try_to_timestamp unixepoch weekday width_bucket yearweek
    zeroifnull datetime date time hour minute second isoyear to_timestamp_ntz to_timestamp_tz to_varchar
    """.split()  # noqa: SIM905
)


class UnsafeSql(Exception):
    """Its text completes "it was not run, because"."""


def safe_select(sql: str, dialect: str) -> exp.Query:
    """Of `CREATE ... AS SELECT` and `INSERT ... SELECT`, only the SELECT. The caller must still check its tables."""
    query = _single_select(sql, dialect)
    for node in query.walk():
        if isinstance(node, WRITES):
            raise UnsafeSql("its SQL is not a single SELECT")
        if isinstance(node, exp.Table) and not isinstance(node.this, (exp.Identifier, *ROW_MAKERS)):
            raise UnsafeSql("its SQL reads from something that is not a table")
        if isinstance(node, exp.TableFromRows) and not isinstance(node.this, ROW_MAKERS):
            raise UnsafeSql("its SQL reads from something that is not a table")
        if isinstance(node, exp.Dot) and dialect in CALL_BY_DOT and not isinstance(node.expression, exp.Func):
            raise UnsafeSql("its SQL takes a field of a value, which there may be the call of a function")
        if name := _unknown_call(node):
            # A function may act even in a read-only session, as pg_terminate_backend does.
            raise UnsafeSql(f"its SQL calls {name[:60]}, which is not known to only compute a value")
    return query


def _single_select(sql: str, dialect: str) -> exp.Query:
    if len(sql) > LONGEST_SQL:
        raise UnsafeSql(f"its SQL is longer than {LONGEST_SQL:,} characters")
    try:
        parsed = sqlglot.parse(sql, dialect=dialect)
    # On wrong arguments, sqlglot lets errors of any type through.
    except Exception:
        raise UnsafeSql("its SQL cannot be parsed") from None
    statements = [statement for statement in parsed if statement and not isinstance(statement, exp.Semicolon)]
    query = statements[0] if len(statements) == 1 else None
    # A list of columns would name the output differently from the SELECT.
    if isinstance(query, exp.Create | exp.Insert) and isinstance(query.this, exp.Table) and not query.ctes:
        query = query.expression
    if not isinstance(query, exp.Query):
        raise UnsafeSql("its SQL is not a single SELECT")
    return query


def _unknown_call(node: exp.Expr) -> str:
    if isinstance(node, exp.Operator):
        return "an operator of a schema"
    if not isinstance(node, exp.Func):
        return ""
    is_anonymous = isinstance(node, exp.Anonymous | exp.AnonymousAggFunc)
    name = (node.name if is_anonymous else node.sql_name()).lower()
    if isinstance(node.parent, exp.Dot) and node.arg_key == "expression":
        return f"{node.parent.this.name}.{name}"
    if is_anonymous:
        return "" if name in PURE_FUNCTIONS else name
    return name if type(node).__name__.startswith(OUTSIDE_PREFIXES) else ""

"""What differs between warehouses' SQL. Time functions are spelled out: sqlglot's depend on the session's time zone."""

from dataclasses import dataclass, replace

from sqlglot import exp

from lineage.sql.quoting import identifier

YEAR_MONTH = "[1-9][0-9]{3}-(0[1-9]|1[0-2])"
# Where a cast cannot fail softly, the pattern itself must know the calendar.
CALENDAR_DATE = (
    "([1-9][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    "|([12][0-9](0[48]|[2468][048]|[13579][26])|2000)-02-29)"
)
STANDARD_COLUMNS = (
    "SELECT table_catalog, table_schema, table_name, column_name, data_type, ordinal_position FROM {view} WHERE {named}"
)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Templates take one expression. A "UTC time" is the dialect's zone-less timestamp, holding UTC."""

    name: str
    # Lists the database, schema, table, column, type and position of the tables that fit `{named}`.
    columns: str = STANDARD_COLUMNS
    columns_view: str = "INFORMATION_SCHEMA.COLUMNS"
    table_name: str = "table_name"
    # What the type that is called plain TIMESTAMP holds.
    timestamp_has_zone: bool = False
    # Shows that the warehouse can be read.
    greeting: str = "SELECT 1"
    # Keeps a subquery's expressions from being computed again for each use.
    fence: str = ""
    has_rollup: bool = True
    mean: str = "AVG({0})"
    as_text: str = "CAST({0} AS VARCHAR)"
    date_literal: str = "CAST('{0}' AS DATE)"
    utc_literal: str = "CAST('{0}' AS TIMESTAMP)"
    zoned_literal: str = "CAST('{0}+00:00' AS TIMESTAMPTZ)"
    # These give a UTC time.
    from_date: str = "CAST({0} AS TIMESTAMP)"
    from_zoned: str = ""
    from_millis: str = ""
    from_plain_text: str = ""
    # Gives a time with a zone.
    from_zoned_text: str = ""
    # These take a UTC time.
    day: str = "CAST({0} AS DATE)"
    # Takes a date, and gives the first of its month.
    month: str = "CAST(DATE_TRUNC('month', {0}) AS DATE)"
    millis: str = ""
    shown: str = "{0}"
    # Whether the text `{0}` is all of the regular expression `{1}`.
    matches: str = ""
    date_pattern: str = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
    as_float: str = "CAST({0} AS DOUBLE PRECISION)"
    # What to group or count a key by.
    spillable: str = "{0}"
    remainder: str = "({0}) % {1}"
    # These take a UTC time. The second adds `{1}` seconds to it, or to a time with a zone.
    hour: str = "EXTRACT(HOUR FROM {0})"
    plus_seconds: str = "({0} + INTERVAL '{1} seconds')"
    # Lists the schema, name and estimated rows of the tables that fit `{named}`, without reading them.
    sizes: str = ""

    def quote(self, *parts: str) -> str:
        return ".".join(exp.to_identifier(part, quoted=True).sql(self.name) for part in parts)

    def name_of(self, name: str) -> str:
        """One of our own lower-case names, quoted only if it must be."""
        return identifier(name).sql(self.name)

    def text(self, value: str) -> str:
        return exp.Literal.string(value).sql(self.name)

    def sql(self, expression: exp.Expr) -> str:
        return expression.sql(self.name, comments=False)


DUCKDB = Dialect(
    name="duckdb",
    columns="SELECT database_name, schema_name, table_name, column_name, data_type, column_index FROM {view} "
    "WHERE database_name = current_database() AND {named}",
    columns_view="duckdb_columns()",
    sizes="SELECT schema_name, table_name, estimated_size FROM duckdb_tables() WHERE {named}",
    as_float="CAST({0} AS DOUBLE)",
    # Millions of narrow keys outgrow its memory limit before it starts to spill. Wider ones do not.
    spillable="CAST({0} AS VARCHAR)",
    # With a ROLLUP it would hold every key twice.
    has_rollup=False,
    # Ten times faster than AT TIME ZONE.
    from_zoned="make_timestamp(epoch_us({0}))",
    from_millis="epoch_ms(CAST({0} AS BIGINT))",
    from_plain_text="TRY_CAST({0} AS TIMESTAMP)",
    from_zoned_text="TRY_CAST(replace(replace({0}, ' +', '+'), ' -', '-') AS TIMESTAMPTZ)",
    millis="floor(epoch_us({0}) / 1000)",
    matches="regexp_full_match({0}, '{1}')",
)
# Its UTC time is a Julian day number.
SQLITE = Dialect(
    name="sqlite",
    columns="SELECT '', 'main', t.name, c.name, c.type, c.cid FROM {view} AS t, pragma_table_xinfo(t.name) AS c "
    "WHERE t.type IN ('table', 'view') AND c.hidden <> 1 AND {named}",
    columns_view="sqlite_master",
    table_name="t.name",
    # Nothing less would open the file.
    greeting="SELECT COUNT(*) FROM sqlite_master",
    fence=" LIMIT -1 OFFSET 0",
    has_rollup=False,
    from_date="julianday({0})",
    hour="CAST(strftime('%H', {0}) AS INTEGER)",
    plus_seconds="({0} + {1} / 86400.0)",
    as_text="CAST({0} AS TEXT)",
    date_literal="'{0}'",
    utc_literal="julianday('{0}')",
    from_millis="julianday({0} / 1000.0, 'unixepoch')",
    day="date({0})",
    month="date({0}, 'start of month')",
    millis="round(({0} - 2440587.5) * 86400000)",
    shown="strftime('%Y-%m-%d %H:%M:%f', {0})",
)
POSTGRES = Dialect(
    name="postgres",
    # The standard view leaves out materialised views.
    columns="SELECT current_database(), n.nspname, c.relname, a.attname, "
    "format_type(COALESCE(NULLIF(t.typbasetype, 0), t.oid), NULL), a.attnum FROM {view} AS a "
    "JOIN pg_catalog.pg_class AS c ON c.oid = a.attrelid JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace "
    "JOIN pg_catalog.pg_type AS t ON t.oid = a.atttypid WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND a.attnum > 0 "
    "AND NOT a.attisdropped AND has_column_privilege(c.oid, a.attnum, 'SELECT') AND {named}",
    columns_view="pg_catalog.pg_attribute",
    table_name="c.relname",
    # A partitioned table's rows are in its partitions.
    sizes="SELECT n.nspname, c.relname, GREATEST(c.reltuples, (SELECT SUM(p.reltuples) "
    "FROM pg_catalog.pg_inherits AS i "
    "JOIN pg_catalog.pg_class AS p ON p.oid = i.inhrelid WHERE i.inhparent = c.oid)) FROM pg_catalog.pg_class AS c "
    "JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p', 'm') AND {named}",
    fence=" OFFSET 0",
    from_zoned="({0} AT TIME ZONE 'UTC')",
    from_millis="(CAST('1970-01-01' AS TIMESTAMP) + {0} * INTERVAL '1 millisecond')",
    from_plain_text="CAST({0} AS TIMESTAMP)",
    from_zoned_text="CAST({0} AS TIMESTAMPTZ)",
    millis="FLOOR(EXTRACT(EPOCH FROM {0}) * 1000)",
    matches="{0} ~ '^{1}$'",
    date_pattern=CALENDAR_DATE,
)
REDSHIFT = replace(
    POSTGRES,
    name="redshift",
    columns=STANDARD_COLUMNS,
    # It has late-binding views and external tables too.
    columns_view="svv_columns",
    table_name="table_name",
    fence="",
    sizes="",
    # The average of integers would be an integer.
    mean="AVG(CAST({0} AS DOUBLE PRECISION))",
    from_millis="(CAST('1970-01-01' AS TIMESTAMP) + {0} / 1000.0 * INTERVAL '1 second')",
    millis="DATEDIFF(millisecond, CAST('1970-01-01' AS TIMESTAMP), {0})",
)
SNOWFLAKE = Dialect(
    name="snowflake",
    mean="AVG(CAST({0} AS DOUBLE))",
    utc_literal="CAST('{0}' AS TIMESTAMP_NTZ)",
    from_date="CAST({0} AS TIMESTAMP_NTZ)",
    from_zoned="CAST(CONVERT_TIMEZONE('UTC', {0}) AS TIMESTAMP_NTZ)",
    from_millis="DATEADD(MILLISECOND, CAST({0} AS BIGINT), CAST('1970-01-01' AS TIMESTAMP_NTZ))",
    from_plain_text="TRY_CAST({0} AS TIMESTAMP_NTZ)",
    from_zoned_text="TRY_CAST(REPLACE(REPLACE(REPLACE(REPLACE({0}, 'UTC', '+00:00'), 'Z', '+00:00'), ' +', '+'), "
    "' -', '-') AS TIMESTAMPTZ)",
    millis="DATE_PART(EPOCH_MILLISECOND, {0})",
    matches="REGEXP_LIKE({0}, '{1}')",
)
# BigQuery reads a time only if it has seconds, and at most six digits after them.
WITH_SECONDS = r"REGEXP_REPLACE({0}, r'([T ]\d\d:\d\d)($|[^:])', r'\1:00\2')"
IN_MICROSECONDS = rf"REGEXP_REPLACE({WITH_SECONDS}, r'(\.\d\d\d\d\d\d)\d+', r'\1')"
BIGQUERY = Dialect(
    name="bigquery",
    timestamp_has_zone=True,
    as_float="CAST({0} AS FLOAT64)",
    month="DATE_TRUNC({0}, MONTH)",
    remainder="MOD({0}, {1})",
    plus_seconds="({0} + INTERVAL {1} SECOND)",
    as_text="CAST({0} AS STRING)",
    utc_literal="CAST('{0}' AS DATETIME)",
    zoned_literal="CAST('{0}+00:00' AS TIMESTAMP)",
    from_date="CAST({0} AS DATETIME)",
    from_zoned="DATETIME({0}, 'UTC')",
    from_millis="DATETIME(TIMESTAMP_MILLIS(CAST({0} AS INT64)), 'UTC')",
    from_plain_text=f"SAFE_CAST({IN_MICROSECONDS} AS DATETIME)",
    from_zoned_text=rf"SAFE_CAST(REGEXP_REPLACE(REPLACE({IN_MICROSECONDS}, 'UTC', 'Z'), r' ([-+Z])', r'\1') "
    "AS TIMESTAMP)",
    millis="UNIX_MILLIS(TIMESTAMP({0}, 'UTC'))",
    matches="REGEXP_CONTAINS({0}, '^{1}$')",
)
DIALECTS = {dialect.name: dialect for dialect in (DUCKDB, SQLITE, POSTGRES, REDSHIFT, SNOWFLAKE, BIGQUERY)}

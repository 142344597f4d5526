"""The engine in the hosted warehouses' dialects. No such service runs here: DuckDB runs sqlglot's translation."""

from datetime import date, datetime
from decimal import Decimal

import pytest
import sqlglot
from msgspec.structs import replace

from lineage.core.graph import Graph
from lineage.core.inquiry import Answer
from lineage.diagnosis.engine import diagnose
from lineage.investigation.engine import investigate
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.subject import Subject
from tests.lineage.investigation.faults import spoil
from tests.lineage.investigation.proofs import check_cause

pytestmark = pytest.mark.slow

# From a name as DuckDB quotes it.
QUOTING = {
    "snowflake": str.upper,
    "bigquery": lambda quoted: quoted.replace('"', "`"),
    "redshift": str,
}
# Between them they ask about keys, categories, hours, joins, earlier SQL and an incremental model's full form.
NAMES = (
    "duplicates",
    "new value",
    "time zone shift",
    "reformatted keys",
    "edit",
    "hole in an incremental",
    "a few orders lost under their lines",
    "lost band",
    "test rows of one product",
    "respelt value of a dimension",
)
POLICY = DiagnosisPolicy()


def translate(sql, source, target):
    return sqlglot.transpile(sql, read=source, write=target, unsupported_level=sqlglot.ErrorLevel.RAISE)[0]


def moved_to(dialect, inquiry):
    """The same tables and models, as that warehouse would describe them."""
    quote = QUOTING[dialect]
    tables = []
    for table in inquiry.tables:
        columns = tuple(replace(column, quoted=quote(column.quoted)) for column in table.columns)
        tables.append(replace(table, quoted=quote(table.quoted), columns=columns))
    # The shop's SQL is the same in every dialect.
    return replace(inquiry, dialect=dialect, tables=tuple(tables), answers=())


def cell(value):
    if isinstance(value, int | float | Decimal):
        return float(value)
    if isinstance(value, date | datetime):
        return value.isoformat()[:10]
    return value


def diagnose_in(dialect, snapshot, connection):
    answers = []

    def ask(key, sql):
        rows = connection.execute(translate(sql, dialect, "duckdb")).fetchall()
        cells = sorted((tuple(map(cell, row)) for row in rows), key=repr)
        answers.append(Answer(key, sql, tuple(cells)))
        return answers[-1]

    graph = Graph(snapshot)
    inquiry = moved_to(dialect, snapshot.inquiry)
    builds = {urn: Subject(asset, graph, POLICY).builds for urn, asset in graph.assets.items()}
    investigate(graph, POLICY, inquiry, builds, ask)
    return diagnose(replace(snapshot, inquiry=replace(inquiry, answers=tuple(answers))), POLICY, "revenue")


@pytest.mark.parametrize("name", NAMES)
def test_the_same_cause_is_found_in_every_dialect(shop, name):
    spoil(shop, name)
    snapshot, on_duckdb = shop.investigate()
    with shop.store.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for dialect in QUOTING:
            cause = check_cause(shop, diagnose_in(dialect, snapshot, connection), name)
            assert cause.effect.without == pytest.approx(on_duckdb.causes[0].effect.without), dialect
            for sql in (
                cause.finding.rows_sql,
                cause.effect.reproduce,
                *(tally.sql for tally in cause.finding.tallies),
            ):
                assert connection.execute(translate(sql, dialect, "duckdb")).fetchall(), dialect


def test_a_sound_pipeline_is_healthy_in_every_dialect(shop):
    shop.deploy()
    snapshot, _ = shop.investigate()
    with shop.store.connect() as connection:
        verdicts = {dialect: diagnose_in(dialect, snapshot, connection).verdict for dialect in QUOTING}
    assert verdicts == dict.fromkeys(QUOTING, "healthy")

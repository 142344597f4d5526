import pytest

from lineage.core.observations import Change, Run
from lineage.core.types import narrows
from tests.lineage.worlds import World, blamed, day, urn, why_rejected

BEFORE = {"id": "BIGINT", "x": "VARCHAR(100)"}


@pytest.mark.parametrize(
    ("before", "after", "platform", "expected"),
    [
        ("int4", "int8", "postgres", False),
        ("int8", "int4", "postgres", True),
        ("BIGINT", "INT", "snowflake", False),
        ("INT64", "STRING", "bigquery", True),
        ("VARCHAR(100)", "VARCHAR(20)", "snowflake", True),
        ("VARCHAR(16777216)", "TEXT", "snowflake", False),
        ("TEXT", "VARCHAR(length=50)", "postgres", True),
        ("NUMBER(10,2)", "NUMBER(18,2)", "snowflake", False),
        ("NUMBER(10,2)", "NUMBER(10,0)", "snowflake", True),
        ("INTEGER", "DOUBLE", "duckdb", False),
        ("DOUBLE", "INTEGER", "duckdb", True),
        ("TIMESTAMP", "DATE", "dbt", True),
        ("DATE", "TIMESTAMP_NTZ", "snowflake", False),
        ("", "INT", "dbt", False),
        ("not a (type", "INT", "looker", False),
    ],
)
def test_types_are_compared_in_their_own_dialect(before, after, platform, expected):
    assert narrows(before, after, platform) is expected


@pytest.mark.parametrize(
    ("after", "says"),
    [
        ({"id": "BIGINT"}, "dropped"),
        ({"id": "BIGINT", "y": "VARCHAR(100)"}, "renamed to y"),
        ({**BEFORE, "x": "VARCHAR(5)"}, "narrowed"),
    ],
)
def test_a_breaking_change_explains_a_failed_run_of_its_reader(after, says):
    world = (
        World("a > b").migrated("a", (-30, BEFORE), (0, after)).ran("b", {day(-1, 5): "success", day(0, 5): "failure"})
    )
    (cause,) = world.diagnose("b").causes
    assert (cause.asset, cause.kind, cause.column) == (urn("a"), "schema_change", "x")
    assert says in cause.evidence[0].summary


def test_an_unchanged_or_widened_schema_is_neither_an_anomaly_nor_an_observation():
    diagnosis = World("a").migrated("a", (-30, BEFORE), (0, {**BEFORE, "x": "TEXT", "new": "INT"})).diagnose("a")
    assert (diagnosis.verdict, diagnosis.rejected) == ("inconclusive", ())


def test_a_dropped_column_that_nothing_reads_is_rejected():
    world = World("a > b").maps("a", "b", id="id").migrated("a", (-30, BEFORE), (0, {"id": "BIGINT"}))
    diagnosis = world.ran("b", {day(0, 7): "failure"}).diagnose("b")
    assert (blamed(diagnosis), "No column lineage" in why_rejected(diagnosis, "a")) == ({"b": "job_failed"}, True)


def test_a_column_whose_lineage_went_with_it_is_still_traced():
    world = World("a > b").maps("a", "b", id="id").migrated("a", (-30, BEFORE), (0, {"id": "BIGINT"}))
    assert blamed(world.nulls("b", bad=[0]).diagnose("b")) == {"a": "schema_change"}


@pytest.mark.parametrize(
    "later", [[(-20, {"id": "BIGINT"})], [(-3, {"id": "BIGINT"}), (-1, BEFORE)]], ids=["old", "restored"]
)
def test_a_change_stops_being_an_anomaly(later):
    assert World("a").daily("a").migrated("a", (-30, BEFORE), *later).diagnose("a").verdict == "healthy"


def test_the_author_is_the_last_committer_else_the_actor_and_never_an_ingestion_account():
    def change(actor, *commits):
        world = World("a").migrated("a", (-30, BEFORE), (0, {"id": "BIGINT"}), actor=f"urn:li:corpuser:{actor}")
        world.extras["changes"] = tuple(Change(urn("a"), "commit", at, at, "Committer", "A commit") for at in commits)
        return world.diagnose("a").causes[0].change

    assert (change("__datahub_system").summary, change("__datahub_system").author) == ("The column x was dropped", None)
    assert change("dba").author == change("dba", day(-100)).author == "urn:li:corpuser:dba"
    assert change("dba", day(-1)).author == "Committer"


def test_a_change_long_before_the_onset_does_not_coincide():
    world = World("a").nulls("a", bad=[0]).updated("a", [day(-9)], "ALTER")
    assert world.diagnose("a").causes[0].change is None
    assert world.updated("a", [day(0, 3)], "ALTER").diagnose("a").causes[0].change.type == "operation"


def test_an_unchanged_schema_stops_the_walk_only_at_an_asset_that_is_observed():
    world = World("a > b > c").describe("b", columns=list(BEFORE))
    for name in "ac":
        world.migrated(name, (-30, BEFORE), (0, {"id": "BIGINT"}))
    assert blamed(world.diagnose("c")) == {"a": "schema_change"}
    assert blamed(world.daily("b").diagnose("c")) == {"c": "schema_change"}


RENAMED = {"id": "BIGINT", "y": BEFORE["x"]}
ERRORS = [
    'column "x" does not exist',
    "column o.x does not exist LINE 4",
    'Binder Error: Referenced column "x" not found in FROM clause!',
    "SQL compilation error: invalid identifier 'O.X'",
    "Unrecognized name: x at [3:5]",
    "no such column: x",
]


def failing_view(error):
    """Its lineage has lost the column, and its file has not changed for months."""
    world = World("a > b").maps("a", "b", id="id").describe("b", is_view=True, dbt_id="model.shop.b")
    world.describe("a", dbt_id="source.shop.raw.a").ran("b", {day(-1, 7): "success"})
    world.seen["b"]["runs"].append(Run("urn:li:dataProcessInstance:b", day(0, 7), day(0, 7), "failure", error))
    world.extras["changes"] = (
        Change(urn("a"), "commit", day(0, 1), day(0, 1), "Describer", "A commit of sources.yml"),
        Change(urn("b"), "commit", day(-200), day(-200), "Committer", "A commit"),
    )
    return world


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("ingested", [True, False])
def test_a_renamed_source_column_is_the_cause_of_the_view_that_fails_on_it(error, ingested):
    world = failing_view(error).migrated("a", (-30, BEFORE), *([(0, RENAMED)] if ingested else []))
    world.ingested_at = day(0, 6 if ingested else 1)
    (cause,) = world.diagnose("b").causes
    assert (cause.asset, cause.kind, cause.column) == (urn("a"), "schema_change", "x")
    assert cause.confidence == ("certain" if ingested else "probable")
    assert cause.change is None or cause.change.author is None


@pytest.mark.parametrize("column", ["x", "typo"])
def test_a_source_that_has_not_lost_the_column_is_not_blamed(column):
    world = failing_view(f'column "{column}" does not exist').migrated("a", (-30, BEFORE))
    diagnosis = world.diagnose("b")
    assert (blamed(diagnosis), diagnosis.causes[0].change) == ({"b": "job_failed"}, None)


@pytest.mark.parametrize("undone", [-5, -1, 0])
def test_a_rename_that_was_undone_explains_no_later_failure(undone):
    world = World("a > b").daily("a").migrated("a", (-30, BEFORE), (-6, RENAMED), (undone, BEFORE))
    assert world.diagnose("a").verdict == "healthy"
    assert blamed(world.ran("b", {day(0, 7): "success", day(0, 9): "failure"}).diagnose("b")) == {"b": "job_failed"}


def test_undoing_a_rename_is_the_cause_for_a_reader_that_had_followed_it():
    world = failing_view('column "y" does not exist').migrated("a", (-30, BEFORE), (-6, RENAMED), (0, BEFORE))
    assert [(cause.asset, cause.column) for cause in world.diagnose("b").causes] == [(urn("a"), "y")]

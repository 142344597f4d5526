import pytest
from msgspec.structs import replace

from lineage.core.observations import Column, ColumnProfile, Held, History, Profile, SchemaVersion
from lineage.core.snapshot import Asset, ColumnEdge, Edge, make_snapshot
from lineage.core.times import DAY
from lineage.core.types import narrows
from lineage.gate.engine import judge
from lineage.gate.policy import Terms

MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,m,PROD)"
FEATURE = "urn:li:mlFeature:(t,x)"
RAW, OTHER, MART = (f"urn:li:dataset:(urn:li:dataPlatform:postgres,{name},PROD)" for name in ("raw", "other", "mart"))
NODE = RAW.replace("postgres", "dbt")
A, B, X = (Column(name, "int4") for name in "abx")
# For the tests that are not about profiles, and give none.
QUIET = {"unprofiled": "ignore"}
CHAIN = ((RAW, MART), (OTHER, MART), (MART, FEATURE), (FEATURE, MODEL))


def world(*, raw=(A, B), other=(X,), fed=((RAW, "a"),), edges=CHAIN, profiles=(), node=None, day=20, **about):
    """raw.a → mart.x → the feature x → the model. `about` is said of raw."""
    schemas = {RAW: raw, OTHER: other, MART: (X,), **({NODE: node} if node else {})}
    listed = tuple({column.name: column for column in (*(node or ()), *raw)}.values())
    return make_snapshot(
        root=MODEL,
        at=day * DAY,
        assets=[
            Asset(MODEL),
            Asset(FEATURE),
            Asset(RAW, (NODE,) if node else (), columns=listed, **about),
            *(Asset(urn, columns=schemas[urn]) for urn in (OTHER, MART)),
        ],
        edges=[Edge(*edge) for edge in edges],
        column_edges=[ColumnEdge(table, MART, ((column, "x"),)) for table, column in fed],
        histories=[
            History(urn, schemas=(SchemaVersion(0, 0, 0, "", columns),), profiles=tuple(profiles) * (urn == RAW))
            for urn, columns in schemas.items()
        ],
    )


def kinds(before, now, **terms):
    return [(finding.action, finding.kind) for finding in judge(before, now, Terms(actions=QUIET, **terms)).findings]


DROPPED = ("block", "column_dropped")
VANISHED = ("block", "asset_vanished")
MOVED = ("warn", "lineage_changed")


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"raw": (B,)}, [DROPPED]),
        # The parser lost the edge with the column, and another table has a namesake.
        ({"raw": (B,), "fed": ()}, [DROPPED]),
        ({"raw": (B,), "fed": (), "edges": CHAIN[1:]}, [DROPPED, MOVED]),
        ({"raw": (B,), "fed": ((RAW, "b"),)}, [MOVED]),
        ({"raw": (A,)}, []),
        ({"raw": (A, B, X)}, []),
        ({"raw": (Column("a", "int8"), B)}, []),
        ({"raw": (Column("a", "int2"), B)}, [("block", "type_changed")]),
        ({"raw": (Column("a", "our own type"), B)}, [("warn", "type_changed")]),
        ({"raw": (replace(A, nullable=True), replace(B, nullable=True))}, [("warn", "nullability_relaxed")]),
        ({"raw": (replace(A, sensitive=True), replace(B, sensitive=True))}, [("warn", "sensitive_column")]),
        ({"sensitive": True}, [("warn", "sensitive_column")]),
        ({"deprecated": True}, [("block", "asset_deprecated")]),
        ({"presence": "deleted"}, [VANISHED]),
        ({"presence": "missing", "fed": (), "edges": CHAIN[1:]}, [VANISHED]),
        ({"presence": "missing", "fed": ((OTHER, "x"),), "edges": CHAIN[1:]}, [MOVED]),
        ({"edges": (*CHAIN, (MART, RAW))}, [MOVED]),
    ],
)
def test_each_change_has_its_finding(now, expected):
    assert kinds(world(), world(**now)) == expected


def test_what_the_baseline_accepted_is_silent():
    odd = world(raw=(replace(A, sensitive=True, nullable=True), B), deprecated=True)
    assert kinds(odd, odd) == []
    assert kinds(world(owners=("urn:li:corpGroup:x",)), world()) == [("warn", "owner_lost")]


def test_a_column_that_was_already_gone_in_the_baseline_is_a_gap():
    gaps = judge(world(raw=(B,)), world(raw=(B,)), Terms()).coverage.gaps
    assert [(gap.asset, gap.reason[-17:]) for gap in gaps] == [(RAW, "does not have: a.")]
    assert not judge(world(), world(raw=(B,)), Terms()).coverage.gaps


def test_dbt_neither_hides_a_drop_nor_invents_one():
    documented = (Column("a"), Column("b"))
    assert kinds(world(node=documented), world(raw=(B,), node=documented)) == [DROPPED]
    assert kinds(world(node=(A, B)), world(node=documented[1:])) == []


def test_without_column_lineage_any_column_may_reach_the_model():
    [finding] = judge(world(fed=()), world(fed=(), raw=(A,)), Terms(actions=QUIET)).findings
    assert finding.action == "block"
    assert finding.doubt == "Nothing says which columns of raw mart reads."


def test_the_policy_can_say_which_columns_training_reads():
    direct = {"edges": ((RAW, MODEL),), "fed": ()}
    assert kinds(world(**direct), world(raw=(A,), **direct)) == [DROPPED]
    assert kinds(world(**direct), world(raw=(A,), **direct), reads={"raw": ("A",)}) == []
    assert kinds(world(**direct), world(raw=(B,), **direct), reads={"raw": ("A",)}) == [DROPPED]


def test_a_column_brings_the_fields_within_it_and_no_others():
    fields = tuple(Column(name, "int4") for name in ("a", "a.b", "a.b.c", "ab.c"))
    assert kinds(world(raw=fields), world(raw=fields[:3])) == []
    assert kinds(world(raw=fields), world(raw=fields[:2])) == [DROPPED]


def test_a_run_s_logged_input_reads_only_its_namesakes():
    logged = RAW.replace("postgres", "mlflow")
    run = "urn:li:dataProcessInstance:1"

    def trained(raw, loaded):
        schemas = {RAW: raw, logged: loaded}
        return make_snapshot(
            root=MODEL,
            at=DAY,
            assets=[Asset(MODEL), Asset(run), *(Asset(urn, columns=columns) for urn, columns in schemas.items())],
            edges=[Edge(RAW, logged), Edge(logged, run), Edge(run, MODEL)],
            histories=[
                History(urn, schemas=(SchemaVersion(0, 0, 0, "", columns),)) for urn, columns in schemas.items()
            ],
        )

    assert kinds(trained((A, B), (A,)), trained((A,), (A,))) == []
    assert kinds(trained((A, B), (A,)), trained((B,), (A,))) == [DROPPED]
    assert kinds(trained((A, B), (A, X)), trained((A,), (A, X))) == [DROPPED]


@pytest.mark.parametrize(("columns", "blocks"), [((), True), (("a",), True), (("b",), False)])
def test_a_hold_blocks_unless_its_columns_stay_out_of_the_model(columns, blocks):
    assert kinds(world(), replace(world(), holds=(Held(RAW, 1, 0, columns),))) == [("block", "hold")] * blocks


def profile(day, rows=1000, **figures):
    usual = {"null_share": 0.05, "distinct": 80, "mean": 50.0, "stdev": 10.0, "min": 1.0, "max": 101.0}
    return Profile(day * DAY, rows, (ColumnProfile("a", **usual | figures),))


def ids(day, rows):
    return profile(day, rows, distinct=rows, mean=rows / 2, stdev=rows / 3.5, max=float(rows))


@pytest.mark.parametrize(
    ("past", "latest", "expected"),
    [
        ([profile(19)], profile(21, 1499, null_share=0.149, distinct=119, mean=79.9, max=110.0), []),
        ([profile(19)], profile(21, null_share=0.15), ["null_rate"]),
        ([profile(19)], profile(21, mean=20.0), ["mean_shift"]),
        ([profile(19)], profile(21, distinct=40), ["distinct_count"]),
        ([profile(19)], profile(21, 500, distinct=40), ["row_count"]),
        ([profile(19)], profile(21, min=-1.0), ["range_broken"]),
        ([profile(19)], profile(21, max=112.0), ["range_broken"]),
        ([ids(19, 1000)], replace(ids(21, 9000), rows=1000), []),
        ([ids(day, 100 * day) for day in range(10, 20)], ids(90, 9000), []),
        ([ids(day, 100 * day) for day in range(10, 20)], ids(21, 9000), ["row_count"]),
    ],
)
def test_drift_is_a_figure_past_its_threshold_and_never_steady_growth(past, latest, expected):
    result = judge(world(profiles=past), world(profiles=[*past, latest], day=latest.at // DAY), Terms())
    assert [finding.kind for finding in result.findings] == expected
    assert result.coverage.profiled == 1


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ([], []),
        ([], [profile(21)]),
        ([profile(19)], []),
        ([Profile(19 * DAY, 1000)], [Profile(21 * DAY, 1000)]),
        ([Profile(19 * DAY, 1000, (ColumnProfile("b", 0.0),))], [Profile(21 * DAY, 1000, (ColumnProfile("b", 0.0),))]),
    ],
    ids=["never", "only now", "only then", "only rows", "only an unread column"],
)
def test_with_no_column_compared_the_verdict_is_not_clear(then, now):
    before = world(profiles=then)
    after = world(profiles=now, day=21)
    result = judge(before, after, Terms())
    assert result.verdict == "warn"
    assert [finding.kind for finding in result.findings] == ["unprofiled"]
    assert judge(before, after, Terms(actions={"unprofiled": "block"})).verdict == "block"


def test_a_column_that_the_latest_profile_lacks_is_uninspected():
    latest = Profile(21 * DAY, 1000, (ColumnProfile("b", 0.0),))
    coverage = judge(world(profiles=[profile(19)]), world(profiles=[profile(19), latest]), Terms()).coverage
    assert coverage.columns == 3
    assert coverage.profiled == 0
    assert coverage.uninspected == {MART: ("x",), OTHER: ("x",), RAW: ("a",)}


@pytest.mark.parametrize(
    ("platform", "safe", "unsafe"),
    [
        ("postgres", ("serial", "bigint"), ("bigint", "real")),
        ("postgres", ("json", "jsonb"), ("integer[]", "text[]")),
        ("bigquery", ("NUMERIC", "BIGNUMERIC"), ("BIGNUMERIC", "NUMERIC")),
        ("snowflake", ("NUMBER(38,0)", "INT"), ("NUMBER(38,2)", "INT")),
        ("clickhouse", ("Int8", "Int32"), ("Int32", "Int8")),
        ("clickhouse", ("String", "LowCardinality(String)"), ("UInt32", "Int32")),
        ("mysql", ("INT UNSIGNED", "BIGINT"), ("INT", "BIGINT UNSIGNED")),
        ("mysql", ("BLOB", "LONGBLOB"), ("VARBINARY(10)", "VARBINARY(5)")),
        ("mysql", ("ENUM('a')", "VARCHAR(20)"), ("VARCHAR(20)", "ENUM('a')")),
        ("oracle", ("NUMBER(12,0)", "INTEGER"), ("INTEGER", "NUMBER(12,0)")),
        ("mssql", ("SMALLDATETIME", "DATETIME"), ("DATETIME", "DATE")),
        ("postgres", ("REAL", "DOUBLE_PRECISION"), ("DOUBLE_PRECISION", "REAL")),
    ],
)
def test_types_are_compared_in_their_own_dialect(platform, safe, unsafe):
    assert not narrows(*safe, platform)
    assert narrows(*unsafe, platform)


def test_a_deleted_table_has_vanished_although_its_dbt_node_lives_on():
    before = world(edges=((RAW, MODEL), (OTHER, MODEL)), fed=(), node=(A, B))
    now = world(edges=((OTHER, MODEL),), fed=(), node=(A, B))
    orphaned = tuple(replace(asset, urn=NODE, aliases=(RAW,)) if asset.urn == RAW else asset for asset in now.assets)
    [finding] = judge(before, replace(now, assets=orphaned), Terms(actions=QUIET)).findings
    assert finding.action == "block"
    assert finding.kind == "asset_vanished"
    assert finding.asset == RAW


@pytest.mark.parametrize(("inputs", "expected"), [((), [VANISHED]), ((OTHER,), [MOVED])])
def test_a_new_version_s_run_hides_a_deleted_table_only_by_reading_another(inputs, expected):
    def trained(run, tables, **about):
        run = f"urn:li:dataProcessInstance:{run}"
        snapshot = world(edges=(*((table, run) for table in tables), (run, MODEL)), fed=(), **about)
        return replace(snapshot, assets=(*snapshot.assets, Asset(run)))

    assert kinds(trained("first", [RAW]), trained("second", inputs, presence="missing")) == expected

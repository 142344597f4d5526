"""What must hold on any graph."""

import copy

import msgspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lineage.core.kinds import Kind
from lineage.diagnosis.engine import diagnose
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.worlds import MONTH, World, day, urn

pytestmark = pytest.mark.slow

NAMES = [f"t{number}" for number in range(7)]
ROOT = NAMES[0]
SCHEMA = {"x": "BIGINT", "y": "BIGINT"}


def observe(world, name, kind, since):
    """Gives the asset a signal of that kind: bad from that day on, or good if there is none."""
    bad = range(since, 1) if since is not None else range(0)
    outcomes = {day(number, 5): "failure" if number in bad else "success" for number in range(-6, 1)}
    match kind:
        case Kind.JOB_FAILED:
            world.ran(name, outcomes)
        case Kind.ASSERTION_FAILED:
            world.checked(name, outcomes, tests=Kind.DISTRIBUTION, column="y")
        case Kind.FRESHNESS:
            world.daily(name, until=-len(bad))
        case Kind.VOLUME:
            world.counted(name, [300 if number in bad else 1000 for number in MONTH])
        case Kind.NULL_RATE:
            world.nulls(name, bad=bad)
        case Kind.DISTRIBUTION:
            world.figures(name, "y", mean=[900 if number in bad else 100 for number in MONTH])
        case Kind.SCHEMA_CHANGE:
            world.migrated(name, (-30, SCHEMA), *([(since, {"x": "BIGINT"})] if bad else []))


kinds = st.sampled_from(
    [
        Kind.SCHEMA_CHANGE,
        Kind.JOB_FAILED,
        Kind.FRESHNESS,
        Kind.VOLUME,
        Kind.NULL_RATE,
        Kind.DISTRIBUTION,
        Kind.ASSERTION_FAILED,
    ]
)
onsets = st.integers(-5, 0)
telemetry = st.dictionaries(st.tuples(st.sampled_from(NAMES), kinds), st.none() | onsets, max_size=16)
columns = st.none() | st.dictionaries(st.sampled_from("xy"), st.sampled_from("xy"), min_size=1)
lineage = st.dictionaries(st.tuples(st.sampled_from(NAMES), st.sampled_from(NAMES)), columns, max_size=14)
examples = settings(max_examples=250, deadline=None)


def build(edges, signals):
    world = World(*NAMES, *(f"{parent} > {child}" for parent, child in edges))
    for (parent, child), mapping in edges.items():
        if mapping and parent != child:
            world.maps(parent, child, **dict(sorted(mapping.items())))
    for (name, kind), since in signals.items():
        observe(world, name, kind, since)
    return world


@examples
@given(lineage, telemetry, st.randoms(use_true_random=False))
def test_shuffled_input_gives_identical_bytes(edges, signals, chance):
    world = build(edges, signals)
    shuffled = copy.deepcopy(world)
    chance.shuffle(shuffled.edges)
    chance.shuffle(shuffled.column_edges)
    shuffled.assets = dict(chance.sample(list(world.assets.items()), len(world.assets)))
    assert msgspec.json.encode(shuffled.diagnose(ROOT)) == msgspec.json.encode(world.diagnose(ROOT))


@examples
@given(lineage, telemetry, kinds, onsets, st.sampled_from(NAMES))
def test_an_anomaly_with_no_path_to_the_symptom_never_changes_the_causes(edges, signals, kind, since, parent):
    world = build({**edges, (parent, "elsewhere"): None}, signals)
    before = world.diagnose(ROOT)
    observe(world, "elsewhere", kind, since)
    after = world.diagnose(ROOT)
    assert (after.verdict, after.causes) == (before.verdict, before.causes)
    assert urn("elsewhere") in {one.asset for one in after.rejected}


@examples
@given(lineage, telemetry, st.sampled_from(NAMES), onsets)
def test_nor_does_one_on_a_column_that_nothing_reads(edges, signals, name, since):
    assume(name != ROOT)
    world = build(
        {edge: mapping or {"x": "x"} for edge, mapping in edges.items()}, {**signals, (name, Kind.NULL_RATE): None}
    )
    before = world.diagnose(ROOT).causes
    assert world.nulls(name, "unread", bad=range(since, 1)).diagnose(ROOT).causes == before


@examples
@given(lineage, telemetry, kinds, onsets, st.sets(st.sampled_from(NAMES[1:])))
def test_removing_others_telemetry_never_makes_an_anomalous_asset_healthy(edges, signals, kind, since, silenced):
    kept = {key: onset for key, onset in signals.items() if key[0] not in silenced}
    assert build(edges, {**kept, (ROOT, kind): since}).diagnose(ROOT).verdict == "cause_found"


@examples
@given(lineage, telemetry)
def test_each_cause_has_evidence_and_a_real_path_to_the_asset(edges, signals):
    snapshot = build(edges, signals).snapshot(ROOT)
    causes = diagnose(snapshot, DiagnosisPolicy()).causes
    real = {(edge.upstream, edge.downstream) for edge in snapshot.edges}
    assert len({cause.asset for cause in causes}) == len(causes)
    for cause in causes:
        assert (cause.path[0], cause.path[-1], bool(cause.evidence)) == (cause.asset, urn(ROOT), True)
        assert set(zip(cause.path, cause.path[1:], strict=False)) <= real

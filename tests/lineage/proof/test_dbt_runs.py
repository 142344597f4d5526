"""What dbt's runs and skips show. `a` was last good on day -4, went bad on day -3, and was mended on day -2."""

import pytest
from msgspec.structs import replace

from lineage.core.evidence import Evidence, Recomputation
from lineage.core.graph import Graph
from lineage.core.observations import MAX_REPORTED_RUNS, History, Operation, ReportedRun, Run
from lineage.core.registry import HeldModel, MlFacts, RegisteredModel, TrainingRun, Version
from lineage.core.snapshot import Asset
from lineage.core.times import MINUTE, iso
from lineage.core.urns import name_of
from lineage.diagnosis.faults import loaded_after
from lineage.diagnosis.result import Cause
from lineage.investigation.result import Finding
from lineage.proof.case import Held
from lineage.proof.engine import verify
from lineage.proof.rechecks import recheck_signals
from lineage.proof.result import Proof
from lineage.signals.findings import Findings
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.subject import Subject
from tests.lineage.proof.test_engine import BAD, failed_until
from tests.lineage.worlds import NOW, World, day, urn

MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn_1,PROD)"
CITED = Evidence(urn("b"), "investigation", "rows", "", "", "", "It was compared", "")


def uploaded(name, at, outcome="built"):
    return ReportedRun(urn(name), at, at + MINUTE, outcome, catches_up=outcome == "built")


SKIPPED = [uploaded("b", day(-5)), uploaded("b", day(-3), "skipped")]


def chain(mended=None):
    world = failed_until(World("a > b > c"), "a", mended)
    return world.describe("b", materialization="incremental").describe("c", materialization="incremental")


def counted(world, counts):
    """The rows of `b`, by day."""
    world.row_counts["b"].update({day(number, 7): rows for number, rows in counts.items()})
    return world


def judged(world, runs=(), *, in_datahub=(), trained=None, **given):
    """`in_datahub` are the times of runs of `b` that DataHub has from dbt."""
    node = "urn:li:dataset:(urn:li:dataPlatform:dbt,b,PROD)"
    snapshot = world.describe("b", aliases=(node,)).snapshot("a")
    history = History(node, runs=tuple(Run(f"run{at}", at, at + MINUTE, "success") for at in in_datahub))
    snapshot = replace(snapshot, reported_runs=tuple(sorted(runs)), histories=(*snapshot.histories, history))
    held = [
        Held(
            asset=urn(name),
            is_cause=name == "a",
            parents=tuple(edge.upstream for edge in world.edges if edge.downstream == urn(name)),
        )
        for name in world.assets
    ]
    if trained:
        version = Version(number=1, created=trained, run=TrainingRun("run", "FINISHED", trained, trained + MINUTE))
        registered = RegisteredModel("churn", {1: version}, {"champion": 1})
        given["ml"] = MlFacts(models={MODEL: HeldModel(registered, 1)}, read_at=NOW)
        held.append(Held(asset=MODEL, parents=(urn("c"),)))
        snapshot = replace(snapshot, assets=(*snapshot.assets, Asset(MODEL)))
    outcomes = verify(snapshot, DiagnosisPolicy(), held, BAD, loaded_after=BAD.last_good, **given)
    return {name_of(name): state_of(outcome) for name, outcome in outcomes.items()}


def state_of(outcome):
    if isinstance(outcome.verdict, Proof):
        return "clean"
    return "stale" if outcome.stale else "held"


def test_a_skipped_model_and_what_is_made_only_from_it_are_stale():
    world = failed_until(World("a > b > c", "b > d", "a > d"), "a", None).describe("b", materialization="table")
    assert judged(world, SKIPPED) == {"a": "held", "b": "stale", "c": "stale", "d": "held"}


@pytest.mark.parametrize(
    "runs",
    [
        pytest.param(SKIPPED[:1], id="no skip"),
        pytest.param(SKIPPED[1:], id="no earlier build"),
        pytest.param([*SKIPPED, uploaded("b", day(-4, 9))], id="built before the skip"),
        pytest.param([*SKIPPED, uploaded("b", day(-3, 9))], id="built from the bad parent"),
        pytest.param([*SKIPPED, uploaded("b", day(-3, 9), "unknown")], id="failed half way"),
    ],
)
def test_it_takes_a_good_build_a_skip_and_no_run_since(runs):
    assert judged(chain(), runs) == dict.fromkeys("abc", "held")


def test_any_other_sign_of_a_write_or_of_bad_rows_counts_against_a_skip():
    written = chain().updated("b", [day(-3, 9)])
    grown = counted(chain(), {-5: 100, -1: 120})
    for world in (written, grown, failed_until(chain(), "b", None)):
        assert judged(world, SKIPPED)["b"] == "held"
    assert judged(chain(), SKIPPED, in_datahub=[day(-5), day(-4, 9)])["b"] == "held"


def test_runs_that_do_not_reach_back_to_the_last_good_time_show_nothing():
    later = [uploaded("b", day(-1) + number * MINUTE) for number in range(MAX_REPORTED_RUNS - 1)]
    assert judged(chain(day(-2)), [SKIPPED[1], *later], in_datahub=[day(-5)])["b"] == "held"


def test_a_stale_table_is_held_until_an_ordinary_run_on_clean_parents():
    assert judged(chain(day(-2)), SKIPPED) == {"a": "clean", "b": "stale", "c": "stale"}
    caught_up = [*SKIPPED, uploaded("b", day(-1))]
    assert judged(chain(day(-2)), [*caught_up, uploaded("c", day(-2, 9))])["c"] == "stale"
    assert judged(chain(day(-2)), [*caught_up, uploaded("c", day(-1, 7))]) == dict.fromkeys("abc", "clean")
    assert judged(chain(day(-2)), [*caught_up, uploaded("b", day(-3, 9))])["b"] == "held"


@pytest.mark.parametrize(("runs", "agrees"), [(SKIPPED, True), ([*SKIPPED, uploaded("b", day(-1))], False)])
def test_a_recomputation_overrules_its_run_and_does_not_stand_in_for_it(runs, agrees):
    recomputed = {urn("b"): Recomputation(at=NOW, agrees=agrees, evidence=CITED)}
    assert judged(chain(day(-2)), runs, recomputed=recomputed)["b"] != "clean"


@pytest.mark.parametrize(("rebuilt", "standing"), [(day(-4, 7), "held"), (day(-3, 5), "stale")])
def test_a_cause_that_dbt_builds_stays_good_until_its_own_next_run(rebuilt, standing):
    runs = [uploaded("a", day(-4, 5)), uploaded("a", rebuilt), uploaded("b", day(-4, 8)), *SKIPPED]
    assert judged(chain(), runs)["b"] == standing


@pytest.mark.parametrize(
    ("later", "trained", "standing"),
    [
        ([], day(-3, 5), "clean"),
        # A run since the last skip may not have been uploaded yet.
        ([], day(-3, 7), "stale"),
        ([uploaded("b", day(-3, 9))], day(-3, 7), "clean"),
        ([uploaded("b", day(-3, 9))], day(-3, 10), "held"),
    ],
)
def test_a_model_that_was_trained_while_its_input_was_stale_read_no_bad_rows(later, trained, standing):
    assert judged(chain(), [*SKIPPED, *later], trained=trained)["churn_1"] == standing


def test_the_event_time_of_bad_rows_does_not_date_their_load():
    blank = dict.fromkeys(("aliases", "path", "owners", "domains"), ())
    dates = {"onset": iso(day(-3)), "last_good": iso(day(-4)), "finding": Finding(summary="", days=("2026-03-01",))}
    cause = Cause(
        asset=urn("a"), column=None, kind="duplicates", confidence="certain", evidence=(CITED,), **blank, **dates
    )
    assert loaded_after([cause], day(-4)) is None
    assert loaded_after([cause], day(-3, 9)) == day(-3, 9)
    assert loaded_after([replace(cause, finding=None)], day(-4)) == day(-4)


@pytest.mark.parametrize(
    ("counts", "standing"), [({}, "held"), ({-1: 0}, "held"), ({-1: 7}, "held"), ({-1: 110}, "clean")]
)
def test_a_test_that_passes_after_a_run_that_only_datahub_knows_needs_the_rows_counted(counts, standing):
    world = counted(failed_until(chain(day(-2)), "b", day(-1, 6)), {-5: 100, **counts})
    assert judged(world, in_datahub=[day(-1, 5)])["b"] == standing


def test_an_upload_vouches_for_datahubs_record_of_the_same_run():
    world = failed_until(chain(day(-2)), "b", day(-1, 6))
    assert judged(world, [uploaded("b", day(-1, 5))], in_datahub=[day(-1, 5)])["b"] == "clean"


@pytest.mark.parametrize(("rows", "standing"), [(110, "held"), (120, "clean")])
def test_a_run_that_left_the_table_as_it_was_may_have_been_to_another_target(rows, standing):
    world = counted(chain(day(-2)).describe("b", materialization="table"), {-5: 100, -2: 110, -1: rows})
    assert judged(world, in_datahub=[day(-1, 5)])["b"] == standing


def test_a_later_run_that_may_have_emptied_it_undoes_a_rebuild():
    world = chain(day(-2)).describe("b", materialization="table")
    rebuilt = [uploaded("b", day(-1))]
    assert judged(world, rebuilt, in_datahub=[day(-1)])["b"] == "clean"
    assert judged(world, rebuilt, in_datahub=[day(-1), day(0, 5)])["b"] == "held"


@pytest.mark.parametrize(("shown_by", "passes"), [("an operation", True), ("a task's start", False), ("a run", False)])
def test_only_a_write_shows_that_a_stale_table_is_fresh_again(shown_by, passes):
    world = World("a").daily("a", until=-4)
    world.ingested_at = day(0, 1)
    if shown_by == "a run":
        world.ran("a", {day(0): "success"})
    else:
        actor = "urn:li:corpuser:airflow" if shown_by == "a task's start" else "urn:li:corpuser:etl"
        world.seen["a"]["operations"].append(Operation(day(0), day(0), "CREATE", actor))
    graph = Graph(world.snapshot("a"))
    policy = DiagnosisPolicy()
    subject = Subject(graph.assets[urn("a")], graph, policy)
    held = Held(asset=urn("a"), is_cause=True)
    checks = recheck_signals(Findings(graph, policy), subject, held, replace(BAD, rows=True))
    assert any(check.after for check in checks) == passes

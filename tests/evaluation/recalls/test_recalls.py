"""Recalls on running pipelines, against the twin without the fault."""

import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from evaluation.metadata.grading import runner as grading
from evaluation.recalls import restoring
from evaluation.recalls.outcomes import RecallOutcome, RestoreOutcome
from evaluation.recalls.report import Restores, summarise_recalls
from evaluation.recalls.runner import run_recall
from headwater.cli.measuring.eval import command
from lineage.core.evidence import Recomputation

pytestmark = pytest.mark.slow

RESTORED = RestoreOutcome(table="raw.orders", history="spoilt today", result="ran", equals_twin=True)
GOOD = RecallOutcome(number=1, story="", manner="full", is_recalled=True, repaired=40, restores=(RESTORED,))


@pytest.mark.parametrize(("number", "manner"), [(1, "partial"), (5, "full")])
def test_what_was_repaired_is_cleared_and_nothing_else(number, manner):
    outcome = run_recall(1, number)
    assert (outcome.manner, outcome.is_recalled) == (manner, True)
    assert outcome.repaired > 1
    assert (outcome.spared_wrongly, outcome.cleared_wrongly, outcome.still_held) == ((), (), {})


@pytest.mark.parametrize(
    ("number", "manner"),
    [(18, "partial"), (36, "one of two faults"), (82, "full")],
    ids=["an incremental model keeps its bad keys", "the other cause is left", "spoilt profiles"],
)
def test_a_repaired_cause_is_cleared_whatever_is_around_it(number, manner):
    outcome = run_recall(5, number, manner)
    assert outcome.repaired > 0
    assert (outcome.cleared_wrongly, outcome.still_held) == ((), {})


def test_a_source_above_a_snapshot_is_proven_by_its_own_rows():
    held = run_recall(5, 93, "full").still_held
    assert "raw.accounts" not in held
    assert held["snapshots.accounts_snapshot"].startswith("No run can rebuild a snapshot's history.")
    assert run_recall(5, 93, "half of the source").cleared_wrongly == ()


def test_the_edit_that_repairs_a_model_is_no_new_fault():
    outcome = run_recall(1, 66, "full")
    assert (outcome.repaired, outcome.still_held) == (1, {})


def test_a_stopped_source_that_has_its_new_rows_back_and_not_its_updates_stays_held():
    outcome = run_recall(1, 21, "restore")
    assert (outcome.is_recalled, outcome.cleared_wrongly) == (True, ())


def test_the_oracle_catches_a_proof_that_takes_every_table_to_agree(monkeypatch):
    def agreeing(*, at, agrees, evidence, is_far_off):
        return Recomputation(at=at, agrees=True, evidence=evidence)

    monkeypatch.setattr("lineage.investigation.repairs.row_comparison.Recomputation", agreeing)
    assert "marts.conversion_log" in run_recall(1, 1).cleared_wrongly


def test_a_restore_repairs_a_source_that_was_spoilt_after_a_snapshot():
    outcome = run_recall(5, 12, "restore")
    expected = RestoreOutcome(table="raw.partner_orders", history="spoilt yesterday", result="ran", equals_twin=True)
    assert (outcome.restores, outcome.cleared_wrongly, outcome.still_held) == ((expected,), (), {})


def test_the_oracle_catches_a_restore_of_the_whole_table(monkeypatch):
    monkeypatch.setitem(restoring.SETTINGS, "replace", "table")
    outcome = run_recall(5, 10, "missing")
    assert outcome.restores[0].good_rows_lost > 0
    report = summarise_recalls(5, [outcome])
    assert report.met is False
    assert "good rows lost" in report.wrong[0].found


def test_one_wrong_clearing_misses_the_target():
    bad = RecallOutcome(number=2, story="", manner="partial", is_recalled=True, cleared_wrongly=("marts.sales",))
    assert summarise_recalls(1, [GOOD]).met
    report = summarise_recalls(1, [GOOD, bad])
    assert [target.met for target in report.targets] == [True, False, True, True, True]
    assert report.wrong[0].found == "cleared: marts.sales"


def test_refusing_every_restore_does_not_meet_the_target():
    refused = replace(RESTORED, result="refused", equals_twin=False)
    report = summarise_recalls(1, [replace(GOOD, restores=(refused,))])
    assert report.met is None
    assert report.restores == Restores(asked=1, refused=1, left_alone=0, ran=0, equal_to_twin=0, said_to_be_partial=0)


def test_a_whole_run_has_recalls_and_fails_with_them(monkeypatch):
    lossy = replace(GOOD, restores=(replace(RESTORED, good_rows_lost=3),))
    monkeypatch.setattr(grading, "run_recall", lambda seed, number: lossy)
    monkeypatch.setattr(grading, "run_pipeline_case", lambda seed, number: None)

    def run(*options):
        return CliRunner().invoke(command, ["--cases", "4", *options], standalone_mode=False)

    done = run("--json")
    report = json.loads(done.stdout)
    missed = [target["name"] for target in report["targets"] if target["met"] is False]
    assert (done.return_value, report["recalls"]["cases"]) == (1, 1)
    assert missed == ["Recalls: no restore loses a good row"]
    assert "good rows lost: 3 of raw.orders" in run().stdout

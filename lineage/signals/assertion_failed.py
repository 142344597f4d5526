"""`assertion_failed`: the latest run of a check failed."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Assertion, AssertionRun
from lineage.core.reproduce import show_assertion
from lineage.core.times import format_time, iso
from lineage.core.urns import is_ours
from lineage.signals import declared_checks
from lineage.signals.declaration import Declaration
from lineage.signals.plots import Plot, outcomes
from lineage.signals.rules import expected_of, is_about_another_table, nature_of
from lineage.signals.signal import Signal, sampled, unsettled
from lineage.signals.subject import Subject


def detect(subject: Subject) -> Iterator[Signal]:
    for history in subject.histories:
        for assertion in history.assertions:
            if is_ours(assertion.urn) or is_about_another_table(assertion.rule, subject.asset):
                continue
            all_runs = [run for run in assertion.runs if run.at <= subject.at]
            if all_runs:
                yield _judge_runs(subject, assertion, all_runs)


def _judge_runs(subject: Subject, assertion: Assertion, all_runs: Sequence[AssertionRun]) -> Signal:
    """A run that ended in an error is neither a pass nor a failure."""
    rule = assertion.rule
    column = rule.columns[0] if rule and len(rule.columns) == 1 else assertion.column
    runs = [run for run in all_runs if run.outcome != "error"]
    not_run = f"The check {assertion.name} could not run at {format_time(all_runs[-1].at)}."
    if not runs:
        return unsettled(subject.urn, Kind.ASSERTION_FAILED, not_run, column)
    signal = sampled(
        asset=subject.urn,
        kind=Kind.ASSERTION_FAILED,
        nature=nature_of(rule, assertion.tests),
        column=column,
        times=[run.at for run in runs],
        bad=[run.outcome == "failure" for run in runs],
        cite=subject.plotted(partial(_cite, subject.urn, assertion, runs), partial(_plot, all_runs, runs)),
        of_rows=assertion.tests == Kind.FRESHNESS,
        check=assertion.urn,
        rule=rule,
        test=rule.type if rule else assertion.name,
    )
    if signal.status == "ok" and all_runs[-1].outcome == "error":
        return msgspec.structs.replace(signal, status="unknown", evidence=None, reason=not_run, unsettled="skipped")
    return signal


def _plot(all_runs: Sequence[AssertionRun], runs: Sequence[AssertionRun], index: int) -> Plot:
    return outcomes("Results of the check", ((run.at, run.outcome) for run in all_runs), runs[index].at)


def _cite(asset: str, assertion: Assertion, runs: Sequence[AssertionRun], index: int) -> Evidence:
    run = runs[index]
    failed = run.outcome == "failure"
    count = f" ({run.failures:,} failing)" if failed and run.failures else ""
    return Evidence(
        asset=asset,
        source="assertionRunEvent",
        field=assertion.column or "result.type",
        observed=run.outcome.upper(),
        expected=expected_of(assertion.rule, "SUCCESS"),
        reproduce=show_assertion(assertion.urn, run.at),
        summary=f"The check {assertion.name} {'failed' if failed else 'passed'} at {format_time(run.at)}{count}",
        at=iso(run.at),
        url=run.url or None,
    )


# A failed check explains what the kind that it tests explains: see `Anomaly.nature`.
DECLARATION = Declaration(
    detectors=(detect, declared_checks.detect),
    concerns="column",
    basis="record",
    ok_shows_health=True,
    is_used_in_proof=True,
)

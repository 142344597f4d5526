"""`assertion_failed`: the latest run of a check failed."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Assertion, AssertionRun
from lineage.core.reproduce import show_assertion
from lineage.core.times import iso, spoken
from lineage.core.urns import is_ours
from lineage.signals.plots import Plot, outcomes
from lineage.signals.signal import Signal, sampled
from lineage.signals.subject import Subject


def detect(subject: Subject) -> Iterator[Signal]:
    for history in subject.histories:
        for assertion in history.assertions:
            known = [run for run in assertion.runs if run.at <= subject.at]
            runs = [run for run in known if run.outcome != "error"]
            if not runs or is_ours(assertion.urn):
                continue
            signal = sampled(
                asset=subject.urn,
                kind=Kind.ASSERTION_FAILED,
                nature=assertion.tests,
                column=assertion.column,
                times=[run.at for run in runs],
                bad=[run.outcome == "failure" for run in runs],
                cite=subject.plotted(partial(_cite, subject.urn, assertion, runs), partial(_plot, known, runs)),
                of_rows=assertion.tests == Kind.FRESHNESS,
                check=assertion.urn,
            )
            if signal.status == "ok" and known[-1].outcome == "error":
                reason = f"The check {assertion.name} could not run at {spoken(known[-1].at)}."
                signal = msgspec.structs.replace(signal, status="unknown", evidence=None, reason=reason)
            yield signal


def _plot(known: Sequence[AssertionRun], runs: Sequence[AssertionRun], index: int) -> Plot:
    return outcomes("Results of the check", ((run.at, run.outcome) for run in known), runs[index].at)


def _cite(asset: str, assertion: Assertion, runs: Sequence[AssertionRun], index: int) -> Evidence:
    run = runs[index]
    failed = run.outcome == "failure"
    count = f" ({run.failures:,} failing)" if failed and run.failures else ""
    return Evidence(
        asset=asset,
        source="assertionRunEvent",
        field=assertion.column or "result.type",
        observed=run.outcome.upper(),
        expected="SUCCESS",
        reproduce=show_assertion(assertion.urn, run.at),
        summary=f"The check {assertion.name} {'failed' if failed else 'passed'} at {spoken(run.at)}{count}",
        at=iso(run.at),
        url=run.url or None,
    )

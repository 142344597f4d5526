"""`assertion_failed`: the latest run of a check failed."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Assertion, AssertionRun, Rule
from lineage.core.reproduce import show_assertion
from lineage.core.snapshot import Asset
from lineage.core.times import iso, spoken
from lineage.core.urns import is_ours
from lineage.signals.plots import Plot, outcomes
from lineage.signals.signal import Signal, sampled, unsettled
from lineage.signals.subject import Subject

NATURES = {"unique": Kind.DUPLICATES, "relationships": Kind.JOIN_MISMATCH, "not_null": Kind.NULL_RATE}
# What the evidence of a test of keys gives as expected. By this a stored cause shows that whole rows are at fault.
EXPECTED = {Kind.DUPLICATES: "no duplicates", Kind.JOIN_MISMATCH: "no unmatched keys"}


def nature_of(rule: Rule | None, otherwise: Kind) -> Kind:
    """The kind of fault that a check's failure shows."""
    return NATURES.get(rule.type, otherwise) if rule else otherwise


def expected_of(rule: Rule | None, otherwise: str) -> str:
    return EXPECTED.get(nature_of(rule, Kind.ASSERTION_FAILED), otherwise)


def is_about_another_table(rule: Rule | None, asset: Asset) -> bool:
    """DataHub files a `relationships` test on both its tables, but the failing rows are in the one that refers."""
    return rule is not None and rule.parent in asset.urns and rule.child not in asset.urns


def detect(subject: Subject) -> Iterator[Signal]:
    for history in subject.histories:
        for assertion in history.assertions:
            known = [run for run in assertion.runs if run.at <= subject.at]
            runs = [run for run in known if run.outcome != "error"]
            rule = assertion.rule
            if not known or is_ours(assertion.urn) or is_about_another_table(rule, subject.asset):
                continue
            column = rule.columns[0] if rule and len(rule.columns) == 1 else assertion.column
            not_run = f"The check {assertion.name} could not run at {spoken(known[-1].at)}."
            if not runs:
                yield unsettled(subject.urn, Kind.ASSERTION_FAILED, not_run, column)
                continue
            signal = sampled(
                asset=subject.urn,
                kind=Kind.ASSERTION_FAILED,
                nature=nature_of(rule, assertion.tests),
                column=column,
                times=[run.at for run in runs],
                bad=[run.outcome == "failure" for run in runs],
                cite=subject.plotted(partial(_cite, subject.urn, assertion, runs), partial(_plot, known, runs)),
                of_rows=assertion.tests == Kind.FRESHNESS,
                check=assertion.urn,
                rule=rule,
                test=rule.type if rule else assertion.name,
            )
            if signal.status == "ok" and known[-1].outcome == "error":
                signal = msgspec.structs.replace(
                    signal, status="unknown", evidence=None, reason=not_run, unsettled="skipped"
                )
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
        expected=expected_of(assertion.rule, "SUCCESS"),
        reproduce=show_assertion(assertion.urn, run.at),
        summary=f"The check {assertion.name} {'failed' if failed else 'passed'} at {spoken(run.at)}{count}",
        at=iso(run.at),
        url=run.url or None,
    )

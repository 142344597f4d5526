"""`assertion_failed` from the checks that the policy file declares, which probes run."""

from collections.abc import Iterator, Sequence
from functools import partial

from lineage.core.asset_rules import Check
from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Rule
from lineage.core.probes import CheckResult
from lineage.core.times import format_time, iso
from lineage.core.urns import column_name
from lineage.signals.plots import Plot, outcomes
from lineage.signals.rules import expected_of, nature_of
from lineage.signals.signal import Signal, sampled, unsettled
from lineage.signals.subject import Subject


def detect(subject: Subject) -> Iterator[Signal]:
    if subject.probe_failure:
        yield unsettled(subject.urn, Kind.VOLUME, f"Its table could not be probed: {subject.probe_failure}")
    elif subject.probe:
        rules = {declared.label: _rule_of(declared) for declared in subject.rule.checks}
        for check in subject.probe.checks:
            yield _judge_check(subject, check, rules.get(check.name))
    elif subject.rule.checks and not subject.graph.is_job(subject.urn):
        yield unsettled(subject.urn, Kind.ASSERTION_FAILED, "Its declared checks were not run, as it was not probed.")


def _judge_check(subject: Subject, check: CheckResult, rule: Rule | None) -> Signal:
    """`check` is the latest probe's result. Earlier probes show since when it has failed."""
    if check.failures is None:
        reason = f"The check {check.name} could not run: {check.error}"
        return unsettled(subject.urn, Kind.ASSERTION_FAILED, reason, check.column)
    runs = []
    for probe in subject.probes:
        for result in probe.checks:
            if (result.name, result.column) == (check.name, check.column) and result.failures is not None:
                runs.append((probe.at, result))
    return sampled(
        asset=subject.urn,
        kind=Kind.ASSERTION_FAILED,
        nature=nature_of(rule, check.tests),
        column=check.column,
        times=[at for at, _ in runs],
        bad=[bool(result.failures) for _, result in runs],
        cite=subject.plotted(partial(_cite, subject.urn, check.sql, rule, runs), partial(_plot, runs)),
        on_record=False,
        check=check.sql,
        rule=rule,
        test=rule.type if rule else check.name,
    )


def _rule_of(check: Check) -> Rule | None:
    columns = (column_name(check.column),)
    if check.range:
        return Rule("range", columns, min=check.range.min, max=check.range.max)
    if check.accepted_values:
        return Rule("accepted_values", columns, values=check.accepted_values)
    if check.unique:
        return Rule("unique", columns)
    return Rule("not_null", columns) if check.not_null else None


def _plot(runs: Sequence[tuple[int, CheckResult]], index: int) -> Plot:
    results = ((at, "failure" if check.failures else "success") for at, check in runs)
    return outcomes("Results of the check", results, runs[index][0])


def _cite(asset: str, sql: str, rule: Rule | None, runs: Sequence[tuple[int, CheckResult]], index: int) -> Evidence:
    at, check = runs[index]
    outcome = "passed"
    if check.failures:
        outcome = f"failed for {check.failures:,} row{'s' if check.failures > 1 else ''}"
    summary = f"The check {check.name} {outcome} at {format_time(at)}"
    expected = expected_of(rule, "0")
    return Evidence(asset, "probe", check.column or check.name, str(check.failures), expected, sql, summary, iso(at))

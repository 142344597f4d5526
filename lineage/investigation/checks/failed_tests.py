"""Traces a failed test upstream, by repeating it on the inputs. The cause is in the last table where it fails."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import msgspec
from sqlglot import exp

from lineage.core.asset_rules import Check, rule_for
from lineage.core.graph import Graph
from lineage.core.kinds import Kind
from lineage.core.observations import Assertion, Rule
from lineage.core.snapshot import Gap
from lineage.core.urns import column_name, is_ours
from lineage.core.walk import Walk
from lineage.core.wording import counted
from lineage.investigation.asker import to_float
from lineage.investigation.case import Case
from lineage.investigation.model_sql.patches import change_rows, deduplicate_rows, fill_nulls, typical_value
from lineage.investigation.model_sql.queries import Patch, Variant
from lineage.investigation.model_sql.rule_sql import failing_rows, rule_label, violation
from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.relationships.joins import Join, Side, guess_primary_key
from lineage.investigation.relationships.matches import read_matches
from lineage.investigation.relationships.orphans import failed_relationship
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding
from lineage.investigation.series.measures import is_amount
from lineage.investigation.sources.figures import Figures, read_figures
from lineage.investigation.sources.source import source_of
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_list, format_rows, short_name, table_name
from lineage.signals.policy import DiagnosisPolicy
from lineage.sql.quoting import identifier

KIND_BY_RULE = {"unique": Kind.DUPLICATES, "not_null": Kind.NULL_RATE, "accepted_values": Kind.NEW_VALUE}
COMPUTATIONS = (exp.Binary, exp.Case, exp.AggFunc, exp.Concat, exp.ConcatWs)
MAX_TESTS_TRACED = 8


@dataclass(frozen=True)
class FailedTest:
    asset: str
    rule: Rule


@dataclass(frozen=True)
class RuleResult:
    """The result of repeating a test on one step. It passed if `rows` is 0."""

    step: Step
    rule: Rule
    rows: float
    sql: str


def failed_tests(graph: Graph, policy: DiagnosisPolicy, urns: list[str]) -> list[FailedTest]:
    """The failing tests on these assets: from alerts, the catalog's latest results, and the policy's own checks."""
    failing = [(report.asset, report.rule) for report in graph.snapshot.reports if report.rule]
    for urn in urns:
        rules = [*_failed_assertions(graph, urn), *_failed_checks(graph, policy, urn)]
        failing += [(urn, rule) for rule in rules]
    tests = _resolve_siblings(graph, failing)
    return [test for test in dict.fromkeys(tests) if test.asset in urns]


def _failed_assertions(graph: Graph, urn: str) -> Iterator[Rule]:
    for history in graph.histories(graph.assets[urn]):
        for assertion in history.assertions:
            if assertion.rule and not is_ours(assertion.urn) and _has_failed(assertion, graph.snapshot.at):
                yield assertion.rule


def _has_failed(assertion: Assertion, at: int) -> bool:
    outcomes = [run.outcome for run in assertion.runs if run.at <= at and run.outcome != "error"]
    return bool(outcomes) and outcomes[-1] == "failure"


def _failed_checks(graph: Graph, policy: DiagnosisPolicy, urn: str) -> Iterator[Rule]:
    probes = graph.probes(urn)
    results = probes[-1].checks if probes else ()
    for check, result in zip(rule_for(policy.assets, graph.assets[urn]).checks, results, strict=False):
        if result.failures and (rule := _rule_of(check)):
            yield rule


def _rule_of(check: Check) -> Rule | None:
    columns = (column_name(check.column),)
    if check.range:
        return Rule("range", columns, min=check.range.min, max=check.range.max)
    if check.accepted_values:
        return Rule("accepted_values", columns, values=check.accepted_values)
    if check.unique:
        return Rule("unique", columns)
    if check.not_null:
        return Rule("not_null", columns)
    return None


def _resolve_siblings(graph: Graph, failing: list[tuple[str, Rule]]) -> Iterator[FailedTest]:
    """A relationships test may name its tables by any of their URNs. It belongs to its child table."""
    main_urns = {urn: asset.urn for asset in graph.assets.values() for urn in asset.urns}
    for urn, rule in failing:
        child = main_urns.get(rule.child, "")
        parent = main_urns.get(rule.parent, "")
        yield FailedTest(child or urn, msgspec.structs.replace(rule, child=child, parent=parent))


def trace_failed_tests(case: Case, urn: str, figures: Mapping[Step, Figures]) -> dict[str, Suspect]:
    """Where each failed test leads, by the asset that the test is on."""
    tests = failed_tests(case.graph, case.policy, [*case.pipeline.above(urn), *case.pipeline.tested])
    for test in tests[MAX_TESTS_TRACED:]:
        case.asker.gaps.append(Gap(test.asset, f"Only the first {MAX_TESTS_TRACED} failed tests were repeated."))
    traced: dict[str, Suspect] = {}
    for test in tests[:MAX_TESTS_TRACED]:
        if suspect := _trace_test(case, test, figures):
            traced.setdefault(test.asset, suspect)
            # DataHub lists a relationships test on both of its tables.
            if test.rule.parent:
                traced.setdefault(test.rule.parent, suspect)
    return traced


def _trace_test(case: Case, test: FailedTest, figures: Mapping[Step, Figures]) -> Suspect | None:
    """None if the test cannot be repeated, or passes by now."""
    step = case.pipeline.steps.get(test.asset)
    if step is None or step.table is None or not all(map(step.stored, test.rule.columns)):
        return None
    if test.rule.type == "relationships":
        return _trace_relationship(case, step, test.rule, figures)
    failure = _run_test(case, step, test.rule)
    if failure is None or not failure.rows:
        return None
    return _follow_upstream(case, failure)


def _follow_upstream(case: Case, first: RuleResult) -> Suspect:
    last = first
    tested_all = True
    while True:
        results = [_run_test(case, source, rule) for source, rule in _tests_on_inputs(case, last)]
        tested_all = tested_all and None not in results
        failing = [result for result in results if result and _is_the_same_fault(case, result, last)]
        if not failing:
            is_sure = tested_all and (bool(results) or last.step.query is None)
            return _test_suspect(case, first, last, is_sure=is_sure)
        last = max(failing, key=lambda result: result.rows)


def _run_test(case: Case, step: Step, rule: Rule) -> RuleResult | None:
    aggregate = failing_rows(case.dialect, step, rule)
    if not aggregate:
        return None
    variant = Variant(stored=frozenset({step} if step.table else ()), whole=True)
    select = f"SELECT {aggregate} FROM {case.queries.name(step)}"
    if rule.type == "unique":
        # GROUP BY can spill to disk, and COUNT(DISTINCT) cannot.
        by = ", ".join(map(case.dialect.name_of, rule.columns))
        keyed = f" WHERE {by} IS NOT NULL" if len(rule.columns) == 1 else ""
        repeated = f"SELECT COUNT(*) AS copies FROM {case.queries.name(step)}{keyed} GROUP BY {by} HAVING COUNT(*) > 1"
        select = f"SELECT COALESCE(SUM(copies - 1), 0) FROM ({repeated}) AS repeated"
    sql = f"{case.queries.with_steps({step: rule.columns}, variant)}\n{select}"
    answer = case.asker.ask(step.asset, f"test {rule_label(rule)}", sql)
    return RuleResult(step, rule, to_float(answer.rows[0][0]), answer.sql) if answer else None


def _tests_on_inputs(case: Case, failure: RuleResult) -> Iterator[tuple[Step, Rule]]:
    """Each input that all the tested columns are copied from, with the rule in that input's column names."""
    first, *others = (_copied_from(Use(failure.step, column), failure.rule) for column in failure.rule.columns)
    for use in first:
        columns = [use.column, *(_column_in(use.step, uses) for uses in others)]
        if all(columns):
            yield use.step, msgspec.structs.replace(failure.rule, columns=tuple(columns))


def _column_in(step: Step, uses: list[Use]) -> str:
    return next((use.column for use in uses if use.step is step), "")


def _copied_from(start: Use, rule: Rule) -> list[Use]:
    """The columns of the model's inputs from which this column could have inherited the failure."""
    model = start.step.asset

    def upstream(use: Use) -> list[Use]:
        if use.step.asset != model or (rule.type == "unique" and use.step.is_grouped):
            return []
        is_computed = any(expression.find(*COMPUTATIONS) for expression in use.step.expressions(use.column))
        # A null or a negative number passes through arithmetic. A key or a category does not.
        if is_computed and rule.type not in ("not_null", "range"):
            return []
        return use.step.value_uses(use.column)

    return [use for use in Walk([start], upstream).visited if use.step.asset != model]


def _is_the_same_fault(case: Case, upstream: RuleResult, downstream: RuleResult) -> bool:
    if not upstream.rows or upstream.rule.type != "unique":
        return bool(upstream.rows)
    # A table of order lines repeats the order's id by design.
    step = upstream.step
    if step.query is None and len(upstream.rule.columns) == 1:
        key = guess_primary_key(step, case.read_set)
        return key is None or key == upstream.rule.columns[0]
    return upstream.rows <= 20 * downstream.rows


def _undo_failure(case: Case, failure: RuleResult) -> Patch:
    step = failure.step
    column = failure.rule.columns[0]
    if failure.rule.type == "unique":
        return deduplicate_rows(case.dialect, step, failure.rule.columns)
    if failure.rule.type == "not_null":
        return fill_nulls(case.dialect, step, column, is_amount=is_amount(step, column))
    is_bad = violation(case.dialect, step, failure.rule)
    good_rows = f"(SELECT * FROM {step.name}_as_is WHERE NOT {is_bad}) AS good"
    typical = typical_value(case.dialect, good_rows, column, is_amount=is_amount(step, column))
    corrected = f"CASE WHEN {is_bad} THEN {typical} ELSE {case.dialect.name_of(column)} END"
    return change_rows(case.dialect, step, needs=(), values={column: corrected})


def _test_suspect(case: Case, first: RuleResult, last: RuleResult, *, is_sure: bool) -> Suspect:
    """The test was reported on `first`, and traced to `last`. `is_sure` if no input was left untested."""
    step = last.step
    rule = last.rule
    finding = Finding(
        summary=_summarize(first, last, is_sure=is_sure),
        rows=round(last.rows),
        rows_sql=_failing_rows_query(case, last),
        advice=_advise(last),
        key=rule.columns if rule.type == "unique" else (),
        tallies=(tallies.of_one_figure(f"rows that fail {rule_label(rule)}", last.sql, seen=last.rows, usual=0),),
    )
    return Suspect(
        asset=step.asset,
        kind=KIND_BY_RULE.get(rule.type, Kind.DISTRIBUTION),
        column=rule.columns[0],
        finding=finding,
        observed=counted(round(last.rows), "failing row"),
        expected="0",
        reproduce=last.sql,
        strength=Strength.PLAIN if is_sure and step.query is None else Strength.LIKELY,
        undo=Undo(Variant(_undo_failure(case, last)), is_exact=rule.type == "unique"),
        yields_to=frozenset(case.pipeline.above(step.asset)),
        is_of_a_test=True,
    )


def _summarize(first: RuleResult, last: RuleResult, *, is_sure: bool) -> str:
    verb = "fails" if last.rows == 1 else "fail"
    summary = f"{format_rows(last.rows)} of {table_name(last.step.asset)} {verb} {rule_label(last.rule)}"
    if last is not first:
        summary += f", the test that failed on {short_name(first.step.asset)}"
    if last.step.query is not None:
        summary += ". The fault is in how it is built"
        if is_sure:
            summary += ", since its inputs pass"
    return f"{summary}."


def _advise(failure: RuleResult) -> str:
    name = table_name(failure.step.asset)
    if failure.step.query is None:
        return f"Ask the owners of {name} to correct those rows, and rebuild what reads it."
    rule = failure.rule
    what = "its joins" if rule.type in ("unique", "not_null") else f"how it computes {format_list(rule.columns)}"
    return f"Look at {what} and at its last commits. Then rebuild {name} and what reads it."


def _failing_rows_query(case: Case, failure: RuleResult) -> str:
    step = failure.step
    if step.table is None:
        return failure.sql
    table = case.queries.table(step)
    if case.dialect.name == "snowflake" or step.needs_own_select:
        # On Snowflake, its stored columns must first be given the names that the conditions use.
        table = f"({case.queries.stored_rows(step, step.columns)}) AS own"
    if failure.rule.type == "unique":
        key = ", ".join(map(case.dialect.name_of, failure.rule.columns))
        return f"SELECT {key}, COUNT(*)\nFROM {table}\nGROUP BY {key}\nHAVING COUNT(*) > 1"
    return f"SELECT *\nFROM {table}\nWHERE {violation(case.dialect, step, failure.rule)}"


def _trace_relationship(case: Case, child: Step, rule: Rule, figures: Mapping[Step, Figures]) -> Suspect | None:
    parent = case.pipeline.steps.get(rule.parent)
    if parent is None or rule.parent_column not in parent.columns:
        return None
    join = _join_for(child, parent, rule)
    figures = dict(figures)
    for step, column in (*join.left.origins, *join.right.origins):
        # A table that only the test links to the number has not been read yet.
        if step in figures:
            continue
        if source_figures := read_figures(source_of(case, step, [column], {column}, is_looked_up=False)):
            figures[step] = source_figures
    sources = [source_figures.source for source_figures in figures.values()]
    matches = next(read_matches(case, join, sources), None)
    suspect = failed_relationship(matches, figures) if matches else None
    if suspect is None:
        return None
    upstream = frozenset([*case.pipeline.above(child.asset), *case.pipeline.above(parent.asset)])
    return replace(suspect, yields_to=upstream, is_of_a_test=True)


def _join_for(child: Step, parent: Step, rule: Rule) -> Join:
    """A relationships test checks that this inner join would drop no row of the child."""
    child_side = Side(child, "child", rule.columns[:1], rule.columns[:1])
    parent_side = Side(parent, "parent", (rule.parent_column,), (rule.parent_column,))
    child_key = exp.column(identifier(rule.columns[0]), identifier("child"))
    parent_key = exp.column(identifier(rule.parent_column), identifier("parent"))
    return Join(child, child_side, parent_side, child_key.eq(parent_key), is_inner=True, is_plain=True)

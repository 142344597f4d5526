"""Tries a proposed fix: computes the number with today's SQL, and with other SQL for some models."""

from collections.abc import Collection

import msgspec

from lineage.core.graph import Graph
from lineage.core.inquiry import Inquiry
from lineage.investigation.asker import Ask, Asker
from lineage.investigation.case import Case
from lineage.investigation.case_setup import CannotOpen, Opened, open_case
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.model_sql.steps import Step
from lineage.investigation.series.days import UNDATED, Series, iso_day
from lineage.signals.policy import DiagnosisPolicy
from lineage.sql.guard import UnsafeSql


class SqlTrial(msgspec.Struct, frozen=True, kw_only=True):
    """By ISO day, or "" for a table without dates. Nothing else is set if there is a `failure`."""

    before: dict[str, float] = {}
    after: dict[str, float] = {}
    measure: str = ""
    sql: str = ""
    # Completes "not tried, because".
    failure: str = ""


class CannotTry(Exception):
    """The message completes "not tried, because"."""


def try_sql(
    graph: Graph, policy: DiagnosisPolicy, inquiry: Inquiry, candidates: dict[str, str], measure: str, ask: Ask
) -> SqlTrial:
    """`candidates` is the new SQL by model. `measure` is a measure's label; if it is unknown, the first is used."""
    asker = Asker(ask, "trial")
    try:
        opened = _open_case_with_models(graph, policy, inquiry, candidates, asker)
        swaps = _parse_candidates(opened.case, candidates)
    except (CannotOpen, CannotTry, UnsafeSql) as refusal:
        return SqlTrial(failure=str(refusal).rstrip("."))
    number = opened.case.number
    answer = asker.attempt(number.step.asset, "number with other SQL", number.query(Variant(swaps=swaps)))
    if answer.failure:
        return SqlTrial(failure=answer.failure.rstrip("."))
    chosen = next((candidate for candidate in number.measures if candidate.label == measure), number.measures[0])
    before = _by_iso_day(opened.baseline.series[chosen])
    after = _by_iso_day(number.read(answer).series[chosen])
    return SqlTrial(before=before, after=after, measure=chosen.label, sql=answer.sql)


def _open_case_with_models(
    graph: Graph, policy: DiagnosisPolicy, inquiry: Inquiry, models: Collection[str], asker: Asker
) -> Opened:
    """Opens the first of the inquiry's tables that has all of these models upstream."""
    for subject in inquiry.subjects:
        opened = open_case(graph, policy, inquiry, subject, {}, asker, lifts=False)
        if all(urn in opened.case.pipeline.steps for urn in models):
            return opened
    raise CannotTry("it is not part of the SQL that gives the number")


def _parse_candidates(case: Case, candidates: dict[str, str]) -> dict[Step, Step]:
    pipeline = case.pipeline
    swaps = {}
    for urn, sql in candidates.items():
        step = pipeline.steps[urn]
        edits = pipeline.definitions[urn].edits if urn in pipeline.definitions else ()
        former_inputs = tuple(source for edit in edits for source in edit.former_inputs)
        swaps[step] = pipeline.parse_model(urn, sql, extra_inputs=former_inputs)
        if missing := set(case.read_set.columns.get(step, ())) - set(swaps[step].columns):
            raise CannotTry(f"it would not give the column {min(missing)}")
    return swaps


def _by_iso_day(series: Series) -> dict[str, float]:
    values = {}
    for day, value in series.items():
        if day == UNDATED:
            values[""] = value
        elif day >= 0:
            values[iso_day(day)] = value
    return values

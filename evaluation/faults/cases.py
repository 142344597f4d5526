"""The broken pipelines that the workload reports, and what is to become of each."""

import random

from msgspec import Struct

from evaluation.estate.records import Estate
from lineage.core.times import DAY, HOUR

COLUMNS = {"id": "BIGINT", "amount": "DOUBLE"}
# Each pair is the decision on the case's publish plan, and whether its recall gets proof. Empty means none.
# The first three are enough for the shortest run.
FIRST_OUTCOMES = (("approve", "proven"), ("reject", "unproven"), ("approve", ""))
OTHER_OUTCOMES = (("approve", ""), ("approve", ""), ("", ""))


class Case(Struct, frozen=True, kw_only=True):
    """A source whose check fails. Its repair proves the view and the dashboard too, but not the copy."""

    name: str
    source: str
    view: str
    dashboard: str
    copy: str
    verdict: str
    recall: str


def describe(estate: Estate, count: int, seed: int) -> list[Case]:
    rng = random.Random(seed)
    outcomes = [*FIRST_OUTCOMES, *OTHER_OUTCOMES]
    while len(outcomes) < count:
        outcomes += rng.sample([*FIRST_OUTCOMES, *OTHER_OUTCOMES], len(FIRST_OUTCOMES + OTHER_OUTCOMES))
    return [_case(estate, f"case_{number}", *outcome) for number, outcome in enumerate(outcomes[:count], 1)]


def _case(estate: Estate, name: str, verdict: str, recall: str) -> Case:
    source = estate.table(f"faults.{name}.source", columns=COLUMNS)
    at = estate.ingested_at
    estate.assertion(source, "positive", {at - DAY: "SUCCESS", at - HOUR: "FAILURE"}, column="amount")
    derived = {column: [(source, column)] for column in COLUMNS}
    view = estate.table(f"faults.{name}.view", [source], columns=COLUMNS, derived=derived, view=True)
    copy = estate.table(f"faults.{name}.copy", [source], columns=COLUMNS, derived=derived)
    dashboard = estate.dashboard(name, [view])
    return Case(name=name, source=source, view=view, dashboard=dashboard, copy=copy, verdict=verdict, recall=recall)


def repair(estate: Estate, case: Case) -> list[str]:
    """Records a passing check on the source. Returns the assets that this proves clean."""
    estate.assertion(case.source, "positive", {estate.ingested_at: "SUCCESS"}, column="amount")
    return [case.source, case.view, case.dashboard]

"""The failing check, as something to measure on a query's rows; and what its two measurements show."""

import re
from collections.abc import Iterator
from math import inf

import msgspec

from lineage.core.asset_rules import Check
from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.reproduce import Figure
from lineage.core.times import iso
from lineage.fixes.faults import Fault
from lineage.fixes.result import Trial, Verdict
from lineage.signals.series import number
from lineage.signals.subject import Subject

NUMBER = r"(-?[\d.]+(?:e[-+]?\d+)?)"
BAND = re.compile(rf"at most {NUMBER}|(?:at least {NUMBER})|{NUMBER} to {NUMBER}")
FIGURES: dict[Kind, tuple[Figure, ...]] = {
    Kind.NULL_RATE: ("null_share",),
    Kind.VOLUME: ("rows",),
    Kind.DISTRIBUTION: ("mean", "distinct", "min", "max"),
}


class Goal(msgspec.Struct, frozen=True, kw_only=True):
    """A figure within bounds; or a check that no row fails; or, with neither, that the query runs."""

    column: str | None = None
    figure: Figure | None = None
    check: Check | None = None
    low: float = -inf
    high: float = inf
    # The columns that the query must have.
    columns: tuple[str, ...] = ()
    # A SQL condition, where only one day's rows were at fault.
    where: str = ""
    usual_rows: int | None = None

    @property
    def expected(self) -> str:
        if self.figure is None:
            return "0" if self.check else "runs"
        if self.high == inf:
            return f"at least {number(self.low)}"
        return f"at most {number(self.high)}" if self.low == -inf else f"{number(self.low)} to {number(self.high)}"


class Measurement(msgspec.Struct, frozen=True, kw_only=True):
    """`value` is the figure, or the number of rows that fail. `error` is why the warehouse refused the query."""

    sql: str
    rows: int = 0
    value: float | None = None
    error: str = ""


def goal_of(subject: Subject, fault: Fault) -> Goal | None:
    """None if the check is one that only its own system can run."""
    if fault.kind == Kind.JOB_FAILED:
        return Goal()
    if fault.kind == Kind.SCHEMA_CHANGE:
        is_gone = fault.column and any(item.observed == "absent" for item in fault.evidence)
        return Goal(columns=(fault.column or "",)) if is_gone else None
    good = [one for series in subject.series if not series.by_day for one in series.profiles if one.at < fault.onset]
    usual = max(good, key=lambda one: one.at).rows if good else None
    goal = next(_checks(subject, fault) if fault.kind == Kind.ASSERTION_FAILED else _figures(subject, fault), None)
    return goal and msgspec.structs.replace(goal, usual_rows=None if goal.where else usual)


def _checks(subject: Subject, fault: Fault) -> Iterator[Goal]:
    failing = {one.name for one in (subject.probe.checks if subject.probe else ()) if one.failures}
    for check in subject.rule.checks:
        if check.label in failing and (check.column.casefold() or None) == fault.column:
            yield Goal(column=fault.column, check=check)
    for assertion in (one for history in subject.histories for one in history.assertions):
        is_failing = assertion.runs and assertion.runs[-1].outcome == "failure"
        if is_failing and fault.column and (assertion.column, assertion.tests) == (fault.column, Kind.NULL_RATE):
            yield Goal(column=fault.column, check=Check(name=assertion.name, column=fault.column, not_null=True))


def _figures(subject: Subject, fault: Fault) -> Iterator[Goal]:
    """The bounds are those that the diagnosis cites, so the trial is of the very check that failed."""
    for item in fault.evidence:
        if not (band := BAND.fullmatch("at least 1" if item.expected == "some rows" else item.expected)):
            continue
        low = float(band[2] or band[3] or -inf)
        high = float(band[1] or band[4] or inf)
        for figure, value, where in _seen(subject, fault, item):
            if number(value) != item.observed or low <= value <= high:
                continue
            if figure in ("min", "max"):
                # An extreme is some row's value, so rows beyond the bound are counted instead.
                side = {"min": low} if value < low else {"max": high}
                check = msgspec.convert({"column": fault.column, "range": side}, Check)
                yield Goal(column=fault.column, check=check, where=where)
            else:
                yield Goal(column=fault.column, figure=figure, low=low, high=high, where=where)


def _seen(subject: Subject, fault: Fault, item: Evidence) -> Iterator[tuple[Figure, float, str]]:
    for series in subject.series:
        sql = series.probe.sql if series.probe and series.by_day else None
        where = f"{sql.day} = '{item.at[:10]}'" if sql else ""
        for profile in (one for one in series.profiles if iso(one.at) == item.at):
            holders = [profile, *(column for column in profile.columns if column.name == fault.column)]
            for figure in FIGURES.get(fault.kind, ()):
                values = (getattr(holder, figure, None) for holder in holders)
                yield from ((figure, value, where) for value in values if value is not None)


def judge(asset: str, goal: Goal, before: Measurement, after: Measurement, *, at: int) -> Trial:
    verdict, note = _verdict(goal, before, after)
    return Trial(
        asset=asset,
        verdict=verdict,
        before=_cite(asset, goal, before, "With the current SQL", at),
        after=_cite(asset, goal, after, "With the draft", at),
        note=note,
    )


def _verdict(goal: Goal, before: Measurement, after: Measurement) -> tuple[Verdict, str]:
    if before.error and after.error and (goal.figure or goal.check):
        return "untried", f"Not tried, because the current SQL does not run either. {before.error}"
    if _passes(goal, before):
        return "not_reproduced", "The current SQL passes the check on today's inputs."
    if after.error:
        return "not_cured", "The warehouse does not accept the draft."
    if not after.rows and (before.rows or goal.figure or goal.check):
        return "not_cured", "The draft gives no rows."
    if not _passes(goal, after):
        return "not_cured", "The check still fails with the draft."
    if _only_drops_rows(goal, before, after):
        return "not_cured", "The draft passes only by leaving out the rows that fail."
    return "cures", ""


def _passes(goal: Goal, measured: Measurement) -> bool:
    if measured.error:
        return False
    if goal.figure:
        return measured.value is not None and goal.low <= measured.value <= goal.high
    return not (goal.check and measured.value)


def _only_drops_rows(goal: Goal, before: Measurement, after: Measurement) -> bool:
    """Fewer rows are a cure only if the fault had added them, or if they were duplicates."""
    counts_bad_rows = goal.figure == "null_share" or (goal.check and not goal.check.unique)
    if not counts_bad_rows or before.error or after.rows >= before.rows:
        return False
    good = [one.rows - round((one.value or 0) * (one.rows if goal.figure else 1)) for one in (before, after)]
    usual = goal.usual_rows
    return good[1] <= good[0] and (usual is None or abs(after.rows - usual) >= abs(before.rows - usual))


def _cite(asset: str, goal: Goal, measured: Measurement, lead: str, at: int) -> Evidence:
    value = measured.value
    rows = f"{measured.rows:,} rows"
    if measured.error:
        observed = "fails"
        said = f"the query fails. {measured.error.rstrip('.')}"
    elif goal.check:
        observed = number(value or 0)
        said = f"the check {goal.check.label} fails for {value or 0:,.0f} of {rows}"
    elif goal.figure is None:
        observed = "runs"
        said = f"the query runs, and gives {rows}"
    elif value is None:
        observed = "none"
        said = f"{goal.column} has no value in {rows}"
    else:
        observed = number(round(value, 4) if goal.figure == "null_share" else value)
        said = {
            "null_share": f"{value:.1%} of {goal.column} is null, in {rows}",
            "rows": f"there are {rows}",
            "distinct": f"{goal.column} has {value:,.0f} distinct values, in {rows}",
        }.get(goal.figure, f"the mean of {goal.column} is {value:,.6g}, in {rows}")
    field = goal.column or ("rowCount" if goal.figure else "query")
    return Evidence(asset, "trial", field, observed, goal.expected, measured.sql, f"{lead}, {said}", iso(at))

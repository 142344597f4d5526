"""Whether a draft removes the symptom: its effect on the number, compared with the fault's measured effect."""

from collections.abc import Mapping

from lineage.core.evidence import Evidence
from lineage.core.times import iso
from lineage.fixes.result import Trial, Verdict
from lineage.investigation.repairs.trials import SqlTrial
from lineage.investigation.result import Effect
from lineage.investigation.wording import format_amount, format_percent

# The share of the fault's effect that a cure may leave, or overshoot by. An estimate is itself that rough.
TOLERANCE = {"undone": 0.1, "estimated": 0.35}
# How the measure of a failed test is worded.
FAILING_ROWS = "the number of rows that fail "


def judge_effect(asset: str, effect: Effect | None, tried: SqlTrial, *, current_sql: str, at: int) -> Trial:
    """`asset` is where the symptom shows, and `current_sql` the query that gives `tried.before`."""
    if tried.failure:
        note = f"Not tried, because {tried.failure.rstrip('.')}."
        return Trial(asset=asset, verdict="untried", note=note)
    is_measured = effect is not None and effect.measure == tried.measure
    # Where another fault also fails the test, this draft can only take its own share away.
    if tried.measure.startswith(FAILING_ROWS) and not (effect and is_measured and effect.without):
        return _by_failures(asset, tried, current_sql, at)
    if effect and is_measured:
        return _by_number(asset, effect, tried, current_sql, at)
    note = f"Not tried, because the fault's effect on {tried.measure} was not measured."
    return Trial(asset=asset, verdict="untried", note=note)


def _by_number(asset: str, effect: Effect, tried: SqlTrial, current_sql: str, at: int) -> Trial:
    """Changes are compared, not levels: a stored table may differ from its SQL for reasons of its own."""
    moved, wanted = _changes_by_day(effect, tried)
    effect_size = sum(map(abs, wanted.values()))
    remaining = sum(abs(change - moved[day]) for day, change in wanted.items())
    verdict: Verdict = "cures" if effect_size and remaining <= TOLERANCE[effect.method] * effect_size else "not_cured"
    note = ""
    if not any(moved.values()):
        note = f"The draft does not change {effect.measure}."
    elif verdict == "not_cured" and effect_size:
        share = format_percent(remaining / effect_size)
        note = f"With the draft, {effect.measure} is still off by {share} of the fault's effect."
    # The effect's figure may be an average, so the draft's is told as the same share of the way.
    way = _share_of_the_way(moved, wanted)
    after = effect.observed + way * (effect.without - effect.observed)
    expected = format_amount(effect.without)
    return Trial(
        asset=asset,
        verdict=verdict,
        before=_cite(asset, tried.measure, current_sql, "With the current SQL", effect.observed, expected, at),
        after=_cite(asset, tried.measure, tried.sql, "With the draft", after, expected, at),
        note=note,
    )


def _changes_by_day(effect: Effect, tried: SqlTrial) -> tuple[dict[str, float], dict[str, float]]:
    """How far the draft moves the number, and how far a cure would. Only totals, if the effect has no daily values."""
    days = effect.days or sorted({*tried.before, *tried.after})
    moved = {day: tried.after.get(day, 0.0) - tried.before.get(day, 0.0) for day in days}
    wanted = {point.day: point.without - point.observed for point in effect.series if point.day in moved}
    if any(wanted.values()):
        return moved, wanted
    return {"": sum(moved.values())}, {"": effect.without - effect.observed}


def _share_of_the_way(moved: Mapping[str, float], wanted: Mapping[str, float]) -> float:
    total = sum(wanted.values())
    return sum(moved[day] for day in wanted) / total if total else 0.0


def _by_failures(asset: str, tried: SqlTrial, current_sql: str, at: int) -> Trial:
    before = sum(tried.before.values())
    after = sum(tried.after.values())
    verdict: Verdict = "cures"
    note = ""
    if not before:
        verdict = "not_reproduced"
        note = "The current SQL passes the test on today's inputs."
    elif after:
        verdict = "not_cured"
        note = "The test still fails with the draft."
    return Trial(
        asset=asset,
        verdict=verdict,
        before=_cite(asset, tried.measure, current_sql, "With the current SQL", before, "0", at),
        after=_cite(asset, tried.measure, tried.sql, "With the draft", after, "0", at),
        note=note,
    )


def _cite(asset: str, measure: str, sql: str, lead: str, value: float, expected: str, at: int) -> Evidence:
    summary = f"{lead}, {measure} comes to {format_amount(value)}"
    return Evidence(asset, "trial", measure, format_amount(value), expected, sql, summary, iso(at))

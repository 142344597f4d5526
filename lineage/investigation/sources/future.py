"""Rows dated in the future, which stop an incremental model that takes only rows newer than its newest."""

from dataclasses import replace

from lineage.core.kinds import Kind
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding
from lineage.investigation.series.days import FUTURE
from lineage.investigation.series.period import MAX_DAYS_AHEAD, since
from lineage.investigation.sources.figures import Figures
from lineage.investigation.suspects import Strength, Suspect
from lineage.investigation.wording import format_rows, short_name


def blame_future_rows(figures: Figures, stalled: Suspect) -> Suspect:
    source = figures.source
    assert source.clock is not None
    rows = figures.rows[FUTURE]
    model = short_name(stalled.asset)
    query = source.select_rows(since(source.clock, source.case.period.today + MAX_DAYS_AHEAD + 1))
    finding = Finding(
        summary=f"{source.name} has {format_rows(rows)} with a {source.time_column} in the future. {model} took them "
        "in, and has taken no row since, as none is newer.",
        days=stalled.finding.days,
        rows=round(rows),
        rows_sql=query,
        advice=f"Correct those times in {source.name}, and rebuild {model} with a full refresh.",
        tallies=(tallies.rows_in_the_future(figures),),
    )
    return replace(
        stalled,
        asset=source.asset,
        kind=Kind.TIME_SHIFT,
        column=source.time_column,
        finding=finding,
        observed=f"{format_rows(rows)} in the future",
        expected="none",
        reproduce=query,
        strength=Strength.LIKELY,
    )

"""Estimating a loss: the same thing is done to sound days, some whole weeks earlier."""

from collections.abc import Mapping, Sequence

from lineage.investigation.days import Series
from lineage.investigation.patches import changing, some_rows
from lineage.investigation.queries import Variant
from lineage.investigation.sources.figures import Figures
from lineage.investigation.suspects import Undo


def repeat_on_sound_days(
    figures: Figures,
    days: Sequence[int],
    *,
    share: float = 1.0,
    where: str = "",
    needs: Sequence[str] = (),
    values: Mapping[str, str] | None = None,
    weights: Series | None = None,
) -> Undo:
    """Of the rows that meet `where`, `share` get these `values`, or without any are left out."""
    source = figures.source
    dialect = source.case.dialect
    shift = _weeks_back(figures, days)
    sound = [day - shift for day in days if day - shift not in days]
    picked = " AND ".join(filter(None, (source.on_days(sound), where, some_rows(dialect, share))))
    changed = {
        column: f"CASE WHEN {picked} THEN {value} ELSE {source.sql(column)} END"
        for column, value in (values or {}).items()
    }
    patch = changing(
        dialect,
        source.step,
        needs=(*source.day_needs, *needs),
        values=changed,
        drop="" if changed else picked,
        order=source.order,
    )
    arrived = {day: figures.arrived(day) for day in days if 0 < figures.arrived(day) < 0.9}
    return Undo(Variant(patch), repeated_earlier=shift, weights={**arrived, **(weights or {})})


def _weeks_back(figures: Figures, days: Sequence[int]) -> int:
    """The nearest that gives the most bad days a sound one with about its usual rows."""

    def sound_days(shift: int) -> int:
        earlier = [day - shift for day in days if day - shift not in days and day - shift in figures.days]
        usual = figures.usual
        return sum(usual is None or 0.6 < usual.ratio([day], figures.rows) < 1.6 for day in earlier)

    return max((7, 14, 21, 28, 35), key=sound_days)

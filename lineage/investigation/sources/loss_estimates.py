"""Estimates the effect of a loss. Missing rows cannot be put back, so the loss is repeated on earlier, sound days."""

from collections.abc import Mapping, Sequence

from lineage.investigation.model_sql.patches import change_rows, some_rows
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.series.days import UNDATED, Series, real_days
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.source import Source
from lineage.investigation.suspects import Undo

MAX_LOST_SHARE = 0.95


def repeat_on_sound_days(
    figures: Figures,
    days: Sequence[int],
    *,
    share: float = 1.0,
    where: str = "",
    needs: Sequence[str] = (),
    values: Mapping[str, str] | None = None,
    weights: Series | None = None,
    share_of_all: float | None = None,
) -> Undo:
    """Of the rows that meet `where`, `share` get these `values`, or without any are left out.

    `share_of_all` is how many of a day's rows that is, if the SQL takes in those that meet `where` like the rest.
    """
    source = figures.source
    shift = _weeks_back(figures, days)
    sound = [day - shift for day in days if day - shift not in days]
    picked = " AND ".join(filter(None, (source.on_days(sound), where, some_rows(source.case.dialect, share))))
    arrived = {day: figures.arrived(day) for day in days if 0 < figures.arrived(day) < 0.9}
    return Undo(
        _variant_with_fault(source, picked, needs, values),
        repeated_earlier=shift,
        weights={**arrived, **(weights or {})},
        otherwise=_repeat_on_what_is_left(figures, days, share_of_all if where else share, values),
    )


def _repeat_on_what_is_left(
    figures: Figures, days: Sequence[int], lost: float | None, values: Mapping[str, str] | None
) -> Undo | None:
    """A number without days may read only the newest day of a table, as a stock level does."""
    source = figures.source
    is_newest = max(real_days(figures.rows), default=None) in days
    if source.case.number.time_column or not is_newest or lost is None or lost > MAX_LOST_SHARE:
        return None
    picked = f"{source.on_days(days)} AND {some_rows(source.case.dialect, 0.5)}"
    return Undo(
        _variant_with_fault(source, picked, (), values), repeated_earlier=0, weights={UNDATED: 2 * lost / (1 - lost)}
    )


def _variant_with_fault(source: Source, picked: str, needs: Sequence[str], values: Mapping[str, str] | None) -> Variant:
    changed = {
        column: f"CASE WHEN {picked} THEN {value} ELSE {source.sql(column)} END"
        for column, value in (values or {}).items()
    }
    patch = change_rows(
        source.case.dialect,
        source.step,
        needs=(*source.day_needs, *needs),
        values=changed,
        drop="" if changed else picked,
        order=source.order,
    )
    return Variant(patch)


def _weeks_back(figures: Figures, days: Sequence[int]) -> int:
    """How many days to go back: the fewest whole weeks that give the most bad days a sound day with its usual rows."""

    def sound_days(shift: int) -> int:
        earlier = [day - shift for day in days if day - shift not in days and day - shift in figures.days]
        usual = figures.usual
        return sum(usual is None or 0.6 < usual.ratio([day], figures.rows) < 1.6 for day in earlier)

    return max((7, 14, 21, 28, 35), key=sound_days)

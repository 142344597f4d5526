"""Detects that a source's join keys changed format on some days: their case, their spaces or their length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from lineage.investigation.model_sql.steps import Step, Use
from lineage.investigation.relationships.joins import Side
from lineage.investigation.series.days import Series
from lineage.investigation.series.statistics import MAD_TO_SIGMA, find_jumps
from lineage.investigation.sources.figures import Figures

# A format is new if it usually has less than this share of the rows, and rises by at least as much.
RARE_SHARE = 0.02


@dataclass(frozen=True)
class FormatChange:
    key: Use
    # Completes "The keys", such as "now have spaces".
    description: str


def find_format_change(side: Side, days: Sequence[int], figures: Mapping[Step, Figures]) -> FormatChange | None:
    if not days:
        return None
    for key in side.origins:
        if key.step not in figures:
            continue
        if description := _describe_new_spelling(figures[key.step], key.column, days):
            return FormatChange(key, description)
        if _has_new_length(figures[key.step], key.column, days):
            return FormatChange(key, "are of another length")
    return None


def _describe_new_spelling(figures: Figures, column: str, days: Sequence[int]) -> str:
    for trait in ("upper case", "lower case", "spaces"):
        with_trait = figures.of(trait, column)
        nulls = figures.of("nulls", column)
        without_trait = {day: figures.rows[day] - nulls[day] - rows for day, rows in with_trait.items()}
        if _appears_on(days, with_trait, figures.rows):
            return f"now have {trait}"
        if _appears_on(days, without_trait, figures.rows):
            return f"no longer have {trait}"
    return ""


def _appears_on(days: Sequence[int], hits: Series, totals: Series) -> bool:
    """Whether rows that are usually rare become common on any of these days."""
    rises = find_jumps(hits, totals, least=RARE_SHARE, since=0)
    return any(jump.usual < RARE_SHARE and set(jump.days) & set(days) for jump in rises)


def _has_new_length(figures: Figures, column: str, days: Sequence[int]) -> bool:
    lengths = {day: length for day, length in figures.of("length", column).items() if day >= 0 and length}
    before = [lengths[day] for day in sorted(lengths) if day < days[0]][-14:]
    during = [lengths[day] for day in lengths.keys() & days if day < days[0] + 5]
    if len(before) < 5 or not during:
        return False
    return abs(median(during) - before[-1]) > _allowed_change(
        before, is_number=figures.source.holds(column) == "number"
    )


def _allowed_change(lengths: Sequence[float], *, is_number: bool) -> float:
    """Ids that count up also grow by a digit now and then, but they do so on both sides of the join."""
    spread = MAD_TO_SIGMA * median(abs(length - median(lengths)) for length in lengths)
    # A number's length is its logarithm, which rises a little as new ids come into use.
    return max(8 * spread, 0.4 if is_number else 0.1)

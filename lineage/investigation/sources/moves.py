"""The stretches of days on which a source has fewer or more rows than usual."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log

from lineage.investigation.series.days import Series, real_days, runs_of
from lineage.investigation.series.statistics import (
    ODD_SIGMAS,
    Jump,
    Usual,
    find_jumps,
    is_regular,
    quantile,
    usual_before_any_step,
)
from lineage.investigation.sources.figures import Figures, log_ratio
from lineage.investigation.sources.source import Source
from lineage.investigation.wording import format_rows

# In standard deviations.
SURE_SURPRISE = 4.5
MIN_SKIPPED_ID_SHARE = 0.08
MIN_STRAY_SHARE = 0.05
# Of a day that lost more than this share, too few rows are left to tell its size by.
MAX_COUNTABLE_LOSS = 0.7
MAX_DIP_DAYS = 4
# With nothing else to go by, days are taken for a fault only if they have at most this share of their usual rows.
FAR_TOO_FEW = 0.55
# Chance leaves days that usually have this many rows empty about once in a million times.
MIN_MISSING_ROWS = 14


@dataclass(frozen=True)
class Move:
    """A run of days with fewer or more rows than usual."""

    figures: Figures
    usual: Usual
    days: list[int]
    # The rows of every day, scaled up to what they will be once all have arrived.
    rows: Series
    # The sources that it usually follows did not move.
    is_alone: bool = False
    # Its lost rows were counted by their ids, and not inferred from other days.
    is_counted: bool = False
    # What shows that its rows were lost, if that is how it was found.
    proof: str = ""

    @property
    def ratio(self) -> float:
        return self.usual.ratio(self.days, self.rows)

    @property
    def is_sure(self) -> bool:
        if self.is_counted:
            return True
        min_change = self.figures.source.case.policy.signals.volume.min_change
        is_large = abs(log_ratio(self.ratio)) > -log(1 - min_change)
        return is_large and (self.is_table_regular or abs(self.surprise) >= SURE_SURPRISE)

    @property
    def is_table_regular(self) -> bool:
        return is_regular(list(self.rows.values()))

    @property
    def surprise(self) -> float:
        return self.usual.surprise(self.days, self.rows)

    @property
    def missing_rows(self) -> float:
        return self.expected - self.seen

    @property
    def usual_week(self) -> list[float]:
        """The usual rows on each of the last seven days."""
        return [self.usual.expected[day] for day in sorted(self.rows)[-7:]]

    @property
    def seen(self) -> float:
        return sum(self.figures.rows.get(day, 0) for day in self.days)

    @property
    def expected(self) -> float:
        return sum(self.usual.expected[day] * self.figures.arrived(day) for day in self.days)

    @property
    def is_current(self) -> bool:
        """Whether it lasts until the newest whole day that usually has rows."""
        return not any(
            day > self.days[-1] and self.usual.expected[day] >= 1 for day in self.rows if day < self.figures.days.stop
        )


def find_moves(figures: Figures, demand: Series, children: Sequence[Figures] = ()) -> list[Move]:
    usual = figures.usual
    if usual is None or figures.source.is_snapshot:
        return []
    rows = _rows_once_arrived(figures)
    moves = _unusual_runs(figures, usual, rows)
    counted = [
        *(move for child in children for move in _losses_by_orphans(figures, usual, rows, child)),
        *_losses_by_skipped_ids(figures, usual, rows),
        *_losses_by_null_times(figures, usual, rows),
    ]
    # Each of these is better founded than the dips found before it on the same days, and replaces them.
    for loss in (*_dips_against_demand(figures, usual, rows, demand), *counted):
        moves = [move for move in moves if move.ratio > 1 or set(move.days).isdisjoint(loss.days)]
        moves.append(loss)
    return moves


def _rows_once_arrived(figures: Figures) -> Series:
    period = figures.source.case.period
    days = [day for day in range(figures.days.start, period.today + 1) if figures.arrived(day) >= 0.2]
    if period.is_archive:
        days = [day for day in days if day < max(real_days(figures.rows), default=0)]
    return {day: figures.rows.get(day, 0) / figures.arrived(day) for day in days}


def _dips_against_demand(figures: Figures, usual: Usual, rows: Series, demand: Series) -> list[Move]:
    """If its days rise and fall with those of other sources, allowing for that can show a smaller loss."""
    adjusted = {day: count / max(demand.get(day, 1.0), 0.2) for day, count in rows.items()}
    steadier = _usual_if_steadier(figures, usual, rows, adjusted, demand)
    if steadier is None:
        return []
    dips = [move for move in _unusual_runs(figures, steadier, adjusted) if move.ratio < 1 and move.is_sure]
    # Too many rows in the others would also make its own seem few.
    dips = [move for move in dips if usual.ratio(move.days, rows) < (1 + move.ratio) / 2]
    expected = {day: count * demand.get(day, 1.0) for day, count in steadier.expected.items()}
    return [Move(figures, replace(steadier, expected=expected), move.days, rows, is_alone=True) for move in dips]


def _usual_if_steadier(figures: Figures, usual: Usual, rows: Series, adjusted: Series, demand: Series) -> Usual | None:
    """What is usual for the rows once adjusted for demand. None unless that makes them clearly steadier."""
    newest = max(figures.rows)
    settled = {day: adjusted[day] for day in rows if day in demand and day <= newest and figures.arrived(day) > 0.9}
    steadier = usual_before_any_step(settled, list(usual.expected))
    if steadier is None or _scatter(steadier, settled) > 0.8 * _scatter(usual, {day: rows[day] for day in settled}):
        return None
    return steadier


def _losses_by_skipped_ids(figures: Figures, usual: Usual, rows: Series) -> Iterator[Move]:
    """Where ids are sequential, the gaps between a day's ids count its lost rows, however few it has."""
    spans = {day: figures.of("span")[day] for day in _days_with_countable_ids(figures, rows)}
    # Strays are not lost. They only lack a day.
    strays = figures.of("strays")
    gaps = {day: max(span - figures.rows[day] - strays.get(day, 0), 0.0) for day, span in spans.items()}
    for jump in find_jumps(gaps, spans, least=MIN_SKIPPED_ID_SHARE, since=figures.source.case.period.judged):
        # A row that is dated on the wrong day stretches that day's span over the ids of others.
        is_stretched = any(spans[day] > 2 * usual.expected[day] + 10 for day in jump.days)
        may_be_filling_in = jump.is_ramp and not figures.arrivals
        if jump.usual < 0.2 and not is_stretched and not may_be_filling_in:
            yield _loss_of_ids(figures, usual, rows, jump)


def _days_with_countable_ids(figures: Figures, rows: Series) -> list[int]:
    spans = figures.of("span")
    # A row that comes late leaves a gap too, so without load times the newest days are left to the other signs.
    last_day = figures.source.case.period.today - (1 if figures.arrivals else 2)
    complete = [day for day in real_days(spans) if day <= last_day and figures.arrived(day) > 0.97]
    # A single row has no gaps, whether or not ids are sequential.
    return [day for day in complete if day in rows and spans[day] and figures.rows[day] > 1]


def _loss_of_ids(figures: Figures, usual: Usual, rows: Series, jump: Jump) -> Move:
    expected = usual.expected | {day: figures.of("span")[day] * (1 - jump.usual) for day in jump.days}
    days = list(jump.days)
    if jump.is_current:
        # The loss may go on into the days that are too new to be counted.
        days += [day for day in rows if day > jump.days[-1] and rows[day] < 0.9 * usual.expected[day]]
    return Move(figures, replace(usual, expected=expected), days, rows, is_alone=True, is_counted=True)


def _losses_by_null_times(figures: Figures, usual: Usual, rows: Series) -> Iterator[Move]:
    source = figures.source
    if source.dated_by:
        return
    strays = figures.of("strays")
    totals = {day: figures.rows.get(day, 0) + strays.get(day, 0) for day in rows if day < source.case.period.today}
    for jump in find_jumps(strays, totals, least=MIN_STRAY_SHARE, since=source.case.period.judged):
        if not _may_get_times_later(source, usual, rows, jump):
            proof = f"{jump.extra_rows:,.0f} values of {source.time_column} are null."
            yield _counted_loss(figures, usual, rows, jump, proof)


def _may_get_times_later(source: Source, usual: Usual, rows: Series, jump: Jump) -> bool:
    """Rows that are still to get their time leave no day far short of its rows."""
    is_short = usual.ratio(jump.days, rows) < 1 - jump.extra_share / 3
    if is_short and usual.surprise(jump.days, rows) <= -3:
        return False
    return jump.is_current and (source.is_dated_later or (jump.is_ramp and not is_short))


def _losses_by_orphans(figures: Figures, usual: Usual, rows: Series, child: Figures) -> Iterator[Move]:
    """Counts lost parents by their children: the lines of an order that was lost are still there."""
    orphans = child.of("orphans")
    days = [day for day in rows if day < figures.source.case.period.today and figures.arrived(day) > 0.5]
    totals = {day: child.rows.get(day, 0) + orphans.get(day, 0) for day in days}
    # They come in groups, one for each parent.
    lines_per_parent = max(sum(totals.values()) / max(sum(rows[day] for day in days), 1), 1)
    lost = {day: orphans.get(day, 0) / lines_per_parent for day in days}
    parents = {day: total / lines_per_parent for day, total in totals.items()}
    for jump in find_jumps(lost, parents, least=MIN_STRAY_SHARE, since=figures.source.case.period.judged):
        if not _may_be_late(figures, jump) and not jump.is_ramp and jump.extra_share < MAX_COUNTABLE_LOSS:
            lines = format_rows(jump.extra_rows * lines_per_parent)
            proof = f"{lines} of {child.source.name} refer to rows that it lacks."
            yield _counted_loss(figures, usual, rows, jump, proof)


def _may_be_late(figures: Figures, jump: Jump) -> bool:
    has_all_arrived = bool(figures.arrivals) and figures.arrived(jump.days[0]) > 0.97
    return jump.is_current and not has_all_arrived


def _counted_loss(figures: Figures, usual: Usual, rows: Series, jump: Jump, proof: str) -> Move:
    expected = dict(usual.expected)
    for day in jump.days:
        if jump.excess[day] < MAX_COUNTABLE_LOSS:
            expected[day] = rows[day] / (1 - jump.excess[day])
    return Move(
        figures, replace(usual, expected=expected), jump.days, rows, is_alone=True, is_counted=True, proof=proof
    )


def find_dip(figures: Figures, missed: float) -> Move | None:
    """The few days in a row that best fit a loss of this many rows, however little they stand out."""
    usual = figures.usual
    if usual is None:
        return None
    days = [day for day in figures.days if day >= figures.source.case.period.judged and figures.arrived(day) > 0.97]
    rows = {day: figures.rows.get(day, 0.0) for day in days}
    fitting = []
    for first in range(len(days)):
        for length in range(1, MAX_DIP_DAYS + 1):
            dip = Move(figures, usual, days[first : first + length], rows)
            if 0.5 * missed <= dip.missing_rows <= 2 * missed:
                fitting.append(dip)
    return min(fitting, key=lambda dip: dip.surprise, default=None)


def _scatter(usual: Usual, rows: Series) -> float:
    """How far days stray from the usual. It takes in holidays and month ends, when sources most move together."""
    older = sorted(rows)[: max(len(rows) - 10, len(rows) // 2)]
    return quantile([abs(log_ratio(usual.ratio([day], rows))) for day in older], 0.85)


def _unusual_runs(figures: Figures, usual: Usual, rows: Series) -> list[Move]:
    judged = [day for day in rows if day >= figures.source.case.period.judged and usual.expected[day] >= 0.5]
    regular = is_regular(list(rows.values()))

    def stands_out(day: int, sign: int) -> bool:
        moved = sign * log_ratio(usual.ratio([day], rows))
        if figures.arrived(day) < 0.5:
            # Scaling up a small part of a day can only show that far too little came.
            return sign < 0 and moved > log(2)
        if figures.arrived(day) < 0.9 and sign > 0:
            return moved > -log(figures.arrived(day)) + 0.12
        return moved > 0.12 and (regular or rows[day] == 0 or sign * usual.surprise([day], rows) >= 1.2)

    moves = []
    for sign in (-1, 1):
        for days in _runs_among(judged, {day for day in judged if stands_out(day, sign)}):
            move = Move(figures, usual, _trim_weak_ends(days, usual, rows), rows)
            if regular or sign * move.surprise >= ODD_SIGMAS:
                moves.append(move)
    return moves


def _runs_among(judged: list[int], odd_days: set[int]) -> list[list[int]]:
    """A day that is not judged, such as a Sunday without rows, does not break a run."""
    runs = runs_of(index for index, day in enumerate(judged) if day in odd_days)
    return [[judged[index] for index in run] for run in runs]


def _trim_weak_ends(run: list[int], usual: Usual, rows: Series) -> list[int]:
    """A day at either end of a run may be a little off by chance."""
    sizes = {day: abs(min(usual.ratio([day], rows), 3) - 1) for day in run}
    strong = [day for day in run if sizes[day] >= 0.4 * max(sizes.values())]
    return [day for day in run if strong[0] <= day <= strong[-1]]

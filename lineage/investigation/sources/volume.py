"""Days with too few or too many rows. Whether that is a fault or business takes other tables to tell."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from lineage.core.kinds import Kind
from lineage.investigation.model_sql.patches import change_rows, some_rows
from lineage.investigation.model_sql.queries import Variant
from lineage.investigation.relationships.matches import Matches
from lineage.investigation.result import Finding
from lineage.investigation.series.days import UNDATED, format_day, format_days, iso_day, real_days, runs_of
from lineage.investigation.series.statistics import MIN_ROWS, ODD_SIGMAS, is_ramp
from lineage.investigation.sources.calendar import Calendar
from lineage.investigation.sources.figures import Figures, log_ratio
from lineage.investigation.sources.floods import find_flood
from lineage.investigation.sources.loss_estimates import repeat_on_sound_days
from lineage.investigation.sources.loss_proof import Orphans, find_orphans, prove_loss, skipped_id_share
from lineage.investigation.sources.loss_tallies import with_tallies
from lineage.investigation.sources.moves import FAR_TOO_FEW, MIN_MISSING_ROWS, Move, find_dip, find_moves
from lineage.investigation.sources.witnesses import Witnesses
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import format_list, format_ratio, format_rows

# Each of these is a share of a day's usual rows.
EMPTY = 0.03
# A loss that lasts for more than three days is likely a fault from here, sooner than `FAR_TOO_FEW`.
LASTING_LOSS = 0.7
# Up to `BUSY`, extra rows are a busy day. From `FAR_TOO_MANY`, they are likely a fault.
BUSY = 1.6
FAR_TOO_MANY = 2.5


class Volumes:
    """Judges each source's moves by those of the others, and by the joins between them."""

    def __init__(self, all_figures: Sequence[Figures], matches: Sequence[Matches]) -> None:
        self.all_figures = all_figures
        self.matches = matches
        self.witnesses = Witnesses(all_figures)

    def suspects(self, figures: Figures, calendar: Calendar, explained: set[int]) -> Iterator[Suspect]:
        """`explained` are the days for which a closer finding, such as a missing segment, accounts."""
        suspects = []
        for move in find_moves(figures, self.witnesses.demand(figures), self._children_of(figures)):
            if self._is_negligible(move) or _is_explained(move, explained):
                continue
            judge = self._judge_too_few if move.ratio < 1 else self._judge_too_many
            if suspect := judge(move, calendar):
                suspects.append(suspect)
        for suspect in suspects or _loss_by_null_times(figures):
            yield self.with_tallies(suspect, figures)

    def with_tallies(self, suspect: Suspect, figures: Figures) -> Suspect:
        return with_tallies(suspect, figures, self.witnesses, self.matches)

    def _children_of(self, figures: Figures) -> list[Figures]:
        """The sources whose rows are dated by this one's."""
        return [other for other in self.all_figures if other.parent and other.parent.source is figures.source]

    def _others_with_own_dates(self, figures: Figures) -> list[Figures]:
        return [other for other in self.all_figures if other is not figures and not other.source.dated_by]

    def _is_negligible(self, move: Move) -> bool:
        if move.ratio == 1:
            return True
        # A dimension that gains few rows a day moves by chance, unless something else shows a loss.
        if not move.figures.is_thin_dimension:
            return False
        return not (move.is_counted or _has_empty_days(move) or find_orphans(move, self.matches))

    def _judge_too_few(self, move: Move, calendar: Calendar) -> Suspect | None:
        source = move.figures.source
        if move.days == [source.case.period.today]:
            return self._judge_short_today(move)
        orphans = find_orphans(move, self.matches)
        proof = prove_loss(move, orphans, self._children_of(move.figures))
        if _is_left_to_other_checks(move, proof):
            return None
        if source.dated_by and move.is_current and _is_optional(move.figures):
            text = f"The newest rows of {source.dated_by[1].name} have few in {source.name} yet."
            source.case.note(text, move.days, is_business=True)
            return None
        if _has_empty_days(move):
            return self._judge_empty_days(move, calendar, proof)
        if _is_filling_in(move, orphans):
            text = f"The newest days of {source.name} seem to be still filling in."
            source.case.note(text, _with_day_before(move), is_business=True)
            return None
        return _proven_loss(move, proof) if proof else self._judge_unproven_dip(move, calendar)

    def _judge_short_today(self, move: Move) -> Suspect | None:
        source = move.figures.source
        others = self._others_with_own_dates(move.figures)
        if not any(other.rows.get(move.days[0], 0) >= MIN_MISSING_ROWS for other in others):
            # If no source has rows for today, the first load of the day may be what is late.
            source.case.note(f"{source.name} has fewer rows for today than it usually has by now.", move.days)
            return None
        is_far = move.ratio < 0.25 and move.expected >= 2 * MIN_MISSING_ROWS
        return _missing_rows_suspect(move, "", Strength.LIKELY) if is_far else None

    def _judge_empty_days(self, move: Move, calendar: Calendar, proof: str) -> Suspect | None:
        if proof:
            return _empty_days_suspect(move, proof)
        holidays = [day for day in move.days if day in move.figures.source.case.holidays]
        working_days = replace(move, days=[day for day in move.days if day not in holidays])
        if not working_days.days:
            return self._judge_empty_holidays(move, calendar)
        if holidays and not _has_empty_days(working_days):
            _note_as_business(replace(move, days=holidays), f"on {calendar.holiday(holidays)}")
            return self._judge_too_few(working_days, calendar)
        if not move.is_current and _is_monthly(move, calendar):
            _note_as_business(move, "as in earlier months")
            return None
        return _empty_days_suspect(move, "")

    def _judge_empty_holidays(self, move: Move, calendar: Calendar) -> Suspect | None:
        if self._never_closes(move):
            return _missing_rows_suspect(move, "It has rows on every other day of the week.", Strength.LIKELY)
        _note_as_business(move, f"on {calendar.holiday(move.days)}")
        return None

    def _judge_unproven_dip(self, move: Move, calendar: Calendar) -> Suspect | None:
        if self._is_worse_beside_a_holiday(move, calendar):
            return _missing_rows_suspect(move, "", Strength.ODD)
        if reason := self._business_reason(move, calendar):
            _note_as_business(move, reason)
            return None
        if not move.is_sure:
            return None
        is_far = move.ratio <= (LASTING_LOSS if len(move.days) > 3 else FAR_TOO_FEW)
        is_likely = is_far or move.is_table_regular or move.is_alone or bool(move.figures.source.dated_by)
        return _missing_rows_suspect(move, "", Strength.LIKELY if is_likely else Strength.ODD)

    def _judge_too_many(self, move: Move, calendar: Calendar) -> Suspect | None:
        if move.figures.source.dated_by and _follows_parent(move):
            return None
        reason = self._business_reason(move, calendar)
        is_many = move.seen - move.expected >= 2 * MIN_MISSING_ROWS
        # One busy day that others share can make a longer stretch seem shared.
        if is_many and (not reason or len(move.days) > 3) and (flood := find_flood(move)):
            return flood
        if reason:
            _note_as_business(move, reason)
            return None
        return _judge_unexplained_rise(move) if move.is_sure and is_many else None

    def _business_reason(self, move: Move, calendar: Calendar) -> str:
        """Why the move is no fault, as the end of a sentence. Empty if nothing explains it."""
        holiday = calendar.holiday(move.days)
        sharing = self.witnesses.sharing(move.figures, move.days, move.ratio, missed_rows=move.missing_rows)
        if sharing and not move.is_alone:
            return _shared_reason(sharing, holiday)
        if holiday and _may_follow_holidays(move):
            return f"around {holiday}"
        if move.is_sure and _is_monthly(move, calendar):
            return "as in earlier months"
        if move.ratio < 1 and _has_no_gap_in_ids(move):
            return f"with no gap in the values of {move.figures.source.key}, so it was a quiet time"
        return ""

    def _never_closes(self, move: Move) -> bool:
        """Whether it is busy at weekends too, and another source was at work on that holiday."""
        is_busy_all_week = min(move.usual_week) >= 0.5 * median(move.usual_week)
        others = self._others_with_own_dates(move.figures)
        return is_busy_all_week and any(_shows_work(other, move.days) for other in others)

    def _is_worse_beside_a_holiday(self, move: Move, calendar: Calendar) -> bool:
        """A holiday does not explain why, in one source alone, the day next to it is far emptier than it is."""
        if not move.is_sure or not calendar.holiday(move.days):
            return False
        holidays = _holidays_near(move)
        working_days = [day for day in move.days if day not in move.figures.source.case.holidays]
        if not holidays or not working_days:
            return False
        ratio = move.usual.ratio(working_days, move.rows)
        is_far = ratio <= FAR_TOO_FEW * min(move.usual.ratio(holidays, move.rows) + 0.1, 1)
        return is_far and not self.witnesses.sharing(move.figures, working_days, ratio)


def _is_explained(move: Move, explained: set[int]) -> bool:
    return len(explained.intersection(move.days)) > len(move.days) / 2 and not _has_empty_days(move)


def _has_empty_days(move: Move) -> bool:
    """Whether it has days with next to no rows, and more of them than chance or habit explains."""
    empty = [day for day in move.days if move.rows[day] <= EMPTY * move.usual.expected[day]]
    if not empty:
        return False
    # A table that often has a blank day needs a longer silence. One earlier outage does not make it such a table.
    blank_runs = _other_blank_runs(move)
    if len(blank_runs) >= 3 and len(empty) <= 2 * max(map(len, blank_runs)):
        return False
    expected = sum(move.usual.expected[day] * move.figures.arrived(day) for day in empty)
    return expected >= MIN_MISSING_ROWS or move.is_table_regular


def _other_blank_runs(move: Move) -> list[list[int]]:
    other_days = [day for day in move.rows if day not in move.days and move.usual.expected[day] >= 1]
    return runs_of(day for day in other_days if not move.rows[day])


def _is_left_to_other_checks(move: Move, proof: str) -> bool:
    source = move.figures.source
    # Rows that a dimension lacks matter only if they are looked up, and then the join shows it.
    is_few = move.missing_rows < 3 * MIN_MISSING_ROWS
    if source.is_dimension and is_few and not proof and not move.is_current:
        return True
    # If lines dip only as far as their orders do, it is the orders that are judged.
    return bool(source.dated_by) and _follows_parent(move) and not move.is_counted


def _follows_parent(move: Move) -> bool:
    parent = move.figures.parent
    if parent is None or parent.usual is None:
        return True
    return log_ratio(parent.usual.ratio(move.days, parent.rows)) / log_ratio(move.ratio) >= 0.6


def _is_optional(child: Figures) -> bool:
    """Whether most of its parents never get such a row, as with refunds. Those that do get it later."""
    parent_rows = _dated_rows(child.parent) if child.parent else 0
    return _dated_rows(child) < 0.5 * parent_rows


def _dated_rows(figures: Figures) -> float:
    return sum(figures.rows[day] for day in real_days(figures.rows))


def _is_filling_in(move: Move, orphans: Orphans | None) -> bool:
    """Without load times, late rows show only as a shortfall that grows towards the newest day."""
    if move.figures.arrivals or not move.is_current:
        return False
    if orphans:
        shortfalls = [orphans.jump.excess[day] for day in orphans.jump.days]
    else:
        shortfalls = [1 - move.usual.ratio([day], move.rows) for day in _with_day_before(move)]
    if len(shortfalls) < 2 or len(move.days) > 8:
        return False
    is_short_ramp = len(move.days) <= 2 and 0.1 * shortfalls[-1] < shortfalls[-2] < 0.65 * shortfalls[-1]
    return is_ramp(shortfalls) or is_short_ramp


def _with_day_before(move: Move) -> list[int]:
    return [day for day in range(move.days[0] - 1, move.days[-1] + 1) if day in move.rows]


def _is_monthly(move: Move, calendar: Calendar) -> bool:
    return calendar.is_monthly(move.days, lambda figures: figures.rows)


def _shared_reason(sources: Sequence[str], holiday: str) -> str:
    reason = f"and so {'has' if len(sources) == 1 else 'have'} {format_list(sources)}"
    return f"{reason} ({holiday})" if holiday else reason


def _may_follow_holidays(move: Move) -> bool:
    # A report with the same rows on Sundays as on Mondays keeps them on a holiday too.
    is_steady = min(move.usual_week) >= 0.9 * median(move.usual_week) and move.ratio < 0.4
    return not is_steady and not (move.is_alone and len(move.days) > 1)


def _holidays_near(move: Move) -> list[int]:
    near = {day + step for day in move.days for step in (-1, 0, 1)}
    return sorted(day for day in near if day in move.figures.source.case.holidays and day in move.usual.expected)


def _shows_work(figures: Figures, days: Sequence[int]) -> bool:
    # A daily table of rates or stock levels has its rows whether or not anybody works.
    if not figures.usual or figures.source.is_snapshot or not figures.source.has_hours:
        return False
    return sum(figures.rows.get(day, 0) for day in days) >= MIN_MISSING_ROWS


def _has_no_gap_in_ids(move: Move) -> bool:
    # A load that was cut short leaves no gap inside the day. Only the hours of its rows would show it.
    skipped = skipped_id_share(move)
    return skipped is not None and skipped < 0.03 and move.figures.source.has_hours and not move.is_current


def _note_as_business(move: Move, reason: str) -> None:
    source = move.figures.source
    if move.is_sure or abs(log_ratio(move.ratio)) > 0.2:
        text = f"{source.name} has {format_ratio(move.ratio)} its usual rows for {format_days(move.days)}, {reason}."
        source.case.note(text, move.days, is_business=True)


def _judge_unexplained_rise(move: Move) -> Suspect | None:
    if move.ratio < BUSY:
        _note_as_business(move, "which is a busy time and no more")
        return None
    source = move.figures.source
    picked = f"{source.on_days(move.days)} AND {some_rows(source.case.dialect, min(1 - 1 / move.ratio, 0.99))}"
    patch = change_rows(source.case.dialect, source.step, needs=source.day_needs, drop=picked, order=source.order)
    return Suspect(
        asset=source.asset,
        kind=Kind.VOLUME,
        days=move.days,
        finding=Finding(
            summary=f"For {format_days(move.days)}, {source.name} has {format_rows(move.seen)}, where about "
            f"{move.expected:,.0f} are usual, and no other source moved with it.",
            days=tuple(map(iso_day, move.days)),
            rows=round(move.seen - move.expected),
            rows_sql=source.select_rows(source.on_days(move.days)),
            advice=f"Ask the owners of {source.name} whether the extra rows are real. If they are tests or robots, "
            "delete them, and rebuild what reads it.",
        ),
        observed=format_rows(move.seen),
        expected=f"about {move.expected:,.0f}",
        reproduce=source.count_by_day(move.days[0]),
        strength=Strength.LIKELY if move.ratio >= FAR_TOO_MANY else Strength.ODD,
        undo=Undo(Variant(patch)),
    )


def _empty_days_suspect(move: Move, proof: str) -> Suspect:
    # Without load times, the load of the newest day may only be late.
    may_be_late = len(move.days) <= 1 and move.is_current and not move.figures.arrivals
    return _missing_rows_suspect(move, proof, Strength.LIKELY if may_be_late else Strength.PLAIN)


def _proven_loss(move: Move, proof: str) -> Suspect:
    case = move.figures.source.case
    if not move.is_sure:
        suspect = _missing_rows_suspect(move, proof, Strength.LIKELY)
        return replace(suspect, yields_to=frozenset(case.read_set.assets))
    may_be_late = not move.figures.arrivals and move.days == [case.period.today - 1] and move.ratio > FAR_TOO_FEW
    return _missing_rows_suspect(move, proof, Strength.LIKELY if may_be_late else Strength.PLAIN)


def _loss_by_null_times(figures: Figures) -> Iterator[Suspect]:
    """Null times that nothing else can date belong to the days that lack about as many rows, if there are such days."""
    source = figures.source
    nulls = figures.rows.get(UNDATED, 0)
    if figures.are_strays_placed or source.is_dimension or not source.time_column or source.is_dated_later:
        return
    dip = find_dip(figures, nulls) if nulls >= MIN_ROWS else None
    if dip and dip.ratio < 0.85:
        stands_out = dip.surprise <= -ODD_SIGMAS
        proof = f"{nulls:,.0f} values of {source.time_column} are null."
        yield _missing_rows_suspect(dip, proof, Strength.LIKELY if stands_out else Strength.ODD)


def _missing_rows_suspect(move: Move, proof: str, strength: Strength) -> Suspect:
    figures = move.figures
    source = figures.source
    newest = max(real_days(figures.rows))
    has_stopped = move.is_current and newest < move.days[-1]
    if has_stopped:
        summary = f"{source.name} has no rows after {format_day(newest)}; about {move.missing_rows:,.0f} are missing."
        advice = f"Find out why the load of {source.name} stopped, and restart it. Backfill {format_days(move.days)}, "
    else:
        summary = (
            f"For {format_days(move.days)}, {source.name} has {format_rows(move.seen) if move.seen else 'no rows'}, "
        )
        summary += f"where about {move.expected:,.0f} are usual."
        advice = f"Ask the owners of {source.name} to reload {format_days(move.days)}, "
    rows_sql = source.count_by_day(move.days[0])
    return Suspect(
        asset=source.asset,
        kind=Kind.FRESHNESS if has_stopped else Kind.MISSING_ROWS,
        days=move.days,
        finding=Finding(
            summary=f"{summary} {proof}".strip(),
            days=tuple(map(iso_day, move.days)),
            rows=round(move.missing_rows),
            rows_sql=rows_sql,
            advice=advice + "and rebuild what reads it, with a full refresh of incremental models.",
        ),
        observed=format_rows(move.seen),
        expected=f"about {move.expected:,.0f}",
        reproduce=rows_sql,
        strength=strength,
        undo=_repeat_loss(move),
    )


def _repeat_loss(move: Move) -> Undo:
    figures = move.figures
    lost = {day: max(1 - move.usual.ratio([day], move.rows), 0.0) for day in move.days}
    has_empty_day = min(move.rows[day] for day in move.days) == 0
    share = max(lost.values()) if has_empty_day else 1 - move.ratio
    weights = {day: lost[day] * figures.arrived(day) / share for day in move.days}
    uneven = {day: weight for day, weight in weights.items() if not 0.75 < weight < 1.3}
    return repeat_on_sound_days(figures, move.days, share=share, weights=uneven)

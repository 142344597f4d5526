"""What a source's category columns show: values that are new, that took over, or that vanished."""

from collections.abc import Iterator
from math import log

from lineage.core.kinds import Kind
from lineage.investigation.repairs import tallies
from lineage.investigation.result import Finding
from lineage.investigation.series.days import format_days, iso_day, real_days
from lineage.investigation.series.statistics import MIN_DAYS, Jump, find_jumps, merge_jumps
from lineage.investigation.sources.calendar import Calendar
from lineage.investigation.sources.categories import Categories, Category
from lineage.investigation.sources.category_column import STATE_COLUMN, Column, is_passing_state
from lineage.investigation.sources.figures import Figures, log_ratio
from lineage.investigation.sources.loss_estimates import repeat_on_sound_days
from lineage.investigation.sources.missing_segments import find_missing_segment
from lineage.investigation.sources.new_values import NewValues, find_new_values, find_respelling, judge_new_values
from lineage.investigation.suspects import Strength, Suspect
from lineage.investigation.wording import format_percent

MIN_TAKEOVER_SHARE = 0.15
# A join column with more values than this is a key, and not a list of codes.
MAX_CODES = 25


def find_segment_faults(figures: Figures, categories: Categories, calendar: Calendar) -> Iterator[Suspect]:
    if len(real_days(figures.rows)) < MIN_DAYS:
        return
    missing = []
    for name, values in categories.by_column.items():
        column = Column(figures, name, values)
        new = find_new_values(column)
        if changed := _find_changed_values(column, new):
            yield changed
        if figures.is_thin_dimension:
            continue
        if segment := find_missing_segment(column, new.jump.excess if new else {}, calendar):
            missing.append(segment)
    # Columns that go together, such as city and country, show the same loss.
    if missing:
        yield max(missing, key=lambda suspect: (suspect.strength, round(log(suspect.finding.rows or 1), 1)))


def _find_changed_values(column: Column, new: NewValues | None) -> Suspect | None:
    source = column.figures.source
    # One customer of many may well be new, or have a busy day. A key that goes wrong shows in its join.
    is_key = column.name in source.join_keys and not column.literals and len(column.values) > MAX_CODES
    if is_key or column.name not in source.columns:
        return None
    if new:
        return judge_new_values(column, new)
    return _find_takeover(column) or find_respelling(column)


def _find_takeover(column: Column) -> Suspect | None:
    """An old value that many rows now have instead of their own, as when a default is written."""
    source = column.figures.source
    if column.figures.is_thin_dimension:
        return None
    for value in column.values:
        rises = find_jumps(value.rows, column.totals, least=MIN_TAKEOVER_SHARE, since=source.case.period.judged)
        if rises and is_passing_state(column, value, rises[-1].days):
            days = rises.pop().days
            source.case.note(f"The newest rows of {source.name} still have the {column.name} {value.spoken}.", days)
        jump = merge_jumps(rises)
        if jump is None or not _took_rows_of_others(column, jump):
            continue
        if _is_initial_state(column, jump):
            source.case.note(f"The newest rows of {source.name} have not yet changed their {column.name}.", jump.days)
            continue
        return _takeover_suspect(column, value, jump)
    return None


def _took_rows_of_others(column: Column, jump: Jump) -> bool:
    """Whether the value's share rose far, on days that have about their usual number of rows."""
    usual = column.figures.usual
    if usual is None or (jump.share < 3 * jump.usual and jump.share < 0.99):
        return False
    days = [day for day in jump.days if day in usual.expected and column.figures.arrived(day) > 0.9]
    # If the others' rows are gone, or this one's are extra, the day's count shows it.
    max_move = -log(max(1 - jump.extra_share, 0.5)) / 2
    return bool(days) and abs(log_ratio(usual.ratio(days, column.totals))) <= max_move


def _is_initial_state(column: Column, jump: Jump) -> bool:
    """Most rows always have this state, and all of the newest do."""
    return bool(STATE_COLUMN.search(column.name)) and jump.is_current and jump.share >= 0.99 and jump.usual > 0.5


def _takeover_suspect(column: Column, value: Category, jump: Jump) -> Suspect:
    source = column.figures.source
    test = f"{source.sql(column.name)} = {value.sql}"
    what = f"rows with the {column.name} {value.spoken}"
    lasting_test = column.lasting_test([value], jump.days[0])
    return Suspect(
        asset=source.asset,
        kind=Kind.DISTRIBUTION,
        column=column.name,
        days=jump.days,
        finding=Finding(
            summary=f"For {format_days(jump.days)}, {format_percent(jump.share)} of the rows of {source.name} have the "
            f"{column.name} {value.spoken}, and usually {format_percent(jump.usual)}.",
            days=tuple(map(iso_day, jump.days)),
            segment={} if value.name is None else {column.name: value.name},
            rows=round(jump.extra_rows),
            rows_sql=source.select_rows(source.on_days(jump.days), test),
            advice=f"Ask the owners of {source.name} whether those rows really have that {column.name}. If not, "
            "reload those days, and rebuild what reads it.",
            tallies=(tallies.bad_rows(column.figures, what, lasting_test, value.rows, jump.days, [column.name]),),
        ),
        observed=f"{format_percent(jump.share)} of the rows",
        expected=f"about {format_percent(jump.usual)}",
        reproduce=source.count_by_day(jump.days[0], test, needs=[column.name]),
        strength=Strength.LIKELY,
        undo=repeat_on_sound_days(column.figures, jump.days, share=jump.extra_share, values={column.name: value.sql}),
        least_effect=0.3 * (jump.share - jump.usual),
    )

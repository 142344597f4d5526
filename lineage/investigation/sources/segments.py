"""Category values that are new, that took over, or that vanished along with their rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from math import inf, log, sqrt
from statistics import median

from lineage.core.kinds import Kind
from lineage.investigation.days import Series, iso_day, real_days, runs_of, spoken_day, spoken_days
from lineage.investigation.patches import changing
from lineage.investigation.queries import Variant
from lineage.investigation.result import Finding
from lineage.investigation.sources.calendar import Calendar
from lineage.investigation.sources.categories import Categories, Category
from lineage.investigation.sources.figures import Figures
from lineage.investigation.sources.repeating import repeat_on_sound_days
from lineage.investigation.statistics import FEWEST_DAYS, Jump, jumps, merged, quantile
from lineage.investigation.steps import Use
from lineage.investigation.suspects import Strength, Suspect, Undo
from lineage.investigation.wording import listed, percent, rows_counted, short_name

STATE_COLUMN = re.compile(r"status|state$|stage|phase|outcome|^is_|^has_")
# Rows pass through such a state, so only the newest days have it.
FIRST_STATES = re.compile(
    r"pending\w*|placed|new|open(ed)?|created|processing|scheduled|booked|submitted|queued|draft|awaiting\w*|unpaid|"
    r"in_progress|requested|initiated|ordered|received|issued|sent|running|started|waiting|trial(ing)?"
)
LEAST_NEW_SHARE = 0.02
LEAST_TAKEOVER = 0.15
# A segment has vanished when it has less than this share of its usual rows.
VANISHED = 0.3


@dataclass(frozen=True)
class Column:
    figures: Figures
    name: str
    values: Sequence[Category]

    @property
    def totals(self) -> Series:
        return {day: rows for day, rows in self.figures.rows.items() if day >= 0}

    @property
    def literals(self) -> set[str]:
        source = self.figures.source
        return source.case.read_set.literals.get(Use(source.step, self.name), set())

    def compared_in(self, values: Iterable[str | None]) -> tuple[str, ...]:
        """The models whose SQL names one of these values; failing that, all that compare the column."""
        source = self.figures.source
        models = source.case.read_set.compared_in.get(Use(source.step, self.name), {})
        wanted = set(values)
        return tuple(model for model, named in models.items() if named & wanted) or tuple(models)

    def share(self, value: Category, days: Sequence[int]) -> float:
        return sum(value.rows.get(day, 0) for day in days) / max(sum(self.totals.get(day, 0) for day in days), 1)

    def loss(self, value: Category, days: Sequence[int]) -> float:
        """The share of these days' rows that it would usually have, and lacks."""
        return self.share(value, [day for day in self.totals if day not in days]) - self.share(value, days)


def segments(figures: Figures, categories: Categories, calendar: Calendar) -> Iterator[Suspect]:
    if len(real_days(figures.rows)) < FEWEST_DAYS:
        return
    gone = []
    for name, values in categories.by_column.items():
        column = Column(figures, name, values)
        new = _new_values(column)
        if name in figures.source.columns:
            changed = _replacement(column, *new) if new else _takeover(column) or _respelling(column)
            if changed:
                yield changed
        gone += _vanished(column, new[1].days if new else [], calendar)
    # Columns that go together, such as city and country, show the same loss.
    if gone:
        yield max(gone, key=lambda suspect: (suspect.strength, round(log(suspect.finding.rows or 1), 1)))


def _new_values(column: Column) -> tuple[list[Category], Jump] | None:
    """Pooled, since one reformatting makes many rare values."""
    case = column.figures.source.case
    days = real_days(column.totals)
    settled = max(days[0] + 7, case.period.judged)
    new = [value for value in column.values if min(value.rows) >= settled]
    # A rare value is often first seen late. A new one is frequent from its first day.
    new = [value for value in new if _would_have_shown(column, value, 1 if len(new) > 8 else 4)]
    hits = {day: sum(value.rows.get(day, 0) for value in new) for day in days}
    jump = merged(jumps(hits, column.totals, least=LEAST_NEW_SHARE, since=case.period.judged)) if new else None
    if jump is None:
        return None
    return [value for value in new if column.share(value, jump.days) > 0], jump


def _would_have_shown(column: Column, value: Category, times: float) -> bool:
    since_first = [day for day in column.totals if min(value.rows) <= day <= max(value.rows)]
    rows_before = sum(rows for day, rows in column.totals.items() if day < min(value.rows))
    return column.share(value, since_first) * rows_before >= 3 * times


def _is_passing_state(column: Column, value: Category, days: Sequence[int]) -> bool:
    """Young rows have it, and lose it as they age."""
    if max(value.rows) < max(column.totals) - 1:
        return False
    if value.name is not None and FIRST_STATES.fullmatch(value.name.lower().replace(" ", "_")):
        return bool(STATE_COLUMN.search(column.name)) and _twin(column, value, days) is None
    own = jumps(value.rows, column.totals, least=LEAST_NEW_SHARE, since=0)
    return bool(own) and own[-1].is_ramp


def _twin(column: Column, value: Category, days: Sequence[int]) -> Category | None:
    """An older value that is spelt much the same, and that lost rows."""
    if value.name is None:
        return None
    older = [
        other for other in column.values if other.name and min(other.rows) < days[0] and column.loss(other, days) > 0
    ]
    alike = [other for other in older if _likeness(value.name, other.name or "") >= 0.8]
    return max(alike, key=lambda other: _likeness(value.name or "", other.name or ""), default=None)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.strip().casefold(), other.strip().casefold()).ratio()


def _replacement(column: Column, new: list[Category], jump: Jump) -> Suspect | None:
    source = column.figures.source
    passing = [value for value in new if _is_passing_state(column, value, jump.days)]
    known = [value for value in new if value.name in column.literals and value not in passing]
    unknown = [value for value in new if value not in passing and value not in known]
    if passing or (known and STATE_COLUMN.search(column.name)):
        states = listed([value.spoken for value in passing + known])
        source.case.note(f"The newest rows of {source.name} still have the {column.name} {states}.", jump.days)
    elif known:
        source.case.note(_handled(column, known), jump.days)
    if not unknown:
        return None
    days = [day for day in jump.days if any(day in value.rows for value in unknown)]
    if len(unknown) < len(new):
        days = [day for day in days if day >= min(min(value.rows) for value in unknown)]
    old = [value for value in column.values if value not in unknown]
    if not old:
        return None
    replaced = {value: _predecessor(column, value, old, days) for value in unknown}
    share = sum(column.share(value, days) for value in unknown)
    if share < LEAST_NEW_SHARE:
        return None
    took_place = _took_the_place(column, replaced, days)
    if column.name in source.join_keys and not column.literals and not took_place:
        # The table that is looked up may simply lack it, which the join will show.
        return None
    return _renamed(column, replaced, days, share, took_place)


def _predecessor(column: Column, value: Category, old: Sequence[Category], days: Sequence[int]) -> Category:
    """The value that lost as many rows as this one gained; else the one that lost most."""
    if twin := _twin(column, value, days):
        return twin
    # A state that the SQL names, and that young rows pass through, may have no old rows to have lost.
    gained = column.share(value, days)
    emptied = [one for one in old if column.loss(one, days) > 4 * column.share(one, days)]
    if fitting := [one for one in emptied if 0.6 < column.loss(one, days) / gained < 1.6]:
        return min(fitting, key=lambda one: abs(column.loss(one, days) - gained))
    return max(old, key=lambda one: column.loss(one, days))


def _took_the_place(column: Column, replaced: dict[Category, Category], days: Sequence[int]) -> bool:
    """A new kind of business thins all the old values alike. A new spelling empties its own."""
    if any(_twin(column, value, days) for value in replaced):
        return True
    share = sum(column.share(value, days) for value in replaced)
    lost = sum(column.loss(old, days) for old in set(replaced.values()))
    usual = lost + sum(column.share(old, days) for old in set(replaced.values()))
    rows = sum(column.totals[day] for day in days)
    noise = sqrt(max(usual * (1 - usual), 0.01) / rows)
    return share > 0.9 or (lost >= 0.7 * share and lost - share * usual >= 3 * noise)


def _spoken(values: Sequence[Category]) -> str:
    named = [value.spoken for value in values if value.name is not None]
    return listed(named) if named else "its values are not named here"


def _handled(column: Column, new: Sequence[Category]) -> str:
    since = spoken_day(min(min(value.rows) for value in new))
    return (
        f"{column.figures.source.name} has a new {column.name} since {since} ({_spoken(new)}), which the SQL handles."
    )


def _renamed(
    column: Column, replaced: dict[Category, Category], days: list[int], share: float, took_place: bool
) -> Suspect:
    source = column.figures.source
    name = source.sql(column.name)
    new = list(replaced)
    rows = sum(value.rows.get(day, 0) for value in new for day in days)
    cases = " ".join(f"WHEN {name} = {value.sql} THEN {old.sql}" for value, old in replaced.items())
    patch = changing(source.case.dialect, source.step, needs=(), values={column.name: f"CASE {cases} ELSE {name} END"})
    is_new = f"{name} IN ({', '.join(value.sql for value in new)})"
    named = {value.name: old.name for value, old in replaced.items() if value.name is not None and old.name is not None}
    olds = listed([f"'{old}'" for old in dict.fromkeys(named.values())]) or "the old value"
    summary = f"Since {spoken_day(days[0])}, {rows_counted(rows)} of {source.name} have "
    summary += f"the new {column.name} {_spoken(new)}" if named else f"a new {column.name}"
    if took_place and named:
        summary += f" in place of {olds}"
    defeats = column.compared_in(old.name for old in replaced.values())
    models = listed([short_name(urn) for urn in defeats])
    summary += f", which the SQL of {models} does not expect." if models else ", which the SQL does not expect."
    return Suspect(
        asset=source.asset,
        kind=Kind.NEW_VALUE,
        column=column.name,
        days=days,
        finding=Finding(
            summary=summary,
            days=tuple(map(iso_day, days)),
            segment={column.name: max(new, key=lambda value: column.share(value, days)).name or ""} if named else {},
            rows=round(rows),
            rows_sql=source.select_rows(is_new),
            advice=f"If the new {column.name} is here to stay, have {models or 'the models that read it'} treat it like "
            f"{olds}. If not, have the owners of {source.name} reload those days. Then rebuild them.",
            replaces=named,
            defeats=defeats,
        ),
        observed=f"{percent(share)} of the rows",
        expected="none",
        reproduce=source.count_by_day(days[0], is_new, needs=[column.name]),
        strength=Strength.PLAIN if took_place else Strength.LIKELY,
        undo=Undo(Variant(patch), is_exact=took_place),
        # An ELSE that gives the new value another rate moves the number a little. Dropping its rows moves it by their share.
        least_effect=0.0 if took_place else 0.4 * share,
        if_harmless=_handled(column, new),
    )


def _takeover(column: Column) -> Suspect | None:
    """An old value that many rows now have instead of their own, as when a default is written."""
    source = column.figures.source
    for value in column.values:
        found = jumps(value.rows, column.totals, least=LEAST_TAKEOVER, since=source.case.period.judged)
        if found and _is_passing_state(column, value, found[-1].days):
            days = found.pop().days
            source.case.note(f"The newest rows of {source.name} still have the {column.name} {value.spoken}.", days)
        jump = merged(found)
        usual = column.figures.usual
        if jump is None or usual is None or (jump.share < 3 * jump.usual and jump.share < 0.99):
            continue
        days = [day for day in jump.days if day in usual.expected and column.figures.arrived(day) > 0.9]
        # If the others' rows are gone, or this one's are extra, the day's count shows it.
        if not days or abs(log(max(usual.ratio(days, column.totals), 0.01))) > -log(max(1 - jump.extra_share, 0.5)) / 2:
            continue
        is_state = bool(STATE_COLUMN.search(column.name))
        if is_state and jump.is_current and jump.share >= 0.99 and jump.usual > 0.5:
            source.case.note(f"The newest rows of {source.name} have not yet changed their {column.name}.", jump.days)
            continue
        test = f"{source.sql(column.name)} = {value.sql}"
        return Suspect(
            asset=source.asset,
            kind=Kind.DISTRIBUTION,
            column=column.name,
            days=jump.days,
            finding=Finding(
                summary=f"For {spoken_days(jump.days)}, {percent(jump.share)} of the rows of {source.name} have the "
                f"{column.name} {value.spoken}, and usually {percent(jump.usual)}.",
                days=tuple(map(iso_day, jump.days)),
                segment={} if value.name is None else {column.name: value.name},
                rows=round(jump.extra_rows),
                rows_sql=source.select_rows(source.on_days(jump.days), test),
                advice=f"Ask the owners of {source.name} whether those rows really have that {column.name}. If not, "
                "reload those days, and rebuild what reads it.",
            ),
            observed=f"{percent(jump.share)} of the rows",
            expected=f"about {percent(jump.usual)}",
            reproduce=source.count_by_day(jump.days[0], test, needs=[column.name]),
            strength=Strength.LIKELY,
            undo=repeat_on_sound_days(
                column.figures, jump.days, share=jump.extra_share, values={column.name: value.sql}
            ),
            least_effect=0.3 * (jump.share - jump.usual),
        )
    return None


def _respelling(column: Column) -> Suspect | None:
    """When all of history is loaded again, no day shows the change. The SQL still names the old spelling."""
    source = column.figures.source
    absent = sorted(column.literals - {value.name for value in column.values})
    for value in column.values:
        if value.name is None or value.name in column.literals or column.share(value, list(column.totals)) < 0.05:
            continue
        old = next((literal for literal in absent if _likeness(value.name, literal) >= 0.85), None)
        if old is None or source.holds(column.name) != "text":
            continue
        name = source.sql(column.name)
        repaired = f"CASE WHEN {name} = {value.sql} THEN {source.case.dialect.text(old)} ELSE {name} END"
        models = listed([short_name(urn) for urn in column.compared_in([old])])
        return Suspect(
            asset=source.asset,
            kind=Kind.NEW_VALUE,
            column=column.name,
            finding=Finding(
                summary=f"{source.name} has the {column.name} {value.spoken} and never '{old}', which is what the SQL "
                f"of {models} expects.",
                segment={column.name: value.name},
                rows_sql=source.select_rows(f"{name} = {value.sql}"),
                advice=f"Have {models} accept the new spelling, and rebuild it.",
                replaces={value.name: old},
                defeats=column.compared_in([old]),
            ),
            observed=value.spoken,
            expected=f"'{old}'",
            reproduce=f"SELECT {name}, COUNT(*) FROM {source.for_people()} GROUP BY 1",
            strength=Strength.LIKELY,
            undo=Undo(
                Variant(changing(source.case.dialect, source.step, needs=(), values={column.name: repaired})), True
            ),
        )
    return None


def _vanished(column: Column, renamed_days: Sequence[int], calendar: Calendar) -> Iterator[Suspect]:
    gone = {value: days for value in column.values if (days := _days_without(column, value))}
    gone = {value: days for value, days in gone.items() if len(set(days) - set(renamed_days)) > len(days) / 2}
    if not gone:
        return
    largest = max(gone, key=lambda value: column.loss(value, gone[value]) * len(gone[value]))
    days = gone[largest]
    values = [value for value in gone if len(set(gone[value]) & set(days)) > len(days) / 2]
    lost = sum(column.loss(value, days) for value in values)
    usual = column.figures.usual
    source = column.figures.source
    if usual is None or lost > 0.97:
        return
    whole = [day for day in days if column.figures.arrived(day) > 0.4]
    totals = {day: column.totals[day] / column.figures.arrived(day) for day in whole}
    fell = log(max(usual.ratio(whole, totals), 0.01))
    # If as many rows came as ever, they have another value now: rows that are too young for it, or a null.
    has_kept_rows = fell > log(1 - lost) / 2 and usual.surprise(whole, _plus(totals, lost, whole)) > 3.5
    is_young = days[-1] >= max(column.totals) and bool(STATE_COLUMN.search(column.name))
    has_lost_rows = fell < log(1 - lost) / 2 and usual.surprise(whole, totals) < -3
    # A busy day can hide a part of the loss.
    has_kept_rows = has_kept_rows and (is_young or fell > log(1 - lost) / 4)
    if has_kept_rows or (is_young and not has_lost_rows) or _more_nulls(column, days):
        if is_young:
            source.case.note(
                f"The newest rows of {source.name} do not yet have the {column.name} {_spoken(values)}.", days
            )
        return
    if all(day in source.case.holidays for day in days) and calendar.holiday(days):
        where = f"{source.name} has few rows with the {column.name} {_spoken(values)} on {spoken_days(days)}"
        source.case.note(f"{where}, which was {calendar.holiday(days)}.", days)
        return
    yield _missing(column, values, days, lost)


def _more_nulls(column: Column, days: Sequence[int]) -> bool:
    found = jumps(column.figures.of("nulls", column.name), column.totals, least=0.05, since=0)
    return any(set(jump.days) & set(days) for jump in found)


def _plus(totals: Series, lost: float, days: Sequence[int]) -> Series:
    """The rows that there would be with the segment put back."""
    return {day: totals[day] / (1 - lost) for day in days}


def _days_without(column: Column, value: Category) -> list[int]:
    figures = column.figures
    # A segment may always be loaded later than the rest.
    is_prompt = not figures.arrivals or sum(value.prompt.values()) >= 0.7 * figures.arrivals[1] * sum(
        value.rows.values()
    )
    days = [day for day in real_days(column.totals) if figures.arrived(day) > (0.4 if is_prompt else 0.97)]
    shares = {day: value.rows.get(day, 0) / column.totals[day] for day in days}
    if len(days) < FEWEST_DAYS or not quantile(shares.values(), 0.6):
        return []
    usual = quantile(shares.values(), 0.6)

    def expected(day: int) -> float:
        alike = [share for other, share in shares.items() if other != day and (other - day) % 7 == 0]
        is_weekly = len(alike) >= 2 and quantile(alike, 0.7) < usual / 2
        share = min(median(alike) if is_weekly else usual, 0.97)
        by_the_others = (column.totals[day] - value.rows.get(day, 0)) * share / (1 - share)
        # The others may be many by chance.
        by_the_day = figures.usual.expected.get(day, inf) * figures.arrived(day) * share if figures.usual else inf
        return min(by_the_others, (by_the_others + by_the_day) / 2)

    low = [day for day in days if value.rows.get(day, 0) < VANISHED * expected(day)]
    # A segment that often has a blank day, or that is new, is not missing.
    runs = [run for run in runs_of(low) if run[0] > days[0] and run[-1] >= figures.source.case.period.judged]
    spread = 1.5 * median(
        abs(log((value.rows.get(day, 0) + 0.5) / (expected(day) + 0.5))) for day in days if day not in low
    )
    others = [day for day in days if day not in low and expected(day) > 0]
    # Rows that come in groups, as the lines of an order do, stray further than single ones.
    clumping = max(
        median([(value.rows.get(day, 0) - expected(day)) ** 2 / expected(day) for day in others] or [0]) / 0.6, 1
    )
    sure = []
    for run in runs:
        wanted = sum(expected(day) for day in run)
        seen = sum(value.rows.get(day, 0) for day in run)
        # Of many values on many days, some will lack a dozen rows by chance.
        is_beyond_chance = 2 * (sqrt(wanted) - sqrt(seen)) >= (7.4 + len(column.values) / 25) * sqrt(clumping)
        if is_beyond_chance and log((wanted + 0.5) / (seen + 0.5)) >= 4.5 * spread / sqrt(len(run)):
            sure.append(run)
    return [day for run in sure for day in run] if len(sure) <= 2 else []


def _missing(column: Column, values: Sequence[Category], days: list[int], lost: float) -> Suspect:
    source = column.figures.source
    test = f"{source.sql(column.name)} IN ({', '.join(value.sql for value in values)})"
    seen = sum(value.rows.get(day, 0) for value in values for day in days)
    others = sum(column.totals[day] for day in days) - seen
    usual_share = min(lost + seen / (seen + others), 0.97)
    wanted = others * usual_share / (1 - usual_share)
    named = [value.name for value in values if value.name is not None]
    which = f"the {column.name} {_spoken(values)}" if named else f"one {column.name}"
    rows_sql = source.count_by_day(days[0], test, needs=[column.name])
    return Suspect(
        asset=source.asset,
        kind=Kind.MISSING_ROWS,
        days=days,
        finding=Finding(
            summary=f"For {spoken_days(days)}, {source.name} has {rows_counted(seen) if seen else 'no rows'} with "
            f"{which}, where about {wanted:,.0f} are usual ({percent(usual_share)} of its rows).",
            days=tuple(map(iso_day, days)),
            segment={column.name: named[0]} if named else {},
            rows=round(wanted - seen),
            rows_sql=rows_sql,
            advice=f"Ask the owners of {source.name} why that segment stopped arriving, reload those days, and rebuild "
            "what reads it.",
        ),
        observed=rows_counted(seen),
        expected=f"about {wanted:,.0f}",
        reproduce=rows_sql,
        strength=Strength.PLAIN if seen < 0.05 * wanted and wanted >= 30 else Strength.LIKELY,
        undo=repeat_on_sound_days(column.figures, days, share=1 - seen / wanted, where=test, needs=[column.name]),
    )

"""Runs every check on the sources and the joins of the read set, and collects the suspects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lineage.core.kinds import Kind
from lineage.investigation.case import Case
from lineage.investigation.model_sql.steps import Step
from lineage.investigation.relationships.bands import band_suspects
from lineage.investigation.relationships.joins import joins_of
from lineage.investigation.relationships.matches import Matches, read_matches
from lineage.investigation.relationships.orphans import join_suspects
from lineage.investigation.series.days import Series, format_day, real_days
from lineage.investigation.series.statistics import MIN_DAYS
from lineage.investigation.sources.amounts import find_amount_faults
from lineage.investigation.sources.calendar import Calendar
from lineage.investigation.sources.categories import read_categories
from lineage.investigation.sources.duplicates import find_duplicates
from lineage.investigation.sources.figures import Figures, read_figures
from lineage.investigation.sources.hours import find_hour_faults
from lineage.investigation.sources.lookup_values import find_respelt_lookup_values
from lineage.investigation.sources.nulls import find_null_faults
from lineage.investigation.sources.profile_history import find_empty_source, find_whole_table_changes
from lineage.investigation.sources.segments import find_segment_faults
from lineage.investigation.sources.source import Source, sources_of
from lineage.investigation.sources.strays import with_strays
from lineage.investigation.sources.volume import Volumes
from lineage.investigation.sources.witnesses import Witnesses
from lineage.investigation.suspects import Suspect
from lineage.investigation.verdict.symptom import Move
from lineage.investigation.wording import format_list

# These say which rows are missing or extra, so an odd row count on the same day is not reported again.
ROW_LEVEL_KINDS = (Kind.MISSING_ROWS, Kind.DUPLICATES, Kind.TIME_SHIFT)


@dataclass
class Search:
    case: Case
    # The daily figures of each source that could be read.
    figures: dict[Step, Figures] = field(default_factory=dict)

    @property
    def sources(self) -> list[Source]:
        return [figures.source for figures in self.figures.values()]

    def read_sources(self) -> None:
        by_source = {}
        for source in sources_of(self.case, joins_of(self.case.read_set)):
            if figures := read_figures(source):
                by_source[source] = figures
        for source, figures in by_source.items():
            parent = by_source.get(source.dated_by[1]) if source.dated_by else None
            self.figures[source.step] = with_strays(replace(figures, parent=parent))

    def dormant_source(self) -> Source | None:
        """The largest dated source, if none has a row in the days examined."""
        dated = [figures for figures in self.figures.values() if figures.source.time_column]
        if not dated or any(real_days(figures.rows) for figures in dated):
            return None
        return max(dated, key=lambda figures: sum(figures.rows.values())).source

    def suspects(self, *, is_anything_wrong: bool) -> list[Suspect]:
        all_figures = list(self.figures.values())
        all_matches: list[Matches] = []
        for join in joins_of(self.case.read_set):
            all_matches += read_matches(self.case, join, self.sources)
        suspects = check_sources(all_figures, all_matches)
        for matches in all_matches:
            if not _are_orphans_duplicates(matches, suspects):
                suspects += join_suspects(matches, self.figures, is_anything_wrong=is_anything_wrong)
        return [*suspects, *band_suspects(self.case, self.figures)]

    def note_shared_days(self, move: Move, series: Series) -> None:
        """Several sources that each moved too little to stand out can together explain a day of the number."""
        witnesses = Witnesses([figures for figures in self.figures.values() if not figures.source.dated_by])
        for day in real_days(move.days):
            ratio = move.ratio_to_usual(day, series)
            is_plausible = 0.2 < ratio < 0.85 or 1.2 < ratio < 5
            names = witnesses.sharing(None, [day], ratio) if is_plausible else []
            if len(names) > 1:
                text = f"On {format_day(day)}, {format_list(names)} were all {'quiet' if ratio < 1 else 'busy'}."
                self.case.note(text, [day], is_business=True)

    @property
    def unsettled_days(self) -> set[int]:
        """The days whose rows are still arriving."""
        today = self.case.period.today
        days = {today}
        for figures in self.figures.values():
            source = figures.source
            if source.clock and (source.dates_the_number or not source.is_looked_up):
                days.update(day for day in range(today - 8, today) if figures.arrived(day) < 0.9)
        return days

    def is_judged(self, step: Step) -> bool:
        """Whether the source had enough days to be judged by them, or is a dimension and needs none."""
        figures = self.figures.get(step)
        if figures is None:
            return False
        return figures.source.is_dimension or len(real_days(figures.rows)) >= MIN_DAYS


def check_sources(all_figures: Sequence[Figures], all_matches: list[Matches]) -> list[Suspect]:
    """Each kind of check runs on all sources before the next, which uses what the earlier ones found."""
    volumes = Volumes(list(all_figures), all_matches)
    calendars = {figures.source: Calendar(figures) for figures in all_figures}
    by_source = {}
    for figures in all_figures:
        by_source[figures.source] = list(_check_rows(figures, calendars[figures.source]))
    for figures in all_figures:
        source = figures.source
        by_source[source] = _add_volume_suspects(by_source[source], figures, calendars[source], volumes)
    for figures in all_figures:
        source = figures.source
        by_source[source] += find_amount_faults(figures, calendars[source], volumes.witnesses)
        by_source[source] += find_whole_table_changes(figures, by_source[source])
    suspects = []
    for source, own in by_source.items():
        suspects += [_yield_to_parent(suspect, source) for suspect in own]
    return suspects


def _add_volume_suspects(
    suspects: list[Suspect], figures: Figures, calendar: Calendar, volumes: Volumes
) -> list[Suspect]:
    result = []
    explained_days: set[int] = set()
    for suspect in suspects:
        if suspect.kind == Kind.MISSING_ROWS:
            suspect = volumes.with_tallies(suspect, figures)
        if suspect.kind in ROW_LEVEL_KINDS:
            explained_days.update(suspect.days)
        result.append(suspect)
    return [*result, *volumes.suspects(figures, calendar, explained_days)]


def _yield_to_parent(suspect: Suspect, source: Source) -> Suspect:
    """A source that takes its dates from a parent seems to lose rows when the parent's keys go wrong."""
    if not source.dated_by or suspect.column is not None:
        return suspect
    return replace(suspect, yields_to=suspect.yields_to | {source.dated_by[1].asset})


def _check_rows(figures: Figures, calendar: Calendar) -> Iterator[Suspect]:
    categories = read_categories(figures.source)
    yield from find_empty_source(figures)
    yield from find_duplicates(figures)
    yield from find_hour_faults(figures, categories)
    by_day = list(find_segment_faults(figures, categories, calendar))
    yield from by_day
    if not any(suspect.kind == Kind.NEW_VALUE for suspect in by_day):
        yield from find_respelt_lookup_values(figures.source)
    yield from find_null_faults(figures)


def _are_orphans_duplicates(matches: Matches, suspects: Sequence[Suspect]) -> bool:
    """Orders that were copied under new ids have no order lines, and the table of lines is not at fault for that."""
    days = {day for jump in matches.jumps for day in jump.days}
    if not days or matches.is_lookup:
        return False
    sources = {origin.step.asset for origin in matches.side.origins}
    return any(suspect.asset in sources and _has_copied_rows_on(suspect, days) for suspect in suspects)


def _has_copied_rows_on(suspect: Suspect, days: set[int]) -> bool:
    is_of_whole_rows = suspect.kind == Kind.DUPLICATES and suspect.column is None
    return is_of_whole_rows and len(days & set(suspect.days)) > len(days) / 2

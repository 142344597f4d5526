"""Builds a case: draws changes until a number moves as the recipe wants, and asks about that number."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random

from msgspec import Struct

from evaluation.estate.records import Record
from evaluation.pipelines.catalog import catalog_records, urn_of
from evaluation.pipelines.changes import Change
from evaluation.pipelines.complaints import complaint_of_fault, complaint_of_occasion
from evaluation.pipelines.effects import Figures, Number, is_untouched, move, read_figures
from evaluation.pipelines.faults import draw_change
from evaluation.pipelines.ingestion import Ingestion
from evaluation.pipelines.job import Job
from evaluation.pipelines.outcomes import Key, Planted, Question
from evaluation.pipelines.recipes import FAULT_KINDS, GROUPS, NOT_IN_WHOLESALE, Recipe
from evaluation.pipelines.schedule import nights_that_matter, run_nights
from evaluation.pipelines.timeline import day_text, draw_timeline
from evaluation.pipelines.world import Occasion, World
from lineage.core.complaints import Complaint
from lineage.core.times import iso

MAX_DRAWS = 200
# A loss of rows that is smaller than this many standard deviations could be chance.
MIN_DEVIATIONS = 5
# For each question.
NO_COLUMN_CHANCE = 0.15
COMPLAINT_CHANCE = 0.25
# For each faulty case with history.
HARMLESS_EDIT_CHANCE = 0.3


class Case(Struct, frozen=True):
    question: Question
    key: Key
    records: list[Record]


class Build(Struct, frozen=True):
    job: Job
    ingestions: list[Ingestion]
    figures: Figures


class Variants(Struct, frozen=True):
    """The pipeline without any change, with all of them, and with each of two faults alone."""

    twin: Build
    changed: Build
    single_faults: list[Build]


def build_case(recipe: Recipe, warehouse: Path) -> Case:
    """Writes the warehouse's file."""
    with open_case(recipe, warehouse) as (case, _):
        return case


@contextmanager
def open_case(recipe: Recipe, warehouse: Path) -> Iterator[tuple[Case, "CaseBuilder"]]:
    """Yields the case and its builder, whose world can build the pipeline again."""
    rng = Random(f"pipelines {recipe.seed} {recipe.number}")
    timeline = draw_timeline(rng, recipe.kind)
    occasion = _draw_occasion(rng, recipe.kind)
    with closing(World(recipe.project, timeline, rng, occasion)) as world:
        builder = CaseBuilder(recipe, world, rng, occasion)
        case = next(filter(None, (builder.attempt(warehouse) for _ in range(MAX_DRAWS))), None)
        if case is None:
            raise RuntimeError(f"No {recipe.kind} in {recipe.project} moved a number in {MAX_DRAWS} draws.")
        yield case, builder


def why_undecidable(faults: Sequence[Change], *, history: bool) -> str:
    """Why the evidence cannot identify these faults, or empty if it can. It looks only at what was planted."""
    for fault in faults:
        if fault.edit and not history:
            return "an edit, with no earlier SQL on record"
        if fault.kind == "lookup_values" and not history:
            return "an undated table rewritten, with no earlier profile"
        if fault.deviations is not None and fault.deviations < MIN_DEVIATIONS:
            return "a loss of rows that chance could give"
    return ""


def _draw_occasion(rng: Random, kind: str) -> Occasion:
    last = rng.randint(1, 9)
    if kind == "quiet_day":
        return Occasion((last,), rng.uniform(0.45, 0.7))
    if kind == "promotion":
        return Occasion(tuple(range(last, last + rng.randint(1, 3))), rng.uniform(1.4, 2.2))
    return Occasion()


class CaseBuilder:
    def __init__(self, recipe: Recipe, world: World, rng: Random, occasion: Occasion) -> None:
        self.recipe = recipe
        self.world = world
        self.rng = rng
        self.occasion = occasion
        # Of the last attempt that made a case.
        self.faults: list[Change] = []
        self.harmless: list[Change] = []

    def attempt(self, warehouse: Path) -> Case | None:
        """None if what was drawn does not make a case."""
        faults, harmless = self._draw()
        changes = [*faults, *harmless]
        if len({change.table for change in changes}) < len(changes):
            return None
        nights = nights_that_matter(self.world, changes)
        builds = self._build_variants(faults, changes, nights)
        if builds is None:
            return None
        twin = builds.twin
        numbers = self._moved_numbers(builds) if faults else self._sound_numbers(harmless, builds.changed, twin)
        if not numbers:
            return None
        number = self.rng.choice(numbers)
        build = self._build(changes, nights, watched=number.table) if self.recipe.history else builds.changed
        if build is None or (faults and not self._moves(number, build, twin)):
            return None
        build.job.save(warehouse)
        self.faults = faults
        self.harmless = harmless
        return self._case(number, build, twin)

    def _case(self, number: Number, build: Build, twin: Build) -> Case:
        moved_by = move(self.world, number, build.figures[number], twin.figures[number]) if self.faults else 0
        key = Key(
            recipe=self.recipe,
            causes=tuple(_planted(fault) for fault in self.faults),
            harmless=self._harmless_stories(self.harmless),
            column=number.column,
            move=round(moved_by, 4),
            undecidable=why_undecidable(self.faults, history=self.recipe.history),
        )
        return Case(self._question(number, build, twin), key, catalog_records(build.ingestions, self._runs(build)))

    def _build_variants(
        self, faults: Sequence[Change], changes: Sequence[Change], nights: Sequence[int]
    ) -> Variants | None:
        """None if any build failed. The one with all changes is built last, so that it stays in the warehouse."""
        twin = self._build([], nights)
        single_faults = [self._build([fault], nights) for fault in faults] if len(faults) > 1 else []
        changed = self._build(changes, nights) if changes else twin
        if twin is None or changed is None or None in single_faults:
            return None
        return Variants(twin, changed, list(filter(None, single_faults)))

    def _moved_numbers(self, builds: Variants) -> list[Number]:
        """With two faults, each must move the number alone, and also beside the other."""
        pairs = [(builds.changed, builds.twin)]
        for single in builds.single_faults:
            pairs += [(single, builds.twin), (builds.changed, single)]
        return [number for number in builds.twin.figures if all(self._moves(number, *pair) for pair in pairs)]

    def _draw(self) -> tuple[list[Change], list[Change]]:
        """The faults, and the changes that must not be blamed."""
        kind = self.recipe.kind
        if kind in ("new_category", "harmless_edit"):
            return [], [draw_change(self.world, self.rng, kind)]
        if kind == "unrelated_fault":
            return [], [self._any_fault([*GROUPS["rows"], *GROUPS["values"], *GROUPS["keys"], *GROUPS["times"]])]
        if self.recipe.is_sound:
            return [], []
        if kind == "two_at_once":
            # An edit on day one would make the whole case undecidable.
            left_out = (kind,) if self.recipe.history else (kind, "lookup_values", *GROUPS["edits"])
            kinds = [other for other in FAULT_KINDS if other not in left_out]
            faults = [self._any_fault(kinds), self._any_fault(kinds)]
        else:
            faults = [draw_change(self.world, self.rng, kind)]
        if self.recipe.history and self.rng.random() < HARMLESS_EDIT_CHANCE:
            return faults, [draw_change(self.world, self.rng, "harmless_edit")]
        return faults, []

    def _any_fault(self, kinds: Sequence[str]) -> Change:
        possible = [kind for kind in kinds if not (self.world.business.tpch and kind in NOT_IN_WHOLESALE)]
        return draw_change(self.world, self.rng, self.rng.choice(possible))

    def _build(self, changes: Sequence[Change], nights: Sequence[int], watched: str | None = None) -> Build | None:
        """None if a model failed that was not meant to."""
        job, ingestions = run_nights(self.world, changes, nights, watched=watched)
        if job.has_failed and not any(change.renamed for change in changes):
            return None
        return Build(job, ingestions, read_figures(self.world))

    def _moves(self, number: Number, build: Build, twin: Build) -> bool:
        return move(self.world, number, build.figures[number], twin.figures[number]) >= number.min_move

    def _sound_numbers(self, harmless: Sequence[Change], build: Build, twin: Build) -> list[Number]:
        numbers = [number for number in twin.figures if is_untouched(build.figures[number], twin.figures[number])]
        if self.occasion.days:
            # With one feed in the lineage, nothing tells a quiet day from a loss of rows.
            return [number for number in numbers if number.is_dated and self._count_feeds(number) > 1]
        return self._downstream_of(harmless[0], numbers) if harmless else numbers

    def _downstream_of(self, change: Change, numbers: list[Number]) -> list[Number]:
        # Now and then the unrelated fault is outside the lineage altogether.
        if self.recipe.kind == "unrelated_fault" and self.rng.random() < 0.1:
            return numbers
        return [number for number in numbers if change.table in self.world.project.lineage([number.table])]

    def _count_feeds(self, number: Number) -> int:
        lineage = self.world.project.lineage([number.table])
        sources = self.world.business.sources
        return sum(source.role == "events" and f"raw.{name}" in lineage for name, source in sources.items())

    def _question(self, number: Number, build: Build, twin: Build) -> Question:
        asset = urn_of(self.world.name, number.table)
        at = iso(self.world.timeline.asked)
        style = self.rng.random()
        # An unrelated fault may well move another column of the mart.
        if style < NO_COLUMN_CHANCE and self.recipe.kind != "unrelated_fault":
            return Question(asset, None, at)
        complaint: Complaint | None = None
        if style > 1 - COMPLAINT_CHANCE:
            if not self.recipe.is_sound:
                values = build.figures[number]
                complaint = complaint_of_fault(self.world, self.rng, number, values, twin.figures[number])
            elif self.occasion.days and not number.is_ratio:
                complaint = complaint_of_occasion(self.world, self.occasion)
        return Question(asset, number.column, at, complaint)

    def _harmless_stories(self, harmless: Sequence[Change]) -> tuple[str, ...]:
        stories = [str(_planted(change)) for change in harmless]
        if self.occasion.days:
            days = ", ".join(day_text(self.world.timeline.day(days_ago)) for days_ago in reversed(self.occasion.days))
            stories.append(f"all demand was {self.occasion.factor:.0%} of the usual on {days}")
        return tuple(stories)

    def _runs(self, build: Build) -> dict[str, list[tuple[int, bool]]]:
        """Half of the cases give the connector the results of `dbt run`. To save time, only a few runs are kept."""
        if self.rng.random() < 0.5:
            return {}
        first = self.world.timeline.build(0) if not self.recipe.history else 0
        last = build.ingestions[-1].at
        kept = {}
        for table, runs in build.job.runs.items():
            recorded = [run for run in runs if first <= run[0] <= last]
            failures = sum(not succeeded for _, succeeded in recorded)
            kept[table] = recorded[-(failures + 3) :]
        return kept


def _planted(change: Change) -> Planted:
    return Planted(change.table, change.kind, change.story)

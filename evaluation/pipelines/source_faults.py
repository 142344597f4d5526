"""Faults in what a source delivers. Each method of `SourceFault` that is named for a kind draws one of that kind."""

from math import sqrt
from random import Random

from evaluation.pipelines.business import Source
from evaluation.pipelines.changes import Change
from evaluation.pipelines.timeline import day_text, timestamp
from evaluation.pipelines.world import World
from lineage.core.times import DAY, HOUR

DIMENSION_KINDS = ("lookup_values", "duplicate_dimension", "missing_dimension_rows")
# A feed of a few rows a day shows only what happens to all of them.
SPARSE_KINDS = ("unit_change", "sign_flip", "stopped_source")
WHOLE_DAY_KINDS = ("duplicate_load", "duplicate_new_ids", "missing_days", "missing_hours")


def can_have_fault(kind: str, source: Source) -> bool:
    if kind == "missed_dimension_load":
        return source.role == "entities"
    if kind in DIMENSION_KINDS:
        return source.role in ("entities", "lookup") and (kind != "lookup_values" or bool(source.amounts))
    if source.role != "events":
        return source.role == "sparse" and kind in SPARSE_KINDS
    return _has_columns_for(kind, source)


def _has_columns_for(kind: str, source: Source) -> bool:
    if kind in ("missing_hours", "time_zone_shift"):
        return bool(source.time)
    if kind in ("null_times", "future_times"):
        return bool(source.time or source.date)
    if kind in ("null_keys", "reformatted_keys"):
        return bool(source.references)
    if kind in ("unit_change", "unit_change_in_segment", "sign_flip", "default_values", "outliers"):
        return bool(source.amounts)
    return kind != "duplicate_new_ids" or source.key.isidentifier()


class SourceFault:
    """A fault begins 1 to 12 days ago. One in a feed may have ended, and left bad rows. One in a dimension goes on."""

    def __init__(self, world: World, rng: Random, kind: str, name: str) -> None:
        self.world = world
        self.rng = rng
        self.kind = kind
        self.name = name
        self.source = world.business.sources[name]
        self.columns = world.columns[name]
        days_ago = rng.randint(1, 12)
        first_day = world.timeline.day(days_ago)
        self.onset = first_day if kind in WHOLE_DAY_KINDS else first_day + rng.randint(3, 10) * HOUR
        self.start = timestamp(self.onset)
        self.window = f"sim_happened >= {self.start}"
        self.when = f"since {day_text(self.onset)}"
        if days_ago > 1 and (kind == "missing_days" or rng.random() < 0.4):
            days = rng.randint(1, min(4, days_ago - 1))
            self.window += f" and sim_happened < {timestamp(first_day + days * DAY)}"
            self.when = f"for {days} day{'s' * (days > 1)} from {day_text(self.onset)}"

    def draw(self) -> Change:
        change: Change = getattr(self, self.kind)()
        return change

    def duplicate_load(self) -> Change:
        return self._change(f"loaded twice {self.when}", f"from sound union all from sound where {self.window}")

    def duplicate_new_ids(self) -> Change:
        key = self.source.key
        if self.columns[key] == "VARCHAR":
            new_key = f"left({key}, -8) || left(md5({key}), 8)"
        else:
            new_key = f"(select max({key}) from sound) + dense_rank() over (order by {key})"
        copies = f"select * replace ({new_key} as {key}) from sound where {self.window}"
        return self._change(f"loaded again under new ids {self.when}", f"from sound union all {copies}")

    def missing_days(self) -> Change:
        return self._lose("no rows", "true")

    def partial_loss(self) -> Change:
        share = self.rng.uniform(0.35, 0.8)
        ((usual,),) = self.world.query(
            f"select count(distinct {self.source.key}) from world.{self.name} "
            f"where {self.window} and sim_arrives < {timestamp(self.world.timeline.build(0))}"
        )
        rows = f"from sound where not ({self.window} and {self._sample_condition(share)})"
        return self._change(f"{share:.0%} of rows lost {self.when}", rows, deviations=share * sqrt(usual))

    def missing_segment(self) -> Change:
        segment = self._draw_segment()
        return self._lose(f"no rows with {segment}", segment)

    def missing_hours(self) -> Change:
        first = self.rng.randint(9, 17)
        last = min(23, first + self.rng.randint(2, 7))
        return self._lose(f"no rows from {first}:00 to {last}:59", f"hour(sim_happened) between {first} and {last}")

    def stopped_source(self) -> Change:
        kept = f"case when sim_leaves < {self.start} then sim_leaves end as sim_leaves"
        rows = f"select * replace ({kept}) from sound where sim_arrives < {self.start}"
        return self._change(f"not loaded since {day_text(self.onset)}", rows)

    def missed_dimension_load(self) -> Change:
        return self.stopped_source()

    def unit_change(self) -> Change:
        column = self.rng.choice(self.source.amounts)
        return self._set(column, f"{column} {self.rng.choice('*/')} 100")

    def unit_change_in_segment(self) -> Change:
        column = self.rng.choice(self.source.amounts)
        return self._set(column, f"{column} {self.rng.choice('*/')} 100", where=self._draw_segment())

    def sign_flip(self) -> Change:
        column = self.rng.choice(self.source.amounts)
        return self._set(column, f"-{column}", share=self._draw_share() if self.source.role == "events" else 1)

    def default_values(self) -> Change:
        return self._set(self.rng.choice(self.source.amounts), self.rng.choice("001"), share=self._draw_share())

    def null_values(self) -> Change:
        column = self.rng.choice([*self.source.amounts, *self.source.categories])
        return self._set(column, "null", share=self._draw_share())

    def outliers(self) -> Change:
        column = self.rng.choice(self.source.amounts)
        key = self.source.key
        count = self.rng.randint(1, 5)
        loaded = f"{self.window} and sim_happened < {timestamp(self.world.timeline.today)}"
        keys = f"select distinct {key} as chosen from sound where {loaded}"
        chosen = f"from ({keys}) order by draw(chosen, 'outlier') limit {count}"
        value = f"{column} * {self.rng.choice((200, 1000, 10_000))}"
        rows = self._replaced(column, value, f"{key} in ({chosen})")
        return self._change(f"{column} became {value} in {count} of the rows {self.when}", rows)

    def renamed_category(self) -> Change:
        column = self.rng.choice(list(self.source.categories))
        old, new = self.rng.choice(list(self.source.categories[column].items()))
        return self._set(column, f"'{new}'", where=f"{column} = '{old}'", share=self._draw_share())

    def case_or_spaces(self) -> Change:
        column = self.rng.choice(list(self.source.categories))
        is_upper = next(iter(self.source.categories[column])).isupper()
        other_case = f"lower({column})" if is_upper else f"upper({column})"
        return self._set(column, self.rng.choice((other_case, f"{column} || ' '")), share=self._draw_share())

    def null_keys(self) -> Change:
        return self._set(self.rng.choice(self.source.references), "null", share=self._draw_share())

    def reformatted_keys(self) -> Change:
        column = self.rng.choice(self.source.references)
        if self.columns[column] == "VARCHAR":
            value = self.rng.choice((f"upper({column})", f"'v2:' || {column}", f"translate({column}, '-_', '')"))
        else:
            value = f"{column} + 10000000"
        return self._set(column, value, share=self._draw_share())

    def time_zone_shift(self) -> Change:
        hours = self.rng.choice((-8, -7, -5, 5, 8, 9))
        return self._set(self.source.time, f"{self.source.time} + to_hours({hours})")

    def null_times(self) -> Change:
        return self._set(self.source.time or self.source.date, "null", share=self._draw_share())

    def future_times(self) -> Change:
        column = self.source.time or self.source.date
        return self._set(column, f"{column} + interval {self.rng.choice((1, 10, 70))} year", share=self._draw_share())

    def renamed_column(self) -> Change:
        old = self.rng.choice([*self.source.amounts, *self.source.references, *self.source.categories])
        new = self.rng.choice((f"{old}_v2", f"source_{old}", f"{old}_value"))
        story = f"{old} renamed to {new} on {day_text(self.onset)}"
        return Change(kind=self.kind, table=f"raw.{self.name}", story=story, onset=self.onset, renamed=(old, new))

    def lookup_values(self) -> Change:
        column = self.rng.choice(self.source.amounts)
        value = f"{column} {self.rng.choice(('* 100', '/ 100', '* 10', '* 0'))}"
        rewritten = f"select * replace ({value} as {column}, {self.start} as sim_arrives) from sound"
        rows = f"{self._removed('true')} union all {rewritten}"
        return self._change(f"{column} became {value} on {day_text(self.onset)}", rows)

    def duplicate_dimension(self) -> Change:
        share = self.rng.choice((0.2, 0.35, 0.5, 1))
        arrives = f"greatest(sim_arrives, {self.start}) as sim_arrives"
        rows = (
            f"from sound union all select * replace ({arrives}) from sound where {self._exact_sample_condition(share)}"
        )
        return self._change(f"{share:.0%} of keys twice since {day_text(self.onset)}", rows)

    def missing_dimension_rows(self) -> Change:
        share = self.rng.uniform(0.2, 0.45)
        rows = self._removed(f"{self._exact_sample_condition(share)} and coalesce(sim_happened < {self.start}, true)")
        return self._change(f"{share:.0%} of rows deleted on {day_text(self.onset)}", rows)

    def _change(self, story: str, rows: str, deviations: float | None = None) -> Change:
        table = f"raw.{self.name}"
        return Change(kind=self.kind, table=table, story=story, onset=self.onset, rows=rows, deviations=deviations)

    def _lose(self, story: str, condition: str) -> Change:
        return self._change(f"{story} {self.when}", f"from sound where not ({self.window} and {condition})")

    def _set(self, column: str, value: str, *, where: str = "", share: float = 1) -> Change:
        rows = self._replaced(column, value, f"{self.window} and {where or 'true'} and {self._sample_condition(share)}")
        among = f" with {where}" if where else ""
        return self._change(f"{column} became {value} in {share:.0%} of rows{among} {self.when}", rows)

    def _replaced(self, column: str, value: str, condition: str) -> str:
        return f"select * replace (case when {condition} then {value} else {column} end as {column}) from sound"

    def _removed(self, condition: str) -> str:
        return self._replaced("sim_leaves", f"least(sim_leaves, {self.start})", condition)

    def _draw_share(self) -> float:
        return self.rng.choice((1, self.rng.uniform(0.25, 0.9)))

    def _sample_condition(self, share: float) -> str:
        return f"draw({self.source.key}, 'fault') < {share:.4f}"

    def _exact_sample_condition(self, share: float) -> str:
        """Selects exactly this share of the keys, rounded up, because a lookup may have only four rows."""
        key = self.source.key
        ranked = f"qualify percent_rank() over (order by draw(chosen, 'fault')) <= {share:.4f}"
        return f"{key} in (select chosen from (select distinct {key} as chosen from sound) {ranked})"

    def _draw_segment(self) -> str:
        column = self.rng.choice(self.source.segments)
        values = self.world.query(f"select distinct {column} from world.{self.name} order by 1")
        return f"{column} = '{self.rng.choice(values)[0]}'"

"""Generating a gate case. The same seed and number always give the same case."""

from collections.abc import Callable
from itertools import count
from random import Random

from msgspec import Struct

from evaluation.estate.records import Record
from evaluation.gate import asset_changes as assets
from evaluation.gate import schema_changes as schemas
from evaluation.gate import value_changes as values
from evaluation.gate.drawing import draw
from evaluation.gate.pipeline import Model
from evaluation.gate.planting import Expected, Planting, UnsuitablePipeline
from evaluation.gate.records import ingest, profiles
from lineage.core.observations import Held
from lineage.core.times import DAY, HOUR, parse_time
from lineage.gate.policy import GatePolicy, ModelRule

APPROVED = parse_time("2026-03-10T09:00:00Z")
# Cases take these in turn. The first few differ in their verdicts, so that a short run measures both kinds of mistake.
CHANGES: tuple[Callable[[Planting], None], ...] = (
    schemas.column_dropped,
    schemas.unread_column_dropped,
    values.mean_shifted,
    schemas.dropped_all_the_way_down,
    schemas.dropped_and_edge_lost,
    schemas.dropped_but_in_dbt_yml,
    schemas.dropped_above_missing_lineage,
    schemas.filter_or_join_column_dropped,
    schemas.column_renamed,
    schemas.dropped_as_only_dbt_has_seen,
    schemas.type_changed,
    assets.table_soft_deleted,
    assets.table_hard_deleted,
    assets.feature_deleted,
    assets.table_deprecated,
    assets.hold_on_model,
    assets.hold_on_table,
    assets.hold_on_column,
    values.drift_where_policy_blocks,
    schemas.nullability_relaxed,
    assets.owner_lost,
    schemas.column_tagged_sensitive,
    schemas.sensitive_column_wired_in,
    assets.table_joined_in,
    schemas.renamed_and_readers_migrated,
    schemas.dropped_after_feature_retired,
    values.null_rate_rose,
    values.distinct_count_moved,
    values.range_broken,
    values.row_count_moved,
    schemas.column_added,
    schemas.type_widened,
    schemas.unread_type_changed,
    schemas.removed_from_dbt_yml_only,
    schemas.field_paths_respelled,
    assets.unrelated_table_deleted,
    assets.hold_on_unrelated_table,
    assets.hold_on_unread_column,
    values.unread_mean_shifted,
    values.ids_kept_growing,
    values.ordinary_noise,
    values.nothing_changed,
    values.nothing_profiled,
    schemas.feature_join_key_dropped,
)


class Scenario(Struct, frozen=True):
    """All that the gate is given."""

    before: list[Record]
    after: list[Record]
    approved_at: int
    checked_at: int
    # For each model, the version whose baseline is taken and the version that is checked.
    versions: list[tuple[str, str]]
    holds: list[Held]
    policy: GatePolicy


class Key(Struct, frozen=True):
    expected: Expected
    # Whether the schema of any table upstream of the model differs from the approved one.
    schema_changed: bool
    # The assets that were changed, or that the change spread to.
    touched: frozenset[str]
    # By a dbt node's URN, its table's. They are one asset, so a finding may name either.
    twins: dict[str, str]


class Case(Struct, frozen=True):
    number: int
    change: str
    scenario: Scenario
    keys: list[Key]


def plant(seed: int, number: int) -> Planting:
    for attempt in count():
        rng = Random(f"gate {seed} {number} {attempt}")
        planting = Planting(rng, draw(rng))
        for model in planting.after.models:
            model.version += rng.random() < 0.3
        try:
            CHANGES[(number - 1) % len(CHANGES)](planting)
        except UnsuitablePipeline:
            continue
        break
    return planting


def generate(seed: int, number: int) -> Case:
    planting = plant(seed, number)
    checked = APPROVED + planting.rng.randint(1, 20) * DAY
    ingested = APPROVED - HOUR
    history = {ingested - days * DAY: -0.05 * days for days in range(4, -1, -1)}
    before = ingest(planting.before, ingested) + profiles(planting.rng, planting.before, history)
    after = profiles(planting.rng, planting.after, {checked - HOUR: planting.after.turnover}) + ingest(
        planting.after, checked - HOUR
    )
    versions = [(old.urn, new.urn) for old, new in zip(planting.before.models, planting.after.models, strict=True)]
    scenario = Scenario(before, after, APPROVED, checked, versions, planting.holds, _policy(planting))
    change = CHANGES[(number - 1) % len(CHANGES)].__name__
    return Case(number, change, scenario, [_key(planting, scenario, model) for model in planting.before.models])


def _policy(planting: Planting) -> GatePolicy:
    trained = [model for model in planting.before.models if model.intake.startswith("training") and model.columns]
    rules = [ModelRule(match=model.name, reads={model.table: tuple(model.columns)}) for model in trained]
    if planting.drift_blocks:
        rules.append(ModelRule(match=planting.before.models[0].name, drift="block"))
    return GatePolicy(models=tuple(rules))


def _key(planting: Planting, scenario: Scenario, model: Model) -> Key:
    upstream = planting.before.upstream(model)
    expected = planting.key[model.name]
    touched = {table.urn for table in upstream if table != planting.after.tables[table.name]}
    twins = {table.twin: table.urn for table in upstream if table.twin}
    urns = [*twins, *(table.urn for table in upstream)]
    return Key(expected, _any_schema_changed(scenario, urns), frozenset({expected.asset, *touched}), twins)


def _any_schema_changed(scenario: Scenario, urns: list[str]) -> bool:
    before = _schemas(scenario.before)
    after = _schemas(scenario.after)
    return any(urn in after and before[urn] != after[urn] for urn in urns)


def _schemas(records: list[Record]) -> dict[str, object]:
    return {record["entityUrn"]: record["aspect"] for record in records if record.get("aspectName") == "schemaMetadata"}

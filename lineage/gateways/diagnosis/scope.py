"""What one investigation covers: its warehouse, the tables whose numbers it examines, and their ancestors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lineage.core.asset_rules import AssetRule, rule_for
from lineage.core.definitions import Definition
from lineage.core.graph import ANY, Graph, Trace
from lineage.core.snapshot import Asset
from lineage.core.walk import Walk
from lineage.gateways.warehouses.policy import WarehousePolicy, warehouse_for

# How many of a dashboard's or an ML model's tables are investigated.
MAX_SUBJECTS = 3
# Tables beyond this many are judged by the catalog's signals alone.
MAX_TABLES = 300


@dataclass(frozen=True)
class Scope:
    warehouse: WarehousePolicy
    # The tables whose numbers are examined, each with its column if that is known.
    subjects: list[tuple[str, str | None]]
    # Each table's name in the warehouse.
    names: dict[str, str]
    # Every asset that may have SQL, including ephemeral models.
    models: list[Asset]


def scope_of(
    graph: Graph, warehouses: Sequence[WarehousePolicy], column: str | None, rules: Sequence[AssetRule] = ()
) -> Scope | None:
    """None if no listed warehouse holds the root, or a table that the root reads."""
    subjects = _find_subjects(graph, warehouses, column)
    subjects = [subject for subject in subjects if rule_for(rules, graph.assets[subject[0]]).probe is not False]
    if not subjects:
        return None
    warehouse = holder_of(graph.assets[subjects[0][0]], warehouses)
    assert warehouse is not None
    subjects = [subject for subject in subjects if holder_of(graph.assets[subject[0]], warehouses) == warehouse]
    tested = [urn for urn in graph.assets_outside_lineage() if holder_of(graph.assets[urn], warehouses) == warehouse]
    return scope_above(graph, warehouses, warehouse, subjects[:MAX_SUBJECTS], tested)


def scope_above(
    graph: Graph,
    warehouses: Sequence[WarehousePolicy],
    warehouse: WarehousePolicy,
    subjects: list[tuple[str, str | None]],
    tested: Sequence[str] = (),
) -> Scope:
    """The scope of these tables and of their upstream in the same warehouse."""

    def inputs_in_warehouse(urn: str) -> list[str]:
        assets = (graph.assets[source] for source in graph.inputs(urn))
        return [asset.urn for asset in assets if _is_ephemeral(asset) or holder_of(asset, warehouses) == warehouse]

    reached = Walk([*(urn for urn, _ in subjects), *tested], inputs_in_warehouse).visited[:MAX_TABLES]
    assets = [graph.assets[urn] for urn in reached]
    names = {}
    for asset in assets:
        name = None if _is_ephemeral(asset) else name_in(warehouse, asset.urns)
        if name:
            names[asset.urn] = name
    models = [asset for asset in assets if inputs_in_warehouse(asset.urn) or _is_model(asset)]
    return Scope(warehouse, subjects, names, models)


def name_in(warehouse: WarehousePolicy, urns: Iterable[str]) -> str | None:
    return next(filter(None, map(warehouse.local_name, urns)), None)


def covered_by_sql(graph: Graph, scope: Scope, definitions: Sequence[Definition]) -> set[str]:
    """The assets that the investigation examines through their readers' SQL, which a probe would only scan again."""
    with_sql = {definition.asset for definition in definitions if definition.sql}
    starts = [urn for urn, _ in scope.subjects if urn in with_sql]
    reached = Walk(starts, lambda urn: graph.inputs(urn) if urn in with_sql else ()).visited
    without_sql = [asset.urn for asset in scope.models if asset.urn in reached and asset.urn not in with_sql]
    return set(reached) - set(Walk(without_sql, graph.inputs).visited)


def holder_of(asset: Asset, warehouses: Sequence[WarehousePolicy]) -> WarehousePolicy | None:
    """The listed warehouse that stores the asset, if any."""
    is_table = asset.type == "dataset" and asset.presence == "present" and not _is_ephemeral(asset)
    match = warehouse_for(warehouses, asset) if is_table else None
    return match[0] if match else None


def _is_ephemeral(asset: Asset) -> bool:
    return asset.materialization == "ephemeral"


def _is_model(asset: Asset) -> bool:
    return asset.dbt_id.startswith("model.")


def _find_subjects(
    graph: Graph, warehouses: Sequence[WarehousePolicy], column: str | None
) -> list[tuple[str, str | None]]:
    """The root, or the nearest tables that it reads."""
    root = graph.snapshot.root
    if graph.is_job(root):
        return []

    def sources_to_follow(place: tuple[str, Trace]) -> list[tuple[str, Trace]]:
        urn, trace = place
        is_table = holder_of(graph.assets[urn], warehouses) is not None
        return [] if is_table else [(source, followed) for source, _, followed in graph.sources(urn, trace)]

    subjects: dict[str, str | None] = {}
    for urn, trace in Walk([(root, ANY if column is None else Trace(column, exact=True))], sources_to_follow).visited:
        if holder_of(graph.assets[urn], warehouses) is not None:
            has_column = urn == root or (trace.column is not None and graph.had_column(urn, trace.column))
            subjects.setdefault(urn, trace.column if has_column else None)
    return sorted(subjects.items(), key=lambda subject: subject[1] is None)

"""Compiling the templates of models, with each `ref` and `source` resolved to a table of the lineage."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from sqlglot import exp

from lineage.core.errors import AssetAmbiguous, AssetUnknown, CatalogForbidden, InvalidInput
from lineage.core.snapshot import Asset
from lineage.core.types import dialect_of
from lineage.core.urns import name_of, platform_of
from lineage.fixes.compiled import carry, meaning, parsed, tables_read
from lineage.fixes.rendering import STAND_IN, Project, render_partly, require_whole
from lineage.fixes.templates import Masked, Relation, Unrenderable
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.entities import read_entities
from lineage.gateways.datahub.graph.siblings import merge_siblings, twins_downstream
from lineage.gateways.datahub.resolve import resolve
from lineage.gateways.datahub.sql.history import read_past_inputs

# How dbt names the CTE that stands for an ephemeral model.
EPHEMERAL = "__dbt__cte__"
# dbt may be given other values than the project's, and may compile for an incremental run.
DEPENDS_ON_THE_RUN = re.compile(r"\b(var|is_incremental)\s*\(")


def dialect_for(asset: Asset) -> str | None:
    return dialect_of(platform_of(asset.urn))


def is_named(asset: Asset, table: str) -> bool:
    """`table` is in lower case, and may lack its database or schema."""
    return any(f".{name_of(urn).casefold()}".endswith(f".{table}") for urn in asset.urns)


class Compiler:
    """It reads the catalog only when a template must be rendered, and then for all of `assets` at once."""

    def __init__(self, catalog: Catalog, assets: Sequence[Asset], *, since: int) -> None:
        self.catalog = catalog
        self.since = since
        self.assets = {urn: asset for asset in assets for urn in asset.urns}
        # The compiled SQL of ephemeral models, by URN, which their readers include.
        self.ephemeral: dict[str, str] = {}
        self._past_inputs: dict[str, list[Asset]] = {}
        self._looked_up: dict[str, Asset | None] = {}

    def compile(self, asset: Asset, template: str, project: Project) -> str:
        """Raises Unrenderable."""
        return require_whole(self.compile_partly(asset, template, project))

    def compile_partly(self, asset: Asset, template: str, project: Project) -> str:
        included: dict[str, str] = {}

        def table(relation: Relation) -> str:
            found = self.find(asset, relation)
            if found.materialization != "ephemeral":
                return table_name(found, dialect_for(asset))
            if found.urn not in self.ephemeral:
                raise Unrenderable(f"{relation} is ephemeral, and its SQL is not known")
            included[EPHEMERAL + relation.name] = self.ephemeral[found.urn]
            return EPHEMERAL + relation.name

        this = table_name(asset, dialect_for(asset))
        sql = render_partly(template, table, this, project, platform_of(asset.urn))
        return _with_ctes(sql, included, dialect_for(asset)) if included else sql

    def compile_like(self, asset: Asset, sql: str, known: tuple[str, Project], wanted: tuple[str, Project]) -> str:
        """Compiles the `wanted` template as dbt would have in the run that made `sql` of the `known` one.

        The result differs from `sql` only by what differs between the two. Raises Unrenderable.
        """
        dialect = dialect_for(asset)
        try:
            source = self.compile_partly(asset, *known)
            target = self.compile_partly(asset, *wanted)
        except Unrenderable:
            if known[0] != wanted[0] and (carried := carry(sql, known[0], wanted[0], dialect)):
                return carried
            return self.compile(asset, *wanted)
        if meaning(source, dialect) == meaning(target, dialect):
            return sql
        if not STAND_IN.search(target) and meaning(source, dialect) == meaning(sql, dialect):
            return target
        if carried := carry(sql, source, target, dialect):
            return carried
        is_incremental_form = any(is_named(asset, table) for table in tables_read(sql, dialect))
        if DEPENDS_ON_THE_RUN.search(wanted[0]) and not is_incremental_form:
            raise Unrenderable("dbt compiled it with other settings than the project's own")
        return require_whole(target)

    def find(self, asset: Asset, relation: Relation) -> Asset:
        """Its own lineage is asked first, as a catalog may hold one project several times. Raises Unrenderable."""
        found = _only(relation, self._inputs.get(asset.urn, ()))
        found = found or _only(relation, self.assets.values())
        found = found or _only(relation, self.past_inputs(asset))
        found = found or _only(relation, (one for inputs in self._inputs.values() for one in inputs))
        found = found or self._look_up(asset, relation)
        if found is None:
            raise Unrenderable(f"DataHub does not say which table {relation} is")
        return found

    def former_inputs(self, asset: Asset, earlier_sql: str, earlier_template: str, sql: str) -> tuple[str, ...]:
        """A table that only the SQL's text names is left out: the lineage must vouch for what is read."""
        dialect = dialect_for(asset)
        dropped = tables_read(earlier_sql, dialect) - tables_read(sql, dialect)
        if not dropped:
            return ()
        candidates = list(self.past_inputs(asset))
        for relation in Masked(earlier_template).relations.values():
            with suppress(Unrenderable):
                candidates.append(self.find(asset, relation))
        still_read = [one for one in candidates if any(is_named(one, table) for table in tables_read(sql, dialect))]
        former = {one.urn for one in candidates if any(is_named(one, table) for table in dropped)}
        return tuple(sorted(former - {one.urn for one in still_read} - {asset.urn}))

    @cached_property
    def _inputs(self) -> dict[str, list[Asset]]:
        entities = read_entities(self.catalog, self.assets)
        upstream = self._as_assets({urn for entity in entities.values() for urn in entity.upstreams})
        inputs: dict[str, list[Asset]] = {}
        for urn, asset in self.assets.items():
            others = [upstream[other] for other in entities[urn].upstreams if other not in asset.urns]
            inputs.setdefault(asset.urn, []).extend(others)
        return inputs

    def past_inputs(self, asset: Asset) -> list[Asset]:
        """Every table that its lineage has named lately, today's among them."""
        if asset.urn not in self._past_inputs:
            urns = read_past_inputs(self.catalog, asset, since=self.since)
            self._past_inputs[asset.urn] = list(self._as_assets(urns, with_tables=True).values())
        return self._past_inputs[asset.urn]

    def _as_assets(self, urns: Collection[str], *, with_tables: bool = False) -> dict[str, Asset]:
        """`with_tables` also finds the table of a dbt model that does not name its sibling."""
        strangers = set(urns) - self.assets.keys()
        entities = read_entities(self.catalog, strangers)
        twins = {twin for entity in entities.values() for twin in entity.twins}
        if with_tables and strangers:
            twins.update(twins_downstream(self.catalog, strangers))
        merged = merge_siblings(entities | read_entities(self.catalog, twins - strangers))
        return {urn: self.assets.get(urn) or merged[urn] for urn in sorted(urns)}

    def _look_up(self, asset: Asset, relation: Relation) -> Asset | None:
        project = asset.dbt_id.partition(".")[2].partition(".")[0]
        if relation.is_source:
            names = [f"source.{project}.{relation.group}.{relation.name}", f"{relation.group}.{relation.name}"]
        else:
            names = [f"{kind}.{relation.group or project}.{relation.name}" for kind in ("model", "seed", "snapshot")]
        for name in names:
            if name not in self._looked_up:
                self._looked_up[name] = None
                with suppress(AssetUnknown, AssetAmbiguous, CatalogForbidden, InvalidInput):
                    urn = resolve(self.catalog, name).urn
                    self._looked_up[name] = self._as_assets([urn], with_tables=True)[urn]
            if self._looked_up[name]:
                return self._looked_up[name]
        return None


def _only(relation: Relation, assets: Iterable[Asset]) -> Asset | None:
    named = {asset.urn: asset for asset in assets if relation.names(asset)}
    return next(iter(named.values())) if len(named) == 1 else None


def table_name(asset: Asset, dialect: str | None) -> str:
    """Without the platform instance that DataHub may put before it."""
    parts = name_of(asset.urn).split(".")[-3:]
    return ".".join(exp.to_identifier(part).sql(dialect) for part in parts)


def _with_ctes(sql: str, ctes: dict[str, str], dialect: str | None) -> str:
    query = parsed(sql, dialect)
    bodies = {name: parsed(body, dialect) for name, body in ctes.items()}
    if not isinstance(query, exp.Query) or not all(bodies.values()):
        raise Unrenderable("it reads an ephemeral model, and the SQL of one of the two cannot be parsed")
    added = [exp.CTE(this=body, alias=exp.TableAlias(this=exp.to_identifier(name))) for name, body in bodies.items()]
    clause = query.args.get("with_") or exp.With(expressions=[])
    clause.set("expressions", [*added, *clause.expressions])
    query.set("with_", clause)
    return query.sql(dialect, pretty=True)

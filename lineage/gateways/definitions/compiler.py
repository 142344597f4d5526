"""Compiling the templates of models, with each `ref` and `source` resolved to a table of the lineage."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from sqlglot import exp

from lineage.core.capacities import dialect_of
from lineage.core.errors import AssetAmbiguous, AssetUnknown, CatalogForbidden, InvalidInput
from lineage.core.snapshot import Asset
from lineage.core.urns import name_of, platform_of
from lineage.fixes.compiled import apply_template_change, normalized_words, parse_statement, tables_read
from lineage.fixes.rendering import STAND_IN, Project, render_partly, require_whole
from lineage.fixes.templates import Masked, Relation, Unrenderable
from lineage.gateways.datahub.batches import timeout_error
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.graph.entities import read_entities
from lineage.gateways.datahub.graph.siblings import merge_siblings, twins_downstream
from lineage.gateways.datahub.search.resolve import resolve
from lineage.gateways.datahub.sql.history import read_past_inputs

# How dbt names the CTE that stands for an ephemeral model.
EPHEMERAL_PREFIX = "__dbt__cte__"
# dbt may be given other values than the project's, and may compile for an incremental run.
DEPENDS_ON_THE_RUN = re.compile(r"\b(var|is_incremental)\s*\(")


def dialect_for(asset: Asset) -> str | None:
    return dialect_of(platform_of(asset.urn))


def is_named(asset: Asset, table: str) -> bool:
    """`table` is in lower case, and may lack its database or schema."""
    return any(f".{name_of(urn).casefold()}".endswith(f".{table}") for urn in asset.urns)


def reads_table(sql: str, asset: Asset, dialect: str | None) -> bool:
    """A model reads its own table when it was compiled for an incremental run."""
    return any(is_named(asset, table) for table in tables_read(sql, dialect))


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
            target = self.find(asset, relation)
            if target.materialization != "ephemeral":
                return table_name(target, dialect_for(asset))
            if target.urn not in self.ephemeral:
                raise Unrenderable(f"{relation} is ephemeral, and its SQL is not known")
            included[EPHEMERAL_PREFIX + relation.name] = self.ephemeral[target.urn]
            return EPHEMERAL_PREFIX + relation.name

        this = table_name(asset, dialect_for(asset))
        sql = render_partly(template, table, this, project, platform_of(asset.urn))
        return _with_ctes(sql, included, dialect_for(asset)) if included else sql

    def compile_like(self, asset: Asset, sql: str, known: tuple[str, Project], wanted: tuple[str, Project]) -> str:
        """dbt compiled the `known` template to `sql`. Returns what that same run would have made of `wanted`.

        The result differs from `sql` only where the two templates differ. Raises Unrenderable.
        """
        known_template, _ = known
        wanted_template, _ = wanted
        dialect = dialect_for(asset)
        try:
            source = self.compile_partly(asset, *known)
            target = self.compile_partly(asset, *wanted)
        except Unrenderable:
            if known_template != wanted_template and (
                carried := apply_template_change(sql, known_template, wanted_template, dialect)
            ):
                return carried
            return self.compile(asset, *wanted)
        if normalized_words(source, dialect) == normalized_words(target, dialect):
            return sql
        if not STAND_IN.search(target) and normalized_words(source, dialect) == normalized_words(sql, dialect):
            return target
        if carried := apply_template_change(sql, source, target, dialect):
            return carried
        if DEPENDS_ON_THE_RUN.search(wanted_template) and not reads_table(sql, asset, dialect):
            raise Unrenderable("dbt compiled it with other settings than the project's own")
        return require_whole(target)

    def find(self, asset: Asset, relation: Relation) -> Asset:
        """The table that a `ref` or `source` means. Raises Unrenderable.

        The model's own lineage is searched first, because a catalog may hold one project several times.
        """
        table = _single_match(relation, self._inputs.get(asset.urn, ()))
        table = table or _single_match(relation, self.assets.values())
        table = table or _single_match(relation, self.past_inputs(asset))
        table = table or _single_match(relation, (source for inputs in self._inputs.values() for source in inputs))
        table = table or self._look_up(asset, relation)
        if table is None:
            raise Unrenderable(f"DataHub does not say which table {relation} is")
        return table

    def former_inputs(self, asset: Asset, earlier_sql: str, earlier_template: str, sql: str) -> tuple[str, ...]:
        """The tables that `earlier_sql` read and `sql` does not. Only tables that DataHub knows are returned."""
        dialect = dialect_for(asset)
        dropped = tables_read(earlier_sql, dialect) - tables_read(sql, dialect)
        if not dropped:
            return ()
        candidates = list(self.past_inputs(asset))
        for relation in Masked(earlier_template).relations.values():
            with suppress(Unrenderable):
                candidates.append(self.find(asset, relation))
        still_read = {source.urn for source in candidates if reads_table(sql, source, dialect)}
        former = {source.urn for source in candidates if any(is_named(source, table) for table in dropped)}
        return tuple(sorted(former - still_read - {asset.urn}))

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
        unread = set(urns) - self.assets.keys()
        entities = read_entities(self.catalog, unread)
        twins = {twin for entity in entities.values() for twin in entity.twins}
        if with_tables and unread:
            found, too_slow = twins_downstream(self.catalog, unread)
            if too_slow:
                raise timeout_error(min(too_slow))
            twins.update(found)
        merged = merge_siblings(entities | read_entities(self.catalog, twins - unread))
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


def _single_match(relation: Relation, assets: Iterable[Asset]) -> Asset | None:
    named = {asset.urn: asset for asset in assets if relation.names(asset)}
    return next(iter(named.values())) if len(named) == 1 else None


def table_name(asset: Asset, dialect: str | None) -> str:
    """Without the platform instance that DataHub may put before it."""
    parts = name_of(asset.urn).split(".")[-3:]
    return ".".join(exp.to_identifier(part).sql(dialect) for part in parts)


def _with_ctes(sql: str, ctes: dict[str, str], dialect: str | None) -> str:
    query = parse_statement(sql, dialect)
    bodies = {name: parse_statement(body, dialect) for name, body in ctes.items()}
    if not isinstance(query, exp.Query) or not all(bodies.values()):
        raise Unrenderable("it reads an ephemeral model, and the SQL of one of the two cannot be parsed")
    added = [exp.CTE(this=body, alias=exp.TableAlias(this=exp.to_identifier(name))) for name, body in bodies.items()]
    clause = query.args.get("with_") or exp.With(expressions=[])
    clause.set("expressions", [*added, *clause.expressions])
    query.set("with_", clause)
    return query.sql(dialect, pretty=True)

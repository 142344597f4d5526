"""Trying a draft: its SQL and the current SQL are rendered, and run read-only under a probe's limits and budget."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from lineage.core.asset_rules import rule_for
from lineage.core.errors import AssetAmbiguous, AssetUnknown, InvalidInput
from lineage.core.snapshot import Asset
from lineage.core.times import now
from lineage.core.urns import name_of
from lineage.fixes.goals import Goal, Measurement, judge
from lineage.fixes.rendering import Project, render
from lineage.fixes.result import Trial
from lineage.fixes.statements import single_select, unknown_functions
from lineage.fixes.templates import Relation, Unrenderable
from lineage.gateways.datahub.entities import read_entities
from lineage.gateways.datahub.resolve import resolve
from lineage.gateways.datahub.siblings import merge_siblings, twins_downstream
from lineage.gateways.investigation import Investigator
from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.policy import WarehousePolicy, warehouse_for
from lineage.gateways.warehouses.prober import Prober
from lineage.gateways.warehouses.session import Session
from lineage.gateways.warehouses.tables import Table, find_table
from lineage.gateways.warehouses.trials import measure


class Bench:
    """For one asset and goal. `inputs` are what it is known to read, and `project` its dbt project's."""

    def __init__(self, investigator: Investigator, asset: Asset, inputs: Sequence[Asset], project: Project) -> None:
        self.investigator, self.asset, self.inputs, self.project = investigator, asset, inputs, project
        self.rule = rule_for(investigator.policy.assets, asset)
        self._measured: dict[str, Measurement] = {}

    def trial(self, goal: Goal | None, current: str, candidate: str, *, was_committed: bool) -> Trial:
        """SQL that only the catalog vouches for may call no unknown function: nobody has approved it yet."""
        try:
            before, after = self._measure(goal, current, candidate, was_committed)
        except (Unrenderable, ProbeFailure) as why:
            lead = "Not tried, because" if isinstance(why, Unrenderable) else "Not tried, because of this:"
            return Trial(asset=self.asset.urn, verdict="untried", note=f"{lead} {str(why).rstrip('.')}.")
        return judge(self.asset.urn, goal or Goal(), before, after, at=now())

    def _measure(self, goal: Goal | None, current: str, candidate: str, was_committed: bool) -> list[Measurement]:
        if (found := warehouse_for(self.investigator.warehouses, self.asset)) is None:
            raise Unrenderable(f"no warehouse in the policy file holds {name_of(self.asset.urn)}")
        if goal is None:
            raise Unrenderable("the check that failed is not one that Headwater can run on a query")
        if self.rule.probe is False:
            raise Unrenderable("the policy file keeps probes away from it")
        if self.rule.partition_filter and goal.figure in ("rows", "distinct") and not goal.where:
            raise Unrenderable("its partition_filter leaves out rows that the failing count may include")
        warehouse, urn = found
        with Prober(self.investigator.catalog.limits, base=self.investigator.base) as prober:
            with prober.session(warehouse) as session:
                table = Table(session.dialect, "", {})
                # A model whose build failed may have no table.
                with suppress(ProbeFailure):
                    table = find_table(session, warehouse.local_name(urn) or "")
                locate: Callable[[Relation], str] = cache(lambda relation: self._table(session, warehouse, relation))
                old, new = (
                    single_select(render(text, locate, table.quoted, self.project), session.dialect.name)
                    for text in (current, candidate)
                )
            if not was_committed and (added := unknown_functions(new) - unknown_functions(old)):
                raise Unrenderable(f"SQL from the catalog calls {min(added)}, which is not known to only read")
            keys = [table.dialect.sql(one) for one in (old, new)]
            wanted = {key: query for key, query in zip(keys, (old, new), strict=True) if key not in self._measured}
            if self.investigator.memory.spend(warehouse.name, len(wanted), daily=warehouse.daily_probes) < len(wanted):
                raise Unrenderable(f"today's budget of {warehouse.daily_probes:,} probes of {warehouse.name} is spent")
            for key, query in wanted.items():
                with prober.session(warehouse) as session:
                    self._measured[key] = measure(session, table, query, goal, self.rule.partition_filter)
        return [self._measured[key] for key in keys]

    def _table(self, session: Session, warehouse: WarehousePolicy, relation: Relation) -> str:
        named = [asset for asset in self.inputs if relation.names(asset)]
        asset = named[0] if len(named) == 1 else self._look_up(relation)
        if asset.materialization == "ephemeral":
            raise Unrenderable(f"{relation} is ephemeral, so it has no table")
        if rule_for(self.investigator.policy.assets, asset).probe is False:
            raise Unrenderable(f"the policy file keeps probes away from {name_of(asset.urn)}, which it reads")
        if (name := next(filter(None, map(warehouse.local_name, asset.urns)), None)) is None:
            raise Unrenderable(f"{relation} is not in {warehouse.name}")
        return find_table(session, name).quoted

    def _look_up(self, relation: Relation) -> Asset:
        """The older SQL may read what today's lineage does not show."""
        catalog, project = self.investigator.catalog, self.asset.dbt_id.partition(".")[2].partition(".")[0]
        if relation.is_source:
            names = [f"source.{project}.{relation.group}.{relation.name}", f"{relation.group}.{relation.name}"]
        else:
            names = [f"{kind}.{relation.group or project}.{relation.name}" for kind in ("model", "seed", "snapshot")]
        for name in names:
            with suppress(AssetUnknown, AssetAmbiguous, InvalidInput):
                urn = resolve(catalog, name).urn
                return merge_siblings(read_entities(catalog, [urn, *twins_downstream(catalog, [urn])]))[urn]
        raise Unrenderable(f"DataHub does not say which table {relation} is")

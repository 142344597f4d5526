"""Trying a draft: compiled SQL is run read-only, over its own inputs, under a probe's limits and budget."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal

from sqlglot import exp
from sqlglot.errors import SqlglotError

from lineage.core.asset_rules import rule_for
from lineage.core.inquiry import Cell
from lineage.core.snapshot import Asset
from lineage.core.times import now
from lineage.core.urns import name_of
from lineage.fixes.goals import Goal, Measurement, judge
from lineage.fixes.result import Trial
from lineage.fixes.templates import Unrenderable
from lineage.gateways.definitions.compiler import is_named
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.conditions import condition
from lineage.gateways.warehouses.failures import ProbeFailure
from lineage.gateways.warehouses.policy import WarehousePolicy, warehouse_for
from lineage.gateways.warehouses.prober import Prober
from lineage.gateways.warehouses.session import Session
from lineage.gateways.warehouses.tables import Table, find_table
from lineage.gateways.warehouses.trials import measure
from lineage.sql.guard import UnsafeSql, cte_references, safe_select


class Bench:
    """Runs trials for one asset and goal. `inputs` are the only tables that its SQL may read."""

    def __init__(self, investigator: Investigator, asset: Asset, inputs: Sequence[Asset]) -> None:
        self.investigator = investigator
        self.asset = asset
        self.inputs = inputs
        self.rule = rule_for(investigator.policy.assets, asset)
        self._measured: dict[str, Measurement] = {}

    def trial(self, goal: Goal | None, compiled: Callable[[], tuple[str, str]]) -> Trial:
        """`compiled` gives the current SQL and the draft's, or raises Unrenderable."""
        try:
            before, after = self._measure(goal, compiled)
        except (Unrenderable, ProbeFailure) as why:
            lead = "Not tried, because" if isinstance(why, Unrenderable) else "Not tried, because of this:"
            return Trial(asset=self.asset.urn, verdict="untried", note=f"{lead} {str(why).rstrip('.')}.")
        return judge(self.asset.urn, goal or Goal(), before, after, at=now())

    def rows(self, sql: str) -> list[list[Cell]]:
        """The result of one of our own aggregate queries. Raises Unrenderable or ProbeFailure."""
        warehouse, _ = self._warehouse()
        self._spend(warehouse, 1)
        with self._prober() as prober, prober.session(warehouse) as session:
            query = self._confine_to_inputs(session, warehouse, sql, partitioned=True)
            return [[_cell(value) for value in row] for row in session.scan(session.dialect.sql(query))]

    def _measure(self, goal: Goal | None, compiled: Callable[[], tuple[str, str]]) -> list[Measurement]:
        warehouse, urn = self._warehouse()
        goal = self._require_measurable(goal)
        texts = compiled()
        with self._prober() as prober:
            with prober.session(warehouse) as session:
                table = Table(session.dialect, "", {})
                # A model whose build failed may have no table.
                with suppress(ProbeFailure):
                    table = find_table(session, warehouse.local_name(urn) or "")
                queries = [self._confine_to_inputs(session, warehouse, sql) for sql in texts]
            keys = [table.dialect.sql(query) for query in queries]
            wanted = {key: query for key, query in zip(keys, queries, strict=True) if key not in self._measured}
            self._spend(warehouse, len(wanted))
            for key, query in wanted.items():
                with prober.session(warehouse) as session:
                    self._measured[key] = measure(session, table, query, goal, self.rule.partition_filter)
        return [self._measured[key] for key in keys]

    def _require_measurable(self, goal: Goal | None) -> Goal:
        if goal is None:
            raise Unrenderable("the check that failed is not one that Headwater can run on a query")
        if self.rule.partition_filter and goal.figure in ("rows", "distinct") and not goal.where:
            raise Unrenderable("its partition_filter leaves out rows that the failing count may include")
        return goal

    def _warehouse(self) -> tuple[WarehousePolicy, str]:
        location = warehouse_for(self.investigator.warehouses, self.asset)
        if location is None:
            raise Unrenderable(f"no warehouse in the policy file holds {name_of(self.asset.urn)}")
        if self.rule.probe is False:
            raise Unrenderable("the policy file keeps probes away from it")
        return location

    def _prober(self) -> Prober:
        return Prober(self.investigator.catalog.limits, base=self.investigator.base)

    def _spend(self, warehouse: WarehousePolicy, queries: int) -> None:
        memory = self.investigator.memory
        granted = memory.spend(warehouse.name, queries, daily=warehouse.daily_probes)
        if granted < queries:
            memory.refund(warehouse.name, granted)
            raise Unrenderable(f"today's budget of {warehouse.daily_probes:,} probes of {warehouse.name} is spent")

    def _confine_to_inputs(
        self, session: Session, warehouse: WarehousePolicy, sql: str, *, partitioned: bool = False
    ) -> exp.Query:
        """The query, with each table replaced by the warehouse's own name for one of the inputs."""
        try:
            query = safe_select(sql, session.dialect.name)
            tables = _tables(query)
        except UnsafeSql as why:
            raise Unrenderable(str(why)) from None
        for table in tables:
            asset = self._input_named(table)
            name = next(filter(None, map(warehouse.local_name, asset.urns)), None)
            rule = rule_for(self.investigator.policy.assets, asset)
            if rule.probe is False:
                raise Unrenderable(f"the policy file keeps probes away from {name_of(asset.urn)}, which it reads")
            if name is None:
                raise Unrenderable(f"{name_of(asset.urn)} is not in {warehouse.name}")
            stored = find_table(session, name)
            source: exp.Expr = exp.to_table(stored.quoted, dialect=session.dialect.name)
            if partitioned and rule.partition_filter:
                rows = f"SELECT * FROM {stored.quoted} WHERE {condition(stored, rule.partition_filter)}"
                source = exp.Subquery(this=exp.maybe_parse(rows, dialect=session.dialect.name))
            source.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
            source.set("joins", table.args.get("joins"))
            source.set("pivots", table.args.get("pivots"))
            table.replace(source)
        return query

    def _input_named(self, table: exp.Table) -> Asset:
        name = ".".join(part.name for part in table.parts).casefold()
        named = {asset.urn: asset for asset in self.inputs if is_named(asset, name)}
        if len(named) != 1:
            raise Unrenderable(f"its SQL reads {name[:100]}, which is not one of its inputs")
        return next(iter(named.values()))


def _tables(query: exp.Query) -> list[exp.Table]:
    """The named tables that it reads, without its CTEs."""
    try:
        ctes = cte_references(query)
    except SqlglotError:
        raise UnsafeSql("its SQL has a form that Headwater cannot follow") from None
    named = (table for table in query.find_all(exp.Table) if isinstance(table.this, exp.Identifier))
    return [table for table in named if id(table) not in ctes]


def _cell(value: object) -> Cell:
    if value is None:
        return None
    return float(value) if isinstance(value, int | float | Decimal) else str(value)

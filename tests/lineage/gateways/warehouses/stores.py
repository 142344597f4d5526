"""A warehouse that tests can fill and probe. Their own sessions are far from UTC, as a person's may be."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import msgspec
import pytest

from lineage.core.asset_rules import AssetRule
from lineage.core.limits import Limits
from lineage.core.observations import Column
from lineage.core.snapshot import Asset
from lineage.core.times import iso, parse_time
from lineage.core.urns import encode_name
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.gateways.warehouses.prober import Prober

NOW = parse_time("2026-03-10T12:00:00Z")


def urn_of(platform, name, env="PROD"):
    return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{encode_name(name)},{env})"


def probe_of(warehouse, name, *, rule=None, sensitive=(), seconds=60, base=None, at=NOW, **options):
    urn = urn_of(warehouse.platform, name)
    asset = Asset(urn, columns=tuple(Column(column, sensitive=True) for column in sensitive))
    with Prober(Limits(probe_timeout=timedelta(seconds=seconds)), base) as prober:
        return prober.probe(warehouse, urn, asset, AssetRule("*", **rule or {}), at=at, now=NOW, **options)


def text_of(probe):
    return msgspec.json.encode(probe).decode()


@dataclass
class Store:
    platform: str
    url: str
    prefix: str
    connect: Callable

    @property
    def policy(self):
        return WarehousePolicy(platform=self.platform, url=self.url)

    def run(self, *statements):
        with self.connect() as connection:
            for statement in statements:
                connection.execute(statement)

    def fill(self, columns, rows, table="orders"):
        def literal(value):
            if value is None:
                return "NULL"
            return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else value

        values = ", ".join(f"({', '.join(str(literal(value)) for value in row)})" for row in rows)
        self.run(f"CREATE TABLE {table} ({columns})", *([f"INSERT INTO {table} VALUES {values}"] if rows else []))

    def probe(self, table="orders", **options):
        return probe_of(self.policy, f"{self.prefix}.{table}", **options)

    def verified(self, table="orders", **options):
        """A probe, after running its reproduction SQL and comparing every figure."""
        probe = self.probe(table, **options)
        assert not probe.failure
        with self.connect() as connection:
            _compare(probe, lambda sql: connection.execute(sql).fetchone()[0])
        return probe


def _compare(probe, ask):
    sql = probe.sql
    days = [(period, f"{sql.day} = '{iso(period.day)[:10]}'") for period in probe.periods[-5:]]
    for part, day in [(probe, ""), *days]:
        where = " AND ".join(filter(None, (sql.where, day)))
        source = f"FROM {sql.table}" + (f" WHERE {where}" if where else "")
        assert ask(f"SELECT COUNT(*) {source}") == part.rows
        for column in part.columns[:10]:
            name = dict(sql.columns)[column.name]
            for figure, aggregate in (
                (column.null_share, f"AVG(CASE WHEN {name} IS NULL THEN 1.0 ELSE 0.0 END)"),
                (column.distinct, f"COUNT(DISTINCT {name})"),
                (column.mean, f"AVG(1.0 * {name})"),
                (column.min, f"MIN({name})"),
                (column.max, f"MAX({name})"),
            ):
                if figure is not None:
                    assert float(ask(f"SELECT {aggregate} {source}")) == pytest.approx(figure, rel=1e-8, abs=1e-9)
    if probe.time_column:
        newest = ask(sql.newest)
        assert (newest and parse_time(str(newest))) == probe.newest
        assert ask(sql.future) == probe.future_rows
    for check in probe.checks:
        assert check.error or ask(check.sql) == check.failures

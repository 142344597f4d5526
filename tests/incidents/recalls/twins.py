"""Measuring every table below a running pipeline's fault, beside the truth from its twin without the fault."""

from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import duckdb

from evaluation.pipelines.cases import open_case
from evaluation.pipelines.catalog import PLATFORM, urn_of
from evaluation.pipelines.recipes import recipe_for
from evaluation.pipelines.schedule import nights_that_matter, run_nights
from evaluation.sandbox import Sandbox
from lineage.core.times import parse_time
from lineage.core.walk import Walk
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.recalls.harm import measure_tables
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.investigation.harm.result import Harm
from lineage.signals.policy import DiagnosisPolicy


@dataclass(frozen=True)
class Twins:
    faulty: Path
    sound: Path
    # By table, such as marts.daily_revenue.
    harms: dict[str, Harm]

    def truth(self, table: str) -> tuple[float, float]:
        """The measure that its harm names, on the days that it names: as it is stored, and in the twin."""
        harm = self.harms[table]
        return _stored_value(self.faulty, harm), _stored_value(self.sound, harm)

    def has_the_twins_totals(self, table: str) -> bool:
        return _totals(self.faulty, table) == _totals(self.sound, table)


def measure_case(seed: int, number: int, folder: Path) -> Twins:
    recipe = recipe_for(seed, number)
    faulty = folder / f"{recipe.project}.duckdb"
    sound = folder / "twin" / faulty.name
    sound.parent.mkdir()
    with open_case(recipe, faulty) as (case, builder):
        nights = nights_that_matter(builder.world, [*builder.faults, *builder.harmless])
        twin = run_nights(builder.world, builder.harmless, nights)[0]
        twin.save(sound)
    nodes = twin.project.nodes
    causes = [cause.table for cause in case.key.causes]
    below = Walk(causes, lambda table: [other for other in nodes if table in nodes[other].parents]).visited
    tables = {urn_of(recipe.project, table): table for table in below if nodes[table].materialized != "ephemeral"}
    question = case.question
    now = parse_time(question.at)
    warehouses = [WarehousePolicy(platform=PLATFORM, url=f"duckdb:///{faulty.name}")]
    with Sandbox(clock=lambda: now / 1000) as sandbox, Catalog(CatalogSettings(sandbox.url)) as catalog:
        sandbox.load_records(case.records)
        reader = Investigator(catalog, DiagnosisPolicy(), warehouses=warehouses, base=folder, clock=lambda: now)
        _, diagnosis = reader.diagnose(question.asset, at=now, column=question.column, complaint=question.complaint)
        harms = measure_tables(reader, diagnosis, question.complaint, list(tables), lambda step: None)
    return Twins(faulty, sound, {tables[urn]: harm for urn, harm in harms.items()})


def _query(warehouse: Path, sql: str) -> list[tuple]:
    with duckdb.connect(warehouse, read_only=True) as database:
        database.execute("SET TimeZone = 'UTC'")
        return database.execute(sql).fetchall()


def _stored_value(warehouse: Path, harm: Harm) -> float:
    """From the half of its own query that only reads the table."""
    rows = [row for row in _query(warehouse, harm.reproduce) if row[0] == "as stored"]
    values = [row[-1] or 0 for row in rows if not harm.days or str(row[1])[:10] in harm.days]
    if harm.measure.startswith("the average"):
        return mean([value for value in values if value] or [0])
    return sum(values)


def _totals(warehouse: Path, table: str) -> list[tuple]:
    types = {name: native for name, native, *_ in _query(warehouse, f"DESCRIBE {table}")}
    sums = [f"SUM({name})::FLOAT" for name, native in types.items() if native.startswith(("DOUBLE", "DECIMAL"))]
    return _query(warehouse, f"SELECT {', '.join(['COUNT(*)', 'COUNT(COLUMNS(*))', *sums])} FROM {table}")

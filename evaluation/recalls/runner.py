"""One recall: diagnose a faulty case, hold what it reached, repair it in some manner, and compare with the twin."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

from evaluation.pipelines.cases import Case, CaseBuilder, open_case
from evaluation.pipelines.catalog import PLATFORM, catalog_records
from evaluation.pipelines.ingestion import Ingester
from evaluation.pipelines.job import Job
from evaluation.pipelines.recipes import recipe_for
from evaluation.pipelines.schedule import nights_that_matter, run_nights
from evaluation.recalls.holds import SimulatedRecall, table_of
from evaluation.recalls.oracle import Fingerprint, fingerprints
from evaluation.recalls.outcomes import RecallOutcome, RestoreOutcome
from evaluation.recalls.repairs import Manner, Repairer, Run, manner_for, plan_runs
from evaluation.recalls.restoring import HISTORIES, Restorer
from evaluation.sandbox import Sandbox
from lineage.core.times import MINUTE, parse_time
from lineage.diagnosis.result import Diagnosis
from lineage.gateways.datahub.client import Catalog
from lineage.gateways.datahub.settings import CatalogSettings
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.warehouses.policy import WarehousePolicy
from lineage.signals.policy import DiagnosisPolicy

# A reported run takes five minutes.
TIME_BETWEEN_RUNS = 5 * MINUTE + 1000


Fingerprints = dict[str, Fingerprint]


class Round(NamedTuple):
    """The tables that one round of the recall left cleared, and the rows that all tables had then."""

    cleared: set[str]
    tables: Fingerprints


def run_recall(seed: int, number: int, manner: Manner | None = None) -> RecallOutcome:
    """Recalls are numbered by the faulty cases alone. Give `manner` to replay one with another repair than its own."""
    recipe = recipe_for(seed, number + (number - 1) // 2)
    with TemporaryDirectory(prefix="headwater-recall-") as folder:
        warehouse = Path(folder) / f"{recipe.project}.duckdb"
        with open_case(recipe, warehouse) as (case, builder):
            trial = Trial(case, builder, warehouse, number, manner or manner_for(number, builder.faults))
            try:
                return trial.run()
            except Exception as error:
                # A crash misses a target, and does not cost the rest of the run.
                crash = f"{type(error).__name__}: {error}"[:300]
                return RecallOutcome(number=number, story=trial.story, manner=trial.manner, error=crash)


class Trial:
    def __init__(self, case: Case, builder: CaseBuilder, warehouse: Path, number: int, manner: Manner) -> None:
        self.case = case
        self.builder = builder
        self.warehouse = warehouse
        self.twin = warehouse.with_name("twin.duckdb")
        self.number = number
        self.manner = manner
        self.story = "; ".join(map(str, case.key.causes))
        self.now = parse_time(case.question.at)

    def run(self) -> RecallOutcome:
        with Sandbox(clock=lambda: self.now / 1000) as sandbox, Catalog(CatalogSettings(sandbox.url)) as catalog:
            sandbox.load_records(self.case.records)
            question = self.case.question
            _, diagnosis = self._investigator(catalog).diagnose(
                question.asset, at=self.now, column=question.column, complaint=question.complaint
            )
            blamed = {table_of(cause.asset) for cause in diagnosis.causes}
            if blamed != {cause.table for cause in self.case.key.causes}:
                return RecallOutcome(number=self.number, story=self.story, manner=self.manner)
            return self._recall(SimulatedRecall(diagnosis, question.complaint), sandbox, catalog)

    def _recall(self, recall: SimulatedRecall, sandbox: Sandbox, catalog: Catalog) -> RecallOutcome:
        faults = self.builder.faults
        sound = self._build(with_faults=False)
        sound.save(self.twin)
        clean_states = [fingerprints(sound)]
        job = self._build(with_faults=True)
        repairer = Repairer(job, sound.project, self.twin)

        def run_round() -> Round:
            recall.run_round(self._investigator(catalog))
            return Round(recall.cleared, fingerprints(job))

        rounds = [run_round()]
        restores = self._grade_restores(job, recall.diagnosis)

        repairer.repair(faults, self.manner, self._advance_clock(MINUTE))
        self._publish(job, sandbox, {})
        rounds.append(run_round())

        runs = plan_runs(job.project, recall.ever_held, self.manner, Random(self.number))
        self._publish(job, sandbox, self._run(repairer, runs))
        rounds.append(run_round())

        clean_states += self._repeat_on_twin(sound, runs)
        return self._grade(recall, rounds, clean_states, restores)

    def _grade_restores(self, job: Job, diagnosis: Diagnosis) -> list[RestoreOutcome]:
        """Every recall's restore is graded, though only one manner of repair keeps its rows."""
        restorer = Restorer(job, self.warehouse, self.twin, diagnosis, self.now)
        history = Random(f"history {self.number}").choice(HISTORIES)
        return [restorer.restore(fault, history) for fault in self.builder.faults if fault.table.startswith("raw.")]

    def _repeat_on_twin(self, sound: Job, runs: Sequence[Run]) -> list[Fingerprints]:
        """A rebuild can change even a sound table. So the twin gets the same rebuilds, and each result is clean."""
        sound.reopen(self.twin)
        repairer = Repairer(sound, sound.project, self.twin)
        if self.manner != "missing":
            model_faults = [fault for fault in self.builder.faults if not fault.table.startswith("raw.")]
            repairer.repair(model_faults, "full", self.now)
        after_repair = fingerprints(sound)
        self._run(repairer, runs)
        return [after_repair, fingerprints(sound)]

    def _grade(
        self,
        recall: SimulatedRecall,
        rounds: list[Round],
        clean_states: list[Fingerprints],
        restores: list[RestoreOutcome],
    ) -> RecallOutcome:
        def differing(tables: Fingerprints) -> set[str]:
            return {table for table in tables if all(tables[table] != state[table] for state in clean_states)}

        corrupted = differing(rounds[0].tables)
        repaired = (corrupted & recall.ever_held) - differing(rounds[-1].tables)
        cleared_wrongly: set[str] = set()
        for cleared, tables in rounds:
            cleared_wrongly |= cleared & differing(tables)
        return RecallOutcome(
            number=self.number,
            story=self.story,
            manner=self.manner,
            is_recalled=True,
            spared_wrongly=tuple(sorted(corrupted - recall.ever_held)),
            cleared_wrongly=tuple(sorted(cleared_wrongly)),
            repaired=len(repaired),
            still_held={table: recall.actions[table] for table in sorted(repaired - recall.cleared)},
            restores=tuple(restores),
        )

    def _build(self, *, with_faults: bool) -> Job:
        builder = self.builder
        nights = nights_that_matter(builder.world, [*builder.faults, *builder.harmless])
        changes = [*builder.faults, *builder.harmless] if with_faults else builder.harmless
        return run_nights(builder.world, changes, nights)[0]

    def _run(self, repairer: Repairer, runs: Sequence[Run]) -> dict[str, list[tuple[int, bool]]]:
        reported = {}
        for run in runs:
            reported[run.table] = [(self.now + 1, True)]
            repairer.run(run, self._advance_clock(TIME_BETWEEN_RUNS))
        return reported

    def _publish(self, job: Job, sandbox: Sandbox, runs: dict[str, list[tuple[int, bool]]]) -> None:
        """Saves the warehouse, and has it ingested."""
        self.warehouse.unlink()
        job.save(self.warehouse)
        ingester = Ingester(job)
        ingester.ingest(self._advance_clock(MINUTE), set(job.project.nodes), profiled=())
        sandbox.load_records(catalog_records(ingester.ingestions, runs))

    def _advance_clock(self, by: int) -> int:
        self.now += by
        return self.now

    def _investigator(self, catalog: Catalog) -> Investigator:
        warehouses = [WarehousePolicy(platform=PLATFORM, url=f"duckdb:///{self.warehouse.name}")]
        base = self.warehouse.parent
        return Investigator(catalog, DiagnosisPolicy(), warehouses=warehouses, base=base, clock=lambda: self.now)

"""A team's nightly snapshots of a faulty source, and the product's restore from them, graded against the twin."""

from pathlib import Path
from typing import Literal, get_args

import msgspec

from evaluation.pipelines.catalog import PLATFORM, urn_of
from evaluation.pipelines.changes import Change
from evaluation.pipelines.job import Job, present_at
from evaluation.pipelines.timeline import NIGHTS
from evaluation.pipelines.world import HIDDEN
from evaluation.recalls.oracle import good_rows_lost, have_the_same_rows
from evaluation.recalls.outcomes import RestoreOutcome
from incidents.policy import Policy
from incidents.policy.snapshots import take_snapshot
from incidents.recovery.plans.damage import damage_by_asset
from incidents.recovery.plans.restores import plan_restore
from lineage.core.errors import LineageError
from lineage.core.snapshot import Asset
from lineage.core.times import parse_time
from lineage.diagnosis.result import Diagnosis

# The rows came bad; or they came sound, and were rewritten before or after the last night's snapshot.
History = Literal["loaded bad", "spoilt yesterday", "spoilt today"]
HISTORIES: tuple[History, ...] = get_args(History)
# The `restore` step's settings, but for its URL.
SETTINGS: dict[str, str] = {}


class Restorer:
    """`warehouse` is the file of the job's warehouse, and `twin` that of the same one without the fault."""

    def __init__(self, job: Job, warehouse: Path, twin: Path, diagnosis: Diagnosis, now: int) -> None:
        self.job = job
        self.warehouse = warehouse
        self.twin = twin
        self.diagnosis = diagnosis
        self.now = now

    def restore(self, fault: Change, history: History) -> RestoreOutcome:
        """Leaves the warehouse alone. The rows that the table would have are in `restored_table(fault)`."""
        policy = self._policy(history)
        self._take_snapshots(policy, fault, history)
        urn = urn_of(self.job.world.name, fault.table)
        causes = self.diagnosis.causes
        # As in a recall whose responder gave no last good time.
        last_good_times = [parse_time(cause.last_good) + 1 for cause in causes if cause.last_good]
        before = (
            min(last_good_times)
            if len(last_good_times) == len(causes)
            else min(parse_time(cause.onset) for cause in causes)
        )
        damage = damage_by_asset(causes, loaded_by=self.now)[urn]
        faulty = self.job.project.relation(fault.table)
        restored = restored_table(fault)
        self._execute(f"create or replace table {restored} as from {faulty}")
        outcome = RestoreOutcome(table=fault.table, history=history, result="left alone")
        try:
            with plan_restore(
                policy, policy.recovery.steps[0], Asset(urn), before, damage, base=self.warehouse.parent
            ) as plan:
                if plan.rehearsal.rows is None:
                    return outcome
                self._attached(plan.rehearsal.rows, f"create or replace table {restored} as from other.rows")
        except LineageError as error:
            return msgspec.structs.replace(outcome, result="refused", note=str(error))
        self._attached(self.twin, f"create or replace table twin_rows as from other.{fault.table}")
        return msgspec.structs.replace(
            outcome,
            result="ran",
            note=plan.left_to_reload,
            good_rows_lost=good_rows_lost(self.job.world, faulty, restored, "twin_rows"),
            equals_twin=have_the_same_rows(self.job.world, restored, "twin_rows"),
        )

    def _policy(self, history: History) -> Policy:
        url = f"duckdb:///{self.warehouse.name}"
        step = {"name": "restore", "assets": ["*"], "restore": {"url": url, **SETTINGS}}
        recovery = {"snapshots": {"folder": str(self.warehouse.with_name(history))}, "steps": [step]}
        return msgspec.convert({"warehouses": [{"platform": PLATFORM, "url": url}], "recovery": recovery}, Policy)

    def _take_snapshots(self, policy: Policy, fault: Change, history: History) -> None:
        """After the loads of the first night, those around the onset, and the last three. Others add little."""
        timeline = self.job.world.timeline
        first_bad = timeline.night_after(fault.onset)
        earlier = self.warehouse.parent / "earlier" / self.warehouse.name
        earlier.parent.mkdir(exist_ok=True)
        name = fault.table.removeprefix("raw.")
        visible = f"* exclude ({', '.join(HIDDEN)})"
        empty = f"create table other.{fault.table} as select {visible} from world.{name} limit 0"
        for night in sorted({NIGHTS, first_bad + 2, first_bad + 1, first_bad, 2, 1, 0}, reverse=True):
            is_corrupted = history == "loaded bad" or (history == "spoilt yesterday" and night == 0)
            versions = f"changed_{name}" if is_corrupted and fault.rows else f"world.{name}"
            at = timeline.build(night)
            rows = f"select {visible} from {versions} where {present_at(at)}"
            earlier.unlink(missing_ok=True)
            # A fault's rows may be of wider types than the table that they are loaded into.
            self._attached(earlier, f"create schema other.raw; {empty}; insert into other.{fault.table} {rows}")
            take_snapshot(policy, urn_of(self.job.world.name, fault.table), at=at, base=earlier.parent)

    def _attached(self, path: Path, statement: str) -> None:
        """The statement knows the file as `other`."""
        quoted = str(path).replace("'", "''")
        options = "read_only" if path.exists() else "block_size 16384"
        self._execute(f"attach '{quoted}' as other (type duckdb, {options}); {statement}; detach other")

    def _execute(self, statement: str) -> None:
        self.job.world.connection.execute(statement)


def restored_table(fault: Change) -> str:
    return f"restored_{fault.table.removeprefix('raw.')}"

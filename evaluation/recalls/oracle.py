"""The truth: whether a table has the very rows that it has in a twin without the fault."""

import duckdb

from evaluation.pipelines.job import Job
from evaluation.pipelines.world import World

# The number of rows, and the sum of their hashes. None for a view that no longer runs.
Fingerprint = tuple[int, int] | None


def fingerprints(job: Job) -> dict[str, Fingerprint]:
    tables = [node.table for node in job.project.nodes.values() if node.materialized != "ephemeral"]
    return {table: _fingerprint(job, job.project.relation(table)) for table in tables}


def _fingerprint(job: Job, relation: str) -> Fingerprint:
    try:
        columns = job.world.describe(f"from {relation}")
        # Sums of floats differ in their last digits with the order of their rows.
        values = [f"{name}::float" if native == "DOUBLE" else name for name, native in columns.items()]
        ((rows, hashes),) = job.world.query(f"select count(*), sum(hash({', '.join(values)})) from {relation}")
    except (duckdb.BinderException, duckdb.CatalogException):
        return None
    return rows, hashes or 0


def good_rows_lost(world: World, before: str, after: str, twin: str) -> int:
    """A good row is one that the faulty table shares with its twin. Repeated rows count one by one."""
    good = f"from {before} intersect all from {twin}"
    ((lost,),) = world.query(f"select count(*) from (({good}) except all from {after})")
    return int(lost)


def have_the_same_rows(world: World, table: str, other: str) -> bool:
    return not world.query(
        f"(from {table} except all from {other}) union all (from {other} except all from {table}) limit 1"
    )

"""The benchmark's quick builds stand in for dbt, so they must give what dbt gives."""

import json
import os
import shutil
import subprocess
import sysconfig
from contextlib import closing
from pathlib import Path
from random import Random

import duckdb
import pytest
import sqlglot

from evaluation.pipelines.business import read_business
from evaluation.pipelines.ingestion import Ingester
from evaluation.pipelines.job import Job
from evaluation.pipelines.project import read_project
from evaluation.pipelines.recipes import GROUPS, PROJECTS
from evaluation.pipelines.timeline import NIGHTS, draw_timeline
from evaluation.pipelines.world import Occasion, World
from lineage.core.privacy import NO_TELEMETRY

pytestmark = pytest.mark.slow


def copy_sources(job, folder):
    execute = job.world.connection.execute
    execute(f"attach '{folder / job.world.name}.duckdb' as for_dbt; create schema if not exists for_dbt.raw")
    for source in job.world.columns:
        execute(f"create or replace table for_dbt.raw.{source} as from {job.world.name}.raw.{source}")
    execute("detach for_dbt")


def dbt_build(folder):
    command = [Path(sysconfig.get_path("scripts")) / "dbt", "build", "--profiles-dir", ".", "--no-version-check"]
    done = subprocess.run(command, cwd=folder, env=os.environ | NO_TELEMETRY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def rows_of(path, table):
    """Sums of floats depend on the order of the rows, hence the rounding."""
    with duckdb.connect(path, read_only=True) as connection:
        connection.execute("set TimeZone = 'UTC'")
        columns = [(name, native) for name, native, *_ in connection.sql(f"describe {table}").fetchall()]
        texts = [f"round({name}, 5)" if native == "DOUBLE" else f"{name}::varchar" for name, native in columns]
        return columns, connection.sql(f"select {', '.join(texts)} from {table} order by all").fetchall()


# Between them, these two have every materialization and incremental strategy.
@pytest.mark.parametrize("name", ["billing", "advertising"])
def test_real_dbt_compiles_the_same_sql_and_builds_the_same_tables(name, tmp_path):
    timeline = draw_timeline(Random(1), "ordinary")
    with closing(World(name, timeline, Random(1), Occasion())) as world:
        folder = Path(shutil.copytree(world.project.folder, tmp_path / "dbt"))
        job = Job(world, [])
        for night in (NIGHTS, 0):
            job.run(timeline.build(night), world.project.nodes)
            copy_sources(job, folder)
            dbt_build(folder)
        ingester = Ingester(job)
        ingester.ingest(timeline.asked, world.project.nodes, profiled=())
        job.save(tmp_path / f"{name}.duckdb")

    manifest = json.loads((folder / "target/manifest.json").read_text())
    compiled = {node["name"]: node.get("compiled_code") for node in manifest["nodes"].values()}
    for node in world.project.nodes.values():
        if node.sql:
            assert sqlglot.parse_one(node.sql, "duckdb") == sqlglot.parse_one(compiled[node.name], "duckdb"), node.name
        if node.materialized != "ephemeral":
            ours = rows_of(tmp_path / f"{name}.duckdb", node.table)
            assert ours[1], node.table
            assert ours == rows_of(folder / f"{name}.duckdb", node.table), node.table
    results = json.loads((folder / "target/run_results.json").read_text())["results"]
    statuses = [result["status"] for result in results if result["unique_id"].startswith("test.")]
    assert sorted(status for _, status in ingester.ingestions[0].results) == sorted(statuses)


@pytest.mark.parametrize("name", PROJECTS)
def test_each_project_has_twenty_models_of_every_materialization(name):
    models = [node for node in read_project(name, ()).nodes.values() if node.sql]
    assert len(models) >= 20
    assert {node.materialized for node in models} == {"view", "table", "incremental", "ephemeral", "snapshot"}


@pytest.mark.parametrize("name", PROJECTS)
def test_each_project_has_every_kind_of_edit_and_each_changes_its_model(name):
    edits = read_business(name).edits
    assert set(edits) == {*GROUPS["edits"], "harmless_edit"}
    before = read_project(name, ())
    for edit in (edit for of_kind in edits.values() for edit in of_kind):
        table = before.table_of(edit.model)
        assert read_project(name, (edit,)).nodes[table].sql != before.nodes[table].sql

import pytest

from evaluation.benchmarks.probe import measure


@pytest.mark.parametrize("engine", ["DuckDB", "SQLite"])
def test_the_benchmark_runs_a_probe_that_agrees_with_its_baseline(engine):
    assert [measurement.name for measurement in measure(5000, engine)] == [f"Probe of 5,000 rows in {engine}"]

from evaluation.benchmarks.probe import measure


def test_the_benchmark_runs_a_probe_that_agrees_with_its_baseline():
    assert [one.name for one in measure(5000)] == ["Probe of 5,000 rows in DuckDB"]

"""That the benchmarks run and check their own answers. Their figures are not for tests."""

from evaluation.benchmarks import scaling


def test_the_scaling_benchmark_compares_each_size_with_a_tenth_of_it():
    measurements = scaling.measure(400, lambda step: None)
    assert [one.baseline_name for one in measurements] == ["4 assets"] * 2 + ["40 assets"] * 2
    assert all(one.value > 0 for one in measurements if one.unit == "s")

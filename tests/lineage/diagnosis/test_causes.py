"""Which anomaly gets the blame."""

from lineage.core.kinds import Kind
from lineage.core.times import iso
from tests.lineage.worlds import MONTH, World, blamed, day, urn, why_rejected

TODAY = [0]


def test_blames_where_the_problem_entered_and_gives_the_path():
    world = World("a > b > c > d").nulls("a").nulls("b", bad=TODAY).nulls("c", bad=TODAY).nulls("d", bad=TODAY)
    diagnosis = world.describe("b", owners=("urn:li:corpGroup:team",)).diagnose("d")
    (cause,) = diagnosis.causes
    assert (cause.asset, cause.column, cause.confidence) == (urn("b"), "x", "certain")
    assert (cause.onset, cause.last_good) == (iso(day(0, 7)), iso(day(-1, 7)))
    assert cause.path == (urn("b"), urn("c"), urn("d"))
    assert cause.owners == ("urn:li:corpGroup:team",)
    assert (cause.evidence[0].observed, cause.evidence[0].field) == ("0.4", "x")
    assert "consequence" in why_rejected(diagnosis, "c")


def test_the_asset_itself_may_be_the_cause():
    diagnosis = World("a > b").nulls("a").nulls("b", bad=TODAY).diagnose("b")
    assert blamed(diagnosis) == {"b": "null_rate"}
    assert diagnosis.causes[0].path == (urn("b"),)


def test_a_cause_with_an_unobserved_parent_is_only_probable():
    assert World("a > b").nulls("b", bad=TODAY).diagnose("b").causes[0].confidence == "probable"


def test_the_walk_stops_at_an_asset_that_was_good():
    diagnosis = World("a > b > c").nulls("a", bad=range(-5, 1)).nulls("b").nulls("c", bad=TODAY).diagnose("c")
    assert blamed(diagnosis) == {"c": "null_rate"}
    assert "upstream of b" in why_rejected(diagnosis, "a")


def test_the_walk_passes_through_unobserved_assets():
    diagnosis = World("a > b > c > d").nulls("a", bad=TODAY).nulls("d", bad=TODAY).diagnose("d")
    assert blamed(diagnosis) == {"a": "null_rate"}
    assert (diagnosis.coverage.assets, diagnosis.coverage.inspected) == (4, 2)


def test_a_successful_run_does_not_stop_the_walk():
    world = World("a > b > c").nulls("a", bad=TODAY).ran("b", {day(0): "success"}).nulls("c", bad=TODAY)
    assert blamed(world.diagnose("c")) == {"a": "null_rate"}


def test_a_good_profile_of_older_data_does_not_stop_the_walk():
    world = World("a > b > c").daily("a", "b", "c").nulls("a", bad=TODAY).nulls("c", bad=TODAY)
    assert blamed(world.nulls("b", days=MONTH[:-1]).diagnose("c")) == {"a": "null_rate"}


def test_an_older_good_profile_still_rules_out_what_was_wrong_even_then():
    world = World("a > b > c").daily("a", "b", "c").nulls("a", bad=range(-4, 1)).nulls("c", bad=TODAY)
    diagnosis = world.nulls("b", days=MONTH[:-1]).diagnose("c")
    assert blamed(diagnosis) == {"c": "null_rate"}
    assert "lies between" in why_rejected(diagnosis, "a")


def test_follows_column_lineage_through_a_rename_and_ignores_other_columns():
    world = World("a > c", "b > c").maps("a", "c", total="amount").maps("b", "c", city="town")
    diagnosis = (
        world.nulls("a", "amount", bad=TODAY).nulls("b", "town", bad=TODAY).nulls("c", "total", bad=TODAY).diagnose("c")
    )
    assert [(cause.asset, cause.column) for cause in diagnosis.causes] == [(urn("a"), "amount")]
    assert "No column lineage" in why_rejected(diagnosis, "b")


def test_without_column_lineage_a_namesake_is_preferred_but_any_column_will_do():
    world = World("a > c", "b > c").nulls("a", "y", bad=TODAY).nulls("c", bad=TODAY)
    assert blamed(world.diagnose("c")) == {"a": "null_rate"}
    assert blamed(world.nulls("b", "x", bad=TODAY).diagnose("c")) == {"b": "null_rate"}


def test_column_lineage_is_followed_across_a_job():
    world = World("a > job:copy > b").maps("a", "b", x="x").nulls("a", "y", bad=TODAY).nulls("b", bad=TODAY)
    assert blamed(world.diagnose("b")) == {"b": "null_rate"}
    assert world.nulls("a", bad=TODAY).diagnose("b").causes[0].path == (urn("a"), urn("job:copy"), urn("b"))


def test_an_anomaly_that_began_later_explains_nothing():
    diagnosis = World("a > b").nulls("a", bad=TODAY).nulls("b", bad=range(-3, 1)).diagnose("b")
    assert blamed(diagnosis) == {"b": "null_rate"}
    assert "still good" in why_rejected(diagnosis, "a")


def test_a_parent_that_is_profiled_later_than_its_child_can_still_be_the_cause():
    world = World("a > b").nulls("a", bad=TODAY, days=range(-28, 1, 4)).nulls("b", bad=range(-2, 1))
    assert blamed(world.diagnose("b")) == {"a": "null_rate"}


def test_an_anomaly_that_was_over_before_the_build_explains_nothing():
    world = World("a > b").daily("a", hour=5).daily("b").nulls("a", bad=[-1]).nulls("b", bad=TODAY)
    diagnosis = world.diagnose("b")
    assert blamed(diagnosis) == {"b": "null_rate"}
    assert "was over" in why_rejected(diagnosis, "a")


def test_a_parent_that_was_bad_at_the_build_and_has_recovered_is_the_cause():
    world = World("a > b").daily("a", hour=5).daily("b").nulls("a", bad=TODAY, hour=5.5).nulls("b", bad=TODAY)
    world.updated("a", [day(0, 9)]).nulls("a", days=[0], hour=9.5)
    assert blamed(world.diagnose("b")) == {"a": "null_rate"}


def test_a_parent_that_went_bad_after_the_child_had_read_it_is_not_the_cause():
    world = World("a > b").daily("a", hour=5).daily("b").nulls("a", hour=5.5).nulls("b", bad=TODAY, hour=11)
    world.updated("a", [day(0, 9)]).nulls("a", bad=TODAY, days=[0], hour=9.5)
    assert blamed(world.diagnose("b")) == {"b": "null_rate"}


def test_a_failed_job_is_reported_on_its_output_and_explains_staleness():
    world = World("job:load > a > b > c").daily("a", "b", "c", until=-2)
    diagnosis = world.ran("job:load", {day(-2, 5): "success", day(-1, 5): "failure", day(0, 5): "failure"}).diagnose(
        "c"
    )
    assert blamed(diagnosis) == {"a": "job_failed"}
    assert {item.source for item in diagnosis.causes[0].evidence} == {"dataProcessInstanceRunEvent", "operation"}
    assert blamed(world.diagnose("job:load")) == {"a": "job_failed"}


def test_a_failed_job_with_no_output_is_blamed_itself():
    world = World("job:wait > job:load > a").daily("a", until=-2).ran("job:wait", {day(-1, 5): "failure"})
    assert blamed(world.diagnose("a")) == {"dag.wait": "job_failed"}


def test_a_failure_followed_by_a_success_is_over():
    assert (
        World("job:load > a").ran("job:load", {day(0, 5): "failure", day(0): "success"}).diagnose("a").verdict
        == "healthy"
    )


def test_a_long_abandoned_parent_is_not_blamed_for_todays_staleness():
    diagnosis = World("old > b").daily("old", until=-20).daily("b", until=-2).diagnose("b")
    assert blamed(diagnosis) == {"b": "freshness"}
    assert "stayed good" in why_rejected(diagnosis, "old")


def test_two_causes_are_both_found():
    world = World("a > c", "b > c").nulls("a", bad=TODAY).daily("b", "c", until=-2).nulls("c", bad=TODAY)
    assert blamed(world.diagnose("c")) == {"a": "null_rate", "b": "freshness"}


def test_staleness_explains_nulls_only_through_a_join():
    single = World("a > c").daily("a", until=-1).nulls("c", bad=TODAY).diagnose("c")
    assert blamed(single) == {"c": "null_rate"}
    assert "join" in why_rejected(single, "a")
    assert blamed(World("a > c", "b > c").daily("a", until=-1).nulls("c", bad=TODAY).diagnose("c")) == {
        "a": "freshness"
    }


def test_another_kind_is_used_only_where_none_of_the_same_kind_explains():
    diagnosis = World("a > c", "b > c").daily("a", until=-1).nulls("b", bad=TODAY).nulls("c", bad=TODAY).diagnose("c")
    assert blamed(diagnosis) == {"b": "null_rate"}
    assert "same kind" in why_rejected(diagnosis, "a")


def test_a_failed_check_counts_as_what_it_tests_in_both_directions():
    failing = {day(-1, 7): "success", day(0, 7): "failure"}
    below = World("a > b").nulls("a", bad=TODAY).checked("b", failing, tests=Kind.NULL_RATE, column="x")
    above = World("a > b").nulls("b", bad=TODAY).checked("a", failing, tests=Kind.NULL_RATE, column="x")
    assert (blamed(below.diagnose("b")), blamed(above.diagnose("b"))) == ({"a": "null_rate"}, {"a": "assertion_failed"})


def test_a_failed_check_on_any_column_explains_staleness():
    world = World("a > b").maps("a", "b", x="x").daily("a", hour=5).daily("b", until=-1)
    world.checked("a", {day(-1, 5.5): "success", day(0, 5.5): "failure"}, tests=Kind.DISTRIBUTION, column="unread")
    assert blamed(world.diagnose("b")) == {"a": "assertion_failed"}


def test_a_loop_ends_is_reported_once_and_is_blamed_where_it_began():
    world = World("a > b > a", "b > c").nulls("a", bad=TODAY, hour=7).nulls("b", bad=TODAY, hour=9)
    diagnosis = world.nulls("c", bad=TODAY, hour=10).diagnose("c")
    assert blamed(diagnosis) == {"a": "null_rate"}
    assert [gap.asset for gap in diagnosis.coverage.gaps if "loops" in gap.reason] == [urn("a")]


def test_a_chain_of_five_thousand_assets_needs_no_recursion():
    world = World(" > ".join(f"t{number}" for number in range(5000)))
    for number in range(5000):
        world.ran(f"t{number}", {day(0): "failure"})
    (cause,) = world.diagnose("t4999").causes
    assert (cause.asset, len(cause.path)) == (urn("t0"), 5000)


def test_a_failed_job_whose_output_was_never_ingested_is_blamed_itself():
    world = World("job:load > ghost > b").describe("ghost", presence="missing").ran("job:load", {day(-1, 5): "failure"})
    assert blamed(world.diagnose("b")) == blamed(world.daily("b", until=-2).diagnose("b")) == {"dag.load": "job_failed"}


def test_a_parent_recorded_just_after_its_child_in_the_same_batch_was_read():
    world = World("a > b").daily("a", hour=6.2).daily("b").nulls("a", bad=TODAY).nulls("b", bad=TODAY)
    assert blamed(world.diagnose("b")) == {"a": "null_rate"}


def test_past_an_asset_whose_profiled_columns_were_good_only_a_namesake_is_a_lead():
    def cause(column):
        world = World("a > b > c").describe("b", columns=["x", "y"]).nulls("b", "y").nulls("c", bad=TODAY)
        return blamed(world.nulls("a", column, bad=TODAY).diagnose("c"))

    assert (cause("x"), cause("other")) == ({"a": "null_rate"}, {"c": "null_rate"})


def test_a_column_that_nobody_profiles_does_not_lead_a_failed_run_past_a_good_asset():
    world = World("a > b > c > d").describe("c", columns=["id", "x"])
    world.maps("a", "b", id="id", x="x").maps("c", "d", id="id", x="x")
    world.nulls("a", bad=[-1, 0]).nulls("c").ran("d", {day(-1, 8): "success", day(0, 8): "failure"})
    assert blamed(world.diagnose("d")) == {"d": "job_failed"}

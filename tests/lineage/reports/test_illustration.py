from msgspec.structs import replace

from lineage.core.observations import Column
from lineage.core.probes import Period, Probe, ProbeSql
from lineage.core.urns import name_of
from lineage.diagnosis.overruling import overrule
from lineage.diagnosis.result import Choice, Overruling
from lineage.impact.result import Consumer, Impact
from lineage.reports.illustration.drawing import MAX_NODES_PER_SIDE, illustrate
from lineage.reports.illustration.result import key_of
from lineage.signals.policy import DiagnosisPolicy
from tests.lineage.worlds import NOW, World, day, urn


def drawn(world, root, impact=None, diagnosis=None):
    return illustrate(world.snapshot(root), DiagnosisPolicy(), diagnosis or world.diagnose(root), impact)


def roles(picture):
    return {name_of(node.urn): node.reading.word or node.reading.role for node in picture.nodes}


def plot_of(world):
    evidence = world.diagnose("a").causes[0].evidence[0]
    return evidence, drawn(world, "a").plots.get(key_of(evidence))


def states(plot):
    return [point.state for point in plot.points]


def reached(certainty, *path):
    about = {"aliases": (), "type": "dataset", "severity": "low", "owners": (), "domains": (), "columns": ()}
    return Consumer(asset=urn(path[-1]), certainty=certainty, path=tuple(map(urn, path)), reason="", **about)


def leaking():
    world = World("good > a > b > c", "noisy > shield > c", "blind > shield")
    return world.nulls("good").nulls("shield").nulls("noisy", bad=[-9]).nulls("a", bad=[0]).nulls("c", bad=[0], hour=8)


def test_each_asset_has_its_role():
    readers = reached("affected", "a", "b", "d"), reached("possible", "a", "b", "d", "e")
    assert roles(drawn(leaking(), "c", Impact(asset=urn("a"), column=None, complete=True, assets=readers))) == {
        "a": "cause",
        "b": "path",
        "c": "symptom",
        "d": "affected",
        "e": "possible",
        "good": "ok",
        "shield": "ok",
        "noisy": "rejected",
        "blind": "unknown",
    }


def test_an_overruled_cause_is_marked_as_such():
    world = leaking()
    word = Overruling("ann", "I saw it.", "2026-03-13T12:00:00Z", "1", (Choice(urn("noisy")),))
    found = roles(drawn(world, "c", diagnosis=overrule(world.snapshot("c"), world.diagnose("c"), word)))
    assert [found[name] for name in ("noisy", "shield", "c", "a")] == ["Named cause", "path", "symptom", "Overruled"]


def test_a_large_graph_is_bounded_and_counts_every_asset_once():
    chain = " > ".join(f"n{step}" for step in range(300))
    world = World(chain, "n299 > n150", *(f"wide{one} > n299" for one in range(500)))
    picture = drawn(world.nulls("n0", bad=[0]).nulls("n299", bad=[0], hour=8), "n299")
    assert len(picture.nodes) == 8 + MAX_NODES_PER_SIDE
    assert sum(not node.folded for node in picture.nodes) < 20
    assert len(picture.nodes) + sum(count for node in picture.nodes for *_, count in node.beyond) == 800
    assert [link.skipped for link in picture.links if link.skipped] == [292]
    assert "ok" not in roles(picture).values()


def test_a_band_is_the_one_that_the_evidence_quotes():
    evidence, plot = plot_of(World("a").counted("a", [1000, 1040, 980] * 5 + [100, 90]))
    last = plot.points[-1]
    assert (evidence.observed, evidence.expected) == (str(last.value), f"{last.low:.0f} to {last.high:.0f}")
    assert states(plot) == ["good"] * 15 + ["bad"] * 2
    assert (plot.onset, plot.cited) == (day(-1, 7), day(0, 7))


def test_an_empty_load_is_plotted_as_a_gain():
    _, plot = plot_of(World("a").counted("a", [*range(50_000, 70_000, 1000), 69_000]))
    assert plot.title == "Rows gained"
    assert plot.points[-1].value == 0 < plot.points[-1].low


def test_runs_updates_schemas_and_newest_rows_are_plotted():
    _, runs = plot_of(World("a").ran("a", {day(-2): "success", day(-1): "skipped", day(0): "failure"}))
    assert states(runs) == ["good", "neither", "bad"]
    _, updates = plot_of(World("a").daily("a", until=-2))
    assert updates.late == ((day(-1), NOW),)
    assert states(updates)[-1] == "missed"
    _, schema = plot_of(World("a").migrated("a", (-9, {"x": "TEXT", "y": "INT"}), (-1, {"y": "INT"})))
    assert [point.note for point in schema.points] == ["TEXT", "absent"]
    world = World("a")
    days = [Period(day(one, 0), 100, day(one, 1), day(one, 23)) for one in range(-25, -5)]
    probe = Probe(asset=urn("a"), at=NOW, sql=ProbeSql("a"), time_column="t", newest=day(-6, 23), periods=tuple(days))
    world.extras = {"probes": (probe,)}
    _, rows = plot_of(world)
    assert rows.cited == probe.newest
    assert states(rows)[-1] == "missed"
    assert plot_of(world.describe("a", sensitive=True))[1] is None


def test_the_values_of_a_sensitive_column_are_not_plotted():
    world = World("a").figures("a", "pay", mean=[50.0] * 10 + [900.0])
    assert plot_of(world)[1].title == "Mean of pay"
    world.assets["a"]["columns"] = (Column("pay", sensitive=True),)
    assert plot_of(world)[1] is None


def test_evidence_that_the_detectors_would_word_otherwise_gets_no_plot():
    world = World("a").nulls("a", bad=[0])
    diagnosis = world.diagnose("a")
    [cause] = diagnosis.causes
    older = replace(cause, evidence=(replace(cause.evidence[0], expected="at most 0.3"),))
    assert drawn(world, "a", diagnosis=replace(diagnosis, causes=(older,))).plots == {}

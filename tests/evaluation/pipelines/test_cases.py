import subprocess
import sys
from collections import Counter
from contextlib import closing
from random import Random

import duckdb
import msgspec
import pytest

from evaluation.pipelines import folders, runner
from evaluation.pipelines.cases import build_case, why_undecidable
from evaluation.pipelines.catalog import urn_of
from evaluation.pipelines.changes import Change
from evaluation.pipelines.effects import is_untouched, move, read_figures
from evaluation.pipelines.faults import draw_change
from evaluation.pipelines.recipes import FAULT_KINDS, GROUPS, PROJECTS, SOUND_KINDS, Recipe, recipe_for
from evaluation.pipelines.schedule import nights_that_matter, run_nights
from evaluation.pipelines.timeline import NIGHTS, draw_timeline
from evaluation.pipelines.world import Occasion, World
from evaluation.sandbox import Sandbox

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def world():
    with closing(World("delivery", draw_timeline(Random(1), "ordinary"), Random(1), Occasion())) as made:
        yield made


@pytest.fixture(scope="module")
def twin(world):
    run_nights(world, [], (NIGHTS, 0))
    return read_figures(world)


def aspects(case, name, urn=None):
    records = [record for record in case.records if record["aspectName"] == name]
    return [record["aspect"]["json"] for record in records if urn in (None, record["entityUrn"])]


def test_a_third_of_the_cases_are_sound_and_half_have_history():
    recipes = [recipe_for(1, number) for number in range(1, 541)]
    assert sum(recipe.is_sound for recipe in recipes) == 180
    assert sum(recipe.history for recipe in recipes) == 270
    assert {recipe.kind for recipe in recipes[:54]} == {*FAULT_KINDS, *SOUND_KINDS}
    settings = Counter((recipe.project, recipe.history) for recipe in recipes if recipe.kind == "null_keys")
    assert len(settings) == 2 * len(PROJECTS)


@pytest.mark.parametrize("kind", [kind for kind in FAULT_KINDS if kind != "two_at_once"])
def test_every_kind_of_fault_moves_a_number(kind, world, twin):
    def moves_a_number(change):
        run_nights(world, [change], nights_that_matter(world, [change]))
        figures = read_figures(world)
        return any(move(world, number, figures[number], twin[number]) >= number.min_move for number in twin)

    rng = Random(1)
    assert any(moves_a_number(draw_change(world, rng, kind)) for _ in range(5))


def test_building_only_some_nights_gives_what_building_every_night_gives(world, twin):
    run_nights(world, [], range(NIGHTS, -1, -1))
    figures = read_figures(world)
    assert [number for number in twin if not is_untouched(figures[number], twin[number])] == []


def test_a_renamed_column_fails_its_reader_and_leaves_the_marts_as_they_were(world):
    renamed = ("subtotal", "amount")
    change = Change(kind="renamed_column", table="raw.orders", story="", onset=world.timeline.day(3), renamed=renamed)
    job, _ = run_nights(world, [change], nights_that_matter(world, [change]))
    assert [table for table, runs in job.runs.items() if not runs[-1][1]] == ["staging.stg_orders"]
    assert job.written["marts.hourly_demand"] == world.timeline.build(4)
    assert job.written["marts.dim_stores"] == world.timeline.last_hourly_build


def test_history_holds_true_profiles_and_the_sql_before_an_edit(tmp_path):
    warehouse = tmp_path / "wholesale.duckdb"
    case = build_case(Recipe(1, 1, "changed_case", "wholesale", history=True), warehouse)
    (cause,) = case.key.causes
    versions = aspects(case, "viewProperties", urn_of("wholesale", cause.table, "dbt"))
    assert len({version["formattedViewLogic"] for version in versions}) == 2
    assert not case.key.undecidable

    profiles = aspects(case, "datasetProfile", urn_of("wholesale", "raw.orders"))
    counts = [profile["rowCount"] for profile in profiles]
    assert len(set(counts)) == NIGHTS + 1
    assert counts == sorted(counts)
    with duckdb.connect(warehouse, read_only=True) as connection:
        rows, mean = connection.execute("select count(*), avg(o_totalprice) from raw.orders").fetchone()
    (price,) = [field for field in profiles[-1]["fieldProfiles"] if field["fieldPath"] == "o_totalprice"]
    assert (counts[-1], float(price["mean"])) == (rows, pytest.approx(mean))

    report = Sandbox().load_records(case.records)
    assert (report.loaded, report.skipped, report.unsupported) == (len(case.records), {}, {})


def test_day_one_has_one_ingestion_and_no_trace_of_an_edit(tmp_path):
    case = build_case(Recipe(1, 1, "changed_case", "billing", history=False), tmp_path / "billing.duckdb")
    assert len({record["systemMetadata"]["lastObserved"] for record in case.records}) == 1
    assert not aspects(case, "datasetProfile")
    assert len(aspects(case, "viewProperties", urn_of("billing", case.key.causes[0].table, "dbt"))) == 1
    assert "no earlier SQL" in case.key.undecidable


def test_two_faults_are_planted_on_two_tables(tmp_path):
    case = build_case(Recipe(1, 1, "two_at_once", "advertising", history=False), tmp_path / "advertising.duckdb")
    assert len({cause.table for cause in case.key.causes}) == 2
    assert not {cause.kind for cause in case.key.causes} & set(GROUPS["edits"])


@pytest.mark.parametrize(
    ("fault", "history", "decidable"),
    [
        ({"kind": "lookup_values"}, False, False),
        ({"kind": "lookup_values"}, True, True),
        ({"kind": "partial_loss", "deviations": 4.9}, True, False),
        ({"kind": "partial_loss", "deviations": 5.0}, False, True),
        ({"kind": "missing_dimension_rows"}, False, True),
    ],
)
def test_what_can_be_decided_follows_from_what_was_planted(fault, history, decidable):
    assert (not why_undecidable([Change(table="raw.any", story="", onset=0, **fault)], history=history)) == decidable


def test_a_case_is_the_same_in_another_process(tmp_path):
    script = (
        "import sys, pathlib; from evaluation.pipelines import folders, recipes;"
        "folders.build_or_reuse_case(recipes.recipe_for(1, 1), pathlib.Path(sys.argv[1]))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "there"], check=True)
    here = folders.build_or_reuse_case(recipe_for(1, 1), tmp_path / "here")
    for name in (folders.CATALOG, folders.QUESTION, folders.KEY):
        assert (here / name).read_bytes() == (tmp_path / "there" / here.name / name).read_bytes()


def test_a_case_that_other_code_built_is_built_again_and_is_answered_without_its_key(tmp_path):
    folder = folders.build_or_reuse_case(recipe_for(1, 1), tmp_path)
    (folder / folders.KEY).unlink()
    _, diagnosis = runner.answer(folder)
    assert diagnosis.asset == msgspec.json.decode((folder / folders.QUESTION).read_bytes())["asset"]

    (folder / folders.STAMP).write_text("other code")
    assert (folders.build_or_reuse_case(recipe_for(1, 1), tmp_path) / folders.KEY).exists()

    (folder / folders.CATALOG).write_text("not JSON")
    assert runner.grade(folder)[0].verdict == "error"

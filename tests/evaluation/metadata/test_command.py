import json

import pytest
from datahub.ingestion.source.file import read_metadata_file

from evaluation.metadata.generator.cases import generate
from evaluation.models import Run
from tests.fixtures.stack import headwater

pytestmark = pytest.mark.slow


def test_a_short_run_prints_one_object_and_admits_that_it_measured_too_little():
    done = headwater("eval", "--metadata", "--cases", "3", "--jobs", "2", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["cases"], report["met"]) == (2, 3, None)
    assert set(report["overall"]) == {"headwater", "nearest", "deepest"}
    assert (report["gate"], report["pipelines"]) == (None, None)
    assert "3 of 3 cases" in done.stderr


def test_a_kept_case_is_replayed_and_picked_by_kind_without_being_built_again(tmp_path):
    done = headwater("eval", "--only", "1", "--keep", str(tmp_path))
    assert "Planted: raw." in done.stdout, done.stderr
    assert "loaded twice" in done.stdout, done.stderr
    (warehouse,) = tmp_path.glob("1-0001/*.duckdb")
    built = warehouse.stat().st_mtime_ns

    done = headwater("eval", "--kind", "duplicate_load", "--keep", str(tmp_path), "--json")
    report = json.loads(done.stdout)
    assert [kind["name"] for kind in report["fault_kinds"] if kind["cases"]] == ["duplicate_load"]
    assert (report["cases"], warehouse.stat().st_mtime_ns) == (1, built)


def test_a_replay_tells_what_was_planted_beside_the_diagnosis():
    done = headwater("eval", "--only", "2")
    assert done.returncode == 0, done.stderr
    assert "PLANTED" in done.stdout
    assert "Coverage" in done.stdout


def test_an_export_loads_as_a_folder_without_its_keys(tmp_path, catalog):
    assert headwater("eval", "--only", "2", "--only", "3", "--export", str(tmp_path)).returncode == 0
    report = catalog.load(tmp_path)
    assert (report.skipped, report.unsupported) == ({}, {})
    assert report.loaded == sum(len(generate(1, number).scenario.records) for number in (2, 3))
    proposals = list(read_metadata_file(tmp_path / "case-0002.json"))
    assert proposals
    assert all(proposal.validate() for proposal in proposals)

    question, key = (
        json.loads((tmp_path / name).read_text().splitlines()[0]) for name in ("questions.txt", "keys.txt")
    )
    done = headwater("diagnose", question["asset"], "--at", question["at"], "--json", DATAHUB_GMS_URL=catalog.url)
    assert [cause["asset"] for cause in json.loads(done.stdout)["causes"]] == [
        planted["asset"] for planted in key["causes"]
    ]


def test_an_export_overwrites_nothing(tmp_path):
    (tmp_path / "keys.txt").write_text("mine")
    done = headwater("eval", "--cases", "1", "--export", str(tmp_path))
    assert done.returncode == 2
    assert "is not empty" in done.stderr
    assert (tmp_path / "keys.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--cases 0", "not in the range"),
        ("--cases 2 --only 1", "not both"),
        ("--only 1 --save", "a whole run"),
        ("--kind sound --gate", "Give one of"),
        ("--kind sound --cases 2", "None of these cases"),
    ],
)
def test_bad_arguments_are_named(arguments, said):
    done = headwater("eval", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr


def test_saving_without_a_database_fails_before_any_case_runs(tmp_path):
    done = headwater("eval", "--save", "--home", str(tmp_path))
    assert done.returncode == 2
    assert "There is no database" in done.stderr
    assert "cases" not in done.stderr


def test_a_saved_run_is_stored_with_its_answers(service_environment, tmp_path):
    done = headwater("eval", "--cases", "1", "--save", "--home", str(tmp_path), **service_environment)
    assert "Saved as run" in done.stderr
    assert done.stdout.startswith("Pipelines that really run")
    assert "Nearest anomalous" in done.stdout
    assert "Deploy gate" in done.stdout
    run = Run.objects.get()
    assert (run.state, len(run.outcomes)) == ("done", 1)
    assert run.outcomes[0]["pipeline"]["key"]["recipe"]["kind"] == "duplicate_load"

"""The recipe for a new signal, followed on a copy of the package: `example_signal.py`, and one line in `Kind`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
REGISTRATION = '    EXAMPLE_SIGNAL = "example_signal", "deletion of rows"\n'
DIAGNOSE = """
import json

from lineage.diagnosis.faults import checks_that_see
from lineage.reports.markdown import cause_document
from tests.lineage.worlds import World, blamed, day


def deleted_upstream():
    return World("raw > mart").daily("raw").updated("raw", [day(0, 6.5)], "DELETE")


fewer_rows = deleted_upstream().counted("mart", [1000] * 20 + [100]).diagnose("mart")
failed_run = deleted_upstream().ran("mart", {day(-1, 7): "success", day(0, 7): "failure"}).diagnose("mart")
print(json.dumps({
    "fewer_rows": blamed(fewer_rows),
    "failed_run": blamed(failed_run),
    "document": cause_document(fewer_rows, fewer_rows.causes[0], "link"),
    "checks_that_see": sorted(checks_that_see(fewer_rows.causes[0])),
    "only_ok": World("raw").updated("raw", [day(0)]).diagnose("raw").verdict,
}))
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    copy = tmp_path_factory.mktemp("new_signal")
    shutil.copytree(ROOT / "lineage", copy / "lineage")
    shutil.copy(Path(__file__).with_name("example_signal.py"), copy / "lineage/signals")
    kinds = copy / "lineage/core/kinds.py"
    kinds.write_text(kinds.read_text().replace("    VOLUME = ", f"{REGISTRATION}    VOLUME = "))
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(copy), str(ROOT)])}
    output = subprocess.check_output([sys.executable, "-c", DIAGNOSE], cwd=copy, env=environment)
    return json.loads(output)


@pytest.mark.parametrize("symptom", ["fewer_rows", "failed_run"])
def test_it_is_the_cause_of_the_kinds_that_it_explains(results, symptom):
    assert results[symptom] == {"raw": "example_signal"}


def test_reports_use_its_words(results):
    assert "mart is affected by the deletion of rows in raw" in results["document"]
    assert "DELETE was run on it at 2026-03-13 06:30 UTC" in results["document"]


def test_no_other_kind_of_check_proves_that_it_is_gone(results):
    assert results["checks_that_see"] == ["example_signal"]


def test_its_ok_does_not_make_an_asset_healthy(results):
    assert results["only_ok"] == "inconclusive"

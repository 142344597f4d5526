"""Faults of the benchmark that look much like business, late rows or rounding."""

import msgspec
import pytest

from evaluation.pipelines import folders, runner
from evaluation.pipelines.recipes import recipe_for
from lineage.core.urns import name_of

SEED = 41
CASES = {
    "evening hours lost from a feed whose rows also come late": 62,
    "a dimension that missed one load": 139,
    "a loss on the day before a holiday": 275,
    "rows moved into the future from days of uneven size": 359,
    "a unit that changed in one segment for nine days": 445,
}


@pytest.mark.parametrize("story", CASES)
def test_a_faint_fault_is_found(story, tmp_path):
    folder = folders.kept_case(recipe_for(SEED, CASES[story]), tmp_path)
    (planted,) = msgspec.json.decode((folder / folders.KEY).read_bytes())["causes"]

    _, diagnosis = runner.answer(folder)

    blamed = [name_of(cause.asset).partition(".")[2] for cause in diagnosis.causes]
    assert blamed == [planted["table"]], diagnosis.summary

"""Faults of the benchmark that look much like business, late rows or rounding; and business that looks like a fault."""

import msgspec
import pytest

from evaluation.pipelines import folders, runner
from evaluation.pipelines.recipes import recipe_for
from lineage.core.urns import name_of

pytestmark = pytest.mark.slow

# By seed and number.
CASES = {
    "evening hours lost from a feed whose rows also come late": (41, 62),
    "a dimension that missed one load": (41, 139),
    "a loss on the day before a holiday": (41, 275),
    "rows moved into the future from days of uneven size": (41, 359),
    "a unit that changed in one segment for nine days": (41, 445),
    "hours lost from midday, which look like a shift": (41, 494),
    "evening hours lost from yesterday, when they usually come on time": (58, 8),
    "duplicates that a snapshot passes on": (58, 136),
    "a unit that changed in one segment on a holiday": (58, 391),
    "a stopped feed beside a small table with a blank day": (58, 10),
    "null keys on rows that are dated ahead": (41, 349),
    "most rows of a steady report lost on a holiday": (97, 59),
    "four rows in ten lost for ten days": (97, 491),
    "reformatted keys beside standing orphans": (97, 134),
}

SOUND_CASES = {
    "lines that come late with their invoices": (58, 327),
    "a small table with blank hours": (58, 414),
    "new customers who have not ordered yet, on a holiday": (41, 255),
    "copied orders that have no lines, and do not move the number": (41, 402),
    "a few rows of today in their first state": (97, 39),
}


@pytest.mark.parametrize("story", SOUND_CASES)
def test_what_only_looks_like_a_loss_raises_no_alarm(story, tmp_path):
    _, diagnosis = runner.answer(folders.build_or_reuse_case(recipe_for(*SOUND_CASES[story]), tmp_path))

    assert diagnosis.verdict == "healthy", diagnosis.summary


@pytest.mark.parametrize("story", CASES)
def test_a_faint_fault_is_found(story, tmp_path):
    folder = folders.build_or_reuse_case(recipe_for(*CASES[story]), tmp_path)
    (planted,) = msgspec.json.decode((folder / folders.KEY).read_bytes())["causes"]

    _, diagnosis = runner.answer(folder)

    blamed = [name_of(cause.asset).partition(".")[2] for cause in diagnosis.causes]
    assert blamed == [planted["table"]], diagnosis.summary

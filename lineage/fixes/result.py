"""A fix, in the shape of the public JSON. These are stored: add fields only with a default."""

from typing import Literal

import msgspec

from lineage.core.evidence import Evidence

# Of a trial. `not_reproduced` means that the current SQL passes too, so a candidate's passing proves nothing.
Verdict = Literal["cures", "untried", "not_cured", "not_reproduced"]
# With `test_only`, the diff repairs nothing: it adds the test that would have caught the fault.
Outcome = Literal["cures", "untried", "not_cured", "test_only", "no_diff"]
Method = Literal["revert", "follow_rename", "extend_values", "add_test", "model"]
TestType = Literal["unique", "not_null", "accepted_values", "relationships", "singular"]


class NoDraft(Exception):
    """Why there is no diff, and what a person can do instead."""

    def __init__(self, reason: str, *steps: str) -> None:
        super().__init__(reason)
        self.steps = steps


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """One check of one asset, on its current SQL and on the candidate. `note` says why it is not a cure."""

    asset: str
    verdict: Verdict
    before: Evidence | None = None
    after: Evidence | None = None
    note: str = ""


class ChangedFile(msgspec.Struct, frozen=True, kw_only=True):
    """`blob` is git's id of the file before the diff, empty for a new file; `new_blob` is that of the result."""

    path: str
    blob: str
    new_blob: str


class Remark(msgspec.Struct, frozen=True):
    asset: str
    reason: str


class OwnerNote(msgspec.Struct, frozen=True, kw_only=True):
    """For a person to send to the owners of a source. `text` is all of it; the other fields are for programs."""

    owners: tuple[str, ...]
    text: str
    # The UTC days to reload.
    days: tuple[str, ...] = ()
    segment: dict[str, str] = {}
    rows_sql: str = ""


class OfferedTest(msgspec.Struct, frozen=True, kw_only=True):
    """The dbt test that would have caught the fault. `path` is its file in the diff, and empty if it is in none."""

    asset: str
    type: TestType
    summary: str
    # An entry under `columns` in YAML, or the SQL of a singular test.
    code: str
    path: str = ""


class Fix(msgspec.Struct, frozen=True, kw_only=True):
    asset: str
    column: str | None
    outcome: Outcome
    # What the diff does, or why there is none.
    summary: str
    next_steps: tuple[str, ...] = ()
    method: Method | None = None
    title: str = ""
    # Against `commit`, the head of the branch `base`, with paths from the repository's root.
    diff: str | None = None
    files: tuple[ChangedFile, ...] = ()
    project: str = ""
    base: str = ""
    commit: str = ""
    # Named after the change, so that the same draft always has the same branch.
    branch: str = ""
    # The change that is reverted or followed.
    evidence: tuple[Evidence, ...] = ()
    trials: tuple[Trial, ...] = ()
    # The other causes and readers, which the diff does not cover.
    left_out: tuple[Remark, ...] = ()
    # The language model that wrote the diff; or why none did, if one is configured and there was nothing to propose.
    model: str = ""
    model_note: str = ""
    owner_note: OwnerNote | None = None
    test: OfferedTest | None = None

    @property
    def is_proposable(self) -> bool:
        return self.outcome in ("cures", "untried", "test_only")


def overall(trials: tuple[Trial, ...]) -> Verdict:
    """A cure is claimed only if nothing went untried."""
    verdicts = {trial.verdict for trial in trials}
    if "not_cured" in verdicts:
        return "not_cured"
    if "untried" in verdicts or not verdicts:
        return "untried"
    return "cures" if "cures" in verdicts else "not_reproduced"

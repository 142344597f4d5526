"""Which recorded changes to a table's SQL coincide with its fault, and the file without each of them."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from lineage.core.coincidence import DEPLOYED_WITHIN
from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.fixes.faults import DIAGNOSE_AGAIN, Fault, unchanged
from lineage.fixes.hidden_nulls import hides_nulls
from lineage.fixes.merging import AlreadyUndone, changed_words, undo, words
from lineage.fixes.result import NoDraft
from lineage.fixes.templates import TAG

SOURCES = ("commit", "view", "query")


class Revision(msgspec.Struct, frozen=True, kw_only=True):
    """A change to an asset's SQL, made some time from `after` to `at`. `label` completes "Revert"."""

    source: Literal["commit", "view", "query"]
    old: str
    new: str
    after: int
    at: int
    label: str
    evidence: Evidence


class Candidate(msgspec.Struct, frozen=True):
    """The file's new text, and each record of the change that it undoes."""

    text: str
    revisions: tuple[Revision, ...]
    # Why it would be a guess, unless a trial bears it out.
    doubt: NoDraft | None = None


def coinciding(fault: Fault, revisions: Iterable[Revision]) -> list[Revision]:
    """The likeliest first. A new comment or layout is no change."""
    changes = [revision for revision in revisions if _coincides(fault, revision)]
    return sorted(changes, key=lambda revision: (*_rank(fault, revision), -revision.at))


def _coincides(fault: Fault, revision: Revision) -> bool:
    # A commit takes effect only when it is deployed.
    deployed_by = revision.at + DEPLOYED_WITHIN if revision.source == "commit" else revision.at
    is_in_time = revision.after <= fault.onset + 999 and deployed_by > fault.since
    return is_in_time and words(revision.old) != words(revision.new)


def candidates(fault: Fault, current: str, revisions: Iterable[Revision], dialect: str | None) -> list[Candidate]:
    """At least one, the likeliest first; or NoDraft, with the reason for the likeliest change."""
    by_words: dict[tuple[str, ...], Candidate] = {}
    refusals: list[tuple[Revision, NoDraft]] = []
    for revision in coinciding(fault, revisions):
        try:
            text = _undo_revision(fault, current, revision, dialect)
        except NoDraft as why:
            refusals.append((revision, _explain_refusal(fault, revision, why)))
            continue
        # A commit and the catalog may record the same change.
        key = tuple(words(text))
        same = by_words.get(key, Candidate(text, ()))
        by_words[key] = Candidate(same.text, (*same.revisions, revision))
    if not by_words:
        raise refusals[0][1] if refusals else unchanged(fault)
    first, *others = by_words.values()
    return [replace(first, doubt=_doubt(fault, first, others, refusals)), *others]


def _doubt(
    fault: Fault, first: Candidate, others: Sequence[Candidate], refusals: Sequence[tuple[Revision, NoDraft]]
) -> NoDraft | None:
    rank = _rank(fault, first.revisions[0])
    if refusals and _rank(fault, refusals[0][0]) <= rank:
        return refusals[0][1]
    # The job has succeeded since that commit.
    if fault.kind == Kind.JOB_FAILED and first.revisions[0].at <= fault.since:
        return unchanged(fault)
    if not (tied := [candidate for candidate in others if _rank(fault, candidate.revisions[0]) == rank]):
        return None
    labels = "; ".join(candidate.revisions[0].label for candidate in (first, *tied)[:5])
    return NoDraft(
        f"Several changes to {fault.name} coincide with the fault, and without a trial in the warehouse nothing "
        f"tells them apart, so there is no diff: {labels}.",
        "Revert the faulty one by hand; or list its warehouse in the policy file, so that each can be tried.",
        DIAGNOSE_AGAIN,
    )


def _explain_refusal(fault: Fault, revision: Revision, why: NoDraft) -> NoDraft:
    steps = steps_after_refusal(why, fault.name)
    return NoDraft(f"The fault coincides with {revision.label}, but there is no diff: {why}.", *steps)


def steps_after_refusal(why: NoDraft, table: str) -> tuple[str, ...]:
    """What a person can do about a change that could not be undone."""
    if isinstance(why, AlreadyUndone):
        return (f"If it has been repaired, deploy that and rebuild {table}.",)
    return why.steps or ("Undo that change by hand, keeping the other edits.",)


def _rank(fault: Fault, revision: Revision) -> tuple[bool, bool, int]:
    """A commit is finer than the catalog's record, which holds all that changed between two ingestions."""
    elsewhere = bool(fault.column) and fault.column not in changed_words(revision.old, revision.new)
    return revision.at <= fault.since, elsewhere, SOURCES.index(revision.source)


def undo_recorded(current: str, old: str, new: str) -> str:
    """For a change that the catalog recorded, perhaps as compiled SQL. Raises NoDraft."""
    text = undo(current, old, new)
    is_compiled = TAG.search(current) and not TAG.search(old + new)
    if is_compiled and _tables_named(text) - _tables_named(current):
        raise NoDraft("it changed which tables are read, and the warehouse's names do not belong in a dbt model")
    return text


def _undo_revision(fault: Fault, current: str, revision: Revision, dialect: str | None) -> str:
    text = (undo if revision.source == "commit" else undo_recorded)(current, revision.old, revision.new)
    if fault.column and (how := hides_nulls(current, text, fault.column, dialect)):
        raise NoDraft(
            f"undoing it would hide the nulls in {fault.column} and not cure them, as it {how}",
            f"Find out why {fault.column} has no value in those rows, and correct that where it arises.",
        )
    return text


def _tables_named(sql: str) -> set[str]:
    """The qualified names that follow FROM or JOIN."""
    tokens = words(sql)
    return {
        "".join(tokens[at + 1 : at + 6])
        for at, word in enumerate(tokens)
        if word in ("from", "join") and tokens[at + 2 : at + 3] == ["."]
    }

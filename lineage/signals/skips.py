"""Which assets only lack recent data, because dbt skipped the models that would have taken in the bad rows."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from lineage.core.observations import MAX_REPORTED_RUNS
from lineage.core.times import format_time
from lineage.core.urns import name_of
from lineage.signals.subject import Subject

BUILT_BY_DBT = ("table", "incremental")


class Untouched(msgspec.Struct, frozen=True, kw_only=True):
    """How long an asset is known to have been without bad rows."""

    # From the last good time of the cause.
    since: int
    until: int
    # Nothing on record has brought it any since then either. That is what makes it stale.
    is_stale: bool = False
    # The skip that kept them out, as a sentence. Empty if it only predates them.
    skip: str = ""
    # dbt skipped it, and nothing has written it since.
    is_unbuilt: bool = False

    @property
    def summary(self) -> str:
        return f"It lacks recent data, and holds none of the bad rows. {self.skip}" if self.is_stale else ""


class Write(NamedTuple):
    started: int
    ended: int
    # An operation says only when it ended.
    is_timed: bool = True


def untouched_cause(subject: Subject, last_good: int) -> Untouched:
    """A table that dbt builds stays as it was last tested until its next run. Its children are built in between."""
    reported = [run for run in subject.graph.reported_runs(subject.urn) if run.outcome != "skipped"]
    next_write = _first_write_after(_writes(subject), last_good)
    is_covered = any(run.ended <= last_good for run in reported) and _has_records_since(subject, last_good)
    if is_covered and next_write and any(run.started == next_write.started for run in reported):
        return Untouched(since=last_good, until=max(last_good, next_write.started - 1))
    return Untouched(since=last_good, until=last_good)


def untouched_reader(
    subject: Subject,
    parents: Sequence[Untouched | None],
    *,
    inputs_clean: int | None = None,
    steps: Iterable[Write] = (),
) -> Untouched | None:
    """`parents` are its affected ones, and `steps` our own writes of it. None if nothing is known."""
    untouched_parents = [parent for parent in parents if parent]
    if not untouched_parents or len(untouched_parents) < len(parents):
        return None
    inherited = _combine(untouched_parents)
    own = _untouched_by_skip(subject, inherited, inputs_clean, steps)
    if own is None:
        return inherited
    # Whatever it has read since from stale parents had no bad rows.
    return replace(own, is_stale=own.is_stale or inherited.is_stale)


def _combine(parents: Sequence[Untouched]) -> Untouched:
    """What holds for all of them."""
    return Untouched(
        since=max(parent.since for parent in parents),
        until=min(parent.until for parent in parents),
        is_stale=all(parent.is_stale for parent in parents),
        skip=parents[0].skip if all(parent.skip for parent in parents) else "",
    )


def _untouched_by_skip(
    subject: Subject, inputs: Untouched, inputs_clean: int | None, steps: Iterable[Write]
) -> Untouched | None:
    """None unless it was built from inputs that were still good, then skipped, and not written between the two."""
    if subject.asset.materialization not in BUILT_BY_DBT:
        return None
    writes = sorted([*_writes(subject), *steps])
    built = max((write.ended for write in writes if write.ended <= inputs.until), default=None)
    if built is None or not _has_records_since(subject, inputs.until):
        return None
    next_write = _first_write_after(writes, inputs.until)
    skipped = _last_skip(subject, after=max(built, inputs.since), before=next_write)
    if skipped is None:
        return None
    until = max(inputs.until, skipped)
    is_stale = next_write is None
    if next_write and next_write.is_timed:
        until = max(inputs.until, next_write.started - 1)
        # A write that began after its inputs were clean brought no bad rows either.
        is_stale = inputs_clean is not None and next_write.started >= inputs_clean
    if _has_row_count_changed(subject, after=built, until=until if next_write else subject.at):
        return None
    return Untouched(
        since=inputs.since,
        until=until,
        is_stale=is_stale,
        skip=(
            f"dbt skipped {name_of(subject.urn)} at {format_time(skipped)}, after building it at {format_time(built)}."
        ),
        is_unbuilt=next_write is None,
    )


def _first_write_after(writes: Sequence[Write], at: int) -> Write | None:
    return next((write for write in writes if write.ended > at), None)


def _last_skip(subject: Subject, *, after: int, before: Write | None) -> int | None:
    return max((at for at in _skips(subject) if at > after and (before is None or at < before.started)), default=None)


def _has_row_count_changed(subject: Subject, *, after: int, until: int) -> bool:
    """That shows a write which nothing recorded."""
    return len({rows for at, rows in subject.row_counts if after < at <= until}) > 1


def _writes(subject: Subject) -> list[Write]:
    """Oldest first. A run that failed, or has not ended, may have written some rows."""
    reported = subject.graph.reported_runs(subject.urn)
    writes = [Write(run.started, run.ended) for run in reported if run.outcome != "skipped"]
    for runs in subject.runs.values():
        writes += [Write(run.started, run.ended) for run in runs if run.outcome != "skipped"]
    untimed = [operation.at for operation, _ in (*subject.updates, *subject.task_starts)]
    untimed += [run.started for runs in subject.open_runs.values() for run in runs]
    writes += [Write(at, at, is_timed=False) for at in untimed]
    return sorted(writes)


def _skips(subject: Subject) -> list[int]:
    reported = [run.ended for run in subject.graph.reported_runs(subject.urn) if run.outcome == "skipped"]
    return reported + [run.ended for run in subject.runs.get(None, ()) if run.outcome == "skipped"]


def _has_records_since(subject: Subject, since: int) -> bool:
    """Only the latest runs are read and kept, so a list that starts later may have lost a write."""
    reported = subject.graph.reported_runs(subject.urn)
    if len(reported) >= MAX_REPORTED_RUNS and reported[0].ended > since:
        return False
    if any(gap.asset == subject.urn for gap in subject.graph.snapshot.gaps):
        return False
    return all(runs[0].ended <= since for runs in subject.runs.values())

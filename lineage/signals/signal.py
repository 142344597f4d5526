"""What a detector returns."""

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from lineage.core.evidence import Evidence
from lineage.core.kinds import Kind
from lineage.core.observations import Rule

Status = Literal["ok", "anomalous", "unknown"]
Unsettled = Literal["skipped", "moved"]


class Anomaly(msgspec.Struct, frozen=True, eq=False, kw_only=True, gc=False):
    """An interval in which a signal was bad. It began after `last_good`, and no later than `onset`."""

    asset: str
    kind: Kind
    # The kind that it counts as. That is `kind`, except that a failed check counts as the kind that it tests.
    nature: Kind
    column: str | None = None
    onset: int
    last_good: int | None
    last_bad: int
    ended: int | None = None
    evidence: tuple[Evidence, ...]
    # When the failing run started, or the missed update was due.
    read_at: int | None = None
    # A slow drift is under way before it crosses the line; this is the last time with no sign of it.
    calm_until: int | None = None
    job: str | None = None
    # Freshness that is about the rows, which a table can lack although it is rebuilt on time.
    of_rows: bool = False
    # It comes from an alert or an error message, and was not measured.
    reported: bool = False
    # Of a failed check: what it demands, and the name that the same check has on other tables.
    rule: Rule | None = None
    test: str = ""

    @property
    def confined_to(self) -> str | None:
        """The only column that it spoils. Doubled rows spoil all, whichever column showed them."""
        return None if self.nature == Kind.DUPLICATES else self.column


class Signal(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    asset: str
    kind: Kind
    nature: Kind
    column: str | None = None
    status: Status
    # The times of its good observations, oldest first.
    oks: tuple[int, ...] = ()
    # Freshness is not sampled: outside its anomalies it was good at every moment up to this one.
    ok_until: int | None = None
    seen_at: int | None = None
    anomalies: tuple[Anomaly, ...] = ()
    # For `ok`, the latest observation; for `unknown`, the reason.
    evidence: Evidence | None = None
    reason: str = ""
    job: str | None = None
    of_rows: bool = False
    # Which check it is: an assertion's URN, or a declared check's SQL.
    check: str = ""
    # Its observations are the days of the rows that the table holds now.
    by_day: bool = False
    rule: Rule | None = None
    test: str = ""
    # It is `unknown` in a way that forbids `healthy`: a check did not run, or a figure moved and cannot be judged.
    unsettled: Unsettled | None = None


class Episode(msgspec.Struct, frozen=True, gc=False):
    """A streak of bad observations, by position in their series."""

    first: int
    last: int
    onset: int
    last_good: int | None
    last_bad: int
    ended: int | None


def episodes(times: Sequence[int], bad: Sequence[bool]) -> list[Episode]:
    if not any(bad):
        return []
    streaks = []
    first = None
    for index, is_bad in enumerate([*bad, False]):
        if is_bad and first is None:
            first = index
        elif not is_bad and first is not None:
            last_good = times[first - 1] if first else None
            ended = times[index] if index < len(times) else None
            streaks.append(Episode(first, index - 1, times[first], last_good, times[index - 1], ended))
            first = None
    return streaks


def sampled(
    *,
    asset: str,
    kind: Kind,
    times: Sequence[int],
    bad: Sequence[bool],
    cite: Callable[[int], Evidence],
    nature: Kind | None = None,
    column: str | None = None,
    job: str | None = None,
    of_rows: bool = False,
    read_times: Sequence[int] | None = None,
    calm_until: Callable[[int], int | None] = lambda index: None,
    checked_at: int | None = None,
    on_record: bool = True,
    check: str = "",
    rule: Rule | None = None,
    test: str = "",
    far_from_usual: bool = False,
) -> Signal:
    """The signal of one or more observations, oldest first, each good or bad. `cite` gives the evidence at an index.

    `checked_at`: a later time at which the last observation still held.
    `on_record`: earlier observations can be looked up again, so an anomaly cites its first as well as its last.
    `far_from_usual`: the last observation is not bad, but too unusual to count as good.
    """
    nature = nature or kind
    anomalies = tuple(
        Anomaly(
            asset=asset,
            kind=kind,
            nature=nature,
            column=column,
            onset=episode.onset,
            last_good=episode.last_good,
            last_bad=episode.last_bad,
            ended=episode.ended,
            evidence=_cite_episode(episode, cite, on_record=on_record),
            read_at=read_times[episode.first] if read_times else None,
            calm_until=calm_until(episode.first),
            job=job,
            of_rows=of_rows,
            rule=rule,
            test=test,
        )
        for episode in episodes(times, bad)
    )
    signal = Signal(
        asset=asset,
        kind=kind,
        nature=nature,
        column=column,
        status="anomalous" if bad[-1] else "ok",
        oks=_good_times(times, bad, checked_at, far_from_usual=far_from_usual),
        seen_at=checked_at or times[-1],
        anomalies=anomalies,
        evidence=None if bad[-1] else cite(len(times) - 1),
        job=job,
        of_rows=of_rows,
        check=check,
        by_day=checked_at is not None,
        rule=rule,
        test=test,
    )
    if far_from_usual and signal.evidence:
        reason = f"{signal.evidence.summary}. Its history is too short or too uneven to tell whether that is a fault."
        return msgspec.structs.replace(signal, status="unknown", evidence=None, reason=reason, unsettled="moved")
    return signal


def _cite_episode(episode: Episode, cite: Callable[[int], Evidence], *, on_record: bool) -> tuple[Evidence, ...]:
    if on_record and episode.first != episode.last:
        return cite(episode.last), cite(episode.first)
    return (cite(episode.last),)


def _good_times(
    times: Sequence[int], bad: Sequence[bool], checked_at: int | None, *, far_from_usual: bool
) -> tuple[int, ...]:
    good_times = tuple(at for at, is_bad in zip(times, bad, strict=True) if not is_bad)
    if bad[-1]:
        return good_times
    if far_from_usual:
        return good_times[:-1]
    if checked_at and checked_at > times[-1]:
        return (*good_times, checked_at)
    return good_times


def unknown(asset: str, kind: Kind, reason: str) -> Signal:
    return Signal(asset=asset, kind=kind, nature=kind, status="unknown", reason=reason)


def unsettled(asset: str, kind: Kind, reason: str, column: str | None = None, how: Unsettled = "skipped") -> Signal:
    return Signal(asset=asset, kind=kind, nature=kind, column=column, status="unknown", reason=reason, unsettled=how)

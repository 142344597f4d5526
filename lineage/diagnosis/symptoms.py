"""What there is to explain: the asset's own anomalies, or those of the ancestors that stand in for it."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import msgspec

from lineage.core.graph import ANY, ROWS, Trace
from lineage.core.kinds import Kind
from lineage.core.times import HOUR
from lineage.core.walk import Walk, without_loops
from lineage.diagnosis import timing
from lineage.diagnosis.alerts import reported_anomalies
from lineage.diagnosis.kinds import LATE
from lineage.signals.findings import Findings, counts
from lineage.signals.rhythm import find_rhythm
from lineage.signals.signal import Anomaly, Signal

LONG_AGO = -1


class Symptoms(msgspec.Struct, frozen=True):
    # Each with its path down to the asset asked about.
    anomalies: dict[Anomaly, tuple[str, ...]]
    # The good signals of the asset, or of the nearest ancestors that have any.
    good: list[Signal]
    # When an update of one of those fell due, if nothing has been seen of it since.
    unseen_since: int | None = None
    # The asset and the ancestors that were asked for good signals, whether or not they had any.
    witnesses: frozenset[str] = frozenset()


class Exposure(NamedTuple):
    """The ways in which a fault at `asset` could have reached the asset asked about without being seen on the way."""

    asset: str
    trace: Trace
    via: str | None = None
    # Nothing between was observed.
    direct: bool = True
    # Bad rows would have gone unnoticed, if they were there at `built` (or are now) and not yet at `checked`.
    to_bad_data: bool = True
    built: int | None = None
    checked: int | None = None
    to_late_data: bool = True
    # Nothing between has dated rows, and a table is rebuilt on time from old rows as well as from new.
    to_stale_rows: bool = False
    # Its reader was written on time and nothing more is known, which a failed load here would not have changed.
    to_failed_load: bool = False
    # A failure after this time would have kept the assets between from being built.
    skipped_after: int | None = None
    can_skip: bool = True
    beside: bool = False


def find_symptoms(findings: Findings, column: str | None) -> Symptoms:
    root = findings.graph.snapshot.root
    trace = ANY if column is None else Trace(column, exact=True)
    own = [one for one in findings.anomalies(root) if _is_current(one) and trace.covers(one.confined_to)]
    if column is not None:
        own = [anomaly for anomaly in own if anomaly.column is not None] or own
    symptoms = Symptoms({anomaly: without_loops((anomaly.asset, root)) for anomaly in own}, [])
    if not own:
        symptoms = _stand_ins(findings, Exposure(root, trace, to_stale_rows=bool(findings.graph.snapshot.probes)))
    for anomaly in reported_anomalies(findings, column, explained=bool(symptoms.anomalies)):
        symptoms.anomalies[anomaly] = without_loops((anomaly.asset, root))
    return symptoms


def every_symptom(findings: Findings) -> Symptoms:
    """Every anomaly that is still going on, anywhere in the graph."""
    current = filter(_is_current, findings.all_anomalies())
    good = [one for urn in findings.graph.assets for one in findings.signals(urn) if one.status == "ok" and counts(one)]
    return Symptoms(
        {anomaly: (anomaly.asset,) for anomaly in current}, good, witnesses=frozenset(findings.graph.assets)
    )


def _is_current(anomaly: Anomaly) -> bool:
    return anomaly.ended is None and anomaly.kind != Kind.USAGE


def _stand_ins(findings: Findings, start: Exposure) -> Symptoms:
    graph = findings.graph
    found: list[tuple[Exposure, Anomaly]] = []
    good: list[Signal] = []
    dues: list[int] = []
    witnesses: set[str] = set()

    def step(here: Exposure) -> Iterator[Exposure]:
        there = (one for one in findings.anomalies(here.asset) if not here.beside or one.asset == here.asset)
        if here.asset != start.asset and (reaching := [one for one in there if _reaches(findings, one, here)]):
            found.extend((here, anomaly) for anomaly in reaching)
            return
        if not here.beside:
            oks = _good_signals(findings, here)
            if here.direct:
                good.extend(oks)
                witnesses.add(here.asset)
                seen = max((signal.seen_at or 0 for signal in oks), default=0)
                missed = (signal.ok_until for signal in findings.signals(here.asset) if signal.status == "unknown")
                dues.extend(due for due in missed if due and due > seen)
            here = _beyond(findings, here, oks)
        exposed = here.to_bad_data or here.to_late_data or here.to_stale_rows or here.to_failed_load
        if exposed or here.skipped_after is not None:
            for parent in graph.parents(here.asset):
                if graph.is_job(parent):
                    yield here._replace(asset=parent, trace=ROWS, via=None, beside=not graph.is_job(here.asset))
            for source, job, trace in () if here.beside else graph.sources(here.asset, here.trace):
                yield here._replace(asset=source, trace=trace, via=job)

    def key(at: Exposure) -> tuple[object, ...]:
        exposures = at.to_bad_data, at.to_late_data, at.to_stale_rows, at.skipped_after is None
        return at.asset, at.trace, at.direct, exposures, at.beside

    walk = Walk([start], step, key)
    anomalies: dict[Anomaly, tuple[str, ...]] = {}
    for place, anomaly in found:
        steps = (urn for at in walk.back_from(place) for urn in (at.asset, at.via) if urn)
        anomalies.setdefault(anomaly, without_loops((anomaly.asset, *steps)))
    distinct = list({id(signal): signal for signal in good}.values())
    return Symptoms(anomalies, distinct, min(dues, default=None), frozenset(witnesses))


def _good_signals(findings: Findings, here: Exposure) -> list[Signal]:
    if findings.was_skipped(here.asset):
        return []
    signals = findings.signals(here.asset)
    return [
        signal for signal in signals if signal.status == "ok" and counts(signal) and here.trace.covers(signal.column)
    ]


def _reaches(findings: Findings, anomaly: Anomaly, here: Exposure) -> bool:
    stops_builds = anomaly.kind in (Kind.JOB_FAILED, Kind.ASSERTION_FAILED) and anomaly.ended is None
    if stops_builds and here.skipped_after is not None and anomaly.onset > here.skipped_after:
        return True
    if anomaly.kind == Kind.USAGE or not here.trace.covers(anomaly.confined_to):
        return False
    if here.to_stale_rows and anomaly.of_rows and anomaly.kind == Kind.FRESHNESS:
        return anomaly.ended is None
    late = here.to_late_data or (here.to_failed_load and anomaly.kind == Kind.JOB_FAILED)
    if not (late if anomaly.nature in LATE else here.to_bad_data):
        return False
    if here.checked is not None and timing.was_in_effect(findings, anomaly, here.checked):
        return False
    return anomaly.ended is None if here.built is None else timing.was_in_effect(findings, anomaly, here.built)


def _beyond(findings: Findings, here: Exposure, oks: list[Signal]) -> Exposure:
    """An `ok` speaks only for the data it saw. This is what remains open after the asset's own signals."""
    asset = findings.graph.assets[here.asset]
    builds = findings.builds[here.asset]
    if not oks:
        # dbt records no run for a model that it skipped.
        never_ran = asset.dbt_id.startswith("model.") and not findings.last_runs[here.asset]
        if here.can_skip and (never_ran or findings.was_skipped(here.asset)):
            return here._replace(skipped_after=max(here.skipped_after or LONG_AGO, *builds[-1:], LONG_AGO))
        return here
    on_time = any(signal.nature == Kind.FRESHNESS for signal in oks)
    of_data = [signal for signal in oks if signal.nature not in LATE]
    if here.trace.exact and here.asset == findings.graph.snapshot.root:
        of_data = [signal for signal in of_data if signal.column is not None]
    seen = max((signal.oks[-1] for signal in of_data), default=None)
    built = timing.latest(builds, here.built or findings.at)
    unseen = seen is None or asset.is_view or (built is not None and built > seen)
    checked = None if seen is None else timing.data_time(findings, here.asset, seen)
    skipped_after = _skipped_after(findings, here, oks) if here.can_skip else None
    return here._replace(
        direct=False,
        to_bad_data=here.to_bad_data and unseen,
        to_late_data=here.to_late_data and unseen and not on_time,
        to_stale_rows=here.to_stale_rows and not any(one.of_rows and one.kind == Kind.FRESHNESS for one in oks),
        to_failed_load=here.to_late_data and seen is None and not any(signal.of_rows for signal in oks),
        built=built or here.built,
        checked=max(filter(None, (checked, here.checked)), default=None),
        skipped_after=skipped_after,
        can_skip=skipped_after is not None,
    )


def _skipped_after(findings: Findings, here: Exposure, oks: list[Signal]) -> int | None:
    """The asset's last build, if another may have been expected by now."""
    runs = (at for signal in oks if signal.kind == Kind.JOB_FAILED for at in signal.oks)
    builds = findings.builds[here.asset] or sorted(runs)
    if not builds:
        return None
    gaps = [after - before for before, after in pairwise(builds) if after - before > HOUR]
    if rhythm := find_rhythm(builds, 3):
        expected = rhythm.dues[-1] - rhythm.jitter <= findings.at
    elif len(gaps) >= 2:
        expected = builds[-1] + median_low(gaps) <= findings.at
    else:
        expected = bool(findings.graph.assets[here.asset].dbt_id)
    return max(builds[-1], here.skipped_after or LONG_AGO) if expected else None

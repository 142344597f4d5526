"""What explains one anomaly: a walk upstream from it, as far as its fault could have come."""

from collections.abc import Callable, Iterator
from itertools import filterfalse
from typing import NamedTuple

import msgspec

from lineage.core.graph import ANY, ROWS, Trace
from lineage.core.kinds import Kind
from lineage.core.times import DAY, spoken
from lineage.core.urns import name_of
from lineage.core.walk import Walk, without_loops
from lineage.diagnosis import timing
from lineage.diagnosis.kinds import ROW_SIGNALS, VALUE_SIGNALS, Route, is_same_kind, link_needs, routes, stops_builds
from lineage.diagnosis.missing_columns import missing_column
from lineage.diagnosis.timing import Reading
from lineage.signals.findings import Findings
from lineage.signals.signal import Anomaly, Signal

# An upstream anomaly that did no harm for this many days is part of the landscape.
HARMLESS_DAYS = 10


class Link(msgspec.Struct, frozen=True):
    upstream: Anomaly
    # From the upstream asset to the downstream one.
    path: tuple[str, ...]
    same_kind: bool = False
    # The downstream asset was fine for some days after it began.
    tolerated: bool = False
    # Column lineage, or a column of the same name, ties it to the downstream column.
    on_column: bool = False


class Place(NamedTuple):
    asset: str
    trace: Trace
    read: Reading
    via: str | None = None
    hops: int = 0
    joined: bool = False
    # The traced column filters or joins rows on the way down.
    selects: bool = False
    # An asset on the way that was seen to be good, though not on the very data that was read, and that data's time.
    witness: tuple[str, int] | None = None
    # A job reached from what it writes: its inputs are reached from there too, column by column.
    beside: bool = False
    # An asset on the way was good in every column that was profiled, so only a namesake is still a lead.
    strict: bool = False


def place_key(place: Place) -> tuple[object, ...]:
    return place.asset, place.trace, place.joined, place.selects, place.witness is None, place.beside, place.strict


class Explainer:
    """Remembers why it turned each candidate down, and where it stopped, for the list of rejected anomalies."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.graph = findings.graph
        self.refusals: dict[Anomaly, str] = {}
        self.stops: dict[str, None] = {}

    def explain(self, anomaly: Anomaly) -> list[Link]:
        links = [*self._on_the_same_asset(anomaly)]
        # Routes to its own kind come first, and usually make the longer ones needless.
        for route in sorted(routes(anomaly), key=lambda route: anomaly.nature not in route.candidates):
            links.extend(self._upstream(anomaly, route))
            if anomaly.nature == Kind.JOB_FAILED and any(link.same_kind and not link.tolerated for link in links):
                break
        preferences: dict[str, Callable[[Link], bool]] = {
            "it was fine for days after this began": lambda link: not link.tolerated,
            "an anomaly of the same kind explains it": lambda link: link.same_kind,
            "an anomaly of its own explains it": lambda link: link.upstream.asset == anomaly.asset,
            "an anomaly on the column itself explains it": lambda link: link.on_column,
        }
        best = links
        for why, preferred in preferences.items():
            if any(map(preferred, best)):
                for link in filterfalse(preferred, best):
                    self._refuse(link.upstream, f"It could have affected {name_of(anomaly.asset)}, but {why}.")
                best = list(filter(preferred, best))
        return list({link.upstream: link for link in reversed(best)}.values())[::-1]

    def _refuse(self, candidate: Anomaly, reason: str) -> None:
        self.refusals.setdefault(candidate, reason)

    def _on_the_same_asset(self, anomaly: Anomaly) -> Iterator[Link]:
        """One fault often shows twice on an asset: its job fails, and so it is stale."""
        read = timing.reading(self.findings, anomaly)
        for other in self.findings.anomalies(anomaly.asset):
            vague = anomaly.nature == Kind.ASSERTION_FAILED and other.kind != Kind.USAGE
            if (
                other.nature.rank < anomaly.nature.rank
                and (vague or link_needs(other, anomaly) == "path")
                and (None in (other.column, anomaly.column) or other.column == anomaly.column)
                and (anomaly.nature != Kind.JOIN_MISMATCH or other.column == anomaly.column)
                and self._bad_timing(other, anomaly, read) is None
            ):
                yield Link(other, (anomaly.asset,), tolerated=timing.days_unharmed(self.findings, other, anomaly) > 2)

    def _upstream(self, anomaly: Anomaly, route: Route) -> Iterator[Link]:
        found: list[tuple[Place, Anomaly]] = []

        def step(place: Place) -> Iterator[Place]:
            if place.hops and not place.beside:
                stopped, witness = self._clearance(place, anomaly, route)
            else:
                stopped = False
                witness = place.witness
            fitting = [
                other for other in self._candidates(place, anomaly, route) if self._fits(other, anomaly, place, stopped)
            ]
            found.extend((place, other) for other in fitting)
            if any(is_same_kind(other, anomaly) for other in fitting):
                return
            if stopped:
                self.stops[place.asset] = None
                return
            strict = place.strict or (place.hops > 0 and self._good_in_other_columns(place, anomaly, route))
            yield from self._onward(
                place._replace(witness=witness, strict=strict), follow_predicates=anomaly.column is None
            )

        walk = Walk(self._starts(anomaly, route), step, place_key)
        for place, other in found:
            steps = (urn for at in walk.back_from(place) for urn in (at.asset, at.via) if urn)
            yield Link(
                other,
                without_loops((other.asset, *steps, anomaly.asset)),
                same_kind=is_same_kind(other, anomaly),
                tolerated=timing.days_unharmed(self.findings, other, anomaly) > 1 + place.hops,
                on_column=anomaly.column is not None
                and (place.trace.exact or (other.column is not None and other.column == place.trace.column)),
            )

    def _starts(self, anomaly: Anomaly, route: Route) -> list[Place]:
        read = timing.reading(self.findings, anomaly)
        if not route.from_referred:
            return [Place(anomaly.asset, ANY if anomaly.column is None else Trace(anomaly.column, exact=True), read)]
        rule = anomaly.rule
        referred = self.findings.asset_named(rule.parent) if rule else None
        if rule is None or referred is None:
            return []
        # The test compared the two tables as they were when it ran.
        tested = Reading(anomaly.onset, anomaly.onset, known=True)
        return [Place(referred, Trace(rule.parent_column, exact=True), tested, hops=1, joined=True)]

    def _onward(self, place: Place, *, follow_predicates: bool) -> Iterator[Place]:
        graph = self.graph
        read = place.read
        if place.hops and read.known and (built := timing.latest(self.findings.builds[place.asset], read.first)):
            read = Reading(built, read.last, known=True)
        onward = place._replace(read=read, hops=place.hops + 1, via=None, beside=False)
        for parent in graph.parents(place.asset):
            if graph.is_job(parent):
                yield onward._replace(asset=parent, trace=ROWS, beside=not graph.is_job(place.asset))
        if not place.beside:
            joined = place.joined or len(graph.inputs(place.asset)) > 1
            followed = Trace(place.trace.column, exact=True) if place.strict and place.trace.column else place.trace
            for source, job, trace in graph.sources(place.asset, followed):
                yield onward._replace(asset=source, via=job, trace=trace, joined=joined)
            for source, job in graph.inputs(place.asset).items() if follow_predicates else ():
                for column in graph.predicates(source, place.asset):
                    yield onward._replace(asset=source, via=job, trace=Trace(column, exact=True), selects=True)

    def _candidates(self, place: Place, anomaly: Anomaly, route: Route) -> Iterator[Anomaly]:
        for other in self.findings.anomalies(place.asset) if place.hops else ():
            same_run = other.job is not None and other.job == anomaly.job
            # A job's failure that is reported on what it writes was met there.
            met = same_run or other.asset == anomaly.asset or (place.beside and other.asset != place.asset)
            if other.nature in route.candidates and not met:
                yield other

    def _fits(self, other: Anomaly, anomaly: Anomaly, place: Place, stopped: bool) -> bool:
        reason = self._no_path(other, anomaly, place) or self._bad_timing(other, anomaly, place.read)
        reason = reason or self._did_no_harm(other, anomaly, place, stopped)
        if reason:
            self._refuse(other, reason)
        return reason is None

    def _no_path(self, other: Anomaly, anomaly: Anomaly, place: Place) -> str | None:
        needs = link_needs(other, anomaly)
        target = f"the {anomaly.nature.label} in {name_of(anomaly.asset)}"
        if needs is None:
            return f"This kind of anomaly does not explain {target}."
        if other.kind == Kind.SCHEMA_CHANGE and other.column and other.column == missing_column(anomaly):
            return None
        # Unmatched keys cost a join its rows, whichever columns are read from them.
        column = None if needs == "join" and other.nature == Kind.JOIN_MISMATCH else other.confined_to
        if not place.trace.covers(column) and not stops_builds(other, anomaly):
            return f"No column lineage leads from {other.column} to {target}."
        if place.strict and not place.trace.exact and column not in (None, place.trace.column):
            return f"Only a table path leads from {other.column} to {target}, past an asset whose columns were good."
        if needs == "join" and not place.joined:
            return f"It could explain {target} only through a join, and none lies between."
        if needs == "predicate" and not place.selects:
            return f"It could explain {target} only if {other.column} filtered or joined its rows."
        return None

    def _bad_timing(self, other: Anomaly, anomaly: Anomaly, read: Reading) -> str | None:
        name = name_of(anomaly.asset)
        if other.last_good is not None and other.last_good >= anomaly.onset:
            return f"It was still good at {spoken(other.last_good)}, when {name} had already gone wrong."
        if other.ended is not None and timing.had_ended(self.findings, other, read):
            return f"It was over by {spoken(other.ended)}, and {name} was built or due after the repair."
        if (
            read.known
            and other.read_at is None
            and other.last_good
            and anomaly.last_good
            and other.asset != anomaly.asset
        ):
            builds = self.findings.builds[other.asset]
            version = timing.latest(builds, read.last)
            rebuilt = timing.between(builds, other.last_good, other.onset)
            # Loads of one batch are not always recorded in the order in which they ran.
            same_batch = version and rebuilt and rebuilt[0] - read.last < read.last - version
            if version and rebuilt and not same_batch and anomaly.last_good < version <= other.last_good:
                return f"It began with a later build; the data that {name} read was good."
        return None

    def _did_no_harm(self, other: Anomaly, anomaly: Anomaly, place: Place, stopped: bool) -> str | None:
        if place.witness is not None:
            witness, at = place.witness
            later = at >= place.read.last and (timing.surely_ended(self.findings, other) or at + 1) > at
            if later or timing.was_in_effect(self.findings, other, at):
                return f"{name_of(witness)}, which lies between, was good while this lasted."
        days = timing.days_unharmed(self.findings, other, anomaly)
        if days > (1 + place.hops if stopped else HARMLESS_DAYS):
            return f"{name_of(anomaly.asset)} stayed good for {days:.0f} days after this began."
        return None

    def _clearance(self, place: Place, anomaly: Anomaly, route: Route) -> tuple[bool, tuple[str, int] | None]:
        """Whether the asset was good on the data that was read; else the nearest time at which it was good."""
        signals = self._stoppers(place, anomaly, route)
        read = place.read
        if any(self._bad_timing(other, anomaly, read) is None for signal in signals for other in signal.anomalies):
            return False, place.witness
        if any(signal.ok_until is not None and signal.ok_until >= read.last for signal in signals):
            return True, None
        oks = sorted(at for signal in signals if signal.ok_until is None for at in signal.oks)
        if not oks:
            return False, place.witness
        builds = self.findings.builds[place.asset]
        version = timing.latest(builds, read.last)
        if version is not None:
            first = version
            until = (timing.earliest(builds, read.last + 1) or self.findings.at + 1) - 1
        else:
            slack = (anomaly.onset - anomaly.last_good) // 2 if anomaly.last_good else DAY // 2
            first = min(read.last, anomaly.onset - slack)
            until = anomaly.onset + slack
        seen = timing.earliest(oks, first)
        if seen is not None and seen <= until:
            return True, None
        at = timing.data_time(self.findings, place.asset, seen or oks[-1])
        return False, max(filter(None, (place.witness, (place.asset, at))), key=lambda witness: witness[1])

    def _good_in_other_columns(self, place: Place, anomaly: Anomaly, route: Route) -> bool:
        natures = route.stoppers & VALUE_SIGNALS
        signals = [signal for signal in self.findings.signals(place.asset) if signal.nature in natures]
        current = (signal.status == "ok" and (signal.seen_at or 0) > (anomaly.last_good or 0) for signal in signals)
        return bool(signals) and all(current)

    def _stoppers(self, place: Place, anomaly: Anomaly, route: Route) -> list[Signal]:
        trace = place.trace
        natures = route.stoppers
        if not self.findings.is_observed(place.asset):
            return []
        if place.selects:
            natures = VALUE_SIGNALS
        if trace.rows and natures <= VALUE_SIGNALS:
            natures = ROW_SIGNALS
        signals = [
            signal
            for signal in self.findings.signals(place.asset)
            if signal.nature in natures and _speaks_for(signal, anomaly, trace)
        ]
        named = any(column.name == trace.column for column in self.graph.assets[place.asset].columns)
        if named and natures <= VALUE_SIGNALS and not any(signal.column == trace.column for signal in signals):
            return []
        return signals


def _speaks_for(signal: Signal, symptom: Anomaly, trace: Trace) -> bool:
    if signal.nature == Kind.DUPLICATES and (trace.rows or symptom.column is None):
        return True
    if not trace.covers(signal.column):
        return False
    if signal.nature == Kind.FRESHNESS:
        return signal.of_rows or not symptom.of_rows
    if signal.kind != Kind.ASSERTION_FAILED or signal.column is None:
        return True
    # A check covers one column, and one of the many ways in which values can be wrong.
    return signal.column == trace.column and (signal.nature == Kind.NULL_RATE or symptom.kind == Kind.ASSERTION_FAILED)

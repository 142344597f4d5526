"""`freshness` from the rows themselves, for tables that are rebuilt on time with nothing new in them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise

from lineage.core.evidence import Evidence
from lineage.core.graph import Graph, Trace
from lineage.core.kinds import Kind
from lineage.core.probes import Probe
from lineage.core.times import DAY, iso, millis, moment, span, spoken
from lineage.core.urns import name_of
from lineage.core.walk import Walk, components
from lineage.signals.plots import updates
from lineage.signals.rhythm import find_rhythm
from lineage.signals.series import is_dated_by_day
from lineage.signals.signal import Anomaly, Signal, unknown
from lineage.signals.subject import Subject

KIND = Kind.FRESHNESS
# A day's rows often arrive the next day, and we cannot see when they did.
DELIVERY = DAY
BASES = {"policy": "as configured", "lineage": "by lineage", "type": "by its type", "name": "by its name"}


class Dated:
    """How far a probed table's rows reach, and how long a pause is normal for it."""

    def __init__(self, subject: Subject, probe: Probe, newest: int) -> None:
        self.urn = subject.urn
        self.probe = probe
        self.newest = newest
        self.sla = subject.rule.sla
        policy = subject.policy.signals
        self.plotter = None if subject.plotter and subject.is_sensitive(probe.time_column) else subject.plotter
        days = [period.day for period in probe.periods]
        gaps = [after - before for before, after in pairwise(days)]
        by_day = is_dated_by_day(probe.periods) if days else newest % DAY == 0
        monthly = by_day and all(moment(day).day == 1 for day in days or [newest])
        rhythm = find_rhythm(days, max(policy.min_history, policy.freshness.min_updates))
        grain = max(min(gaps, default=DAY), 31 * DAY if monthly else DAY)
        self.pause = max(grain, rhythm.dues[-1] - days[-1] if rhythm else max(gaps, default=DAY))
        if subject.rule.grain:
            self.pause = millis(subject.rule.grain)
        # A row dated the first of the month stands for all of it.
        self.reach = min(newest + grain if by_day else newest, probe.at)
        self.is_current = probe.at - self.reach <= self.pause
        self.meets_sla = not self.sla or probe.at - self.reach <= millis(self.sla)
        self.dormant = probe.at - self.reach > max(millis(policy.freshness.dormant_after), 3 * self.pause)
        self.has_rhythm = rhythm is not None and not self.dormant
        self.deadline = days[-1] + self.pause + grain + DELIVERY if days else probe.at

    def plot(self, evidence: Evidence, missed: int | None = None) -> None:
        if self.plotter:
            days = sorted({*(period.last for period in self.probe.periods if period.last < self.newest), self.newest})
            late = [] if missed is None else [(missed, self.probe.at)]
            draw = partial(updates, "Each day's newest row", days, (), late, self.newest, self.probe.at)
            self.plotter.offer(evidence, draw)

    def cite(self, expected: str, remark: str) -> Evidence:
        column = self.probe.time_column or ""
        sql = self.probe.sql
        basis = BASES.get(self.probe.time_column_from or "", "by its contents")
        summary = f"The newest row of {name_of(self.urn)} is from {spoken(self.newest)} ({column}, {basis}){remark}"
        return Evidence(
            self.urn,
            "probe",
            column,
            iso(self.newest),
            expected,
            sql.newest if sql else "",
            summary,
            iso(self.probe.at),
        )


def dated(subject: Subject) -> Dated | None:
    probe = subject.probe
    return Dated(subject, probe, probe.newest) if probe and probe.newest is not None else None


def detect_all(graph: Graph, tables: Mapping[str, Dated], is_late: Callable[[str], bool]) -> Iterator[Signal]:
    """Ancestors come first, since a table is compared with them. `is_late` says whose updates are overdue."""
    sources = {urn: _time_sources(graph, table, tables) for urn, table in tables.items()}
    furthest: dict[str, Dated] = {}
    stale = {urn for urn in tables if is_late(urn)}
    for group in components(sources, sources.__getitem__):
        for urn in group:
            table = tables[urn]
            above = [one for source in sources[urn] for one in (tables[source], furthest.get(source)) if one]
            ahead = max(above, key=lambda one: (one.reach, one.urn), default=None)
            if ahead:
                furthest[urn] = ahead
            behind = [tables[source] for source in sources[urn] if source in stale]
            # A stale dimension beside a fresh fact table does not make their join stale.
            inherited = behind if len(behind) == len(sources[urn]) or not table.is_current else []
            signal = _signal(table, ahead, [one for one in inherited if table.reach <= one.reach + table.pause])
            if signal.status == "anomalous":
                stale.add(urn)
            yield signal


def _time_sources(graph: Graph, table: Dated, tables: Mapping[str, Dated]) -> list[str]:
    """The nearest probed ancestors that its time column comes from."""

    def step(at: tuple[str, Trace]) -> Iterator[tuple[str, Trace]]:
        if at == start or at[0] not in tables:
            yield from ((source, trace) for source, _, trace in graph.sources(*at) if not trace.rows)

    start = table.urn, Trace(table.probe.time_column, exact=True)
    reached = [(urn, trace) for urn, trace in Walk([start], step).visited if urn in tables and urn != table.urn]
    return sorted({urn for urn, trace in reached if trace.covers(tables[urn].probe.time_column)})


def _signal(table: Dated, ahead: Dated | None, stale_sources: list[Dated]) -> Signal:
    at = table.probe.at
    age = span(max(0, table.probe.at - table.newest))
    due = min(table.reach + table.pause, at)
    findings: list[Evidence] = []
    if table.sla and not table.meets_sla:
        due = min(due, table.reach + millis(table.sla))
        findings.append(
            table.cite(
                f"after {iso(at - millis(table.sla))}", f": {age} old, past its SLA of {span(millis(table.sla))}"
            )
        )
    if ahead and ahead.reach - table.reach > table.pause:
        remark = f": {span(ahead.newest - table.newest)} behind {name_of(ahead.urn)}"
        findings += [
            table.cite(f"after {iso(ahead.reach - table.pause)}", remark),
            ahead.cite("what its readers also have", ""),
        ]
    if not findings and not table.sla and table.has_rhythm and at > table.deadline:
        findings.append(
            table.cite(f"newer rows by {iso(table.deadline)}", f": {age} old, though rows used to come regularly")
        )
    if not findings and stale_sources:
        findings.append(
            table.cite("newer rows", f", as old as those of {name_of(stale_sources[0].urn)}, which is stale")
        )
    if findings:
        for evidence in findings:
            if evidence.asset == table.urn:
                table.plot(evidence, due)
            elif ahead:
                ahead.plot(evidence)
        anomaly = Anomaly(
            asset=table.urn,
            kind=KIND,
            nature=KIND,
            onset=due,
            last_good=min(table.newest, due - 1),
            last_bad=at,
            read_at=due,
            evidence=tuple(findings),
            of_rows=True,
        )
        return Signal(asset=table.urn, kind=KIND, nature=KIND, status="anomalous", anomalies=(anomaly,), of_rows=True)
    if not (table.sla or table.has_rhythm or table.is_current or ahead):
        return unknown(
            table.urn, KIND, f"Its newest row is {age} old, but no SLA, rhythm or ancestor says what to expect."
        )
    remark = f", in step with {name_of(ahead.urn)}" if ahead else ""
    table.plot(evidence := table.cite("no older than is usual for it", remark))
    return Signal(
        asset=table.urn,
        kind=KIND,
        nature=KIND,
        status="ok",
        oks=(at,),
        ok_until=at,
        seen_at=at,
        evidence=evidence,
        of_rows=True,
    )

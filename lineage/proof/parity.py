"""Proof that no rows are missing: a copy has as many each day as its parent. Newest rows that agree show nothing."""

from typing import NamedTuple

from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.probes import Probe
from lineage.core.reproduce import select_figure
from lineage.core.times import DAY, iso
from lineage.core.urns import name_of
from lineage.proof.result import Proof

# Fewer equal days before the contamination could be chance.
LEAST_DAYS_BEFORE = 3


class Counted(NamedTuple):
    """The rows by day of a table that was a copy of its only parent before the contamination."""

    own: Probe
    parent: str
    theirs: Probe
    ours: dict[int, int]
    expected: dict[int, int]
    suspect: list[int]


def lacks_rows(graph: Graph, urn: str, since: int) -> bool:
    """An exact count outweighs a day that only looks usual again. The newest day may lag."""
    counted = _count(graph, urn, since)
    return counted is not None and any(counted.ours.get(day, 0) < counted.expected[day] for day in counted.suspect[:-1])


def parity(graph: Graph, urn: str, since: int) -> Proof | None:
    counted = _count(graph, urn, since)
    if counted is None or counted.ours != counted.expected:
        return None
    own, parent, theirs, ours, expected, suspect = counted
    assert own.sql
    assert theirs.sql
    summary = (
        f"On each of the last {len(ours)} days, {len(suspect)} of them since the contamination, "
        f"it has as many rows as {name_of(parent)}"
    )
    evidence = tuple(
        Evidence(
            asset=asset,
            source="probe",
            field="rowCount",
            observed=str(ours[suspect[0]]),
            expected=str(expected[suspect[0]]),
            reproduce=select_figure(sql, "rows", None, iso(suspect[0])[:10]),
            summary=f"{name_of(asset)} has {ours[suspect[0]]:,} rows of {iso(suspect[0])[:10]}",
            at=iso(own.at),
        )
        for asset, sql in ((urn, own.sql), (parent, theirs.sql))
    )
    return Proof(method="check", summary=f"{summary}.", evidence=evidence, clean_since=own.at)


def _count(graph: Graph, urn: str, since: int) -> Counted | None:
    own = _latest(graph, urn)
    parents = graph.inputs(urn)
    # A join can keep every row of one parent, and lack another's.
    if len(parents) != 1:
        return None
    (parent,) = parents
    theirs = _latest(graph, parent)
    if not (own and own.sql and theirs and theirs.sql):
        return None
    # Each probe keeps its newest days, of which the first may be cut by a filter. Today is still filling.
    first = max(own.periods[0].day, theirs.periods[0].day)
    today = graph.snapshot.at // DAY * DAY
    ours, expected = (
        {one.day: one.rows for one in probe.periods if first < one.day and (one.day < today or today <= since)}
        for probe in (own, theirs)
    )
    suspect = [day for day in expected if day + DAY > since]
    earlier = [day for day in expected if day not in suspect]
    if not suspect or len(earlier) < LEAST_DAYS_BEFORE or any(ours.get(day) != expected[day] for day in earlier):
        return None
    return Counted(own, parent, theirs, ours, expected, suspect)


def _latest(graph: Graph, urn: str) -> Probe | None:
    probes = graph.probes(urn)
    return probes[-1] if probes and probes[-1].periods else None

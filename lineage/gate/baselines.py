"""What accepting a model's present upstream state would mean."""

from collections.abc import Iterator

from msgspec.structs import replace

from lineage.core.errors import LineageError
from lineage.core.graph import Graph
from lineage.core.observations import History
from lineage.core.snapshot import Snapshot
from lineage.core.urns import entity_type, name_of
from lineage.gate.comparison import Comparison
from lineage.gate.engine import judge
from lineage.gate.policy import Terms
from lineage.gate.result import BaselineResult, GateError, GateFinding, TableRead

# Enough to show a trend.
PROFILES_KEPT = 14


class NoBaseline(LineageError):
    def __init__(self, error: GateError) -> None:
        super().__init__(error.message)
        self.code = error.code


def as_baseline(snapshot: Snapshot) -> Snapshot:
    """Its state alone, without its past."""
    histories = (
        replace(one, ingested_at=None, operations=(), profiles=one.profiles[-PROFILES_KEPT:], schemas=one.schemas[-1:])
        for one in snapshot.histories
    )
    graph = Graph(snapshot)
    probes = [probe for asset in snapshot.assets for probe in graph.probes(asset.urn)[-PROFILES_KEPT:]]
    return replace(snapshot, histories=tuple(histories), probes=tuple(probes), changes=(), holds=(), exemptions=())


def describe(snapshot: Snapshot, previous: Snapshot | None, terms: Terms) -> BaselineResult:
    """Raises NoBaseline for a state that no check could be judged against. The policy hides no difference here."""
    baseline = as_baseline(snapshot)
    # A lack of profiles is no difference between two baselines. The summary counts them.
    terms = Terms(actions={"unprofiled": "ignore"}, reads=terms.reads, ingestion_accounts=terms.ingestion_accounts)
    alone = judge(baseline, baseline, terms)
    if alone.error:
        raise NoBaseline(alone.error)
    since = judge(previous, replace(snapshot, holds=(), exemptions=()), terms) if previous else None
    differences = since.findings if since else ()
    columns = Comparison(baseline, baseline, terms).columns
    tables = sorted(urn for urn in columns if entity_type(urn) == "dataset")
    counts = (
        f"{alone.coverage.columns:,} columns of {len(tables):,} tables, {alone.coverage.profiled:,} of them profiled"
    )
    change = f"It differs from the last baseline in {len(differences):,} way{'s' * (len(differences) != 1)}"
    return BaselineResult(
        model=snapshot.root,
        summary=f"{name_of(snapshot.root)} reads {counts}. "
        + (f"{change} that a check would report." if previous else "This is its first baseline."),
        at=alone.at,
        reads=tuple(TableRead(urn, tuple(sorted(columns[urn]))) for urn in tables),
        coverage=alone.coverage,
        differences=differences,
        minor=tuple(_minor(Comparison(previous, snapshot, terms), differences)) if previous else (),
        baseline_of=since.baseline_of if since else None,
        baseline_at=since.baseline_at if since else None,
        snapshot=baseline.digest(),
    )


def is_same_state(one: Snapshot, other: Snapshot) -> bool:
    """Of two baselines. Ingesting a schema or probing a table again dates it anew, and changes nothing."""

    def state(snapshot: Snapshot) -> object:
        facts = [(one.urn, one.profiles, [schema.columns for schema in one.schemas]) for one in snapshot.histories]
        last_probes = {probe.asset: (probe.rows, probe.columns) for probe in snapshot.probes}
        return replace(snapshot, at=0, histories=(), probes=(), gaps=()), facts, last_probes

    return state(one) == state(other)


def _profiled_at(history: History) -> int:
    return history.profiles[-1].at if history.profiles else 0


def _minor(comparison: Comparison, reported: tuple[GateFinding, ...]) -> Iterator[str]:
    told = {(one.asset, one.column) for one in reported}
    profiled = 0
    for before, now in comparison.kept():
        old, new = ({column.name: column.type for column in asset.columns} for asset in (before, now))
        for column in sorted(name for name in {*old, *new} if (now.urn, name) not in told):
            name = f"{name_of(now.urn)}.{column}"
            if column not in old:
                yield f"{name} was added"
            elif column not in new:
                yield f"{name}, which the model does not read, was dropped"
            elif old[column] != new[column]:
                yield f"{name} changed from {old[column]} to {new[column]}"
        if now.owners and before.owners != now.owners:
            yield f"{name_of(now.urn)} has other owners"
        is_newer = any(_profiled_at(new) > _profiled_at(old) for old, new in comparison.histories(before, now))
        profiled += is_newer or bool(comparison.now.probes(now.urn))
    if profiled:
        yield f"Drift will be measured from newer profiles of {profiled:,} table{'s' * (profiled > 1)}"

"""Which tables are probed: level by level upstream, as far as there is something to explain."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from lineage.core.asset_rules import rule_for
from lineage.core.graph import Graph, Trace
from lineage.core.kinds import Kind
from lineage.core.limits import Limits
from lineage.core.probes import Probe
from lineage.core.snapshot import Gap, Snapshot
from lineage.core.times import DAY, millis
from lineage.gateways.diagnosis.memory import Memory
from lineage.gateways.warehouses.policy import WarehousePolicy, warehouse_for
from lineage.gateways.warehouses.prober import Prober
from lineage.signals.baseline import CAUTION
from lineage.signals.findings import own_signals
from lineage.signals.newest_rows import dated
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.subject import Subject

# For each asset, the column that its reader's time column comes from.
Level = Mapping[str, str | None]


class Probing:
    def __init__(
        self, warehouses: Sequence[WarehousePolicy], policy: DiagnosisPolicy, limits: Limits, memory: Memory, base: Path
    ) -> None:
        self.warehouses = warehouses
        self.policy = policy
        self.limits = limits
        self.memory = memory
        self.base = base
        # By asset and time asked about, so that snapshots read together share their probes.
        self._made: dict[tuple[str, int], list[Probe]] = {}

    def probe(
        self,
        snapshot: Snapshot,
        *,
        now: int,
        everything: bool,
        progress: Callable[[str], None],
        investigated: Collection[str] = (),
    ) -> Snapshot:
        """The `investigated` assets are passed through, and probed only for what the policy declares about them."""
        graph = Graph(snapshot)
        level: Level = {snapshot.root: None}
        seen = {snapshot.root}
        with Prober(self.limits, base=self.base) as prober:
            while level:
                progress(f"Probing the warehouse: {len(seen):,} assets")
                subjects = [Subject(graph.assets[urn], graph, self.policy) for urn in level]
                passed = {
                    one.urn for one in subjects if one.urn in investigated and not (one.rule.checks or one.rule.sla)
                }
                self._probe_level(prober, graph, {urn: level[urn] for urn in level if urn not in passed}, now)
                onward = (one for one in subjects if everything or one.urn in investigated or _leaves_questions(one))
                level = _parents(onward, seen)
                seen.update(level)
        probes = tuple(probe for asset in snapshot.assets for probe in graph.probes(asset.urn))
        lacking = [Gap(snapshot.root, self.memory.lacking)] if probes and self.memory.lacking else []
        return replace(snapshot, probes=probes, gaps=tuple(sorted((*snapshot.gaps, *lacking))))

    def probe_only(self, snapshot: Snapshot, urns: Iterable[str], *, now: int) -> Snapshot:
        graph = Graph(snapshot)
        with Prober(self.limits, base=self.base) as prober:
            self._probe_level(prober, graph, dict.fromkeys(urn for urn in urns if not graph.probes(urn)), now)
        return replace(snapshot, probes=tuple(probe for asset in snapshot.assets for probe in graph.probes(asset.urn)))

    def _probe_level(self, prober: Prober, graph: Graph, level: Level, now: int) -> None:
        at = graph.snapshot.at
        wanted = defaultdict(list)
        graph.add_probes(one for urn in level for one in self._made.get((urn, at), ()))
        for urn in sorted(urn for urn in level if (urn, at) not in self._made):
            asset = graph.assets[urn]
            rule = rule_for(self.policy.assets, asset)
            found = (
                warehouse_for(self.warehouses, asset)
                if asset.type == "dataset" and asset.presence == "present"
                else None
            )
            if found and rule.probe is not False:
                wanted[found[0]].append((found[1], asset, rule))
        probes: list[Probe] = []
        with ThreadPoolExecutor(self.limits.probe_concurrency) as pool:
            running = []
            for warehouse, tables in wanted.items():
                granted = self.memory.spend(warehouse.name, len(tables), daily=warehouse.daily_probes)
                spent = (
                    f"Today's budget of {warehouse.daily_probes:,} probes of {warehouse.name} is spent (daily_probes)."
                )
                probes += (Probe(asset=asset.urn, at=at, failure=spent) for _, asset, _ in tables[granted:])
                running += [
                    pool.submit(
                        prober.probe,
                        warehouse,
                        urn,
                        asset,
                        rule,
                        at=at,
                        now=now,
                        time_hint=level[asset.urn],
                        all_sensitive=asset.sensitive,
                    )
                    for urn, asset, rule in tables[:granted]
                ]
            probes += (future.result() for future in running)
        since = at - millis(self.policy.signals.history)
        earlier = defaultdict(list)
        for probe in self.memory.earlier_probes(
            [one.asset for one in probes if not one.failure], since=since, until=at
        ):
            earlier[probe.asset].append(probe)
        self.memory.keep_probes([replace(probe, periods=()) for probe in probes if not probe.failure])
        for probe in probes:
            self._made[probe.asset, at] = [*_history(earlier[probe.asset], probe), probe]
            graph.add_probes(self._made[probe.asset, at])


def _history(earlier: Iterable[Probe], latest: Probe) -> list[Probe]:
    """One a day, nearest the present time of day, so that a table that fills through the day is compared fairly.

    Those on either side of a change in what its checks found are kept too, as they date the onset.
    """
    ordered = sorted((probe for probe in earlier if probe.at < latest.at), key=lambda probe: probe.at)
    nearest: dict[int, Probe] = {}
    for probe in sorted(ordered, key=lambda probe: -abs((latest.at - probe.at + DAY // 2) % DAY - DAY // 2)):
        nearest[round((latest.at - probe.at) / DAY)] = probe
    kept = {probe.at: probe for probe in nearest.values()}
    outcomes = [[bool(check.failures) for check in probe.checks] for probe in (*ordered, latest)]
    turns = [index for index in range(len(ordered)) if outcomes[index] != outcomes[index + 1]]
    kept.update((probe.at, probe) for index in turns[-1:] for probe in ordered[index : index + 2])
    return [replace(kept[at], sql=None) for at in sorted(kept)]


def _leaves_questions(subject: Subject) -> bool:
    """False only for an asset whose own data was seen to be good and recent."""
    snapshot = subject.graph.snapshot
    policy = subject.policy.signals
    signals = [signal for signal in own_signals(subject) if signal.kind != Kind.USAGE]
    if any(signal.anomalies for signal in signals) or any(one.asset == subject.urn for one in snapshot.reports):
        return True
    table = dated(subject)
    if table is None:
        return True
    overdue = not (table.is_current and table.meets_sla)
    # Until it has a history, many nulls can be judged only against its parents'.
    unsettled = len(subject.probes) < policy.min_history
    nulls = any((column.null_share or 0) > CAUTION * policy.null_rate.min_jump for column in table.probe.columns)
    return overdue or (unsettled and nulls)


def _parents(subjects: Iterable[Subject], seen: set[str]) -> Level:
    level: dict[str, str | None] = {}
    for subject in subjects:
        time_column = subject.probe.time_column if subject.probe else None
        for source, _, trace in subject.graph.sources(subject.urn, Trace(time_column, exact=time_column is not None)):
            if source not in seen and not level.get(source):
                level[source] = trace.column if time_column else None
        for parent in subject.graph.parents(subject.urn):
            if parent not in seen and subject.graph.is_job(subject.urn):
                level.setdefault(parent, None)
    return level

"""One asset as the detectors see it: only what was observed up to the time asked about."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

from lineage.core.asset_rules import AssetRule, rule_for
from lineage.core.evidence import Evidence
from lineage.core.graph import Graph
from lineage.core.observations import Operation, Profile, Run
from lineage.core.probes import Probe
from lineage.core.snapshot import Asset
from lineage.core.times import DAY, millis
from lineage.core.urns import platform_of
from lineage.signals.plots import Plot, Plotter
from lineage.signals.policy import DiagnosisPolicy
from lineage.signals.series import Series, all_days

# These change a table's definition and leave its rows as old as they were.
NOT_UPDATES = frozenset({"ALTER", "DROP"})
# Far enough back to see the same day of three months before any day of the baseline.
EARLIER_MONTHS = 135 * DAY


class Subject:
    def __init__(self, asset: Asset, graph: Graph, policy: DiagnosisPolicy, plotter: Plotter | None = None) -> None:
        self.asset = asset
        self.urn = asset.urn
        self.graph = graph
        self.policy = policy
        self.plotter = plotter
        self.at = graph.snapshot.at
        self.since = self.at - millis(policy.signals.history)
        self.histories = graph.histories(asset)

    @cached_property
    def runs(self) -> dict[str | None, list[Run]]:
        """The runs that write this asset, by job; None is its own, as a dbt model's are.

        A job keeps its runs only when it writes no dataset that we know of.
        """
        graph = self.graph
        if graph.is_job(self.urn):
            jobs = [] if any(self._is_written(child) for child in graph.children(self.urn)) else [self.urn]
        else:
            jobs = [parent for parent in graph.parents(self.urn) if graph.is_job(parent) and self._is_written(self.urn)]
        found: dict[str | None, list[Run]] = {
            job: [run for history in graph.histories(graph.assets[job]) for run in history.runs] for job in jobs
        }
        if not graph.is_job(self.urn):
            taken = {run.urn for runs in found.values() for run in runs}
            own = {run.urn: run for history in self.histories for run in history.runs if run.urn not in taken}
            found[None] = list(own.values())
        ordered = {
            job: sorted((run for run in runs if run.ended <= self.at), key=lambda run: (run.ended, run.urn))
            for job, runs in found.items()
        }
        return {job: runs for job, runs in ordered.items() if runs}

    def _is_written(self, urn: str) -> bool:
        asset = self.graph.assets[urn]
        return asset.type == "dataset" and asset.presence == "present"

    @cached_property
    def updates(self) -> list[tuple[Operation, str]]:
        """The operations that changed rows, each with the entity that holds it."""
        found = [
            (operation, history.urn)
            for history in self.histories
            for operation in history.operations
            if operation.at <= self.at and operation.type not in NOT_UPDATES
        ]
        return sorted(found, key=lambda pair: pair[0].at)

    @cached_property
    def builds(self) -> tuple[int, ...]:
        """When it was written. A view has none, since it is as new as each read of it."""
        if self.asset.is_view:
            return ()
        runs = (run.started for runs in self.runs.values() for run in runs if run.outcome == "success")
        return tuple(sorted({*runs, *(operation.at for operation, _ in self.updates)}))

    @cached_property
    def rule(self) -> AssetRule:
        return rule_for(self.policy.assets, self.asset)

    @cached_property
    def probes(self) -> list[Probe]:
        """Those that worked, oldest first; none if the latest did not, as the earlier ones are then old news."""
        return [] if self.probe_failure else [one for one in self.graph.probes(self.urn) if not one.failure]

    @property
    def probe(self) -> Probe | None:
        return self.probes[-1] if self.probes else None

    @property
    def probe_failure(self) -> str:
        probes = self.graph.probes(self.urn)
        return probes[-1].failure if probes else ""

    @cached_property
    def row_counts(self) -> list[tuple[int, int]]:
        """When the table itself was counted, and its rows. dbt's own counts may be of another target's table."""
        profiles = [one for history in self.histories if platform_of(history.urn) != "dbt" for one in history.profiles]
        counts = [(profile.at, profile.rows) for profile in profiles if profile.at <= self.at]
        counts += [(probe.at, probe.rows) for probe in self.probes]
        return sorted((at, rows) for at, rows in counts if rows is not None)

    @cached_property
    def series(self) -> list[Series]:
        """An asset that is rarely profiled keeps its older profiles."""
        policy = self.policy.signals
        found = []
        for history in self.histories:
            known = [profile for profile in history.profiles if profile.at <= self.at]
            if known:
                recent = max(sum(profile.at >= self.since for profile in known), 2 * policy.min_history)
                older = [profile for profile in known[:-recent] if profile.at >= self.at - EARLIER_MONTHS]
                found.append(Series(asset=self.urn, profiles=known[-recent:], older=older, entity=history.urn))
        if probe := self.probe:
            profiles = [Profile(one.at, one.rows, one.columns) for one in self.probes]
            found.append(Series(asset=self.urn, profiles=profiles, probe=probe))
            if probe.periods and probe.periods[-1].day >= self.since:
                found.append(Series(asset=self.urn, profiles=all_days(probe), probe=probe, by_day=True))
        return found

    def plotted(self, cite: Callable[[int], Evidence], draw: Callable[[int], Plot | None]) -> Callable[[int], Evidence]:
        """`cite`, which also offers each position's plot if charts are being drawn."""
        plotter = self.plotter
        if plotter is None:
            return cite

        def both(index: int) -> Evidence:
            plotter.offer(evidence := cite(index), partial(draw, index))
            return evidence

        return both

    def is_sensitive(self, column: str | None) -> bool:
        return self.asset.sensitive or any(one.sensitive and one.name == column for one in self.asset.columns)

    def known(self, times: Sequence[int]) -> set[int]:
        """The positions of the times that fall in a known incident."""
        incidents = self.graph.known_incidents(self.urn)
        return {index for one in incidents for index, at in enumerate(times) if one.since <= at <= one.until}

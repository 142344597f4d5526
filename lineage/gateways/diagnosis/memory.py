"""What is remembered between diagnoses. A command on its own remembers nothing; the server overrides each method."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from lineage.core.observations import Held, KnownIncident, Report, ReportedRun
from lineage.core.probes import Probe
from lineage.core.snapshot import Asset
from lineage.gateways.definitions.versions import SqlVersion


class Memory:
    # The gap to report when tables were probed.
    lacking = "Only the server keeps earlier probes, so each table was compared with its own days and its parents."

    def __init__(self, *, watching: bool = False) -> None:
        self.watching = watching
        self._spent: Counter[str] = Counter()

    def reports(self, root: str, assets: Collection[str]) -> Iterable[Report]:
        return ()

    def known_incidents(self, assets: Collection[str], *, since: int) -> Iterable[KnownIncident]:
        return ()

    def holds(self, assets: Collection[Asset]) -> Sequence[Held] | None:
        """None if the holds are unknown, as they are without the server."""
        return None

    def reported_runs(self, assets: Collection[Asset]) -> tuple[ReportedRun, ...]:
        """The runs that pipelines reported for these assets, sorted."""
        return ()

    def earlier_probes(self, assets: Collection[str], *, since: int, until: int) -> Iterable[Probe]:
        return ()

    def keep_probes(self, probes: Sequence[Probe]) -> None:
        pass

    def earlier_sql(self, assets: Collection[Asset]) -> Iterable[SqlVersion]:
        """What `keep_sql` was given for these assets, and what uploaded manifests said of them."""
        return ()

    def keep_sql(self, versions: Sequence[SqlVersion]) -> None:
        pass

    def spend(self, warehouse: str, wanted: int, *, daily: int) -> int:
        """How many of the wanted queries the warehouse's budget allows, which are then counted against it."""
        spent = self._spent[warehouse]
        granted = self.allowed(wanted, daily=daily, spent=spent, spent_by_watches=spent)
        self._spent[warehouse] += granted
        return granted

    def refund(self, warehouse: str, unused: int) -> None:
        """Gives back queries that `spend` granted and that were not run."""
        self._spent[warehouse] -= max(0, min(unused, self._spent[warehouse]))

    def allowed(self, wanted: int, *, daily: int, spent: int, spent_by_watches: int) -> int:
        """How many of the wanted queries may run. Watches get half of a day's budget; the rest is for incidents."""
        left = daily - spent
        if self.watching:
            left = min(left, daily // 2 - spent_by_watches)
        return max(0, min(wanted, left))

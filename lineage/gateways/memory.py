"""What is remembered between diagnoses. A command on its own remembers nothing; the server overrides each method."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from lineage.core.observations import Held, KnownIncident, Report
from lineage.core.probes import Probe
from lineage.core.snapshot import Asset


class Memory:
    # The gap to report when tables were probed.
    lacking = "Only the server keeps earlier probes, so each table was compared with its own days and its parents."

    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()

    def reports(self, root: str, assets: Collection[str]) -> Iterable[Report]:
        return ()

    def known_incidents(self, assets: Collection[str], *, since: int) -> Iterable[KnownIncident]:
        return ()

    def holds(self, assets: Collection[Asset]) -> Sequence[Held] | None:
        """None where they cannot be known."""
        return None

    def earlier_probes(self, assets: Collection[str], *, since: int, until: int) -> Iterable[Probe]:
        return ()

    def keep_probes(self, probes: Sequence[Probe]) -> None:
        pass

    def spend(self, warehouse: str, wanted: int, *, daily: int) -> int:
        """How many of the wanted probes the warehouse's budget allows, which are then counted against it."""
        granted = max(0, min(wanted, daily - self._spent[warehouse]))
        self._spent[warehouse] += granted
        return granted

"""What the server remembers between diagnoses."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from incidents.alerts.services.evidence import load_reports
from incidents.core.services.catalog_access import require_catalog
from incidents.diagnosis.services import probe_records, sql_records
from incidents.models import Incident, ProbeBudget
from incidents.policy import Policy
from incidents.policy.investigator import investigator
from incidents.recalls.services import model_runs
from incidents.recalls.services.holds import held_among
from lineage.core.observations import Held, KnownIncident, Report, ReportedRun
from lineage.core.probes import Probe
from lineage.core.snapshot import Asset
from lineage.core.times import LATEST, millis, moment
from lineage.gateways.definitions.versions import SqlVersion
from lineage.gateways.diagnosis.investigator import Investigator
from lineage.gateways.diagnosis.memory import Memory

# Records are kept this much longer than `signals.history`, in case someone lengthens that.
EXTRA_RETENTION = timedelta(days=30)


class StoredMemory(Memory):
    lacking = ""

    def __init__(self, incident: Incident | None, *, watching: bool = False) -> None:
        super().__init__(watching=watching)
        self.incident = incident
        # By warehouse: the budget that was last drawn on, and how much. A refund after midnight goes to that day.
        self._granted: dict[str, tuple[int, int]] = {}

    def reports(self, root: str, assets: Collection[str]) -> Iterable[Report]:
        return load_reports(self.incident, root, assets)

    def known_incidents(self, assets: Collection[str], *, since: int) -> Iterable[KnownIncident]:
        recent = Incident.objects.filter(Q(resolved_at=None) | Q(resolved_at__gte=moment(since)), onset__isnull=False)
        return [
            KnownIncident(asset, millis(onset), millis(resolved_at) if resolved_at else LATEST)
            for reached, onset, resolved_at in recent.values_list("reached", "onset", "resolved_at")
            for asset in reached
            if asset in assets and onset
        ]

    def holds(self, assets: Collection[Asset]) -> Sequence[Held]:
        return held_among(assets)

    def reported_runs(self, assets: Collection[Asset]) -> tuple[ReportedRun, ...]:
        return model_runs.runs_of(assets)

    def earlier_probes(self, assets: Collection[str], *, since: int, until: int) -> Iterable[Probe]:
        return probe_records.probes_of(assets, since=since, until=until)

    def keep_probes(self, probes: Sequence[Probe]) -> None:
        probe_records.keep(probes)

    def earlier_sql(self, assets: Collection[Asset]) -> Iterable[SqlVersion]:
        return sql_records.versions_of(assets)

    def keep_sql(self, versions: Sequence[SqlVersion]) -> None:
        sql_records.keep(versions)

    def spend(self, warehouse: str, wanted: int, *, daily: int) -> int:
        with transaction.atomic():
            budget, _ = ProbeBudget.objects.select_for_update().get_or_create(
                warehouse=warehouse, day=timezone.now().date()
            )
            granted = self.allowed(wanted, daily=daily, spent=budget.spent, spent_by_watches=budget.spent_by_watches)
            budget.spent += granted
            if self.watching:
                budget.spent_by_watches += granted
            budget.save()
        last_budget_id, granted_earlier = self._granted.get(warehouse, (0, 0))
        if last_budget_id != budget.pk:
            granted_earlier = 0
        self._granted[warehouse] = (budget.pk, granted_earlier + granted)
        return granted

    def refund(self, warehouse: str, unused: int) -> None:
        budget_id, granted = self._granted.get(warehouse, (0, 0))
        returned = max(0, min(unused, granted))
        self._granted[warehouse] = (budget_id, granted - returned)
        ProbeBudget.objects.filter(pk=budget_id).update(
            spent=F("spent") - returned, spent_by_watches=F("spent_by_watches") - (returned if self.watching else 0)
        )


@contextmanager
def open_investigator(
    policy: Policy, incident: Incident | None = None, *, watching: bool = False
) -> Iterator[Investigator]:
    """An investigator that uses the stored memory. Expired records are deleted afterwards.

    Raises CatalogUnavailable during an outage.
    """
    require_catalog()
    with investigator(policy, StoredMemory(incident, watching=watching)) as opened:
        yield opened
    expired = timezone.now() - policy.signals.history - EXTRA_RETENTION
    probe_records.forget(before=expired)
    sql_records.forget(before=expired)

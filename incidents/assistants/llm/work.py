"""A worker's side of the assistants: an incident's prose, and then a fix if it has none."""

from functools import partial

from msgspec.structs import replace

from approvals.leases import Lease
from incidents.assistants import services
from incidents.assistants.llm.endpoint import Model, model_name
from incidents.assistants.llm.fixes import write_sql
from incidents.assistants.llm.prose import write_prose
from incidents.assistants.llm.screening import Screen
from incidents.assistants.llm.templates import from_templates
from incidents.core.services.incidents import lock_incident
from incidents.diagnosis.services.memory import StoredMemory, open_investigator
from incidents.fixes.services import drafting
from incidents.models import Incident
from incidents.policy import load_policy
from incidents.policy.assistants import AssistantsPolicy
from lineage.core.errors import LineageError
from lineage.core.snapshot import open_snapshot
from lineage.gateways.fixes.rewriting import rewrite

# It shares the probes' table of daily counts, under a name that no warehouse has.
BUDGET = "(language model)"


def assist(lease: Lease) -> None:
    """No transaction is open while the model thinks."""
    incident = Incident.objects.get(pk=int(lease.key))
    policy = load_policy()
    record = incident.diagnosis
    limits = policy.assistants
    needs_prose = limits.writes_prose and services.lacks_prose(incident)
    needs_fix = limits.fixes and drafting.lacks_fix(incident)
    if record is None or not (needs_prose or needs_fix):
        return
    services.postpone_if_unsettled(incident)
    model = Model(limits, lambda: bool(StoredMemory(None).spend(BUDGET, 1, daily=limits.daily_requests)))
    snapshot = open_snapshot(bytes(record.snapshot.compressed))
    if needs_prose:
        prose = write_prose(model, snapshot, record.value, incident.impact.value if incident.impact else None)
        with lease.commit():
            services.store_prose(lock_incident(incident.pk), services.basis_of(incident), prose)
    if needs_fix and incident.fix:
        write = partial(write_sql, model, Screen(snapshot))
        with open_investigator(policy) as investigator:
            draft = rewrite(investigator, snapshot, record.value, incident.fix.value, model.name, write)
        with lease.finish():
            drafting.adopt_rewrite(lock_incident(incident.pk), incident.fix, draft)


def give_up(key: str, reason: str) -> None:
    """Stores the templates' prose. `reason` is not shown, since it could quote the model; the worker's log has it."""
    incident = lock_incident(int(key))
    remark = "The assistants' worker failed; its log says why."
    try:
        limits = load_policy().assistants
    except LineageError:
        limits = AssistantsPolicy()
    if incident.diagnosis and limits.writes_prose and services.lacks_prose(incident):
        impact = incident.impact.value if incident.impact else None
        prose = from_templates(model_name(), limits, incident.diagnosis.value, impact)
        services.store_prose(incident, services.basis_of(incident), replace(prose, remarks=(remark,)))
    if limits.fixes:
        drafting.fail_rewrite(incident, remark)

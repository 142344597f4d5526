from incidents.models.alerts import Alert
from incidents.models.diagnoses import DiagnosisRecord, StoredSnapshot
from incidents.models.idempotency import IdempotencyKey
from incidents.models.impacts import ImpactRecord
from incidents.models.incidents import Incident, State
from incidents.models.probes import ProbeBudget, ProbeRecord
from incidents.models.watches import Watch

__all__ = [
    "Alert",
    "DiagnosisRecord",
    "IdempotencyKey",
    "ImpactRecord",
    "Incident",
    "ProbeBudget",
    "ProbeRecord",
    "State",
    "StoredSnapshot",
    "Watch",
]

from incidents.models.alerts import Alert
from incidents.models.diagnoses import DiagnosisRecord, StoredSnapshot
from incidents.models.idempotency import IdempotencyKey
from incidents.models.incidents import Incident, State

__all__ = ["Alert", "DiagnosisRecord", "IdempotencyKey", "Incident", "State", "StoredSnapshot"]

from incidents.models.alerts import Alert
from incidents.models.deployments import DeploymentReport
from incidents.models.diagnoses import DiagnosisRecord, StoredSnapshot
from incidents.models.fixes import FixRecord
from incidents.models.idempotency import IdempotencyKey
from incidents.models.impacts import ImpactRecord
from incidents.models.incidents import Incident, State
from incidents.models.probes import ProbeBudget, ProbeRecord
from incidents.models.recalls import Hold, HoldState, Recall, RecallState, Tagging
from incidents.models.steps import StepRun
from incidents.models.watches import Watch

__all__ = [
    "Alert",
    "DeploymentReport",
    "DiagnosisRecord",
    "FixRecord",
    "Hold",
    "HoldState",
    "IdempotencyKey",
    "ImpactRecord",
    "Incident",
    "ProbeBudget",
    "ProbeRecord",
    "Recall",
    "RecallState",
    "State",
    "StepRun",
    "StoredSnapshot",
    "Tagging",
    "Watch",
]

"""The events of a diagnosis."""

from incidents.events import declare

# Except for the overruling, each is recorded as `incident.STATE` when the incident enters that state.
INCIDENT_DIAGNOSING = declare("incident.diagnosing", "Diagnosis started")
INCIDENT_DIAGNOSED = declare("incident.diagnosed", "Cause found", tone="info", detail="summary")
INCIDENT_HEALTHY = declare("incident.healthy", "Found healthy", tone="good", detail="summary")
INCIDENT_INCONCLUSIVE = declare("incident.inconclusive", "Diagnosis inconclusive", tone="warn", detail="summary")
INCIDENT_OVERRULE = declare("incident.overrule", "Diagnosis overruled", tone="warn", detail="reason")
INCIDENT_FAILED = declare("incident.failed", "Diagnosis failed", tone="bad", detail="reason")

"""The events of drafting a fix."""

from incidents.events import declare

INCIDENT_DRAFT_FIX = declare("incident.draft_fix", "Looked for a fix", detail="summary")

"""The events of reports."""

from incidents.events import declare

AUDIT_EXPORT = declare("audit.export", "Audit log exported")

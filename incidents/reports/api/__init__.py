"""REST routes for the audit log, incident metrics and postmortems."""

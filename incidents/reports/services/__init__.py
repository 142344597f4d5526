"""Incident metrics, postmortems, and searching and exporting the audit log."""

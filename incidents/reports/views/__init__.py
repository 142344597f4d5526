"""Pages and downloads for incident metrics, postmortems and the audit log."""

"""Reading an upload of dbt's artifacts. Start with `results`."""

"""Read-only probes of warehouse tables. `policy` is cheap to import; `prober` loads SQLAlchemy and sqlglot."""

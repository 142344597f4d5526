"""Checksummed copies of warehouse tables. Users call them snapshots; in the code, `Snapshot` is the lineage graph."""

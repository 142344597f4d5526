"""Reading OpenLineage events. Start with `results`."""

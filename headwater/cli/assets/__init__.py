"""Read-only commands on assets, which need only a catalog."""

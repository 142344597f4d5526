"""The model registry, read-only."""

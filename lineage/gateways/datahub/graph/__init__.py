"""Walks lineage, and reads the entities on it."""

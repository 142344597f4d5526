"""Reads the catalog into a Snapshot: for a diagnosis, a blast radius, the model gate or a trust grade."""

"""Finds assets from what a person typed."""

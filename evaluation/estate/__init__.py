"""Describing a data estate as DataHub's records, and sending them to a catalog."""

"""Runs Headwater and the servers it needs on one machine, without Docker."""

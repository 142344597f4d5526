"""Stored evaluations and their page."""

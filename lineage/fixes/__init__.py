"""Drafting the change to a SQL file that would cure a cause. Pure."""

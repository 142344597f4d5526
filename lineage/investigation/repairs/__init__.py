"""Checks a repair: that a source's fault is gone, and that a model agrees with its SQL again."""

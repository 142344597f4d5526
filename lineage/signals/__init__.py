"""Detectors: from what was observed of an asset to `ok`, `anomalous` or `unknown`."""

"""Signals: from what was observed of an asset to `ok`, `anomalous` or `unknown`.

Each signal is declared in the module named after its kind. `declaration.py` says what a declaration holds.
"""

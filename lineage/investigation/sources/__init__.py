"""Finds faults in source tables, which are loaded and not computed, by comparing each day with the table's other days.

`source.py` describes a table, and `figures.py` and `categories.py` scan it. Most other modules look for one kind of
fault in those scans, and return suspects.
"""

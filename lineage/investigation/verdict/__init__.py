"""Measures each suspect's effect on the number, decides which are causes, and words the outcome."""

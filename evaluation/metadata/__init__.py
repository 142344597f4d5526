"""The metadata-only evaluation: generated catalogs with planted faults, and their grading."""

"""Finds suspects: edits, failed tests, tables that differ from their SQL, and the search of sources and joins."""

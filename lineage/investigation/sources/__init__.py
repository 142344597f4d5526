"""What can be wrong in a table that is loaded and not computed, judged against its own other days."""

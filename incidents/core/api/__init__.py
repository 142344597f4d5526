"""REST routes for incidents and plans."""

"""Recalls on the running pipelines, graded against each table's twin without the fault."""

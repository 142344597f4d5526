"""What plans may do, as values, and how to tell that it was done. Nothing here writes."""

"""Pages for trust grades and their batches."""

"""SQL as text and as trees: what differs between warehouses, and what is safe to run. No I/O."""

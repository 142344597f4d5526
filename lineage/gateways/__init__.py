"""Read-only access to the outside world."""

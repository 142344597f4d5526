"""The incident desk that people use."""

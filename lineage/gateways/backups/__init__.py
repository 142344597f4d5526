"""Checksummed copies of warehouse tables. People call them snapshots; here that word is taken."""

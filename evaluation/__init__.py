"""The sandbox catalog and the demo company."""

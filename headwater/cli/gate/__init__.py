"""The ML deploy gate, for CI and for people."""

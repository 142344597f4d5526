"""The pages of recalls and holds."""

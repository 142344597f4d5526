"""The REST routes of recalls, holds and deployment reports."""

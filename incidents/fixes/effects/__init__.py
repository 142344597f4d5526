"""Sending an approved fix to GitHub, or to a local repository."""

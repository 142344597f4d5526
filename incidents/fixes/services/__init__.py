"""Drafting a fix, and the rules of its pull request's plan."""

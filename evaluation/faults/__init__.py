"""Breaks the real stack while it works, and checks that its promises held."""

"""Reaching outside the process: HTTP calls, and child programs. It imports no other package of ours."""

"""Routing, reminders, and queueing a task for each channel when something has changed."""

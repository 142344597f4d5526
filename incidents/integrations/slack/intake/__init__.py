"""Parsing what Slack sends: slash commands, button clicks and submitted dialogs."""

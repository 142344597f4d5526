"""Addresses that other systems call. Each verifies its sender, stores what it sent, and answers at once.

The views are in each vendor's `hooks.py`. Approvals from Slack arrive in `incidents.integrations.slack.hooks`.
"""

"""Storing and carrying out approvals and commands from Slack, and linking Slack accounts to users."""

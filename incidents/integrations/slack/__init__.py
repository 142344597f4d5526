"""Slack: a thread for each incident, the /headwater command, and approving plans with a button.

Approvals and commands arrive in `hooks`, and are carried out in `services/actions`. `intake` parses them, and
`messages` writes everything that is posted.
"""

"""What happens to an alert: `receiving` stores it, and `triage` puts it into an incident. Start with `triage`."""

"""Reading PagerDuty's webhooks: new alerts, changes of status, and notes."""

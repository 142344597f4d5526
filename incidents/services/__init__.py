"""What can be done, by whichever way it is asked for. Each service checks the role and audits what it does."""

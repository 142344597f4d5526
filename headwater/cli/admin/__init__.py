"""Commands that inspect or maintain an installation."""

"""The only code that changes another system. Only the task that runs approved plans imports it."""

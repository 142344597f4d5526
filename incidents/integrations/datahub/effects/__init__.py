"""Writing to DataHub. Only the task that runs approved plans may import this."""

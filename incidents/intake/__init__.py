"""One reader for each source of alerts. They run in workers."""

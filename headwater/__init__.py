"""The process: settings, URLs, the Celery app, local services and the command line."""

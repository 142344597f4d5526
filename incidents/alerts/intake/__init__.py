"""Reading the uploads and webhooks that bring alerts."""

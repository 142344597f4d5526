"""The REST routes for alerts and watches."""
